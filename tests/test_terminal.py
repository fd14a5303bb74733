"""Tables on a narrow terminal."""

import os
import pty
import select
import subprocess
import time
from datetime import UTC, datetime

import pytest
from click import unstyle

from agentcode_usage import Host
from conftest import COMMAND
from tests.history.logs import Log, codex_line


def on_a_terminal(columns, *args):
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, *args], stdout=theirs, env=os.environ | {"COLUMNS": str(columns)}, check=True)
    shown = unstyle(os.read(ours, 4096).decode())
    os.close(ours)
    os.close(theirs)
    return shown


@pytest.mark.parametrize(("columns", "is_a_table"), [(120, True), (50, False)])
def test_a_table_fits_and_breaks_no_word(columns, is_a_table):
    name, folder = "billing-integration-tests", "~/code/billing-api/services"
    Host().access.agents.add(name, harness="claude", domains=["usage", "spend"], directory=folder)
    shown = on_a_terminal(columns, "agent", "list")
    assert max(map(len, shown.splitlines())) <= columns
    assert {name, folder, "spend"} <= set(shown.split())
    assert ("──" in shown) == is_a_table


def screen_with(terminal, *texts):
    """Read until the latest full screen has all these texts."""
    shown, screen, deadline = b"", "", time.monotonic() + 20
    while not all(text in screen for text in texts):
        assert select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0], screen
        shown += os.read(terminal, 1 << 16)
        screen = unstyle(shown.rpartition(b"\x1b[H")[2].decode(errors="replace"))
    return screen


def test_watch_shows_sessions_the_rate_budgets_and_quota(home, configure):
    def now(lines):
        return lines.replace(
            b"2026-12-15T12:00", f"{datetime.fromtimestamp(time.time() - 60, UTC):%Y-%m-%dT%H:%M}".encode()
        )

    configure("[prices.claude-sonnet-4-5]\ninput = 10000\noutput = 0\n")
    claude, codex = Log(home, "claude"), Log(home, "codex")
    window = {"used_percent": 37, "window_minutes": 300, "resets_at": int(time.time()) + 3600}
    codex.write(now(codex_line(1, "event_msg", type="token_count", rate_limits={"primary": window})))
    claude.write(now(claude.answers(1)))
    Host().access.agents.add("worker", harness="claude", session="s1", budget_usd=5)
    ours, theirs = pty.openpty()
    variables = os.environ | {"COLUMNS": "80", "LINES": "24", "TERM": "xterm"}
    with subprocess.Popen([COMMAND, "watch"], stdout=theirs, env=variables) as view:
        try:
            screen_with(ours, "$1.00 for 1 request", "37%")
            claude.append(now(claude.answers(2)))
            screen_with(ours, "$12.00 an hour", "$2.00 for 2 requests", "worker: Fix the cart", "$3.00")
        finally:
            view.terminate()
    os.close(ours)
    os.close(theirs)
    assert view.returncode == 0
