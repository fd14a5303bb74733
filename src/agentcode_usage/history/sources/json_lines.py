"""Logs with one JSON object per line, plain or zstd-compressed. Only new bytes are read."""

import io
import math
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.history.records import Session
from agentcode_usage.history.sources.base import Bookmark, Checksum, Source, imported, read_file
from agentcode_usage.history.sources.lines import CUT_SHORT, NUL, Lines, fault_of, repaired

CHUNK_BYTES = 1 << 20
CHECKED_BYTES = 1 << 10
MAX_LINE_BYTES = 256 << 20
MAX_DAMAGED_LINES = 10_000
MAX_EXPANSION = 1000
ALWAYS_EXPANDED_BYTES = 1 << 30

_BAD_ENDING = "its last line is not valid JSON"


class LogParser(Struct):
    """Turns one log's lines into sessions. Its fields are saved between scans.

    The result must not depend on where the log is cut into calls of `parse`.
    """

    def parse(self, lines: Lines) -> Iterable[Session]:
        raise NotImplementedError

    def finish(self, path: Path) -> Iterable[Session]:
        """Called whenever the end of the log is reached. The log may still grow afterwards."""
        return ()


class JsonLines(Source, kw_only=True):
    parser: type[LogParser] | str


@read_file.register(JsonLines)
def _read_log(source: JsonLines, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
    is_compressed = path.endswith(".zst")
    with _open(path, is_compressed) as file:
        before = os.fstat(file.fileno())
        if not _is_unchanged(file, bookmark.checksums):  # it was rewritten, so it counts as another file
            bookmark.origin, bookmark.is_correcting, resume = int.from_bytes(os.urandom(7)) + 1, False, False
        if not resume:
            bookmark.rewind()
        parser = bookmark.restore(imported(source.parser))
        file.seek(bookmark.offset)
        limit = max(ALWAYS_EXPANDED_BYTES, before.st_size * MAX_EXPANSION) if is_compressed else math.inf
        reading = _Reading(file, bookmark, limit)
        for chunk, has_nul in reading.chunks():
            rejected: dict[int, str] = {}
            sessions = list(parser.parse(Lines(path, chunk, has_nul, rejected)))
            reading.advance(chunk, sorted(rejected.items()))
            yield sessions
        if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns and not _is_unchanged(file, reading.checksums):
            raise AgentcodeError("it was rewritten while it was being read; the next report reads it again")
        yield parser.finish(Path(path))


class _Reading:
    """One pass from a bookmark to the end of the file."""

    def __init__(self, file: BinaryIO, bookmark: Bookmark, limit: float) -> None:
        self._file = file
        self._bookmark = bookmark
        self._limit = limit
        self.checksums: list[Checksum] = []
        if _BAD_ENDING in bookmark.notes:
            bookmark.notes.remove(_BAD_ENDING)

    def chunks(self) -> Iterator[tuple[list[bytes], bool]]:
        """Yield runs of whole lines, each with whether it may hold a NUL byte."""
        while block := self._file.read(CHUNK_BYTES):
            chunk, has_nul = io.BytesIO(block).readlines(), NUL in block
            if len(chunk) > CHUNK_BYTES // 4:
                raise AgentcodeError("it is mostly empty lines, which no log is")
            if block.endswith(b"\n"):
                yield chunk, has_nul
                if len(block) < CHUNK_BYTES:
                    return
                continue
            line, length = self._rest_of_line(chunk.pop())
            if line.endswith(b"\n") or self._is_finished(line):
                yield [*chunk, line], has_nul or NUL in line
                continue
            if chunk:
                yield chunk, has_nul
            if length <= MAX_LINE_BYTES:
                return
            self._bookmark.offset += length
            self._bookmark.lines += 1
            self._damage(self._bookmark.lines, f"longer than {MAX_LINE_BYTES >> 20} MiB")

    def advance(self, chunk: list[bytes], rejections: list[tuple[int, str]]) -> None:
        bookmark = self._bookmark
        if not bookmark.checksums:
            bookmark.checksums = [_checksum(bookmark.offset, chunk[0][:CHECKED_BYTES])] * 2
        if rejections and not bookmark.damaged_lines:  # so that a repair of that line is noticed
            index = rejections[0][0]
            start = bookmark.offset + sum(map(len, chunk[:index]))
            bookmark.checksums.insert(-1, _checksum(start, chunk[index][:CHECKED_BYTES]))
        for index, reason in rejections:
            self._damage(bookmark.lines + index + 1, reason)
        bookmark.offset += sum(map(len, chunk))
        bookmark.lines += len(chunk) - (not chunk[-1].endswith(b"\n"))
        ending = chunk[-1][-CHECKED_BYTES:]
        bookmark.checksums[-1] = _checksum(bookmark.offset - len(ending), ending)
        self.checksums.append(bookmark.checksums[-1])
        self._check_expansion(0)

    def _rest_of_line(self, start: bytes) -> tuple[bytes, int]:
        """Return the line and its length. A line over the limit is skipped, and comes back empty."""
        line = bytearray(start)  # grows in place: joining the parts would hold a huge line twice
        length = len(line)
        while part := self._file.readline(CHUNK_BYTES):
            length += len(part)
            self._check_expansion(length)
            if length <= MAX_LINE_BYTES:
                line += part
            else:
                line.clear()
            if part.endswith(b"\n"):
                break
        return cast(bytes, line), length

    def _is_finished(self, last_line: bytes) -> bool:
        """Whether a last line without a newline is whole. One that only lacks its end is still being written."""
        fault = fault_of(repaired(last_line))
        if fault not in (None, CUT_SHORT):
            self._bookmark.notes.append(_BAD_ENDING)
        return fault is None

    def _damage(self, line_number: int, reason: str) -> None:
        bookmark = self._bookmark
        bookmark.damaged_lines += 1
        bookmark.first_damage = bookmark.first_damage or f"line {line_number} is {reason}"
        if bookmark.damaged_lines > MAX_DAMAGED_LINES:
            raise AgentcodeError(f"given up after {MAX_DAMAGED_LINES:,} unreadable lines; {bookmark.first_damage}")

    def _check_expansion(self, pending: int) -> None:
        if self._bookmark.offset + pending > self._limit:
            raise AgentcodeError(f"it expands to over 1 GiB and {MAX_EXPANSION:,} times its size")


def _open(path: str, is_compressed: bool) -> BinaryIO:
    if not is_compressed:
        return open(path, "rb", 1 << 15)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return cast(BinaryIO, zstd.open(path))


def _checksum(offset: int, content: bytes) -> Checksum:
    return offset, len(content), xxh3_64_intdigest(content)


def _is_unchanged(file: BinaryIO, checksums: list[Checksum]) -> bool:
    for offset, length, digest in checksums:
        file.seek(offset)
        if xxh3_64_intdigest(file.read(length)) != digest:
            return False
    return True
