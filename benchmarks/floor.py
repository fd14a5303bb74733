"""A bare reader, on two cores. It applies no rule, notices no damage, and prices nothing.

`floor.py find` finds the lines that mention usage, and steps over their JSON.
`floor.py store` also decodes their times and counts, and keeps a row for each different set of counts in SQLite.
"""

import importlib.metadata  # noqa: F401 - a report pays for this and the next two as well
import marshal
import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click  # noqa: F401
import msgspec
import pluggy  # noqa: F401
from msgspec import Struct
from stringzilla import contains

from agentcode_usage.history.ledger.tables import KEEP, insert


class Nothing(Struct):
    pass


class Usage(Struct, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0


class Info(Struct, gc=False):
    last_token_usage: Usage


class Body(Struct, gc=False):
    usage: Usage | None = None
    info: Info | None = None


class Line(Struct, gc=False):
    timestamp: datetime
    message: Body | None = None
    payload: Body | None = None


def decoded(paths: list[str], shape: type[Struct]) -> Iterator[Struct]:
    decode = msgspec.json.Decoder(shape).decode
    for path in paths:
        with open(path, "rb", 1 << 18) as file:
            for line in file:
                if contains(line, b'usage"'):
                    yield decode(line)


def rows(paths: list[str]) -> list[tuple[float, ...]]:
    found = {}
    for line in decoded(paths, Line):
        body = line.message or line.payload or Body()
        if usage := body.usage or (body.info and body.info.last_token_usage):
            counts = msgspec.structs.astuple(usage)
            found[hash(counts)] = line.timestamp, counts
    return [(id, at.timestamp(), *counts) for id, (at, counts) in found.items()]


if __name__ == "__main__":
    paths = [
        os.path.join(at, name) for at, _, names in os.walk(Path.home()) for name in names if name.endswith("jsonl")
    ]
    readable, writable = os.pipe()
    child = os.fork()
    share = paths[bool(child) :: 2]
    if sys.argv[1] == "find":
        for _ in decoded(share, Nothing):
            pass
    elif not child:
        with open(writable, "wb") as pipe:
            pipe.write(marshal.dumps(rows(share)))
    else:
        os.close(writable)
        with open(readable, "rb") as pipe, tempfile.TemporaryDirectory(dir=Path.home()) as folder:
            everything = sorted(rows(share) + marshal.loads(pipe.read()))
            with sqlite3.connect(Path(folder, "floor.db")) as db:
                db.execute("CREATE TABLE requests (id INTEGER PRIMARY KEY, at, a, b, c, d, e)")
                insert(db, "requests", everything, KEEP)
    if child:
        os.wait()
