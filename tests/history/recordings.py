"""Homes that the real programs wrote against a mock model, each with an `expected.json` of what the mock served."""

import json
import tarfile
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "recordings"


@cache
def _files(harness):
    with tarfile.open(FOLDER / f"{harness}.tar.xz") as archive:
        return {
            member.name.removeprefix("./"): archive.extractfile(member).read() for member in archive if member.isfile()
        }


def scenarios():
    harnesses = sorted(path.name.partition(".")[0] for path in FOLDER.glob("*.tar.xz"))
    return [f"{harness}/{name}" for harness in harnesses for name in sorted({p.split("/")[0] for p in _files(harness)})]


def unpack(scenario, home):
    harness, name = scenario.split("/")
    for path, content in _files(harness).items():
        if path.startswith(f"{name}/home/"):
            target = home / path.removeprefix(f"{name}/home/")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
    return json.loads(_files(harness)[f"{name}/expected.json"])
