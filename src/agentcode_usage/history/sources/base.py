"""What all sources share: where to look, and how far a file was read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar, TypeVar, cast

import msgspec
from msgspec import Raw, Struct

from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.history.records import Session

MAX_WHOLE_BYTES = 256 << 20
PAUSE = None

T = TypeVar("T")
P = TypeVar("P", bound=Struct)

Mark = tuple[int, int, int]
"""The offset, length and hash of some bytes that were read."""

_NO_STATE = Raw(msgspec.msgpack.encode(None))


class Bookmark(Struct, array_like=True):
    """How far one file was read. It is saved in one transaction with the requests read so far."""

    origin: int
    """Names this content of the file. A rewritten file gets a new one, which puts older rows out of a fix's reach."""
    version: int
    size: int = 0
    state: Raw = _NO_STATE
    """The parser's fields as they were saved. While the file is read, the parser itself stands here."""
    offset: int = 0
    lines: int = 0
    marks: list[Mark] = []
    damaged_lines: int = 0
    first_damage: str = ""
    notes: list[str] = []
    sessions: set[int] = set()
    is_correcting: bool = False
    """Rows that an older version of the source made from this origin go once the file is read to its end."""

    def rewind(self) -> None:
        self.state, self.offset, self.lines, self.marks = _NO_STATE, 0, 0, []
        self.damaged_lines, self.first_damage, self.notes, self.sessions = 0, "", [], set()

    def restore(self, parser: type[P]) -> P:
        """The parser as it was saved, or a new one at the start of the file where its fields have changed since."""
        try:
            restored = parser() if self.state == _NO_STATE else msgspec.msgpack.decode(self.state, type=parser)
        except msgspec.ValidationError:
            self.rewind()
            restored = parser()
        self.state = cast(Raw, restored)
        return restored


def imported(target: T | str) -> T:
    """A parser may be given as `"package.module:Name"`, so that a report with nothing to read does not import it."""
    return cast(T, _resolve(target)) if isinstance(target, str) else target


_resolve = cache(resolve_name)


class Source(Struct, kw_only=True):
    places: Sequence[Path]
    """Folders to search, or single files. One that does not exist is passed over."""
    names: Sequence[str] = ("*",)
    """Shell patterns for the names of the files to read."""
    depth: int = 32
    """How many levels of folders to enter below each place."""
    variables: Sequence[str] = ()
    """The environment variables that `places` follow. One that names a missing path is reported."""
    gaps: Sequence[str] = ()
    """Why `places` may be incomplete, such as a settings file that cannot be read."""
    version: int = 1
    """Raise it with a fix: the files that still exist are read again, and correct their rows."""

    only_grows: ClassVar[bool] = False
    """Whether reading proves that a file still holds all that it held before."""

    def stamp(self, path: str, status: os.stat_result) -> str:
        """Changes whenever the file does. Empty where that cannot be promised."""
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def is_small(self, path: str, size: int) -> bool:
        """Whether reading it is sure to take little memory."""
        return False

    def read(self, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session] | None]:
        """The file's new sessions, in parts. After each part, `bookmark` is a safe place to resume from.

        At a `PAUSE` it is not, and other small files may take the step that this one just took.
        """
        raise NotImplementedError


class Files(Source, kw_only=True):
    """Files that are read whole whenever they change."""

    parse: Callable[[Path], Iterable[Session]] | str

    def read(self, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
        if os.path.getsize(path) > MAX_WHOLE_BYTES:
            raise AgentcodeError(f"larger than {MAX_WHOLE_BYTES >> 20} MiB")
        bookmark.rewind()
        yield imported(self.parse)(Path(path))
