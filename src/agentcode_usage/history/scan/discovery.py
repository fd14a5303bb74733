"""Calls each plugin's `usage` hook, and lists the files of the sources that it returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import describe
from agentcode_usage.history.gaps import Cause
from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.history.records import Session
from agentcode_usage.history.scan.folders import LogFolders
from agentcode_usage.history.scan.listing import Candidates, Place, list_all
from agentcode_usage.history.sources.base import Source
from agentcode_usage.loading.registry import Registry

Lister = Callable[[str, Sequence[Source]], Candidates]


class Discovery(Struct):
    candidates: dict[str, Candidates] = {}
    """By harness, for each plugin whose hook worked."""
    sessions: dict[str, list[Session]] = {}
    """By harness, for each plugin that returned sessions or nothing at all."""
    folders: dict[str, LogFolders] = {}
    gaps: list[StoredGap] = []
    variables: set[str] = set()
    """The environment variables that the sources follow."""

    @property
    def places(self) -> list[Place]:
        return [place for each in self.candidates.values() for place in each.listing.places.values()]

    @property
    def retentions(self) -> dict[str, timedelta | None]:
        return {harness: each.listing.retention for harness, each in self.candidates.items()}

    def add_gap(self, harness: str, cause: Cause, reason: str, path: str | None = None) -> None:
        gap = StoredGap(harness, [reason], path, cause=cause)
        if gap not in self.gaps:
            self.gaps.append(gap)


def discover(
    environment: Environment,
    config: Config,
    registry: Registry,
    since: Mapping[str, datetime | None],
    lister: Lister = list_all,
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
            places = [place for source in sources for place in source.places]
            found.folders[harness] = LogFolders(places, locations, environment.home)
            for reason in (reason for source in sources for reason in source.gaps):
                found.add_gap(harness, "search", reason)
            found.candidates[harness] = lister(harness, sources)
            for problem, reason in found.candidates[harness].listing.problems:
                found.add_gap(harness, "search", reason, problem)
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
