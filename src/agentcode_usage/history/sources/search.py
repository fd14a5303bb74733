"""Walks the folders in and around a source's places, and picks the files by their names."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from agentcode_usage.base.environment import APP
from agentcode_usage.base.errors import describe
from agentcode_usage.history.sources.base import Source
from agentcode_usage.history.sources.patterns import matcher

_NEVER_LOGS = ("node_modules", ".git")  # these are large, and packages ship sample logs
_NEVER_NEW_FORMATS = ("*backup*", "*.bak*", "*.old", "*.orig", "*.tmp*", "*~", "*.sw?", "*.md", "*.txt", "*.log")
_JOURNALS = ("*-wal", "*-shm", "*-journal")  # SQLite reads these with their database
_STORES = ("*.json", "*.jsonl", "*.ndjson", "*.jsonl.zst", "*.jsonl.gz", "*.db", "*.sqlite", "*.sqlite3")
_MAX_FOLDERS_AROUND = 200  # every full search lists them


class Folder(Struct, frozen=True, gc=False):
    path: str
    depth: int = 0
    """How many levels of folders to enter below it."""
    has_others: bool = True
    """Whether files with other names count in it."""


class Finds(Struct):
    wanted: list[str] = []
    others: list[str] = []
    """Files with other names, which might hold usage in a new form."""
    problems: list[tuple[str, str]] = []
    """Each path that could not be looked at, and why."""


class Observer:
    """Is told what a search's result depends on, just before the search looks at it. This one does nothing."""

    def see_folder(self, walk: "Walk", folder: Folder) -> None:
        """The names in this folder."""

    def see_path(self, path: str) -> None:
        """Where this place or symbolic link leads."""


class _Entry:
    """Stands in for the `os.DirEntry` of a name that is known without listing its folder."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_dir(self) -> bool:
        return os.path.isdir(self.path)


Entries = Iterable[os.DirEntry[str] | _Entry]


class Walk:
    """A way through folders. It can be taken up again at a name that appears later."""

    def __init__(self, source: Source, observer: Observer) -> None:
        self.source = source
        self._observer = observer

    def resume(self, folder: Folder, name: str, finds: Finds) -> None:
        self._search(self._sort(folder, [_Entry(folder.path, name)], finds), finds)

    def _search(self, folders: list[Folder], finds: Finds) -> None:
        for folder in folders:
            self._observer.see_folder(self, folder)
            try:
                with os.scandir(folder.path) as entries:
                    folders += self._sort(folder, entries, finds)
            except FileNotFoundError:
                continue
            except OSError as error:
                if isinstance(self, WalkInside):
                    finds.problems.append((folder.path, describe(error)))

    def _sort(self, folder: Folder, entries: Entries, finds: Finds) -> list[Folder]:
        """Add the files to `finds`, and return the folders to enter."""
        raise NotImplementedError


class WalkInside(Walk):
    """Through one of the source's places, which may also be a single file."""

    def __init__(self, source: Source, observer: Observer, place: Path) -> None:
        super().__init__(source, observer)
        self.place = str(place)
        self._linked: set[str] = set()

    @cached_property
    def _tests(self) -> tuple[Callable[[str], bool], Callable[[str], bool]]:
        """Whether a name is wanted, and whether it is ignored. Most places do not exist, and never need these."""
        source = self.source
        ignored = (*_NEVER_NEW_FORMATS, *_JOURNALS, *source.ignore, *source.exclude)
        return matcher(tuple(source.names), tuple(source.exclude)), matcher(ignored)

    def start(self) -> Finds:
        self._observer.see_path(self.place)
        if not os.path.isdir(self.place):
            return Finds([self.place])
        self._search([Folder(self.place, self.source.depth, bool(self.source.watch))], finds := Finds())
        return finds

    def _sort(self, folder: Folder, entries: Entries, finds: Finds) -> list[Folder]:
        (is_wanted, is_ignored), folders = self._tests, []
        for entry in entries:
            if is_link := entry.is_symlink():
                self._observer.see_path(entry.path)
            if not (os.path.isdir(entry.path) if is_link else entry.is_dir()):
                if is_wanted(entry.name):
                    finds.wanted.append(entry.path)
                elif folder.has_others and not is_ignored(entry.name):
                    finds.others.append(entry.path)
            elif folder.depth and entry.name not in _NEVER_LOGS and (not is_link or self._is_new_target(entry.path)):
                has_others = folder.has_others and not is_ignored(entry.name)
                folders.append(Folder(entry.path, folder.depth - 1, has_others))
        return folders

    def _is_new_target(self, link: str) -> bool:
        """Whether a link leads neither in a circle nor to where another one led."""
        target = os.path.realpath(link)
        is_seen = target in self._linked or Path(os.path.realpath(os.path.dirname(link))).is_relative_to(target)
        self._linked.add(target)
        return not is_seen


class WalkAround(Walk):
    """Through the harness's folders around the source's places."""

    def __init__(self, source: Source, observer: Observer) -> None:
        super().__init__(source, observer)
        self._places = set(map(str, source.places))
        self._entered: set[str] = set()

    def start(self) -> Finds:
        tops = list(map(str, self.source.watch))
        for path in tops:
            self._observer.see_path(path)
        self._search([Folder(path) for path in tops if os.path.isdir(path)], finds := Finds())
        return finds

    def resume(self, folder: Folder, name: str, finds: Finds) -> None:
        if len(self._entered) >= _MAX_FOLDERS_AROUND:  # some programs make and remove a folder for each lock
            self._entered = set(filter(os.path.isdir, self._entered))
        super().resume(folder, name, finds)

    def _sort(self, folder: Folder, entries: Entries, finds: Finds) -> list[Folder]:
        is_ignored = matcher((APP, *_NEVER_LOGS, *_NEVER_NEW_FORMATS, *self.source.ignore))  # APP is our data folder
        is_store, folders = matcher(_STORES, tuple(self.source.exclude)), []
        for entry in entries:
            if entry.path in self._places or is_ignored(entry.name):
                continue
            if (is_link := entry.is_symlink()) or not entry.is_dir():
                if is_store(entry.name):
                    if is_link:
                        self._observer.see_path(entry.path)
                    finds.others.append(entry.path)
            elif len(self._entered) < _MAX_FOLDERS_AROUND:
                self._entered.add(entry.path)
                folders.append(Folder(entry.path))
        return folders
