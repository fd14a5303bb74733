"""Where OpenClaw's agents keep their transcripts, below a folder that exists."""

import glob
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import agentcode_usage as core

SETTINGS = ("openclaw.json", "clawdbot.json")
DATABASES = "openclaw-agent*.sqlite"

KNOWN_TABLES = (
    *("transcript_events", "session_transcript_*archives", "session_windows", "session_nodes"),
    *("trajectory_*", "acp_*", "context_engine_*", "session_transcript_fts*", "session_*input*", "session_goal_*"),
    *("memory_*", "cache_entries", "conversation*", "board_*", "heartbeat_outcomes"),  # copies, or text
    "auth_*",  # These hold keys.
)
NOT_TRANSCRIPTS = ("*.trajectory*", "*.acp-stream*", "*.lock", "*.tmp*", "*.json", "*.json.*")
IGNORED = ("*auth*", "*-home", "qmd", "bin", "skills*", "plugins", "*cache*", "workspace*")

# The settings are JSON5 and hold keys, so only these two paths are looked for.
_COMMENT = re.compile(r"(?m)^[ \t]*//.*")
_PATH = r"""["']?\s*:\s*["']([^"'\n]+)["']"""
_AGENT_FOLDER = re.compile(rf"\bagentDir{_PATH}")
_STORE = re.compile(r"""\bsession["']?\s*:\s*\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*?\bstore""" + _PATH)

_databases = partial(core.Sqlite, depth=0, tables=KNOWN_TABLES, parser=f"{__package__}.database:Database")
_transcripts = partial(
    core.JsonLines, names=["*.jsonl*"], exclude=NOT_TRANSCRIPTS, parser=f"{__package__}.transcript:TranscriptFile"
)
_indexes = partial(core.Files, depth=0, parse=f"{__package__}.index:read_index")


def sources(root: Path, environment: core.Environment, *, is_named: bool) -> list[core.Source]:
    """`root` is a state folder or, if the user has named it, a home or anything within a state folder."""
    root = root / ".openclaw" if (root / ".openclaw/agents").is_dir() else root
    if is_named and root.is_file():
        return [(_databases if root.suffix == ".sqlite" else _transcripts)(places=[root])]
    if is_named and not any((root / name).exists() for name in ("agents", *SETTINGS)):
        return [_databases(places=[root], names=[DATABASES], depth=2), _transcripts(places=[root], depth=3)]
    agents = sorted(root.glob("agents/*/"))
    folders = [agent / name for agent in agents for name in ("sessions", "session-sqlite-import-archive")]
    folders = [folder for folder in (*folders, root / "sessions") if folder.is_dir()]  # The last is from before agents.
    return [
        _databases(places=[agent / "agent" for agent in agents], names=[DATABASES]),
        _indexes(places=folders, names=["sessions.json", "*sessions.json.imported-*"]),
        _transcripts(places=folders, depth=1, watch=agents, ignore=IGNORED),
        *_moved(root, environment),
    ]


def _moved(root: Path, environment: core.Environment) -> Iterator[core.Source]:
    named = environment.path("OPENCLAW_CONFIG_PATH")
    for settings in filter(Path.is_file, [*(root / name for name in SETTINGS), *filter(None, [named])]):
        try:
            text = _COMMENT.sub("", settings.read_text("utf-8", "replace"))
        except OSError as error:
            yield core.Source(places=[], gaps=[f"{settings} may move an agent, and cannot be read: {error.strerror}"])
            continue
        yield _databases(places=_paths(_AGENT_FOLDER.findall(text), environment), names=[DATABASES])
        for index in _paths(_STORE.findall(text), environment):
            yield from _moved_store(index)


def _paths(texts: list[str], environment: core.Environment) -> list[Path]:
    paths = (Path(text.replace("\\\\", "\\")) for text in texts)
    return [environment.expand(path) for path in paths if path.is_absolute() or path.parts[:1] == ("~",)]


def _moved_store(index: Path) -> Iterator[core.Source]:
    """`session.store` names the index, and may have `{agentId}` in it. Transcripts and databases lie beside it."""
    pattern = glob.escape(str(index)).replace("{agentId}", "*")
    folders = [Path(folder) for folder in sorted(glob.glob(str(Path(pattern).parent)))]
    beside = [folder.with_name("agent") for folder in folders if folder.name == "sessions"]
    yield _databases(places=folders + beside, names=[DATABASES, f"{Path(pattern).stem}*.sqlite"])
    if index.suffix == ".json":
        yield _indexes(places=folders, names=[Path(pattern).name])
    yield _transcripts(places=folders + [folder / "cold" for folder in folders], depth=0)
