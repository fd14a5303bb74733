"""Looks into the files near a source's own, and makes a gap of each that holds usage."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from agentcode_usage.history.records import Session
from agentcode_usage.history.sources.base import Bookmark, Files, Source, file_stamp, imported, read_file
from agentcode_usage.history.sources.json_lines import JsonLines, open_log
from agentcode_usage.history.sources.lines import Lines
from agentcode_usage.history.sources.sqlite import SIGNATURE, open_database, stamp_database, tables_with_usage
from agentcode_usage.history.sources.unknown import holds_answer, holds_usage, unknown_format

SAMPLE_BYTES = 1 << 19


class OtherFiles(Source, kw_only=True):
    """Stands as the source of files that `near` does not read."""

    near: Source
    is_inside: bool
    """Whether the files are within `near.places`. Around those, other programs also keep tallies of tokens."""
    version: int = 0  # no real source has this one, so a file is read anew once a source takes it on


@file_stamp.register(OtherFiles)
def _stamp(source: OtherFiles, path: str, status: os.stat_result) -> str:
    return (stamp_database if os.path.exists(f"{path}-wal") else file_stamp.dispatch(Source))(source, path, status)


@read_file.register(OtherFiles)
def _look_into(source: OtherFiles, path: str, bookmark: Bookmark, *, resume: bool) -> Iterator[Iterable[Session]]:
    bookmark.rewind()
    with suppress(Exception):  # a file that cannot be opened or decoded shows no sign of being the harness's
        if extent := _find_usage(source, path):
            reason = f"no file of this name or in this folder is read, but it holds usage in {extent}"
            bookmark.notes = [unknown_format(reason)]
    yield ()


def _find_usage(source: OtherFiles, path: str) -> str | None:
    """Say how much there is to read. When that grows, a gap that was accepted is a new one."""
    size = os.path.getsize(path)
    with open_log(path) as file:
        sample = file.read(SAMPLE_BYTES)
        if size > SAMPLE_BYTES:  # long instructions or images can come before the first answer
            file.seek(max(size - SAMPLE_BYTES, SAMPLE_BYTES))
            sample += file.read(SAMPLE_BYTES)
    if sample.startswith(SIGNATURE):
        with open_database(Path(path)) as db:
            return ", ".join(tables_with_usage(db, known=()))
    if not holds_usage(sample, answers=source.is_inside):
        return None
    if source.is_inside or holds_answer(sample) or any(each.requests for each in _parse(source.near, path, sample)):
        return f"{size:,} bytes"
    return None


def _parse(source: Source, path: str, sample: bytes) -> Iterable[Session]:
    if isinstance(source, JsonLines):
        return imported(source.parser)().parse(Lines(path, sample.splitlines(keepends=True), {}))
    if isinstance(source, Files) and os.path.getsize(path) == len(sample):
        return chain.from_iterable(read_file(source, path, Bookmark(0, source.version), resume=False))
    return ()
