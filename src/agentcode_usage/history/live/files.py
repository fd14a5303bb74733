"""Waits for files to change, without using the processor meanwhile. No other module imports `watchdog`."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

# Opening and closing are left out, or each scan would cause the next.
_CHANGES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]


class _Folder(Struct, frozen=True):
    path: str
    is_recursive: bool
    inode: int


class FileWatcher(events.FileSystemEventHandler):
    """One thread calls `watch` and `wait`. Any thread may call `close`."""

    def __init__(self) -> None:
        self._observer = Observer()
        self._observer.start()
        self._watches: dict[_Folder, ObservedWatch] = {}
        self._links: dict[_Folder, set[str]] = {}
        self._prefixes: tuple[str, ...] = ()
        self._log_stamps: dict[str, tuple[int, int]] = {}
        self._condition = threading.Condition()
        self._changed: set[str] = set()
        self._removed: set[str] = set()
        self._has_new_link = False
        self._planning = threading.Lock()
        self.is_closed = False
        self.is_complete = True
        """False while the system refuses to watch some folder, as it does past its limit of watches."""

    def watch(self, places: Mapping[Path, bool]) -> bool:
        """Watch just these files and folders, each with its subfolders or not. They need not exist yet.

        Call it again after each change. Returns whether any folder is newly watched, whose past changes are unknown.
        """
        with self._planning:
            if self.is_closed:
                return False
            with self._condition:
                removed, self._removed = self._removed, set()
                if self._has_new_link:
                    self._links, self._has_new_link = {}, False
            wanted = list(self._folders_for(places))
            self._prefixes, folders = tuple(prefix for prefix, _ in wanted), {folder for _, folder in wanted}
            for folder in [each for each in self._watches if each not in folders or each.path in removed]:
                self._observer.unschedule(self._watches.pop(folder))
            known = len(self._watches)
            for folder in folders - self._watches.keys():
                with suppress(OSError):
                    self._watches[folder] = self._observer.schedule(
                        self, folder.path, recursive=folder.is_recursive, event_filter=_CHANGES
                    )
            self.is_complete = len(self._watches) == len(folders)
            return len(self._watches) > known

    def wait(self, seconds: float) -> set[str]:
        """The real paths that have changed since the last call. It waits that long for the first."""
        with self._condition:
            self._condition.wait_for(lambda: self._changed or self.is_closed, seconds)
            changed, self._changed = self._changed, set()
        return changed

    def close(self) -> None:
        with self._condition:
            self.is_closed = True
            self._condition.notify_all()
        with self._planning:
            self._observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        source, path = os.fsdecode(event.src_path), os.fsdecode(event.dest_path or event.src_path)
        is_removal = isinstance(event, events.DirDeletedEvent | events.DirMovedEvent)
        if not is_removal and (not path.startswith(self._prefixes) or self._is_from_a_reader(path)):
            return
        with self._condition:
            if is_removal:
                self._removed.add(source)
            self._has_new_link |= os.path.islink(path)
            self._changed.add(path)
            self._condition.notify_all()

    def _is_from_a_reader(self, path: str) -> bool:
        """SQLite touches the files beside a database even to read it."""
        if not path.endswith("-wal"):
            return path.endswith("-shm")
        try:
            status = os.stat(path)
        except OSError:
            return True
        before, self._log_stamps[path] = self._log_stamps.get(path), (status.st_size, status.st_mtime_ns)
        return not status.st_size or before == self._log_stamps[path]

    def _folders_for(self, places: Mapping[Path, bool]) -> Iterator[tuple[str, _Folder]]:
        """Each folder to watch, after the start of the paths that matter in it."""
        pending = sorted((os.path.realpath(place), is_recursive) for place, is_recursive in places.items())
        seen, trees = set(), tuple[str, ...]()
        for real, is_recursive in pending:
            if (real, is_recursive) in seen or os.path.join(real, "").startswith(trees):
                continue
            seen.add((real, is_recursive))
            with suppress(OSError):  # it was removed just now, which is a change of its own
                if os.path.isdir(real):
                    folder = _Folder(real, is_recursive, os.stat(real).st_ino)
                    if folder not in self._links:
                        self._links[folder] = set(_link_targets(folder))
                    pending += [(target, is_recursive) for target in self._links[folder]]
                    trees += (os.path.join(real, ""),) * is_recursive
                    yield os.path.join(real, ""), folder
                    continue
                step = next(path for path in (Path(real), *Path(real).parents) if os.path.isdir(path.parent))
                yield str(step), _Folder(str(step.parent), False, os.stat(step.parent).st_ino)


def _link_targets(folder: _Folder) -> Iterator[str]:
    """The system reports no change behind a symbolic link, so what a link leads to is watched too."""
    pending = [folder.path]
    for path in pending:
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if entry.is_symlink():
                    if not Path(path).is_relative_to(target := os.path.realpath(entry)):
                        yield target
                elif folder.is_recursive and entry.is_dir():
                    pending.append(entry.path)
