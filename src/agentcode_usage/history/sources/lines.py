"""Decodes a run of whole lines from a log, and notes each line that cannot be read."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from agentcode_usage.base.substrings import contains
from agentcode_usage.history.sources.unknown import holds_usage, unknown_format

T = TypeVar("T")
Matters = Callable[[dict[str, Any]], bool]
Rejections = dict[int, tuple[str, int | None]]
"""By line number: why the line is a gap, and how many requests it hides at most."""

MAX_INSPECTED_BYTES = 16 << 20
MAX_OBJECT_STARTS = 1000
CUT_SHORT = "cut short"

_HIGH, _LOW = rb"\\u[dD][89abAB]..", rb"\\u[dD][c-fC-F].."
_HALF_EMOJI = re.compile(rb"\\u[dD](?:[89abAB]..(?!%b)|(?<!%b\\u[dD])[c-fC-F]..)" % (_LOW, _HIGH))
_NOT_A_NUMBER = re.compile(rb"(?:NaN|-?Infinity)(?=[,}\]])")
_SHORT_TEXT = re.compile(rb"[ -~]{0,80}(?<!\})")
_OBJECT_START = re.compile(rb'\{"')

_decoder: Callable[[Any], Callable[[Any], Any]] = cache(lambda shape: msgspec.json.Decoder(shape, strict=False).decode)


def decode_json(raw: bytes | str, shape: type[T]) -> T:
    """Decode JSON as harnesses really write it, or raise `ValueError`."""
    decode: Callable[[bytes | str], T] = _decoder(shape)
    try:
        return decode(raw)
    except (ValueError, RecursionError):
        pass  # `suppress` would cost as much as decoding a short text
    try:
        return decode(repaired(raw.encode("utf-8", "replace") if isinstance(raw, str) else raw))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except msgspec.ValidationError:
        raise
    except ValueError:
        raise ValueError("not valid JSON") from None


class Lines:
    """The lines that a `LogParser` is given."""

    def __init__(self, path: str, lines: list[bytes], rejected: Rejections, start: int = 1, last_gap: int = 0) -> None:
        self._path = path
        self._lines = lines
        self._rejected = rejected
        self._start = start
        self._last_gap = last_gap  # the number of the last damaged line before these
        self.number = start
        """The number of the line that was decoded last. The file's first line is 1."""
        self.raw = b""
        """The bytes of that line."""
        self.name = path.rpartition(os.sep)[2]
        """The same as `path.name`, and many times quicker."""

    @property
    def path(self) -> Path:
        return Path(self._path)

    def decode(
        self,
        shape: type[T],
        *,
        skip: re.Pattern[bytes] | None = None,
        unless: bytes | None = b"usage",
        matters: Matters | None = lambda line: True,
    ) -> Iterator[T]:
        """Yield each line as a `shape`. Every call starts at the first line.

        For speed, a line whose start matches `skip` is only checked to be JSON, `unless` it holds those bytes after
        its first. A line that is not JSON is a gap. So is one of another shape, if it `matters`. With `unless` and
        `matters` both None, as for a second pass over the same lines, skipped lines are not even checked.
        """
        decode, check = _decoder(shape), _decoder(Struct)
        for number, line in enumerate(self._lines, self._start):
            if skip and skip.match(line) and not (unless and contains(line, unless, 1)):
                try:
                    if matters or unless:  # damage can join the start of this line to the end of a much later one
                        check(line)
                    continue
                except (ValueError, RecursionError):
                    pass
            self.number, self.raw = number, line
            try:
                decoded = decode(line)
            except (ValueError, RecursionError):
                if not line.isspace():
                    yield from self._salvage(line, decode, matters)
            else:
                yield decoded

    def reject(self, reason: str, *, max_requests: int | None = 1) -> None:
        """Make a gap of the line that was decoded last. With `max_requests=None` it may hide any number."""
        self._rejected.setdefault(self.number, (reason, max_requests))

    def skip_unknown(self, kind: str | None) -> None:
        """Say that the line is of a type that the parser does not know. It is a gap if it holds usage."""
        if holds_usage(self.raw):
            self.reject(unknown_format(f"of the unknown type {kind!r}, and holds usage"))

    def has_gap_since(self, number: int) -> bool:
        """Whether a line from `number` to the current one is a gap already, which may explain what is missing."""
        return self._last_gap >= max(number, 1) or any(number <= each <= self.number for each in self._rejected)

    def _salvage(self, line: bytes, decode: Callable[[bytes], T], matters: Matters | None) -> Iterator[T]:
        line = repaired(line).rstrip()
        objects, fault = _split_objects(line)
        if fault:
            self.reject(fault, max_requests=1 if _is_torn(line, objects) else None)
        for self.raw in objects:
            try:
                yield decode(self.raw)
            except (ValueError, RecursionError) as error:
                if matters and _may_matter(self.raw, matters):
                    self.reject(unknown_format(f"of an unknown shape: {error}"))


def _is_torn(line: bytes, whole_objects: list[bytes]) -> bool:
    """Whether the damage is one write that broke off. Any other may have taken the place of many lines."""
    if fault_of(line) == CUT_SHORT:
        return not line.endswith(b"}")  # that could be the end of a later line
    start = line[: len(line) - sum(map(len, whole_objects))]
    return fault_of(start) == CUT_SHORT or bool(_SHORT_TEXT.fullmatch(start))


def _may_matter(raw: bytes, matters: Matters) -> bool:
    try:
        return len(raw) > MAX_INSPECTED_BYTES or matters(msgspec.json.decode(raw))
    except (ValueError, RecursionError):
        return True


def repaired(raw: bytes) -> bytes:
    """Replace what msgspec refuses: a BOM, invalid UTF-8, NaN, and half an emoji where JavaScript cut a text."""
    if not raw.isascii():  # in parts, since a line can be huge
        parts = (raw[start : start + (1 << 20)] for start in range(0, len(raw), 1 << 20))
        raw = b"".join([text.encode() for text in codecs.iterdecode(parts, "utf-8-sig", "replace")])
    if b"NaN" in raw or b"Infinity" in raw:  # many times quicker than the pattern
        raw = _NOT_A_NUMBER.sub(b"null", raw)
    return _HALF_EMOJI.sub(rb"\\ufffd", raw)


def fault_of(raw: bytes | memoryview) -> str | None:
    """Say why this is not one whole JSON object."""
    try:
        _decoder(Struct)(raw)
    except RecursionError:
        return "nested too deeply"
    except msgspec.ValidationError:
        return "not a JSON object"
    except ValueError as error:
        return CUT_SHORT if "truncated" in str(error) else "not valid JSON"
    return None


def _split_objects(line: bytes) -> tuple[list[bytes], str | None]:
    """Return the whole objects at the end of a line, and the fault of whatever is before them.

    Two writers, or a crash, leave objects joined to each other, to a torn one, or to a run of NUL bytes.
    """
    view, end = memoryview(line), len(line)
    if not (fault := fault_of(view)):
        return [line], None
    objects: list[bytes] = []
    starts = [match.start() for match in islice(_OBJECT_START.finditer(line), MAX_OBJECT_STARTS)]
    for start in reversed(starts):
        if not fault_of(view[start:end]):
            objects.insert(0, line[start:end])
            end = start
    return objects, fault if end else None
