"""A new version of a plugin corrects what can be read again, even under other keys, and loses nothing else."""

from datetime import timedelta

import pytest
from msgspec import Struct

from agentcode_usage import Host, JsonLines, LogParser, Session
from tests.history.ledgers import exported, import_into, store_host
from tests.history.logs import NOON, plugin, request


def made_by(version, minute, output=100):
    return request(f"{version} {minute}", NOON + timedelta(minutes=minute), output=output)


def minutes(host):
    return [(each.at.minute, each.output) for session in host.sessions() for each in session.requests]


class Tick(Struct):
    n: int


def log_host(home, version, content=None):
    class Parser(LogParser):
        def parse(self, lines):
            yield Session("s", [made_by(version, tick.n) for tick in lines.decode(Tick)])

    if content:
        (home / "log").write_text(content)
    source = JsonLines(places=[home / "log"], parser=Parser, version=version)
    return Host(plugins={"acme": plugin(lambda: source)}, entry_points=False)


def ticks(*numbers):
    return "".join(f'{{"n":{n}}}\n' for n in numbers)


@pytest.mark.parametrize(
    "now",
    [ticks(2, 3), ticks(1, 3), ticks(1), ticks(1) + "\0" * 7 + "\n" + ticks(3)],
    ids=["start", "middle", "end", "zeroed"],
)
@pytest.mark.parametrize("is_seen_by_the_old_version", [False, True])
def test_a_log_that_lost_lines_before_the_upgrade_keeps_each_request_once(home, now, is_seen_by_the_old_version):
    log_host(home, 1, ticks(1, 2, 3)).history.scan()
    old = log_host(home, 1, now)
    if is_seen_by_the_old_version:
        old.history.scan()
    assert minutes(log_host(home, 2)) == [(1, 100), (2, 100), (3, 100)]


def test_a_request_that_a_database_deleted_from_a_session_stays(home):
    store_host(home, 1, Session("s", [made_by(1, 1), made_by(1, 2)])).history.scan()
    fixed = store_host(home, 2, Session("s", [made_by(2, 1, output=7)], may_lack_requests=True))
    assert minutes(fixed) == [(1, 7), (2, 100)]


def test_the_rows_of_a_session_that_is_damaged_now_stay(home):
    store_host(home, 1, Session("s", [made_by(1, 1), made_by(1, 2)])).history.scan()
    assert minutes(store_host(home, 2, Session("s", [made_by(2, 1)], gaps=["a bad row"]))) == [(1, 100), (2, 100)]


@pytest.mark.parametrize("scans_first", [False, True])
def test_a_backup_by_the_old_version_doubles_nothing(home, tmp_path, scans_first):
    backup = exported(store_host(tmp_path, 1, Session("s", [made_by(1, 1), made_by(1, 2)])))
    fixed = store_host(home, 2, Session("s", [made_by(2, 1, output=7)]))
    if scans_first:
        fixed.history.scan()
    assert import_into(fixed, backup) == (1 if scans_first else 2)
    assert (minutes(fixed), import_into(fixed, backup)) == ([(1, 7), (2, 100)], 0)
