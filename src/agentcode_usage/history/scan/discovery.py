"""Calls each plugin's `usage` hook, and lists the files of the sources that it returns."""

import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import describe
from agentcode_usage.base.results import Result
from agentcode_usage.base.text import printable
from agentcode_usage.history.gaps import Cause
from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.history.records import Session
from agentcode_usage.history.scan.folders import LogFolders
from agentcode_usage.history.sources.base import Source, file_stamp
from agentcode_usage.history.sources.search import find_files, find_other_files
from agentcode_usage.loading.registry import Registry

FoundFile = tuple[Source, str, int, float]
"""A file's source, stamp, size and modification time."""


class Place(Result):
    """A folder or file in which a plugin looked for logs."""

    harness: str
    path: str
    exists: bool
    files: int


class Discovery(Struct):
    files: dict[str, dict[str, FoundFile]] = {}
    """By harness and path, for each plugin that returned sources."""
    sessions: dict[str, list[Session]] = {}
    """By harness, for each plugin that returned sessions or nothing at all."""
    folders: dict[str, LogFolders] = {}
    places: list[Place] = []
    gaps: list[StoredGap] = []
    variables: set[str] = set()
    """The environment variables that the sources follow."""
    retentions: dict[str, timedelta | None] = {}
    """For each harness whose hook worked, the shortest time for which it keeps any of the files that were found."""

    def add_gap(self, harness: str, cause: Cause, reason: str, path: str | None = None) -> None:
        gap = StoredGap(harness, [reason], path, cause=cause)
        if gap not in self.gaps:
            self.gaps.append(gap)


def discover(
    environment: Environment, config: Config, registry: Registry, since: Mapping[str, datetime | None]
) -> Discovery:
    found = Discovery()
    for name, why in registry.failures().items():
        found.add_gap(name, "plugin", f"the plugin did not load: {why}")
    for harness in registry.implementing("usage"):
        result = registry.call(harness, "usage", (Source, Session), since=since.get(harness))
        if result.error:
            found.add_gap(harness, "plugin", result.error)
            continue
        sources = [each for each in result.results if isinstance(each, Source)]
        sessions = [each for each in result.results if isinstance(each, Session)]
        if sessions or not sources:
            found.sessions[harness] = sessions
        try:
            locations = config.locations_of(harness, environment)
            variables = {name: environment.path(name) for source in sources for name in source.variables}
            found.variables |= variables.keys()
            for name, path in [*(("config.toml", path) for path in locations), *variables.items()]:
                if path and not os.path.exists(path):
                    found.add_gap(harness, "missing_path", _missing(harness, name, str(path)), str(path))
            places = (Path(place) for source in sources for place in source.places)
            found.folders[harness] = LogFolders(places, locations, environment.home)
            found.files[harness] = _list_files(harness, sources, found)
        except Exception as error:
            found.add_gap(harness, "plugin", f"its sources could not be searched: {describe(error)}")
    return found


def _missing(harness: str, name: str, path: str) -> str:
    if "," not in path or name == "config.toml":
        return f"{name} names this path, but it does not exist"
    return (
        f"{name} takes one folder, not a list. Name the others in config.toml, as `{harness} = [...]` under "
        "[locations], or as an [accounts.NAME] each to tell them apart"
    )


def _list_files(harness: str, sources: list[Source], found: Discovery) -> dict[str, FoundFile]:
    files: dict[str, FoundFile] = {}
    places: dict[str, Place] = {}

    def add_gap(path: str, reason: str) -> None:
        found.add_gap(harness, "search", reason, path)

    retentions = []
    unmatched: list[list[str]] = [[] for _ in sources]
    for source, others in zip(sources, unmatched, strict=True):
        for reason in source.gaps:
            found.add_gap(harness, "search", reason)
        for folder in source.places:
            known = len(files)
            for path, status in find_files(source, folder, add_gap, others):
                if path not in files:
                    files[path] = inspect_file(source, path, status)
            place = places.setdefault(str(folder), Place(harness, printable(str(folder)), os.path.exists(folder), 0))
            place.files += len(files) - known
            if source.retention and len(files) > known:
                retentions.append(source.retention)
    for source, others in zip(sources, unmatched, strict=True):
        for stand_in, path, status in find_other_files(source, others):
            if path not in files:
                files[path] = inspect_file(stand_in, path, status)
    found.retentions[harness] = min(retentions, default=None)
    found.places += places.values()
    return files


def inspect_file(source: Source, path: str, status: os.stat_result) -> FoundFile:
    stamp = file_stamp(source, path, status)
    return source, stamp and f"{source.version} {stamp}", status.st_size, status.st_mtime
