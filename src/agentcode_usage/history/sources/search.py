"""Finds a source's files."""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from agentcode_usage.base.errors import describe
from agentcode_usage.history.sources.base import Source

Complain = Callable[[str, str], None]

_NEVER_LOGS = ("node_modules", ".git")  # these are large, and packages ship sample logs


def find_files(source: Source, place: Path, complain: Complain) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the source's regular files at `place`. Call `complain` with each path that cannot be looked at."""
    for path in _walk(source, str(place), complain) if os.path.isdir(place) else [str(place)]:
        try:
            status = os.stat(path)
        except OSError as error:
            if os.path.lexists(path) or not isinstance(error, FileNotFoundError | NotADirectoryError):
                complain(path, describe(error))
            continue
        if stat.S_ISREG(status.st_mode):
            yield path, status
        else:  # opening a pipe or a device could wait for ever
            complain(path, "not a regular file")


def _walk(source: Source, top: str, complain: Complain) -> list[str]:
    is_wanted = re.compile("|".join(map(fnmatch.translate, source.names))).match
    paths, folders, linked = [], [(top, source.depth)], set[str]()
    for folder, depth in folders:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    is_link = entry.is_symlink()
                    if not (os.path.isdir(entry) if is_link else entry.is_dir()):
                        if is_wanted(entry.name):
                            paths.append(entry.path)
                    elif (
                        depth and entry.name not in _NEVER_LOGS and (not is_link or _is_new_target(entry.path, linked))
                    ):
                        folders.append((entry.path, depth - 1))
        except FileNotFoundError:
            continue
        except OSError as error:
            complain(folder, describe(error))
    return paths


def _is_new_target(link: str, linked: set[str]) -> bool:
    """Whether a link leads neither in a circle nor to where another one led."""
    target = os.path.realpath(link)
    is_seen = target in linked or Path(os.path.realpath(os.path.dirname(link))).is_relative_to(target)
    linked.add(target)
    return not is_seen
