"""The status line does not wait for a long scan, and sees to it that the scan gets done."""

import threading
import time

import pytest

from agentcode_usage import Host
from tests.history.logs import Log, claude_answer

from .test_commands import invoke

READING, READ = "still reading logs\n", "$0.00\n"


@pytest.fixture
def log(home):
    log = Log(home, "claude")
    log.write(claude_answer(1, text="x" * (9 << 20)))
    return log


def line():
    return invoke("statusline", "--format", "{today_cost}", input="{}").stdout


def test_a_long_first_scan_is_finished_in_the_background(log, run):
    assert run("statusline", "--format", "{today_cost}", input="{}").stdout == READING
    give_up = time.monotonic() + 30
    with Host() as host:
        while not host.report(scan=False).totals.requests:
            assert time.monotonic() < give_up
            time.sleep(0.05)
        host.history.scan()  # this waits for the other process to let go
    assert line() == READ


def test_no_second_scan_is_started_or_waited_for(log, mocker):
    started, is_reading, may_end = mocker.patch("subprocess.Popen"), threading.Event(), threading.Event()
    with Host() as host:
        scan = threading.Thread(target=host.history.scan, args=[lambda *_: is_reading.set() or may_end.wait(30)])
        scan.start()
        try:
            assert is_reading.wait(30)
            assert line() == READING
        finally:
            may_end.set()
            scan.join()
    assert (line(), started.called) == (READ, False)


def test_a_large_log_that_can_never_be_read_does_not_keep_the_line_waiting(log):
    log.write(b"\n" * (9 << 20))
    with Host() as host:
        assert host.history.scan_briefly() == "long"
        assert len(host.history.gaps()) == 1
        assert host.history.scan_briefly() == "done"
