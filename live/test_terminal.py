"""Each program's full-screen interface works under `run`, in a terminal."""

import os
import pty
import re
import select
import subprocess
import termios
import time

import pytest

from live.programs import Claude, Codex, Gemini, Goose, OpenCode, OpenCode2, Pi, each_of
from live.test_run import BUDGET, charged, paid_for, sums, work

pytestmark = each_of(Claude, Codex, Goose, Pi, OpenCode, OpenCode2, Gemini)


class Terminal:
    def __init__(self, program):
        self.screen = b""
        self._keyboard, self._device = pty.openpty()
        termios.tcsetwinsize(self._device, (40, 120))
        self._modes = termios.tcgetattr(self._device)
        command = program.interactive()
        self.process = subprocess.Popen(
            [*program.prefix, *command],
            cwd=program.project,
            env=program.environment | {"TERM": "xterm-256color"},
            preexec_fn=lambda: os.login_tty(self._device),
        )

    @property
    def text(self):
        return " ".join(re.sub(r"\x1b\[[\d;?<>]*[a-zA-Z]", " ", self.screen.decode(errors="replace")).split())

    def wait_until(self, condition, seconds=90):
        give_up = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < give_up, self.text[-2000:]
            if select.select([self._keyboard], [], [], 0.05)[0]:
                self.screen += (shown := os.read(self._keyboard, 65536))
                if b"\x1b[6n" in shown:  # the program asks where the cursor is
                    os.write(self._keyboard, b"\x1b[1;1R")

    def wait(self, seconds):
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > end)

    def enter(self, text):
        """Keys that arrive together would count as pasted."""
        self.wait(2)
        os.write(self._keyboard, text.encode())
        self.wait(1)
        os.write(self._keyboard, b"\r")

    def status(self):
        self.wait_until(lambda: self.process.poll() is not None)
        self.wait(0.2)
        assert termios.tcgetattr(self._device) == self._modes
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
        os.close(self._device)


@pytest.fixture
def open_terminal(program):
    opened = []

    def open_terminal(*options):
        opened.append(terminal := Terminal(program.under_run("--name", "worker", *options)))
        terminal.wait_until(lambda: program.ready in terminal.screen)
        return terminal

    yield open_terminal
    for terminal in opened:
        terminal.close()


def test_a_conversation_that_is_cleared_and_goes_on_is_all_the_workers(open_terminal, program, model):
    model.plans = {"Review the cart": [], "Now the checkout": []}
    terminal = open_terminal("--budget", "5")
    terminal.enter("Review the cart")
    terminal.wait_until(lambda: model.served_for("Review the cart"))
    terminal.enter(program.new_session)
    terminal.enter("Now the checkout")
    terminal.wait_until(lambda: model.served_for("Now the checkout"))
    terminal.enter(program.quit)
    assert terminal.status() == 0
    assert charged() == {"worker": sums(model.served)}
    assert b"worker spent $" in terminal.screen


def test_a_looping_worker_is_stopped_and_the_terminal_is_left_as_it_was(open_terminal, program, model):
    model.plan += work(program)
    terminal = open_terminal("--budget", str(BUDGET))
    terminal.enter("Fix the tests")
    assert terminal.status() == 124
    assert len(model.served) - paid_for(program.harness) <= 1
    assert b"Stopped worker." in terminal.screen
