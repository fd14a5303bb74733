"""Where Hermes keeps its databases, below a folder that exists."""

import re
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import agentcode_usage as core

KNOWN_TABLES = (
    *("sessions", "session_model_usage", "schema_version", "state_meta", "compression_locks"),
    *("messages", "messages_fts*", "async_delegations", "gateway_routing"),  # text, or copies of sums
)
IGNORED = (
    *("*.json", "*auth*", "*token*", "crypto.db", "platforms"),  # These may hold keys.
    *("sessions", "state-snapshots", "response_store.db", "checkpoints", "*trajector*"),  # These repeat sessions.
    *("hermes-agent", "profiles", "*skills", "plugins", "logs", "*cache*", "cron", "kanban*", "sandboxes", "node"),
    *("home", "workspace", "bin", "lsp", "memories", "memory_store.db", "moa-traces", "spawn-trees"),
)
DEFAULT_RETENTION_DAYS = 90


def sources(root: Path) -> list[core.Source]:
    """Each profile is a folder like the root, with a database and settings of its own."""
    root = root / ".hermes" if (root / ".hermes/state.db").is_file() else root
    found: list[core.Source] = []
    for folder in (root, *sorted(root.glob("profiles/*/"))):
        is_hermes = (folder / "state.db").is_file() or (folder / "config.yaml").is_file()
        found += [
            core.Sqlite(
                places=[folder],
                names=["state*.db"],  # also a sync tool's conflict copies
                depth=0,
                retention=_retention(folder),
                tables=KNOWN_TABLES,
                parser=f"{__package__}.database:Database",
            ),
            # It has no places, because every other file in a place is looked into, and these folders hold keys.
            core.Source(places=[], watch=[folder] if is_hermes else [], ignore=IGNORED),
        ]
    return found


def _retention(folder: Path) -> timedelta | None:
    """The settings also hold keys, so only two of them are looked for."""
    with suppress(OSError):
        section = re.search(rb"(?m)^sessions:.*(?:\n(?:[ \t#].*|\r?$))*", (folder / "config.yaml").read_bytes())
        settings = re.sub(rb"#.*", b"", section[0]) if section else b""
        if re.search(rb"(?i)\bauto_prune: *(?:true|yes|on)\b", settings):
            days = re.search(rb"\bretention_days: *(\d{1,5})\b", settings)
            return timedelta(days=int(days[1]) if days else DEFAULT_RETENTION_DAYS)
    return None
