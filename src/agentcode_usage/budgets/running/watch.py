"""Follows a running worker: claims its sessions, answers its hooks, and stops it when its agent is refused."""

import os
import threading
import time
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta

from agentcode_usage.access.refusals import RefusedError
from agentcode_usage.budgets.running.account import ENDED, Account, Stop
from agentcode_usage.budgets.running.channel import Channel, Question
from agentcode_usage.budgets.running.launcher import Launcher, Start
from agentcode_usage.budgets.running.processes import Processes
from agentcode_usage.budgets.running.surroundings import Surroundings

EXIT_SECONDS = 3.0  # for a harness whose hook has refused, to print its result and exit
NEXT_QUESTION_SECONDS = 30.0
UNLOGGED_QUESTIONS = 10

_CHECK_SECONDS, _CHECK_SECONDS_IF_ASKING, _LOG_SECONDS = 0.2, 1.0, 0.003
_PATIENCE_SECONDS, _PATIENCE_SECONDS_IF_ASKED = 3.0, 10.0
_CLAIM_MARGIN = timedelta(seconds=2)  # a harness may date a request a moment before it asks

_UNLOGGED = Stop(
    RefusedError("spending_unknown"),
    f"It asked {UNLOGGED_QUESTIONS} times, and none of its requests is in the logs. Check that it reaches its "
    "provider and keeps its log in a folder that `agentcode-usage doctor` lists.",
)


class Watch:
    def __init__(
        self, account: Account, launcher: Launcher, start: Start, surroundings: Surroundings, began: datetime
    ) -> None:
        self.stop: Stop | None = None
        """Why the worker was stopped."""
        self._account = account
        self._launcher = launcher
        self._start = start
        self._surroundings = surroundings
        self._began = began
        self._questions = 0
        self._check_at = 0.0
        self._stop_at = float("inf")
        self._pending: Stop | None = None
        self._requests_when_spent: int | None = None
        self._logs = self._log_stamps()

    def follow(self, processes: Processes, channel: Channel, cancel: threading.Event) -> None:
        """Return when all of the worker's processes have ended."""
        processes.ended.add_done_callback(lambda _: channel.wake())
        while not processes.ended.done():
            if cancel.is_set() or time.monotonic() >= self._stop_at:
                self.stop = self.stop or self._pending
                processes.stop()
                processes.ended.result()
            elif question := channel.next(_LOG_SECONDS if self._start.logs else 0.05):
                self._answer(question)
            elif not self.stop and not processes.ended.done():
                self._check_unasked(processes)

    def _answer(self, question: Question) -> None:
        message = question.message
        if message.kind == "stand-in":
            awaited = None if self._questions else self._account.harness
            question.answer(**self._surroundings.stand_in(message, awaited=awaited))
            return
        since = max(self._began, self._account.now() - _CLAIM_MARGIN)
        stop = self.stop or self._account.claim(message.sessions, since)
        if message.kind == "ask":
            stop = stop or self._check_asked()
        if stop:
            self._decide(stop, EXIT_SECONDS if message.kind == "ask" and not message.holds else 0)
            question.answer(refusal=f"Stopped by agentcode-usage. {stop.refusal}")
        else:
            question.answer(**(self._surroundings.server() if message.kind == "serve" else {}))

    def _check_asked(self) -> Stop | None:
        self._questions += 1
        if self._account.has_budget:
            time.sleep(self._launcher.log_delay)
        stop = self._check(_PATIENCE_SECONDS_IF_ASKED)
        if not stop and self._questions >= UNLOGGED_QUESTIONS and self._account.is_unlogged():
            return _UNLOGGED
        return stop

    def _check_unasked(self, processes: Processes) -> None:
        logs = self._log_stamps()
        has_logged, self._logs = logs != self._logs, logs
        if not has_logged and time.monotonic() < self._check_at:
            return
        with processes.paused() if has_logged and self._account.has_budget else nullcontext():
            refused_claim = self._account.claim(self._found_sessions(processes), self._began)
            stop = refused_claim or self._check(0 if self._questions else _PATIENCE_SECONDS)
            if stop and self._questions and stop.refusal.reason not in ENDED:
                self._wait_for_question(stop)
            elif stop:
                self._decide(stop, 0)
                processes.stop()  # before it is resumed

    def _wait_for_question(self, stop: Stop) -> None:
        """A request that is under way is paid for anyway. Left to finish, it is logged, and may be the last."""
        self._pending = stop
        self._stop_at = min(self._stop_at, time.monotonic() + NEXT_QUESTION_SECONDS)
        if stop.refusal.reason == "budget_spent":
            requests = self._account.requests()
            if self._requests_when_spent is None:
                self._requests_when_spent = requests
            elif requests > self._requests_when_spent:  # its hook may no longer run
                self._stop_at = min(self._stop_at, time.monotonic() + _CHECK_SECONDS_IF_ASKING)

    def _check(self, patience: float) -> Stop | None:
        began = time.monotonic()
        stop = self._account.check(patience)
        pause = _CHECK_SECONDS_IF_ASKING if self._questions or self._start.logs else _CHECK_SECONDS
        self._check_at = time.monotonic() + max(pause, min(2 * (time.monotonic() - began), 5))
        if not stop and not self.stop:  # the budget may have been raised
            self._pending, self._requests_when_spent, self._stop_at = None, None, float("inf")
        return stop

    def _decide(self, stop: Stop, seconds: float) -> None:
        if not self.stop:
            self.stop, self._stop_at = stop, time.monotonic() + seconds
        elif not seconds:
            self._stop_at = 0

    def _found_sessions(self, processes: Processes) -> list[str]:
        """A worker that asks names its sessions itself."""
        if self._questions:
            return []
        found = list(self._start.sessions)
        if find := self._start.find_sessions:
            for pid in processes.ids():
                with suppress(OSError, ValueError):  # the process has ended, or is still writing its file
                    found += find(pid)
        return found

    def _log_stamps(self) -> list[tuple[int, int]]:
        stamps = []
        for path in self._start.logs:
            with suppress(OSError):
                status = os.stat(path)
                stamps.append((status.st_mtime_ns, status.st_size))
        return stamps
