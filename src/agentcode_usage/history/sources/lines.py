"""A run of whole lines from a log, decoded so that nothing is lost in silence."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import filterfalse
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from agentcode_usage.history.records import Instant
from agentcode_usage.history.sources.repair import repaired, unspliced

if sys.version_info < (3, 15):
    from stringzilla import contains
else:  # stringzilla has no wheel for it, and would need a C compiler and minutes to install

    def contains(line: bytes, part: bytes, start: int) -> bool:
        return line.find(part, start) >= 0


T = TypeVar("T")
Matters = Callable[[dict[str, Any]], bool]

MAX_INSPECTED_BYTES = 16 << 20

NUL = 0
"""A crash can leave a block of these, which joins the start of one line to the end of a later one."""

_CLOSING_BRACE = ord("}")


_decoders: dict[type, Callable[[bytes | str], Any]] = {}


def _decoder(shape: type[T]) -> Callable[[bytes | str], T]:
    return _decoders.get(shape) or _decoders.setdefault(shape, msgspec.json.Decoder(shape, strict=False).decode)


def decode_json(raw: bytes | str, shape: type[T]) -> T:
    """Decode JSON as harnesses really write it, or raise `ValueError`."""
    decode = _decoder(shape)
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


class _Stamped(Struct, gc=False):
    timestamp: Instant | None = None


class Lines:
    def __init__(self, path: str, lines: list[bytes], has_nul: bool) -> None:
        self._path = path
        self._lines = lines
        self._has_nul = has_nul
        self._current = b""
        self._rejected: dict[int, str] = {}

    @property
    def path(self) -> Path:
        return Path(self._path)

    @property
    def name(self) -> str:
        """The same as `path.name`, and many times quicker."""
        return self._path.rpartition(os.sep)[2]

    def decode(
        self,
        shape: type[T],
        *,
        skip: re.Pattern[bytes] | None = None,
        unless: bytes | None = b"usage",
        matters: Matters | None = lambda line: True,
    ) -> Iterator[T]:
        """Each line as a `shape`. Every call starts at the first line.

        For speed, a line whose start matches `skip` is not decoded, `unless` it holds those bytes after its first,
        holds a NUL, or is cut short.
        A line that is not JSON is a gap. So is one of another shape, if it `matters`.
        """
        if not skip:
            return self._one_by_one(self._lines, shape, matters)
        is_dull = (lambda line: NUL not in line and skip.match(line)) if self._has_nul else skip.match
        if not unless:
            return self._one_by_one(filterfalse(is_dull, self._lines), shape, matters)
        kept = [
            line for line in self._lines if not is_dull(line) or contains(line, unless, 1) or line[-2] != _CLOSING_BRACE
        ]
        return self._at_once(kept, shape, matters)

    def reject(self, reason: str) -> None:
        """Make a gap of the line that was decoded last."""
        self._rejected.setdefault(id(self._current), reason)

    def last_timestamp(self) -> datetime | None:
        """The top-level `timestamp` of the last line that has one."""
        backwards = Lines(self._path, self._lines[::-1], self._has_nul)  # apart, so no gap depends on the cut
        for line in backwards.decode(_Stamped, matters=None):
            if line.timestamp:
                return line.timestamp
        return None

    def _at_once(self, lines: list[bytes], shape: type[T], matters: Matters | None) -> Iterator[T]:
        """Quicker than taking turns with the parser, as long as no line is damaged."""
        try:
            decoded = list(map(_decoder(shape), lines))
        except (ValueError, RecursionError):
            yield from self._one_by_one(lines, shape, matters)
        else:
            for self._current, line in zip(lines, decoded, strict=True):
                yield line

    def _one_by_one(self, lines: Iterable[bytes], shape: type[T], matters: Matters | None) -> Iterator[T]:
        decode = _decoder(shape)
        for self._current in lines:
            try:
                decoded = decode(self._current)
            except (ValueError, RecursionError):
                if not self._current.isspace():
                    yield from self._salvage(decode, matters)
            else:
                yield decoded

    def _salvage(self, decode: Callable[[bytes], T], matters: Matters | None) -> Iterator[T]:
        objects, fault = unspliced(repaired(self._current))
        if fault:
            self.reject(fault)
        for raw in objects:
            try:
                yield decode(raw)
            except (ValueError, RecursionError) as error:
                if matters and _may_matter(raw, matters):
                    self.reject(f"of an unknown shape: {error}")

    def rejections(self) -> list[tuple[int, str]]:
        """The index of each line that is a gap, and why."""
        if not self._rejected:
            return []
        return [
            (index, self._rejected[id(line)]) for index, line in enumerate(self._lines) if id(line) in self._rejected
        ]


def _may_matter(raw: bytes, matters: Matters) -> bool:
    try:
        return len(raw) > MAX_INSPECTED_BYTES or matters(msgspec.json.decode(raw))
    except (ValueError, RecursionError):
        return True
