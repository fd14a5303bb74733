"""Histories made of the real programs' recordings, copied again and again with fresh ids and other dates."""

import json
import re
import tarfile
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import count
from pathlib import Path

import msgspec

from agentcode_usage.demo.histories import Totals

_RECORDINGS = Path(__file__).parents[1] / "tests/recordings"

# In these a request may be known only by its counts, so that its copies would be one request, or the logs are
# compressed or lie in a folder that a variable names.
_LEFT_OUT = re.compile(r"v\d|gateway-|upgrade|imported|migrated|compressed|config-dir|codex-home")
# An id's last six characters are replaced. Its start may be a time, which decides the order of turns.
_ID = re.compile(rb"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{6}|\b(?:msg|req|resp)_\w{12,})\w{6}")
_DATE = re.compile(rb'("timestamp":")(\d{4}-\d\d-\d\d)')
_BLANK = b"\0"


@dataclass
class RecordedLog:
    path: Path
    totals: Totals
    """A scenario's whole usage is booked on its first log."""


def multiply(harness: str, home: Path, size: int) -> list[RecordedLog]:
    """Write copies of the harness's scenarios into `home`, until they hold `size` bytes."""
    scenarios = _load(harness)
    logs = []
    for copy, (files, totals) in ((copy, scenario) for copy in count(1) for scenario in scenarios):
        if size <= 0:
            break
        for index, (name, content) in enumerate(files.items()):
            path = home / _renewed(name, copy).decode()
            path.parent.mkdir(parents=True, exist_ok=True)
            size -= path.write_bytes(_renewed(content, copy))
            logs.append(RecordedLog(path, Totals() if index else totals))
    return logs


def _load(harness: str) -> list[tuple[dict[bytes, bytes], Totals]]:
    homes: dict[str, dict[bytes, bytes]] = defaultdict(dict)
    truths = {}
    with tarfile.open(_RECORDINGS / f"{harness}.tar.xz") as archive:
        for member in archive:
            scenario, _, name = member.name.removeprefix("./").partition("/")
            if not member.isfile() or _LEFT_OUT.match(scenario):
                continue
            content = archive.extractfile(member).read()
            if name == "expected.json":
                truth = json.loads(content)
                truths[scenario] = msgspec.convert(truth["totals"] | {"requests": len(truth["requests"])}, Totals)
            elif _ID.search(name.encode()):  # any other file would be overwritten by the next copy
                homes[scenario][_blanked(name.removeprefix("home/").encode())] = _blanked(content)
    return [(files, truths[scenario]) for scenario, files in sorted(homes.items())]


def _blanked(content: bytes) -> bytes:
    return _ID.sub(rb"\1" + _BLANK, content)


def _renewed(blanked: bytes, copy: int) -> bytes:
    """Each copy is a day earlier than the last, since the peers take equal counts at one time for one request."""

    def earlier(stamp: re.Match[bytes]) -> bytes:
        return stamp[1] + str(date.fromisoformat(stamp[2].decode()) - timedelta(copy)).encode()

    return _DATE.sub(earlier, blanked.replace(_BLANK, b"%06x" % copy))
