"""A plugin that hangs costs only its own results, and is waited for once."""

import itertools
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from agentcode_usage import Domain, Host, QuotaProvider, Session, hookimpl
from agentcode_usage.testing import ManualClock
from tests.history.logs import plugin, request

RESULTS = {
    "usage": lambda name: Session(name, [request(name)]),
    "quota": lambda name: QuotaProvider(name=name, label=name, sources=[], login=str),
    "mcp_domains": lambda name: Domain(id=name, title=name),
}


def outcome(host, hook):
    """The plugins that gave a result, and the errors of the others."""
    if hook == "usage":
        report = host.report("harness")
        return [row.harness for row in report.rows], {gap.harness: str(gap) for gap in report.gaps}
    if hook == "quota":
        providers = host.quota.providers()
        return [each.name for each in providers if not each.error], {e.name: e.error for e in providers if e.error}
    return [domain.id for domain in host.access.domains.describe(())], host.access.domains.errors()


@pytest.fixture
def release():
    yield (event := threading.Event())
    event.set()


@pytest.mark.parametrize("hook", RESULTS)
def test_a_hook_that_hangs_is_named_and_is_not_called_again_while_it_runs(configure, release, hook):
    calls = []

    def hang():
        calls.append(hook)
        release.wait()

    result = RESULTS[hook]("sound")
    plugins = {
        "hung": SimpleNamespace(**{hook: hookimpl(hang)}),
        "sound": SimpleNamespace(**{hook: hookimpl(lambda: result)}),
    }
    configure("plugin_timeout = 0.3")
    host = Host(plugins=plugins, entry_points=False)
    for _ in range(3):
        working, errors = outcome(host, hook)
        assert (working, list(errors)) == (["sound"], ["hung"])
        assert f"its {hook} hook failed: no answer within 0.3 seconds" in errors["hung"]
    assert calls == [hook]


def test_the_next_command_waits_only_briefly_and_notices_a_recovery(configure, release):
    def quota():
        release.wait()
        return RESULTS["quota"]("acme")

    def next_command():
        began = time.monotonic()
        host = Host(plugins={"acme": SimpleNamespace(quota=hookimpl(quota))}, entry_points=False, clock=clock)
        working, _ = outcome(host, "quota")
        return working, time.monotonic() - began >= 1.2

    clock = ManualClock()
    configure("plugin_timeout = 1.2")
    assert next_command() == ([], True)
    assert next_command() == ([], False)
    clock.advance(minutes=3)
    threading.Timer(0.7, release.set).start()  # slower than the brief wait, and within the full one
    assert next_command()[0] == ["acme"]
    assert list(Host().environment.cache_folder.glob("hung-plugins/*")) == []


def test_an_import_that_hangs_costs_only_its_plugin_which_loads_once_it_ends(install, configure, release, monkeypatch):
    monkeypatch.setitem(sys.modules, "acme_gate", release)
    install("acme_usage", "import acme_gate, agentcode_usage as a\nacme_gate.wait()\nusage = a.hookimpl(lambda: None)")
    configure("plugin_timeout = 0.3")
    host = Host(plugins={"sound": plugin(lambda: RESULTS["usage"]("sound"))})
    working, errors = outcome(host, "usage")
    assert (working, list(errors)) == (["sound"], ["acme"])
    assert "importing it gave no answer within 0.3 seconds" in errors["acme"]
    release.set()
    give_up = time.monotonic() + 10
    while host.plugins.failures() and time.monotonic() < give_up:
        time.sleep(0.01)
    assert outcome(host, "usage") == (["sound"], {})


def endless():
    yield from itertools.repeat(Session("s"))


async def endless_async():
    while True:
        yield Session("s")


@pytest.mark.parametrize("usage", [endless, endless_async])
def test_a_hook_that_yields_for_ever_is_stopped(configure, usage):
    configure("plugin_timeout = 0.1")
    before = set(threading.enumerate())
    assert "no answer within" in outcome(Host(plugins={"acme": plugin(usage)}, entry_points=False), "usage")[1]["acme"]
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_a_plugins_own_timeout_is_not_taken_for_a_hang():
    async def usage():
        raise TimeoutError("the API is slow")

    errors = outcome(Host(plugins={"acme": plugin(usage)}, entry_points=False), "usage")[1]
    assert "TimeoutError: the API is slow" in errors["acme"]
