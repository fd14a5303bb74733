"""Less than any reader must do: on two cores, find the lines that mention usage and step over their JSON.

It applies no rule, notices no damage, and neither stores nor prices anything.
"""

import importlib.metadata  # noqa: F401 - a report pays for this and the next two as well
import os
from pathlib import Path

import click  # noqa: F401
import msgspec
import pluggy  # noqa: F401
from stringzilla import contains


class Nothing(msgspec.Struct):
    pass


if __name__ == "__main__":
    decode = msgspec.json.Decoder(Nothing).decode
    paths = [
        os.path.join(at, name) for at, _, names in os.walk(Path.home()) for name in names if name.endswith("jsonl")
    ]
    child = os.fork()
    for path in paths[bool(child) :: 2]:
        with open(path, "rb", 1 << 18) as file:
            for line in file:
                if contains(line, b'usage"'):
                    decode(line)
    if child:
        os.wait()
