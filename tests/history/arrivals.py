"""Helps to show that the order in which a harness's files arrive makes no difference."""

import json
import os
from itertools import count

from agentcode_usage import Host

_ticks = count(1)


def write(path, *documents):
    """Write JSON lines. Each write gets a time of its own, which the file system's clock might not give it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(each, separators=(',', ':'))}\n" for each in documents))
    os.utime(path, (next(_ticks),) * 2)


def outputs():
    """The output tokens of each session that has any, by the start of its id."""
    return {each.id[:4]: each.totals.output for each in Host().sessions() if each.totals.output}


def outputs_by(*labels):
    return {tuple(row.labels[label] for label in labels): row.output for row in Host().report(labels).rows}


def scan_without(home, *patterns):
    """Scan while the matching files have not arrived yet."""
    held_back = {path: path.read_bytes() for pattern in patterns for path in home.rglob(pattern)}
    assert held_back
    for path in held_back:
        path.unlink()
    report = Host().report()
    for path, content in held_back.items():
        path.write_bytes(content)
    return report


def record_outputs():
    """The output tokens of each request and sum, in order of size."""
    return sorted(each.output for session in Host().sessions() for each in session.requests)
