"""A file that arrives after a scan, as in a synced folder, leaves neither a false gap nor a wrong total."""

from agentcode_usage import Host
from tests.history.arrivals import scan_without, write
from tests.history.test_copilot import LOG, event, shutdown
from tests.history.test_droid import FOLDER, save


def test_copilots_killed_run_is_whole_once_the_store_arrives(recording, home):
    truth = recording("copilot/upgraded")
    scan_without(home, "session-store.db")
    report = Host().report()
    assert (report.totals.output, report.totals.partial, report.gaps) == (truth["totals"]["output"], False, [])


def test_copilots_run_without_its_rows_is_partial_until_it_writes_its_totals(home):
    lines = [event(0, "session.start", sessionId="s", copilotVersion="1.0.83"), event(1, "assistant.message")]
    write(home / LOG, *lines)
    assert Host().report().totals.partial
    write(home / LOG, *lines, shutdown(2, 1, 30))
    totals = Host().report().totals
    assert (totals.output, totals.partial) == (30, False)


def test_droids_total_stays_whole_if_the_compacted_session_turns_up_later(home):
    save(home / FOLDER, "b", 21, compacted="a")
    Host().history.scan()
    save(home / FOLDER, "a", 1)
    save(home / FOLDER, "b", 321, compacted="a")
    assert Host().report().totals.output == 321
