"""Reads the credential files and logs that a provider's own program keeps."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.json_value import Json

MAX_CREDENTIAL_BYTES = 2 << 20
_BLOCK_BYTES = 256 << 10


def read_json(path: Path, max_bytes: int = MAX_CREDENTIAL_BYTES) -> Json:
    """The object in a credential file. Raises `not_configured` or `credentials_unreadable`."""
    try:
        if path.stat().st_size <= max_bytes and path.is_file():
            for pause in (0, 0.05):  # its owner may be rewriting it in place
                time.sleep(pause)
                if (document := Json.parse(path.read_bytes())).is_object:
                    return document
    except (FileNotFoundError, NotADirectoryError):
        raise QuotaError("not_configured") from None
    except OSError:
        pass
    raise QuotaError("credentials_unreadable")


def peek_json(path: Path, max_bytes: int = MAX_CREDENTIAL_BYTES) -> Json:
    """As `read_json`, but a file that cannot be read is null."""
    with suppress(QuotaError):
        return read_json(path, max_bytes)
    return Json()


def last_lines(path: Path, containing: bytes, max_bytes: int = 16 << 20) -> Iterator[Json]:
    """The JSON lines that hold `containing`, last first, from the final `max_bytes` of a log of any size."""
    if not os.path.isfile(path):
        return
    with suppress(OSError), path.open("rb") as log:
        end = log.seek(0, os.SEEK_END)
        floor = max(0, end - max_bytes)
        line_end = b""
        while end > floor:
            start = log.seek(max(floor, end - _BLOCK_BYTES))
            block = log.read(end - start) + line_end
            line_end, _, lines = block.partition(b"\n") if start else (b"", b"", block)
            line_end = line_end[:_BLOCK_BYTES]  # a longer line is no reading, and would be copied with every block
            if containing in lines:
                yield from (Json.parse(line) for line in reversed(lines.split(b"\n")) if containing in line)
            end = start
