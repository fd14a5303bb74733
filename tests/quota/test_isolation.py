"""A plugin that is off, broken or hanging costs only its own provider."""

import threading

import pytest

from agentcode_usage import ConfigError, QuotaProvider, QuotaSource, Reading, Window, hookimpl

from .test_reader import REPLY


def plugin(name="acme", **functions):
    class Plugin:
        @hookimpl
        def quota(self):
            sources = [QuotaSource("API", lambda probe: Reading([Window(1)]))]
            return [QuotaProvider(**{"name": name, "label": name, "sources": sources, "login": str, **functions})]

    return Plugin()


@pytest.fixture
def hang():
    released, calls = threading.Event(), []

    def hang(*_):
        calls.append(1)
        released.wait()

    hang.calls = calls
    yield hang
    released.set()


@pytest.mark.parametrize(
    ("acme", "setting"),
    [(plugin(), "[plugins.acme_quota]\nenabled = false"), (object(), ""), (plugin(label=None), "")],
    ids=["off", "does not load", "its hook fails"],
)
def test_the_table_of_a_provider_whose_plugin_is_not_working_spares_the_others(machine, configure, acme, setting):
    configure(f"{machine.config}[quota.acme]\ndirect = true\n{setting}")
    machine.log_in("grok")
    machine.serve(REPLY)
    quota = machine.host(plugins={"acme_quota": acme}).quota
    assert [each.provider for each in quota.read().providers if each.has_room] == ["grok"]
    assert quota.read("acme").providers == []


def test_one_of_our_own_plugins_being_off_excuses_no_typo(machine, configure):
    configure("[plugins.zai]\nenabled = false\n[quota.zai]\n[quota.grock]")
    with pytest.raises(ConfigError, match="grock"):
        machine.host().quota.read()


@pytest.mark.parametrize("function", ["login", "account"])
def test_a_function_that_hangs_is_named_and_is_not_called_again_meanwhile(machine, hang, function):
    plugins = {"acme": plugin(**{function: hang}), "other": plugin("other")}
    quota = machine.host(plugins=plugins, entry_points=False).quota
    for _ in range(2):
        acme, other = quota.read(deadline=0.5).providers
        assert (acme.kind, f"`{function}`" in acme.message, other.has_room) == ("provider_error", True, True)
    assert len(hang.calls) == 1
    assert f"`{function}`" in machine.host(plugins=plugins, entry_points=False).quota.providers()[0].error


def test_a_receive_function_that_hangs_is_named_and_spares_the_next(machine, configure, hang, caplog):
    configure("plugin_timeout = 1")
    quota = machine.host(plugins={"acme": plugin(receive=hang)}).quota
    assert [window.percent for window in quota.receive({"rate_limits": {"five_hour": {"used_percentage": 5}}})] == [5]
    assert "acme" in caplog.text
    assert "`receive`" in quota.providers()[0].error
