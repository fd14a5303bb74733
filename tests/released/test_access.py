"""Released agents, tokens, limits, audit events and switches still hold."""

from datetime import timedelta

import pytest

from tests.released.checks import check_agents, check_switches, check_tokens_and_limits


@pytest.fixture(autouse=True)
def _stores(release):
    release.restore("ledger", "access", "audit", "settings")


def test_agents_and_their_trail_open_whole(release):
    check_agents(release.host(), release.local)


def test_tokens_authenticate_and_limits_hold(release):
    check_tokens_and_limits(release.host(), release.local["tokens"])


def test_an_agent_expires_when_it_was_set_to(release):
    token, expiry = release.local["tokens"]["visitor"], release.now + timedelta(hours=1)
    assert release.host(now=expiry - timedelta(seconds=1)).access.authenticate(token).name == "visitor"
    assert release.host(now=expiry).access.authenticate(token) is None


def test_switches_stay_as_they_were_set(release):
    check_switches(release.host())
