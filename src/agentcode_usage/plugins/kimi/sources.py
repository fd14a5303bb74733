"""Where Kimi Code and kimi-cli keep their sessions, below a folder that exists."""

from pathlib import Path

import agentcode_usage as core

IGNORED = (
    *("*.json", "*.toml", "credentials", "*auth*"),  # These hold keys and settings.
    *("context*.jsonl", "output", "prompt.txt", "tasks", "blobs", "media*", "tool-results", "file-history", "plans"),
    *("logs", "bin", "*cache*", "plugins", "skills", "user-history", "telemetry", "updates", "server", "*index*"),
    *("database", "locks", "presence", "notify"),
)


def sources(root: Path) -> list[core.Source]:
    """A folder that the user names may also be a home, or a folder of sessions."""
    if within := [root / name for name in (".kimi-code", ".kimi") if (root / name).is_dir()]:
        return [source for folder in within for source in sources(folder)]
    is_root = (root / "sessions").is_dir() or (root / "config.toml").is_file()
    places = [root / "sessions" if is_root else root]
    return [
        core.JsonLines(
            places=places,
            names=["wire*.jsonl"],  # also a sync tool's conflict copies
            depth=4,
            watch=[root] if is_root else [],
            ignore=IGNORED,
            parser=f"{__package__}.wire:Wire",
        ),
        core.Files(places=places, names=["state.json"], depth=2, parse=f"{__package__}.sessions:read_state"),
        core.Files(places=places, names=["meta.json"], depth=4, parse=f"{__package__}.sessions:read_subagent_file"),
        core.JsonLines(places=[root], names=["session_index.jsonl"], depth=0, parser=f"{__package__}.sessions:Index"),
    ]
