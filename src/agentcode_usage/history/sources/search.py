"""Finds a source's files."""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from agentcode_usage.errors import describe
from agentcode_usage.history.sources.base import Source

Found = tuple[str, os.stat_result]


def find_files(source: Source, place: Path, complain: Callable[[str, str], None]) -> Iterator[Found]:
    """The source's regular files at `place`. What cannot be looked at goes to `complain`, with the reason."""
    is_wanted = re.compile("|".join(map(fnmatch.translate, source.names))).match
    entered: set[str] = set()

    def examine(path: str) -> Iterator[Found]:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            yield path, status
        else:  # opening a pipe or a device could wait for ever
            complain(path, "not a regular file")

    def walk(folder: str, depth: int) -> Iterator[Found]:
        with os.scandir(folder) as listing:
            entries = list(listing)
        for entry in entries:
            try:
                if entry.is_dir():
                    if depth and (not entry.is_symlink() or is_new(entry.path)):
                        yield from walk(entry.path, depth - 1)
                elif is_wanted(entry.name):
                    yield from examine(entry.path)
            except OSError as error:
                if os.path.lexists(entry.path) or not isinstance(error, FileNotFoundError):
                    complain(entry.path, describe(error))

    def is_new(link: str) -> bool:
        """Whether a link leads somewhere other than in a circle, or to where another one led."""
        target = os.path.realpath(link)
        is_seen = target in entered or Path(os.path.realpath(os.path.dirname(link))).is_relative_to(target)
        entered.add(target)
        return not is_seen

    try:
        yield from walk(str(place), source.depth) if place.is_dir() else examine(str(place))
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        complain(str(place), describe(error))
