"""What all sources share: where to look, and how far a file was read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cache, singledispatch
from pathlib import Path
from pkgutil import resolve_name
from typing import TypeVar, cast

import msgspec
from msgspec import Raw, Struct

from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.history.records import Session

MAX_WHOLE_BYTES = 256 << 20

T = TypeVar("T")
P = TypeVar("P", bound=Struct)

Checksum = tuple[int, int, int]
"""The offset, length and hash of some bytes that were read."""

_NO_STATE = Raw(msgspec.msgpack.encode(None))
_DROPPED_STATE = Raw(msgspec.msgpack.encode(False))  # no parser can be restored from this
_resolve = cache(resolve_name)


class Bookmark(Struct, array_like=True):
    """How far one file was read. It is stored by position, so a new field goes at the end."""

    origin: int
    """Identifies the file's content. A rewritten file gets a new one, so that a fix leaves its older rows alone."""
    version: int
    size: int = 0
    state: Raw = _NO_STATE
    """The parser's saved fields. While the file is being read, this holds the parser itself."""
    offset: int = 0
    lines: int = 0
    checksums: list[Checksum] = []
    damaged_lines: int = 0
    first_damage: str = ""
    notes: list[str] = []
    sessions: set[int] = set()
    is_correcting: bool = False
    """Once the file is read to its end, the rows that an older version of the source made from it are removed."""
    last_damaged_line: int = 0
    hidden_by_lines: int | None = None
    """How many requests the damaged lines hide at most, if that is known."""
    blocks: tuple[int, int] = (0, 0)
    """How many damaged lines may hide any number of requests, and the number of the last of them."""
    hidden_beside_blocks: int = 0
    """How many requests the other damaged lines hide at most."""
    ending_notes: list[str] = []
    """Those of `notes` that are about how the log ends, and so hold only until it grows."""

    @property
    def max_hidden_requests(self) -> int | None:
        """How many requests the file's gap hides at most. None stands for any number."""
        return None if self.notes else self.hidden_by_lines if self.damaged_lines else 0

    def rewind(self) -> None:
        self.state, self.offset, self.lines, self.checksums = _NO_STATE, 0, 0, []
        self.damaged_lines, self.first_damage, self.notes, self.sessions = 0, "", [], set()
        self.last_damaged_line, self.hidden_by_lines = 0, None
        self.blocks, self.hidden_beside_blocks = (0, 0), 0

    def drop_state(self) -> None:
        """Keep nothing of the parser. When the file changes, it is read from its start."""
        self.state = _DROPPED_STATE

    def restore(self, parser: type[P]) -> P:
        """Return the saved parser. If its fields have changed since, rewind and return a new one."""
        try:
            restored = parser() if self.state == _NO_STATE else msgspec.msgpack.decode(self.state, type=parser)
        except msgspec.ValidationError:
            self.rewind()
            restored = parser()
        self.state = cast(Raw, restored)
        return restored


class Source(Struct, kw_only=True):
    places: Sequence[Path]
    """Folders to search, or single files. One that does not exist is skipped."""
    names: Sequence[str] = ("*",)
    """Shell patterns for the names of the files to read."""
    exclude: Sequence[str] = ()
    """Shell patterns for the files that fit `names` and are still never opened."""
    depth: int = 32
    """How many levels of folders to enter below each place."""
    variables: Sequence[str] = ()
    """The environment variables that `places` follow. One that names a missing path is reported."""
    gaps: Sequence[str] = ()
    """Why `places` may be incomplete, such as a settings file that cannot be read."""
    version: int = 1
    """Raise this with a fix. The files that still exist are then read again, and their rows are corrected."""
    retention: timedelta | None = None
    """How long the harness keeps an idle log before it deletes it."""
    watch: Sequence[Path] = ()
    """The harness's folders around `places`. If any is given, a file in either that holds unread usage is a gap."""
    ignore: Sequence[str] = ()
    """Shell patterns for the names of other files and folders that are known to hold nothing to count."""


class FileParser(Struct):
    """Turns one rewritten file into sessions. Its fields are saved between scans."""

    def parse(self, path: Path) -> Iterable[Session]:
        raise NotImplementedError


class Files(Source, kw_only=True):
    """Files that are read whole whenever they change."""

    parse: Callable[[Path], Iterable[Session]] | type[FileParser] | str


@singledispatch
def file_stamp(source: Source, path: str, status: os.stat_result) -> str:
    """Return a text that changes whenever the file does, or an empty one if that cannot be promised."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@singledispatch
def read_file(source: Source, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
    """Yield the file's new sessions in parts. After each part, `bookmark` is a safe place to resume from."""
    raise AgentcodeError("a source must be a JsonLines, a Sqlite or a Files")


@read_file.register(Files)
def _read_whole(source: Files, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
    if os.path.getsize(path) > MAX_WHOLE_BYTES:
        raise AgentcodeError(f"larger than {MAX_WHOLE_BYTES >> 20} MiB")
    parse, state = imported(source.parse), bookmark.state
    bookmark.rewind()
    if isinstance(parse, type):
        bookmark.state = state
        parse = bookmark.restore(cast(type[FileParser], parse)).parse
    yield parse(Path(path))


def imported(target: T | str) -> T:
    """A parser may be given as `"package.module:Name"`, so that a report with nothing to read does not import it."""
    return cast(T, _resolve(target)) if isinstance(target, str) else target
