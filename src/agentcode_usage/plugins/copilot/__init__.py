"""GitHub Copilot CLI: what it spent, and what quota its login has left."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import agentcode_usage as core

KNOWN_TABLES = (
    *("assistant_usage_events", "sessions", "schema_version"),
    *("turns", "checkpoints", "session_files", "session_refs", "forge_*", "search_index*", "dynamic_*"),  # text
)
IGNORED = (
    *(".*", "*config*", "settings*", "mcp*", "*auth*", "*secret*", "*token*"),  # These may hold logins.
    *("agents", "extensions", "hooks", "ide", "*plugin*", "*cache*", "logs", "otel", "pkg", "skills", "*worktrees"),
    *("command-history*", "session.db*", "*.yaml", "*.lock", "vscode.*"),
)


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    root = environment.path("COPILOT_HOME") or environment.home / ".copilot"
    named = [path / ".copilot" if (path / ".copilot").is_dir() else path for path in locations]
    logs = [path / "session-state" if (path / "session-state").is_dir() else path for path in named]
    return [
        core.Sqlite(
            places=[root, *(path for path in named if path.suffix != ".jsonl")],
            names=["session-store*.db"],
            depth=0,
            variables=["COPILOT_HOME"],
            tables=KNOWN_TABLES,
            parser=f"{__name__}.store:Store",
        ),
        core.JsonLines(
            places=[root / "session-state", *logs],
            names=["events*.jsonl", "????????-????-*.jsonl"],  # Early versions gave a session no folder.
            depth=1,  # Below that are the files that the agent made.
            watch=[root],
            ignore=IGNORED,
            parser=f"{__name__}.events:Events",
        ),
    ]


@core.hookimpl
def quota(environment: core.Environment, settings: Mapping[str, object]) -> list[core.QuotaProvider]:
    from agentcode_usage.plugins.copilot.limits import provider

    return [provider(environment, settings)]


@core.hookimpl
def launch(environment: core.Environment) -> core.Launcher:
    from agentcode_usage.plugins.copilot.launcher import launcher

    return launcher(environment)
