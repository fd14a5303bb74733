"""Pi: where its command line and its durable agents keep their records. Uses only public names."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from msgspec import Struct

import agentcode_usage as core  # Its names load at first use, so a command that reads no history stays quick.

AGENT_FOLDER = "PI_CODING_AGENT_DIR"
SESSION_FOLDER = "PI_CODING_AGENT_SESSION_DIR"
COMMIT_LOG = "main.jsonl"
DATABASES = ("*.sqlite", "*.sqlite3", "*.db")
DURABLE = "agentcode_pi.durable"
SESSION_LOG = "agentcode_pi.session_log:SessionLog"
SETTINGS = "settings.json"
VERSION = 2

KNOWN_TABLES = (
    "*durable_*",
    "*conversations",
    "*entries",
    "*documents",
    "*document_revisions",
    "*tasks",
    "*submissions",
)
IGNORED = ("*auth*", "models*.json", "git", "npm", "bin", "extensions", "skills", "packages", "cache", "tmp")


class Settings(Struct, rename="camel"):
    session_dir: str | None = None


@core.hookimpl
def usage(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    """Of two sources that find one file, the earlier reads it."""
    return [*_durable(environment, locations), *_command_line(environment, locations)]


@core.hookimpl
def launch() -> core.Launcher:
    from agentcode_pi.launcher import launcher

    return launcher()


def _durable(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    # Homes get copied between systems, so all three are tried everywhere.
    buzz = [environment.xdg_data / "buzz/pi", environment.application_support / "Buzz/pi"]
    buzz += [environment.local_app_data / "Buzz/pi", *filter(_is_buzz_folder, locations)]
    agents = [folder / "agents" for folder in buzz]
    for folder in filter(os.path.isdir, buzz):
        agents += folder.glob("protected-v1/*/agents")
    databases = [path for path in locations if _is_database(path)]
    logs = [folder / COMMIT_LOG for folder in locations if _holds(folder, COMMIT_LOG)]
    logs += [path for path in locations if path.name == COMMIT_LOG]
    searched = [path for path in locations if os.path.isdir(path) and _is_plain(path)]
    named = partial(core.Sqlite, names=["*.sqlite"], depth=0, tables=KNOWN_TABLES, version=VERSION)
    return [
        named(places=agents, parser=f"{DURABLE}.database:Database"),
        # Another host may keep tables of its own beside Pi's.
        named(places=databases, tables=["*"], parser=f"{DURABLE}.database:Database"),
        core.Sqlite(places=searched, names=DATABASES, version=VERSION, parser=f"{DURABLE}.database:PossibleDatabase"),
        core.JsonLines(
            places=logs + searched, names=[COMMIT_LOG], version=VERSION, parser=f"{DURABLE}.commit_log:CommitLog"
        ),
    ]


def _command_line(environment: core.Environment, locations: list[Path]) -> list[core.Source]:
    agents = [environment.home / ".pi/agent", environment.path(AGENT_FOLDER), *filter(_is_agent_folder, locations)]
    folders = list(dict.fromkeys(filter(None, agents)))
    named = [environment.path(SESSION_FOLDER), *filter(_is_plain, locations)]
    gaps = []
    for settings in dict.fromkeys(folder / SETTINGS for folder in folders + locations):
        try:
            text = settings.read_bytes().strip() if os.path.isfile(settings) else b""
            setting = core.decode_json(text or b"{}", Settings).session_dir or ""
        except (OSError, ValueError) as error:
            gaps.append(f"{settings}: its sessionDir cannot be read: {error}")
            continue
        if setting.startswith("~") or os.path.isabs(setting):
            named.append(environment.expand(setting))
        elif setting and not locations:
            gaps.append(f"{settings}: sessionDir {setting!r} lies in each project; name those under [locations]")
    places = [*(folder / "sessions" for folder in folders), *filter(None, named)]
    logs = partial(core.JsonLines, names=["*.jsonl"], version=VERSION, parser=SESSION_LOG)
    return [
        logs(places=places, variables=[AGENT_FOLDER, SESSION_FOLDER], gaps=gaps, watch=folders, ignore=IGNORED),
        logs(places=folders, names=["*_*.jsonl"], depth=0),  # where Pi 0.30.0 wrote
        logs(places=_oh_my_pi(environment)),
    ]


def _oh_my_pi(environment: core.Environment) -> list[Path]:
    """oh-my-pi is a fork of Pi with the same session files. Each of its profiles has a folder of its own."""
    home, data = environment.home / ".omp", environment.xdg_data / "omp"
    profiles = [*home.glob("profiles/*/agent/sessions"), *data.glob("profiles/*/sessions")]
    return [home / "agent/sessions", data / "sessions", *profiles]


def _is_plain(path: Path) -> bool:
    """Whether to search all of it. The folders that Pi and Buzz manage also hold packages, with sample logs."""
    return not (_is_agent_folder(path) or _is_buzz_folder(path) or _holds(path, COMMIT_LOG))


def _is_agent_folder(path: Path) -> bool:
    return _holds(path, "auth.json") or _holds(path, "agent.db", "sessions") or _holds(path, SETTINGS, "sessions")


def _is_buzz_folder(path: Path) -> bool:
    return _holds(path, "deps", "agents") or _holds(path, "protected-v1")


def _holds(folder: Path, *names: str) -> bool:
    return all(os.path.exists(folder / name) for name in names)


def _is_database(path: Path) -> bool:
    """A named file is a database unless it is named or begins like a log."""
    if not os.path.isfile(path) or path.suffix == ".jsonl":
        return False
    try:
        with path.open("rb") as file:
            return b'{"' not in file.read(5)
    except OSError:
        return True  # reading it reports why
