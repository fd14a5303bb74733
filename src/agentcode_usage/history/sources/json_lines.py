"""Logs with one JSON object per line, plain or compressed. Only new bytes are read."""

import io
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.history.records import Session
from agentcode_usage.history.sources.base import Bookmark, Checksum, Source, imported, read_file
from agentcode_usage.history.sources.lines import CUT_SHORT, Lines, Rejections, fault_of, repaired
from agentcode_usage.history.sources.unknown import UPGRADE

CHUNK_BYTES = 1 << 20
CHECKED_BYTES = 1 << 10
MAX_LINE_BYTES = 256 << 20
MAX_DAMAGED_LINES = 10_000
MAX_EXPANSION = 1000
ALWAYS_EXPANDED_BYTES = 1 << 30

_COMPRESSED = (".zst", ".gz")
_BAD_ENDING = "its last line is not valid JSON"
_SAMPLE_STEP = 128
_HIGH_BITS = bytes(byte >> 7 for byte in range(256))
_NOT_ASCII_RUN = re.compile(rb"\x01\x01\x01+")


class LogParser(Struct):
    """Turns one log's lines into sessions. Its fields are saved between scans.

    The result must not depend on where the log is cut into calls of `parse`.
    """

    def parse(self, lines: Lines) -> Iterable[Session]:
        raise NotImplementedError

    def finish(self, path: Path) -> Iterable[Session]:
        """Called whenever the end of the log is reached. The log may still grow, which ends a gap given here."""
        return ()


class JsonLines(Source, kw_only=True):
    parser: type[LogParser] | str


@read_file.register(JsonLines)
def _read_log(source: JsonLines, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
    with open_log(path) as file:
        if not _is_unchanged(file, bookmark.checksums):  # it was rewritten, so it counts as another file
            bookmark.origin, bookmark.is_correcting, resume = int.from_bytes(os.urandom(7)) + 1, False, False
        if not resume:
            bookmark.rewind()
        parser = bookmark.restore(imported(source.parser))
        file.seek(bookmark.offset)
        is_compressed = path.endswith(_COMPRESSED)
        limit = max(ALWAYS_EXPANDED_BYTES, os.path.getsize(path) * MAX_EXPANSION) if is_compressed else math.inf
        reading = _Reading(file, bookmark, limit)
        for chunk, has_binary in reading.chunks():
            first = bookmark.lines + 1
            rejected: Rejections = {}
            if has_binary:
                rejected = {n: ("partly overwritten", None) for n, line in enumerate(chunk, first) if _has_binary(line)}
            sessions = list(parser.parse(Lines(path, chunk, rejected, first, bookmark.last_damaged_line)))
            reading.advance(chunk, rejected)
            yield sessions
        # One chunk is read in one go, and a compressed log has a checksum of its own.
        if len(reading.checksums) > 1 and not is_compressed and not _is_unchanged(file, reading.checksums):
            raise AgentcodeError("it was rewritten while it was being read; the next report reads it again")
        if type(parser).finish is not LogParser.finish:  # making a `Path` is a twentieth of reading a small log
            yield reading.noting_gaps(parser.finish(Path(path)))


class _Reading:
    """One pass from a bookmark to the end of the file."""

    def __init__(self, file: BinaryIO, bookmark: Bookmark, limit: float) -> None:
        self._file = file
        self._bookmark = bookmark
        self._limit = limit
        self.checksums: list[Checksum] = []
        bookmark.notes = [note for note in bookmark.notes if note not in (_BAD_ENDING, *bookmark.ending_notes)]
        bookmark.ending_notes = []

    def noting_gaps(self, last_sessions: Iterable[Session]) -> Iterator[Session]:
        for session in last_sessions:
            yield session
            self._bookmark.ending_notes += session.gaps

    def chunks(self) -> Iterator[tuple[list[bytes], bool]]:
        """Yield runs of whole lines, each with whether it may hold a block of binary data."""
        while block := self._file.read(CHUNK_BYTES):
            chunk, has_binary = io.BytesIO(block).readlines(), _has_binary(block)
            if len(chunk) > CHUNK_BYTES // 4:
                raise AgentcodeError("it is mostly empty lines, which no log is")
            if block.endswith(b"\n"):
                yield chunk, has_binary
                if len(block) < CHUNK_BYTES:
                    return
                continue
            line, length = self._rest_of_line(chunk.pop())
            if line.endswith(b"\n") or self._is_finished(line):
                yield [*chunk, line], has_binary or _has_binary(line)
                continue
            if chunk:
                yield chunk, has_binary
            if length <= MAX_LINE_BYTES:
                return
            self._bookmark.offset += length
            self._bookmark.lines += 1
            self._damage(self._bookmark.lines, f"longer than {MAX_LINE_BYTES >> 20} MiB", None)

    def advance(self, chunk: list[bytes], rejections: Rejections) -> None:
        bookmark = self._bookmark
        if not bookmark.checksums:
            bookmark.checksums = [_checksum(bookmark.offset, chunk[0][:CHECKED_BYTES])] * 2
        if rejections and not bookmark.damaged_lines:  # so that a repair of that line is noticed
            index = min(rejections) - bookmark.lines - 1
            start = bookmark.offset + sum(map(len, chunk[:index]))
            bookmark.checksums.insert(-1, _checksum(start, chunk[index][:CHECKED_BYTES]))
        for number, (reason, max_requests) in sorted(rejections.items()):
            self._damage(number, reason, max_requests)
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
        if fault and (fault != CUT_SHORT or _has_binary(last_line)):
            self._bookmark.notes.append(_BAD_ENDING)
        return fault is None

    def _damage(self, number: int, reason: str, max_requests: int | None) -> None:
        bookmark, is_new_format = self._bookmark, UPGRADE in reason
        hidden = bookmark.hidden_by_lines if bookmark.damaged_lines else 0
        if max_requests is None or is_new_format:
            bookmark.hidden_by_lines, bookmark.blocks = None, (bookmark.blocks[0] + 1, number)
        else:
            bookmark.hidden_by_lines = None if hidden is None else hidden + max_requests
            bookmark.hidden_beside_blocks += max_requests
        bookmark.damaged_lines, bookmark.last_damaged_line = bookmark.damaged_lines + 1, number
        sentence = f"line {number} is {reason[:300]}"
        bookmark.first_damage = bookmark.first_damage or sentence
        if is_new_format:  # the rest of the log is still worth reading, and the advice must show
            if not any(UPGRADE in each for each in (bookmark.first_damage, *bookmark.notes)):
                bookmark.notes.append(sentence)
        elif bookmark.damaged_lines > MAX_DAMAGED_LINES:
            raise AgentcodeError(f"given up after {MAX_DAMAGED_LINES:,} unreadable lines; {bookmark.first_damage}")

    def _check_expansion(self, pending: int) -> None:
        if self._bookmark.offset + pending > self._limit:
            raise AgentcodeError(f"it expands to over 1 GiB and {MAX_EXPANSION:,} times its size")


def open_log(path: str) -> BinaryIO:
    if not path.endswith(_COMPRESSED):
        return open(path, "rb", 1 << 15)
    if path.endswith(".gz"):
        import gzip

        return cast(BinaryIO, gzip.open(path))
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return cast(BinaryIO, zstd.open(path))


def _has_binary(data: bytes) -> bool:
    """Whether a few hundred bytes in a row are not UTF-8. Within a string, such a block leaves a line valid JSON."""
    samples = data[::_SAMPLE_STEP].translate(_HIGH_BITS)  # to decode it all would double the time of a scan
    for run in _NOT_ASCII_RUN.finditer(samples):
        part = data[run.start() * _SAMPLE_STEP : run.end() * _SAMPLE_STEP]
        if len(part) - len(part.decode("utf-8", "ignore").encode()) > _SAMPLE_STEP:
            return True
    return False


def _checksum(offset: int, content: bytes) -> Checksum:
    return offset, len(content), xxh3_64_intdigest(content)


def _is_unchanged(file: BinaryIO, checksums: list[Checksum]) -> bool:
    for offset, length, digest in checksums:
        file.seek(offset)
        if xxh3_64_intdigest(file.read(length)) != digest:
            return False
    return True
