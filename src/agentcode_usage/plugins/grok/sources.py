"""Where Grok Build keeps its sessions, below a folder that exists."""

import re
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import agentcode_usage as core

IGNORED = (
    *("*.json", "*.toml", "*.lock", "*auth*", "*credential*"),  # These hold keys, settings, or sums that a log repeats.
    *("chat_history*", "events.jsonl", "rewind_points.jsonl", "*_history.jsonl", "*search.sqlite"),
    *("compaction*", "terminal", "subagents", "mcp", "images", "videos", "assets", "downloads"),
    *("goal*", "workflows", "web_fetch"),
    *("logs", "docs", "bin", "worktrees*", "*plugins", "skills", "bundled", "*cache*", "memory*", "upload_queue"),
)


def sources(root: Path) -> list[core.Source]:
    """A folder that the user names may also be a home, or a folder of sessions."""
    root = root / ".grok" if (root / ".grok").is_dir() else root
    is_root = (root / "sessions").is_dir() or (root / "config.toml").is_file()
    places = [root / "sessions" if is_root else root]
    return [
        core.JsonLines(
            places=places,
            names=["updates*.jsonl", "updates*.jsonl.zst", "updates*.jsonl.gz"],
            depth=2,
            retention=_retention(root),
            watch=[root] if is_root else [],
            ignore=IGNORED,
            parser=f"{__package__}.updates:Updates",
        ),
        core.Files(places=places, names=["summary.json"], depth=2, parse=f"{__package__}.summary:read_summary"),
    ]


def _retention(root: Path) -> timedelta | None:
    """The settings also hold keys, so only this one line is looked for."""
    with suppress(OSError):
        settings = (root / "config.toml").read_bytes()
        if days := re.search(rb"(?m)^[ \t]*(?:storage\.)?cleanup_ttl_days[ \t]*=[ \t]*([1-9]\d{0,4})\b", settings):
            return timedelta(days=int(days[1]))
    return None
