"""A run of whole lines from a log, decoded so that nothing is lost in silence."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import filterfalse
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from stringzilla import contains

from agentcode_usage.history.records import Instant

T = TypeVar("T")

_CLOSING_BRACE = ord("}")


_decoders: dict[type, msgspec.json.Decoder[Any]] = {}


def _decoder(shape: type[T]) -> Callable[[bytes | str], T]:
    return (_decoders.get(shape) or _decoders.setdefault(shape, msgspec.json.Decoder(shape, strict=False))).decode


def decode_json(raw: bytes | str, shape: type[T]) -> T:
    """Decode JSON as harnesses really write it, or raise `ValueError`."""
    decode = _decoder(shape)
    try:
        return decode(raw)
    except (ValueError, RecursionError):
        return decode(_repaired(raw))


def _repaired(raw: bytes | str) -> bytes:
    """Without what msgspec refuses: a BOM, invalid UTF-8, NaN, and the half emoji of text that JavaScript cut."""
    import json

    text = raw if isinstance(raw, str) else raw.decode("utf-8-sig", "replace")
    try:
        value = json.loads(text, strict=False, parse_constant=lambda _: None)
        return json.dumps(value, ensure_ascii=False).encode("utf-8", "replace")
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except ValueError:
        raise ValueError("not valid JSON") from None


class _Stamped(Struct, gc=False):
    timestamp: Instant | None = None


class Lines:
    def __init__(self, path: Path, lines: list[bytes]) -> None:
        self.path = path
        self._lines = lines
        self._current = b""
        self._rejected: dict[int, str] = {}

    def decode(
        self,
        shape: type[T],
        *,
        skip: re.Pattern[bytes] | None = None,
        unless: bytes | None = b"usage",
        matters: Callable[[dict[str, Any]], bool] | None = lambda line: True,
    ) -> Iterator[T]:
        """Each line as a `shape`. Every call starts at the first line.

        For speed, a line whose start matches `skip` is not decoded, `unless` it holds those bytes or is cut short.
        A line that is not JSON is a gap. So is one of another shape, if it `matters`.
        """
        if not skip:
            return self._decode(iter(self._lines), shape, matters)
        is_dull = skip.match
        if not unless:
            return self._decode(filterfalse(is_dull, self._lines), shape, matters)
        kept = [
            line for line in self._lines if contains(line, unless) or not is_dull(line) or line[-2] != _CLOSING_BRACE
        ]
        return self._decode(iter(kept), shape, matters)

    def reject(self, reason: str) -> None:
        """Make a gap of the line that was decoded last."""
        self._rejected.setdefault(id(self._current), reason)

    def last_timestamp(self) -> datetime | None:
        """The top-level `timestamp` of the last line that has one."""
        stamped = self._decode(reversed(self._lines), _Stamped, None)
        return next((line.timestamp for line in stamped if line.timestamp), None)

    def _decode(
        self, lines: Iterator[bytes], shape: type[T], matters: Callable[[dict[str, Any]], bool] | None
    ) -> Iterator[T]:
        decode = _decoder(shape)
        for self._current in lines:
            try:
                decoded = decode(self._current)
            except (ValueError, RecursionError):
                if not self._current.isspace():
                    yield from self._salvage(decode, matters)
            else:
                yield decoded

    def _salvage(self, decode: Callable[[bytes], T], matters: Callable[[dict[str, Any]], bool] | None) -> list[T]:
        try:
            repaired = _repaired(self._current)
            try:
                return [decode(repaired)]
            except msgspec.ValidationError as error:
                fields = msgspec.json.decode(repaired)
                if not isinstance(fields, dict) or (matters and matters(fields)):
                    self.reject(f"of an unknown shape: {error}")
        except (ValueError, RecursionError) as error:
            self.reject(str(error))
        return []

    def rejections(self) -> list[tuple[int, str]]:
        """The index of each line that is a gap, and why."""
        if not self._rejected:
            return []
        return [
            (index, self._rejected[id(line)]) for index, line in enumerate(self._lines) if id(line) in self._rejected
        ]
