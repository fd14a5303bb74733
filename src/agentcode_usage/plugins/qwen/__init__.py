"""Qwen Code: what it spent."""

from __future__ import annotations

import os
from pathlib import Path

import agentcode_usage as core

IGNORED = (
    *(".*", "settings*", "mcp*", "*auth*", "*cred*", "*account*", "channels"),  # These may hold logins.
    *("usage_record.jsonl", "subagents", "arena", "insights", "workflows"),  # These repeat the chats' counts.
    *("agents", "artifacts", "bin", "commands", "debug", "extension*", "file-history", "locales", "memory", "sandbox"),
    *("skills", "*workspaces", "worktrees", "updates", "checkpoint*", "logs*", "tool*", "*.runtime.json", "*.pr.json"),
)


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    home, named = environment.path("QWEN_HOME") or environment.home / ".qwen", environment.path("QWEN_RUNTIME_DIR")
    roots, gaps = [named or home], list[str]()
    if not named and os.path.isfile(settings := home / "settings.json"):
        from agentcode_usage.plugins.qwen.settings import runtime_folders

        roots, gaps = runtime_folders(settings, environment, has_locations=bool(locations))
    watch, chats = roots.copy(), []
    for path in locations:
        path = path / ".qwen" if (path / ".qwen").is_dir() else path
        if any((path / folder).is_dir() for folder in ("projects", "usage", "tmp")):
            roots.append(path)
        else:
            chats += [*path.glob("chats"), *path.glob("*/chats")] or [path]
    chats += [folder for root in roots for folder in _chat_folders(root / "projects")]
    early = [folder for root in roots if os.path.isdir(root / "tmp") for folder in root.glob("tmp/*/chats")]
    return [
        core.JsonLines(
            places=[root / "usage" for root in roots],
            names=["token-usage-*.jsonl"],
            parser=f"{__name__}.monthly:MonthlyLog",
        ),
        core.JsonLines(
            places=chats,
            names=["*.jsonl"],
            exclude=["*.ledger.jsonl"],  # It lists prompts.
            variables=["QWEN_RUNTIME_DIR" if named else "QWEN_HOME"],
            gaps=gaps,
            watch=watch,
            ignore=IGNORED,
            parser=f"{__name__}.chat:Chat",
        ),
        core.Files(places=early, names=["session-*.json"], parse=f"{__name__}.early:read_document"),
    ]


def _chat_folders(projects: Path) -> list[Path]:
    """Beside `chats`, a project's folder holds its subagents' transcripts, which repeat the counts."""
    return [*projects.glob("*/chats")] if os.path.isdir(projects) else [projects]


@core.hookimpl
def launch(environment: core.Environment) -> core.Launcher:
    from agentcode_usage.plugins.qwen.launcher import launcher

    return launcher(environment)
