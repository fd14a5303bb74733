"""Lists the files of one harness's sources, each with the source that reads it and a stamp of its present state."""

import os
import stat
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import timedelta

from msgspec import Struct

from agentcode_usage.base.errors import describe
from agentcode_usage.base.results import Result
from agentcode_usage.base.text import printable
from agentcode_usage.history.sources.base import Source, file_stamp
from agentcode_usage.history.sources.other_files import OtherFiles
from agentcode_usage.history.sources.search import Finds, Observer, Walk, WalkAround, WalkInside


class FoundFile(Struct, gc=False):
    source: Source
    stamp: str
    size: int
    modified: float
    names: int
    """How many hard links it has."""


class Place(Result):
    """A folder or file in which a plugin looked for logs."""

    harness: str
    path: str
    exists: bool
    files: int


class Listing:
    def __init__(self, harness: str, sources: Sequence[Source], observer: Observer) -> None:
        self.harness = harness
        self.problems: list[tuple[str, str]] = []
        """Each path that could not be looked at, and why."""
        self.retention: timedelta | None = None
        """The shortest time for which the harness keeps any of the files that were found."""
        self.places: dict[str, Place] = {}
        self._stand_ins: dict[Walk, Source] = {}
        self._walks: list[WalkInside | WalkAround] = []
        for source in sources:
            self._walks += [WalkInside(source, observer, place) for place in source.places]
            self._walks += [WalkAround(source, observer)] if source.watch else []

    def search(self) -> dict[str, FoundFile]:
        for walk in self._walks:
            if isinstance(walk, WalkInside) and walk.place not in self.places:
                self.places[walk.place] = Place(self.harness, printable(walk.place), os.path.exists(walk.place), 0)
        return self.take({walk: walk.start() for walk in self._walks}, {})

    def take(self, finds: Mapping[Walk, Finds], known: Mapping[str, Source]) -> dict[str, FoundFile]:
        """The regular files among these finds. Of two sources that find one, the earlier reads it."""
        files: dict[str, FoundFile] = {}
        walks = [walk for walk in self._walks if walk in finds]
        for walk in walks:
            self.problems += finds[walk].problems
            if isinstance(walk, WalkInside):
                added = _add_files(walk.source, finds[walk].wanted, files, self.problems)
                self.places[walk.place].files += sum(path not in known for path in added) if known else len(added)
                if added and (retention := walk.source.retention):
                    self.retention = min(retention, self.retention or retention)
        for walk in walks:
            if others := finds[walk].others:
                stand_in = OtherFiles(places=(), near=walk.source, is_inside=isinstance(walk, WalkInside))
                _add_files(self._stand_ins.setdefault(walk, stand_in), others, files, [])
        return files


class Candidates(Struct):
    """The files of a harness that a scan compares with the ledger."""

    listing: Listing
    files: dict[str, FoundFile]
    is_whole: bool = True
    """False if it leaves out the files that have not changed since the ledger was seen to have them."""
    settle: Callable[[Collection[str]], None] | None = None
    """Where they are watched, it notes that the ledger has all of them but those with these paths."""


def list_all(harness: str, sources: Sequence[Source]) -> Candidates:
    listing = Listing(harness, sources, Observer())
    return Candidates(listing, listing.search())


def _add_files(
    source: Source, paths: list[str], files: dict[str, FoundFile], problems: list[tuple[str, str]]
) -> list[str]:
    added, stamp_of = [], file_stamp.dispatch(type(source))
    for path in paths:
        if path in files:
            continue
        try:
            status = os.stat(path)
        except OSError as error:
            if os.path.lexists(path) or not isinstance(error, FileNotFoundError | NotADirectoryError):
                problems.append((path, describe(error)))
            continue
        if stat.S_ISREG(status.st_mode):
            files[path] = inspect_file(source, path, status, stamp_of)
            added.append(path)
        else:  # opening a pipe or a device could wait for ever
            problems.append((path, "not a regular file"))
    return added


def inspect_file(
    source: Source, path: str, status: os.stat_result, stamp_of: Callable[..., str] = file_stamp
) -> FoundFile:
    stamp = stamp_of(source, path, status)
    return FoundFile(source, stamp and f"{source.version} {stamp}", status.st_size, status.st_mtime, status.st_nlink)
