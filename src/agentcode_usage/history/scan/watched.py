"""Keeps the listings of an open host up to date from the system's notifications, so that a scan asks few files."""

import errno
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from agentcode_usage.history.scan.listing import Candidates, FoundFile, Listing, inspect_file, list_all
from agentcode_usage.history.scan.notifications import Change, Notifications
from agentcode_usage.history.sources.base import Source
from agentcode_usage.history.sources.search import Finds, Folder, Observer, Walk


class WatchedListings:
    """One thread at a time may use it. A method that raises leaves it unusable."""

    def __init__(self) -> None:
        self._notifications = Notifications()
        self._listings: dict[str, _WatchedListing] = {}
        self._unwatchable: set[str] = set()

    def catch_up(self) -> bool:
        """Take in the changes so far. Returns False if some were lost."""
        for number, change, name in self._notifications.read():
            if change is Change.LOST:
                return False
            for listing in self._listings.values():
                listing.notice(number, change, name)
        return True

    def candidates(self, harness: str, sources: Sequence[Source]) -> Candidates:
        if harness in self._unwatchable:
            return list_all(harness, sources)
        listing = self._listings.get(harness)
        if listing and (found := listing.look_again(sources)):
            return found
        listing = self._listings[harness] = _WatchedListing(harness, sources, self._notifications)
        found = listing.look_at_all()
        if listing.is_unwatchable:
            self._unwatchable.add(harness)
        return found

    def close(self) -> None:
        self._notifications.close()


class _WatchedListing(Observer):
    """A file stays unsettled from its change until a scan finds that the ledger has it as it is.

    So a read that failed, was cancelled or is still under way in another thread hides nothing. A database has no stamp
    just after a write, which covers the moment between its last write and its commit.
    """

    def __init__(self, harness: str, sources: Sequence[Source], notifications: Notifications) -> None:
        self.is_unwatchable = False
        self._sources, self._roots = sources, _roots(sources)
        self._notifications = notifications
        self._listing = Listing(harness, sources, self)
        self._readers: dict[str, Source] = {}
        self._folders: dict[int, set[tuple[Walk, Folder]]] = defaultdict(set)
        self._targets: dict[str, object] = {}  # no folder reports where a place or a symbolic link leads
        self._appeared: set[tuple[Walk, Folder, str]] = set()
        self._unsettled: dict[str, object] = {}  # each change gives its file a new token
        self._is_outdated = self._was_compared_whole = False

    def see_folder(self, walk: Walk, folder: Folder) -> None:
        try:
            self._folders[self._notifications.watch(folder.path)].add((walk, folder))
        except (FileNotFoundError, NotADirectoryError):
            pass  # its return is a change of its parent or of a place
        except OSError as error:
            if error.errno == errno.ENOSPC:  # the user's watches are used up, so ours go back to other programs
                raise
            self.is_unwatchable = self._is_outdated = True

    def see_path(self, path: str) -> None:
        if path not in self._targets:
            self._targets[path] = _target(path)

    def notice(self, number: int, change: Change, name: str) -> None:
        for walk, folder in self._folders.get(number, ()):
            path = os.path.join(folder.path, name)
            for file in self._readers.keys() & (path, path.removesuffix("-wal")):
                self._unsettled[file] = object()
            if change is Change.APPEARED:
                self._appeared.add((walk, folder, name))
            elif change is Change.FOLDER_CHANGED or (change is Change.FOLDER_REMOVED and folder.path in self._targets):
                self._is_outdated = True
        if change is Change.FOLDER_REMOVED:
            self._folders.pop(number, None)

    def look_at_all(self) -> Candidates:
        files = self._listing.search()
        self._adopt(files)
        return self._candidates(files)

    def look_again(self, sources: Sequence[Source]) -> Candidates | None:
        """The files that may have changed, or None if it takes a new search to know them."""
        if self._is_outdated or sources != self._sources or _roots(sources) != self._roots:
            return None
        if any(_target(path) != target for path, target in self._targets.items()):
            return None
        finds: dict[Walk, Finds] = defaultdict(Finds)
        while self._appeared:
            walk, folder, name = self._appeared.pop()
            walk.resume(folder, name, finds[walk])
        files = self._listing.take(finds, self._readers) if finds else {}
        self._adopt(files)
        for path in self._unsettled.keys() - files.keys():
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    files[path] = inspect_file(self._readers[path], path, status)
        return None if self._is_outdated or len(files) < len(self._unsettled) else self._candidates(files)

    def _adopt(self, files: dict[str, FoundFile]) -> None:
        for path, file in files.items():
            self._is_outdated |= self._readers.setdefault(path, file.source) is not file.source
        self._unsettled |= dict.fromkeys(files, object())
        # Only a broken link is sure to stay a problem until it changes.
        self._is_outdated |= any(not isinstance(self._targets.get(path), int) for path, _ in self._listing.problems)

    def _candidates(self, files: dict[str, FoundFile]) -> Candidates:
        # A file that has another name changes without its folder's knowledge, so it is never settled.
        tokens = {
            path: self._unsettled[path]
            for path, file in files.items()
            if file.names == 1 and path not in self._targets and not self._notifications.may_be_mounted(path)
        }
        return Candidates(self._listing, files, not self._was_compared_whole, partial(self._settle, tokens))

    def _settle(self, tokens: dict[str, object], unsettled: Collection[str]) -> None:
        self._was_compared_whole = True
        self._unsettled = {
            path: token for path, token in self._unsettled.items() if token is not tokens.get(path) or path in unsettled
        }


def _roots(sources: Sequence[Source]) -> list[object]:
    """A copy, since a plugin may change and return the same source."""
    return [(*source.places, *source.watch) for source in sources]


def _target(path: str) -> object:
    """What the path leads to: None, the error number of a broken link, a folder's identity, or a file's kind."""
    try:
        status = os.stat(path)
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError | NotADirectoryError) and not os.path.lexists(path)
        return None if is_missing else error.errno
    return (status.st_dev, status.st_ino) if stat.S_ISDIR(status.st_mode) else stat.filemode(status.st_mode)[0]
