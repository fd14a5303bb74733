"""Scans for a command, with a progress bar once that takes a while."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING

from agentcode_usage import Gap, Host, InputError

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 0.7


def scan(host: Host) -> None:
    # What a plugin prints must not land in JSON or CSV.
    with ExitStack() as stack, redirect_stdout(sys.stderr):
        host.history.scan(_Bar(stack).show if sys.stderr.isatty() else None, may_fork=True)


def refuse_lists_of_folders(host: Host, gaps: Iterable[Gap]) -> None:
    """Other tools take a list where a harness's variable names one folder. A report would then lack all of them."""
    environment = host.environment
    for gap in gaps:
        if gap.path and "," in gap.path and not os.path.exists(gap.path):
            lists = (name for name, value in environment.variables.items() if "," in value)
            if any(str(environment.path(name)) == gap.path for name in lists):
                raise InputError(gap.reasons[0])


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
