"""The worker's parent process. It outlives a killed `run`, and then ends the worker and all that it started.

This file is run as a script and imports only the standard library. It talks to `run` in lines of JSON on a socket.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

GRACE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 5.0  # a paused worker may hold a lock that other programs wait for
PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def descendants(pid: int) -> list[int]:
    """The processes below `pid`, each after its parent."""
    children = defaultdict(list)
    for child, parent in _parents().items():
        children[parent].append(child)
    found = children.pop(pid, [])
    for each in found:
        found += children.pop(each, [])
    return found


def send_signal(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def signals_to_pass_on() -> list[signal.Signals]:
    """A signal that is ignored, as under `nohup`, stays ignored in the worker."""
    return [signal.Signals[name] for name in PASSED_ON if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN]


def _parents() -> dict[int, int]:
    if sys.platform != "linux":
        with subprocess.Popen(["/bin/ps", "-A", "-o", "pid=", "-o", "ppid="], stdout=subprocess.PIPE) as listing:
            rows = [line.split() for line in listing.communicate()[0].splitlines()]
        return {int(pid): int(parent) for pid, parent in rows if int(pid) != listing.pid}
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):  # it has just ended
            parents[int(name)] = int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1])
    return parents


def _pipe_of_signals(number: int) -> int:
    """A descriptor that becomes readable when this signal arrives, or any other that has a handler."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(number, lambda *_: None)
    return reader


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


class Keeper:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._orders = channel.makefile("rb", buffering=0)
        self._plan: dict[str, Any] = json.loads(self._orders.readline())
        self._group = os.getpgrp()
        self._group_signals: dict[int, float] = {}
        self._paused_until: float | None = None
        self._status: int | None = None

    def keep(self) -> None:
        for number in signals_to_pass_on():
            signal.signal(number, lambda *_: None)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a process that detaches itself then stays below this one
        self._start_witness()
        try:
            self._worker = subprocess.Popen(
                self._plan["command"],
                env=self._plan["variables"],
                close_fds=False,
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        except OSError as error:
            self._report(error=error.strerror)
            return
        os.setpgid(0, 0)  # the worker stays in the terminal's job, and killing that whole job spares this process
        self._report(pid=self._worker.pid)
        self._follow_orders()
        self._end_all()
        self._report(status=self._status)
        if not self._is_dismissed():
            shutil.rmtree(self._plan["folder"], ignore_errors=True)
            quiet = subprocess.DEVNULL
            subprocess.run(self._plan["if_abandoned"], stdin=quiet, stdout=quiet, stderr=quiet, check=False)

    def _start_witness(self) -> None:
        """Leave a process in the job that reports the signals it gets. The worker has had those already."""
        self._witnessed, writer = os.pipe()
        os.set_blocking(self._witnessed, False)
        os.set_blocking(writer, False)
        alive, self._alive = os.pipe()
        self._witness = os.fork()
        if self._witness == 0:
            os.close(self._channel.detach())
            os.close(self._alive)
            signal.set_wakeup_fd(writer)
            os.read(alive, 1)  # returns when the keeper ends
            os._exit(0)

    def _follow_orders(self) -> None:
        """Return when the worker has ended, or `run` says to stop it or is gone."""
        orders, woken = self._channel.fileno(), _pipe_of_signals(signal.SIGCHLD)
        while self._reap() is None:
            self._note_group_signals()
            if self._paused_until and time.monotonic() > self._paused_until:
                self._resume()
            ready = select.select([orders, woken], [], [], 0.05)[0]
            if woken in ready:
                os.read(woken, 256)
            if orders not in ready:
                continue
            match self._next_order():
                case "pause":
                    self._paused_until = time.monotonic() + LONGEST_PAUSE_SECONDS
                    send_signal(self._worker.pid, signal.SIGSTOP)
                case "resume":
                    self._resume()
                case int(number):
                    self._pass_on(number)
                case _:
                    return

    def _next_order(self) -> object:
        try:
            return json.loads(self._orders.readline() or "null")
        except OSError:
            return None

    def _is_dismissed(self) -> bool:
        while (order := self._next_order()) not in (None, "leave"):
            pass
        return order == "leave"

    def _resume(self) -> None:
        self._paused_until = None
        send_signal(self._worker.pid, signal.SIGCONT)

    def _pass_on(self, number: int) -> None:
        """A second Ctrl-C makes most harnesses quit, so one that reached the whole job is not sent again."""
        time.sleep(0.1)
        self._note_group_signals()
        if time.monotonic() - self._group_signals.pop(number, float("-inf")) > 2:
            send_signal(self._worker.pid, number)

    def _note_group_signals(self) -> None:
        with suppress(BlockingIOError):
            self._group_signals |= dict.fromkeys(os.read(self._witnessed, 256), time.monotonic())

    def _reap(self) -> int | None:
        """Collect the children that have ended. Returns the worker's status once it is one of them."""
        with suppress(ChildProcessError):
            while (changed := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status = changed
                if pid == self._worker.pid and not os.WIFSTOPPED(status):
                    self._status = self._worker.returncode = os.waitstatus_to_exitcode(status)
                elif pid == self._worker.pid and not self._paused_until:
                    self._suspend_job()
        return self._status

    def _suspend_job(self) -> None:
        """A full-screen program reads Ctrl-Z as a key and may suspend only itself, while the shell waits for `run`."""
        with suppress(OSError):
            if os.tcgetpgrp(0) == self._group:
                os.killpg(self._group, signal.SIGTSTP)

    def _end_all(self) -> None:
        # Without a subreaper, a process is no longer found below this one once its parent has ended.
        known = self._running([])
        for pid in known:
            send_signal(pid, self._plan["stop_signal"] if pid == self._worker.pid else signal.SIGTERM)
            send_signal(pid, signal.SIGCONT)
        force_at = time.monotonic() + GRACE_SECONDS
        while (known := self._running(known)) and time.monotonic() < force_at + GRACE_SECONDS:
            if time.monotonic() > force_at:
                for pid in known:
                    send_signal(pid, signal.SIGKILL)
            time.sleep(0.02)

    def _running(self, known: list[int]) -> list[int]:
        self._reap()
        left = set(known).intersection(_parents())
        return [pid for pid in dict.fromkeys([*descendants(os.getpid()), *left]) if pid != self._witness]

    def _report(self, **news: object) -> None:
        with suppress(OSError):  # `run` is gone
            self._channel.sendall(json.dumps(news).encode() + b"\n")


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    Keeper(socket.socket(fileno=int(sys.argv[1]))).keep()
