"""Calls each plugin's `usage` hook, and lists the files of the sources that it returns."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec import Struct

from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import describe
from agentcode_usage.base.results import Result
from agentcode_usage.base.text import printable
from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.history.records import Session
from agentcode_usage.history.sources.base import Source, file_stamp
from agentcode_usage.history.sources.search import find_files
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
    places: list[Place] = []
    gaps: list[StoredGap] = []


def discover(
    environment: Environment, config: Config, registry: Registry, since: Mapping[str, datetime | None]
) -> Discovery:
    found = Discovery(
        gaps=[StoredGap(name, [f"the plugin did not load: {why}"]) for name, why in registry.failures().items()]
    )
    for harness in registry.implementing("usage"):
        result = registry.call(harness, "usage", (Source, Session), since=since.get(harness))
        if result.error:
            found.gaps.append(StoredGap(harness, [result.error]))
            continue
        sources = [each for each in result.results if isinstance(each, Source)]
        sessions = [each for each in result.results if isinstance(each, Session)]
        if sessions or not sources:
            found.sessions[harness] = sessions
        try:
            locations = config.locations_of(harness, environment)
            variables = {name: environment.path(name) for source in sources for name in source.variables}
            for name, path in [*(("config.toml", path) for path in locations), *variables.items()]:
                if path and not os.path.exists(path):
                    found.gaps.append(StoredGap(harness, [f"{name} names this path, but it does not exist"], str(path)))
            found.files[harness] = _list_files(harness, sources, found)
        except Exception as error:
            found.gaps.append(StoredGap(harness, [f"its sources could not be searched: {describe(error)}"]))
    return found


def _list_files(harness: str, sources: Iterable[Source], found: Discovery) -> dict[str, FoundFile]:
    files: dict[str, FoundFile] = {}
    places: dict[str, Place] = {}

    def add_gap(path: str, reason: str) -> None:
        gap = StoredGap(harness, [reason], path)
        if gap not in found.gaps:
            found.gaps.append(gap)

    for source in sources:
        found.gaps += [StoredGap(harness, [reason]) for reason in source.gaps]
        for folder in source.places:
            known = len(files)
            for path, status in find_files(source, folder, add_gap):
                if path not in files:
                    files[path] = inspect_file(source, path, status)
            place = places.setdefault(str(folder), Place(harness, printable(str(folder)), os.path.exists(folder), 0))
            place.files += len(files) - known
    found.places += places.values()
    return files


def inspect_file(source: Source, path: str, status: os.stat_result) -> FoundFile:
    stamp = file_stamp(source, path, status)
    return source, stamp and f"{source.version} {stamp}", status.st_size, status.st_mtime
