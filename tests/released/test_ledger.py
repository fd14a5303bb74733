"""A released ledger or export opens whole, and nothing in it is doubled or lost by reading the logs again."""

import io

import pytest

from agentcode_usage import Environment
from tests.released import figures
from tests.released.homes import hook_sessions, write_logs


def scanned(host):
    host.history.scan()
    return figures.history(host)


def import_old_export(release, host):
    with (release.folder / "export.jsonl").open("rb") as file:
        return host.history.import_(file)


def test_the_ledger_opens_whole(release, home):
    write_logs(home, release.now)
    release.restore("ledger")
    release.adopt_logs()
    host = release.host()
    assert figures.history(host) == release.local["history"]
    assert figures.sessions_with_gaps(host) == release.local["sessions_with_gaps"] == ["damaged"]


def test_with_the_logs_gone_nothing_is_lost_by_a_scan_or_by_a_new_export(release, tmp_path):
    release.restore("ledger")
    host, elsewhere = release.host(), release.host(home=tmp_path / "elsewhere")
    assert scanned(host) == release.local["history"]
    elsewhere.history.import_(io.BytesIO(b"".join(host.history.export())))
    assert figures.history(elsewhere) == release.local["history"]


@pytest.mark.parametrize("logs", ["unchanged", "touched", "moved"])
def test_reading_the_same_logs_again_adds_nothing(release, home, logs):
    write_logs(home, release.now)
    release.restore("ledger")
    if logs != "moved":
        release.adopt_logs(touched=logs == "touched")
    host = release.host(hook_sessions(release.now))
    assert scanned(host) == release.local["history"]
    assert figures.sessions_with_gaps(host) == ["damaged"]


def test_reading_a_copy_of_the_logs_adds_nothing(release, home, tmp_path):
    for folder in (home, tmp_path / "copy"):
        write_logs(folder, release.now)
    release.restore("ledger")
    release.adopt_logs()
    host = release.host(home=tmp_path / "copy", data_folder=Environment(home, {}).data_folder)
    assert scanned(host) == release.local["history"]


def test_logs_that_grew_since_the_released_bookmarks_give_the_result_of_one_scan(release, home):
    write_logs(home, release.now)
    release.restore("ledger-midway")
    release.adopt_logs(touched=True)
    host = release.host()
    assert figures.history(host)["reports"] == release.local["midway"] != release.local["history"]["reports"]
    assert scanned(host) == release.local["history"]
    assert figures.sessions_with_gaps(host) == ["damaged"]


def test_the_export_opens_whole_and_reading_its_logs_then_adds_nothing(release, home):
    host = release.host()
    assert import_old_export(release, host) > 0
    assert figures.history(host) == release.local["history"]
    write_logs(home, release.now)
    assert scanned(release.host(hook_sessions(release.now))) == release.local["history"]


def test_the_export_adds_nothing_to_a_new_ledger_that_has_read_the_logs(release, home):
    write_logs(home, release.now)
    host = release.host(hook_sessions(release.now))
    before = scanned(host)
    assert import_old_export(release, host) == 0
    assert figures.history(host) == before == release.local["history"]


def test_the_export_adds_nothing_to_the_ledger_that_it_came_from(release):
    release.restore("ledger")
    host = release.host()
    assert import_old_export(release, host) == 0
    assert figures.history(host) == release.local["history"]
