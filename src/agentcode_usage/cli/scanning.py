"""Scans for a command, with a progress bar once that takes a while."""

import sys
import time
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING

from agentcode_usage import Host

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 0.7


def scan(host: Host) -> None:
    # What a plugin prints must not land in JSON or CSV.
    with ExitStack() as stack, redirect_stdout(sys.stderr):
        host.history.scan(_Bar(stack).show if sys.stderr.isatty() else None)


class _Bar:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._due = time.monotonic() + PATIENCE_SECONDS
        self._bar: Progress | None = None

    def show(self, done: int, total: int) -> None:
        if time.monotonic() < self._due:
            return
        if not self._bar:
            from rich.console import Console
            from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

            columns = ("Reading logs", BarColumn(), DownloadColumn(), TimeRemainingColumn())
            self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._stack.enter_context(self._bar).add_task("")
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)
