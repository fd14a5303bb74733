"""Linux's queue of changes to folders. A change is in it before the call that made the change returns.

So whoever empties the queue has heard of all that was written before. `history/live` uses watchdog instead, which works
on every system but reports from a thread of its own, at some later time.
"""

import errno
import os
import re
import select
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from enum import Enum, auto
from pathlib import Path

from inotify_simple import INotify, flags

# On any other file system, another machine or a program behind it may change files without the kernel's knowledge.
_LOCAL = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_MOUNTS = "/proc/self/mounts"
_APPEARED = flags.CREATE | flags.MOVED_TO
_WANTED = _APPEARED | flags.MODIFY | flags.ATTRIB | flags.DELETE | flags.MOVED_FROM | flags.MOVE_SELF | flags.ONLYDIR


class Change(Enum):
    APPEARED = auto()
    TOUCHED = auto()
    """The entry was written or removed."""
    FOLDER_REMOVED = auto()
    FOLDER_CHANGED = auto()
    """The watched folder itself was moved, or its permissions may have changed."""
    LOST = auto()
    """The queue has overflowed, or a file system was mounted or unmounted."""


class Notifications:
    def __init__(self) -> None:
        files = ExitStack()
        self.close = weakref.finalize(self, files.close)
        self._queue = files.enter_context(INotify())
        mounts = files.enter_context(open(_MOUNTS, "rb"))  # noqa: SIM115
        self._mount_changes = select.poll()
        self._mount_changes.register(mounts, select.POLLPRI)
        rows = map(bytes.split, mounts.readlines())
        self._file_systems = {_unescaped(point): kind.decode() for _, point, kind, *_ in rows}
        self._mounted_names = set(map(os.path.basename, self._file_systems))
        self._local_devices: set[int] = set()

    def watch(self, folder: str) -> int:
        """The number under which the folder's changes come. Raises `OSError` if some might not come."""
        if (device := os.stat(folder).st_dev) not in self._local_devices:
            real = Path(os.path.realpath(folder))
            kinds = (self._file_systems.get(str(point)) for point in (real, *real.parents))
            if next(filter(None, kinds), None) not in _LOCAL:
                raise OSError(errno.EREMOTE, "its file system does not report all changes")
            self._local_devices.add(device)
        return int(self._queue.add_watch(folder, _WANTED))

    def may_be_mounted(self, file: str) -> bool:
        """A file that is mounted by itself, as in a container, changes without its folder's knowledge."""
        return os.path.basename(file) in self._mounted_names

    def read(self) -> Iterator[tuple[int, Change, str]]:
        """Each change so far: the folder's number, the kind, and the entry's name. It does not wait."""
        if self._mount_changes.poll(0):
            yield -1, Change.LOST, ""
        for number, mask, _, name in self._queue.read(timeout=0):
            if mask & flags.Q_OVERFLOW:
                yield number, Change.LOST, ""
            elif name:
                yield number, Change.APPEARED if mask & _APPEARED else Change.TOUCHED, name
            else:
                yield number, Change.FOLDER_REMOVED if mask & flags.IGNORED else Change.FOLDER_CHANGED, ""


def _unescaped(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda digits: bytes([int(digits[1], 8)]), path))
