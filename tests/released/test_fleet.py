"""A released fleet opens whole: its server, and a member whose outbox still holds a session."""

import pytest

from tests.fleet.conftest import postgres, server  # noqa: F401
from tests.released import figures
from tests.released.checks import check_agents, check_switches, check_tokens_and_limits
from tests.released.homes import hook_sessions, write_fleet_logs


@pytest.fixture
def address(release, server):  # noqa: F811
    server.run((release.folder / "fleet/server.sql").read_text("utf-8"))
    return server.address


@pytest.fixture
def laptop(release, home):
    """Make the test's home that of the member called `laptop`."""
    write_fleet_logs(home, release.now, "laptop")
    release.restore("fleet/ledger", "fleet/fleet-settings")
    release.adopt_logs(touched=True)


def test_a_new_machine_finds_the_whole_fleet(release, address):
    host, expected = release.host(store=address), release.fleet
    found = figures.history(host)
    assert {kind: found[kind] for kind in expected["history"]} == expected["history"]
    assert figures.report(host, "machine") == expected["machines"]
    assert figures.sessions_with_gaps(host) == expected["sessions_with_gaps"] == ["damaged"]
    check_agents(host, expected)
    check_switches(host)


@pytest.mark.usefixtures("laptop")
def test_a_member_sends_only_what_waited_and_the_fleets_limits_hold(release, address):
    host = release.host(store=address)
    host.history.scan()
    assert figures.report(host, "machine") == release.fleet["machines_after_sending"] != release.fleet["machines"]
    check_tokens_and_limits(host, release.fleet["tokens"])


def test_a_member_that_lost_its_ledger_and_reads_its_logs_again_adds_nothing(release, address, home):
    write_fleet_logs(home, release.now, "laptop")
    host = release.host(hook_sessions(release.now), store=address)
    host.history.scan()
    assert figures.report(host, "machine") == release.fleet["machines_after_sending"]


@pytest.mark.usefixtures("laptop")
def test_a_member_keeps_its_history_and_the_fleets_switches_while_the_server_is_away(release, server):  # noqa: F811
    server.stop()
    host = release.host(store=server.address)
    host.history.scan()
    assert figures.history(host) == release.fleet["laptop"]
    check_switches(host)
