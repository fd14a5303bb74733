"""Looks into the files near a source's own, and makes a gap of each that holds usage."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentcode_usage.history.records import Session
from agentcode_usage.history.sources.base import Bookmark, Files, Source, imported, read_file
from agentcode_usage.history.sources.json_lines import JsonLines, open_log
from agentcode_usage.history.sources.lines import Lines
from agentcode_usage.history.sources.sqlite import SIGNATURE, open_database, tables_with_usage
from agentcode_usage.history.sources.unknown import holds_answer, holds_usage, unknown_format

SAMPLE_BYTES = 1 << 19


class OtherFiles(Source, kw_only=True):
    """Stands as the source of files that `near` does not read."""

    near: Source
    is_inside: bool
    """Whether the files are within `near.places`. Around those, other programs also keep tallies of tokens."""
    version: int = 0  # no real source has this one, so a file is read anew once a source takes it on


@read_file.register(OtherFiles)
def _look_into(source: OtherFiles, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
    bookmark.rewind()
    with suppress(Exception):  # a file that cannot be opened or decoded shows no sign of being the harness's
        if _has_usage(source, path):
            bookmark.notes = [unknown_format("it holds usage, but no file of this name or in this folder is read")]
    yield ()


def _has_usage(source: OtherFiles, path: str) -> bool:
    with open_log(path) as file:
        sample = file.read(SAMPLE_BYTES)
    if sample.startswith(SIGNATURE):
        with open_database(Path(path)) as db:
            return bool(tables_with_usage(db, known=()))
    if source.is_inside:
        return holds_usage(sample)
    if not holds_usage(sample, answers=False):
        return False
    return holds_answer(sample) or any(session.requests for session in _parse(source.near, path, sample))


def _parse(source: Source, path: str, sample: bytes) -> Iterable[Session]:
    if isinstance(source, JsonLines):
        return imported(source.parser)().parse(Lines(path, sample.splitlines(keepends=True), {}))
    if isinstance(source, Files) and os.path.getsize(path) == len(sample):
        return imported(source.parse)(Path(path))
    return ()
