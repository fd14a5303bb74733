"""Mends JSON as harnesses and crashes really leave it. It works on bytes, since a line can be huge."""

import codecs
import re
from itertools import islice

import msgspec
from msgspec import Struct

MAX_SPLICE_GUESSES = 1000
CUT_SHORT = "cut short"

_HIGH, _LOW = rb"\\u[dD][89abAB]..", rb"\\u[dD][c-fC-F].."
_HALF_EMOJI = re.compile(rb"\\u[dD](?:[89abAB]..(?!%b)|(?<!%b\\u[dD])[c-fC-F]..)" % (_LOW, _HIGH))
_NOT_A_NUMBER = re.compile(rb"(?:NaN|-?Infinity)(?=[,}\]])")
_OBJECT_START = re.compile(rb'\{"')


class _AnyObject(Struct):
    pass


_check_object = msgspec.json.Decoder(_AnyObject).decode


def repaired(raw: bytes) -> bytes:
    """Without what msgspec refuses: a BOM, invalid UTF-8, NaN, and the half emoji of text that JavaScript cut."""
    if not raw.isascii():
        parts = (raw[start : start + (1 << 20)] for start in range(0, len(raw), 1 << 20))
        raw = b"".join([text.encode() for text in codecs.iterdecode(parts, "utf-8-sig", "replace")])
    if b"NaN" in raw or b"Infinity" in raw:  # many times quicker than the pattern
        raw = _NOT_A_NUMBER.sub(b"null", raw)
    return _HALF_EMOJI.sub(rb"\\ufffd", raw)


def fault_of(raw: bytes | memoryview) -> str | None:
    """Why this is not one whole JSON object."""
    try:
        _check_object(raw)
    except RecursionError:
        return "nested too deeply"
    except msgspec.ValidationError:
        return "not a JSON object"
    except ValueError as error:
        return CUT_SHORT if "truncated" in str(error) else "not valid JSON"
    return None


def unspliced(line: bytes) -> tuple[list[bytes], str | None]:
    """The whole objects at the end of a line, and the fault of whatever is before them.

    Two writers, or a crash, leave objects glued together, to a torn one, or to a run of NUL bytes.
    """
    view, end = memoryview(line), len(line)
    if not (fault := fault_of(view)):
        return [line], None
    objects: list[bytes] = []
    starts = [match.start() for match in islice(_OBJECT_START.finditer(line), MAX_SPLICE_GUESSES)]
    for start in reversed(starts):
        if not fault_of(view[start:end]):
            objects.insert(0, line[start:end])
            end = start
    return objects, fault if end else None
