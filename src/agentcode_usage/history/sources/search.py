"""Finds a source's files."""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentcode_usage.base.environment import APP
from agentcode_usage.base.errors import describe
from agentcode_usage.history.sources.base import Source
from agentcode_usage.history.sources.other_files import OtherFiles

Complain = Callable[[str, str], None]

_NEVER_LOGS = ("node_modules", ".git")  # these are large, and packages ship sample logs
_NEVER_NEW_FORMATS = ("*backup*", "*.bak*", "*.old", "*.orig", "*.tmp*", "*~", "*.sw?", "*.md", "*.txt", "*.log")
_JOURNALS = ("*-wal", "*-shm", "*-journal")  # SQLite reads these with their database
_STORES = ("*.json", "*.jsonl", "*.ndjson", "*.jsonl.zst", "*.jsonl.gz", "*.db", "*.sqlite", "*.sqlite3")
_MAX_WATCHED_FOLDERS = 200  # every scan lists them


def find_files(
    source: Source, place: Path, complain: Complain, others: list[str] | None = None
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the source's regular files at `place`. Call `complain` with each path that cannot be looked at.

    The paths of files with other names are added to `others`, for `find_other_files`.
    """
    others = [] if others is None else others
    for path in _walk(source, str(place), complain, others) if os.path.isdir(place) else [str(place)]:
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


def find_other_files(source: Source, inside: Iterable[str]) -> Iterator[tuple[Source, str, os.stat_result]]:
    """Yield the files in and around a source's places that might hold usage in a new form, each with its source."""
    for paths, is_inside in ((inside, True), (_walk_around(source), False)) if source.watch else ():
        stand_in = OtherFiles(places=(), near=source, is_inside=is_inside)
        for path in paths:
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    yield stand_in, path, status


def _walk_around(source: Source) -> Iterator[str]:
    if not any(map(os.path.isdir, source.watch)):
        return  # most harnesses are not installed, and compiling their patterns would be most of what they cost
    is_store = _matcher(_STORES, unless=source.exclude)
    is_ignored = _matcher((APP, *_NEVER_LOGS, *_NEVER_NEW_FORMATS, *source.ignore))  # APP is our own data folder
    places, folders = set(map(str, source.places)), list(map(str, source.watch))
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if is_ignored(entry.name) or entry.path in places:
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    if is_store(entry.name):
                        yield entry.path
                elif len(folders) < len(source.watch) + _MAX_WATCHED_FOLDERS:
                    folders.append(entry.path)


def _matcher(patterns: Iterable[str], unless: Iterable[str] = ()) -> Callable[[str], object]:
    refused = "".join(f"(?!{fnmatch.translate(pattern)})" for pattern in unless)
    return re.compile(f"{refused}(?:{'|'.join(map(fnmatch.translate, patterns)) or '(?!)'})").match


def _walk(source: Source, top: str, complain: Complain, others: list[str]) -> list[str]:
    is_wanted = _matcher(source.names, unless=source.exclude)
    ignored = (*_NEVER_NEW_FORMATS, *_JOURNALS, *source.ignore, *source.exclude)
    is_ignored = _matcher(ignored) if source.watch else lambda name: True
    paths, folders, linked = [], [(top, source.depth, True)], set[str]()
    for folder, depth, is_watched in folders:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    is_link = entry.is_symlink()
                    if not (os.path.isdir(entry) if is_link else entry.is_dir()):
                        if is_wanted(entry.name):
                            paths.append(entry.path)
                        elif is_watched and not is_ignored(entry.name):
                            others.append(entry.path)
                    elif (
                        depth and entry.name not in _NEVER_LOGS and (not is_link or _is_new_target(entry.path, linked))
                    ):
                        folders.append((entry.path, depth - 1, is_watched and not is_ignored(entry.name)))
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
