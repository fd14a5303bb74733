"""Choosing a provider, and drawing any snapshot within the terminal."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from agentcode_usage import Host, QuotaError, QuotaProvider, QuotaSource, Reading, Window, hookimpl

from .test_commands import invoke


def snapshot_of(**readings):
    def provider(name, reading):
        def read(probe):
            if reading is None:
                raise QuotaError("network")
            return reading

        return QuotaProvider(name=name, label=name, sources=[QuotaSource("API", read)], login=str)

    plugin = SimpleNamespace(quota=hookimpl(lambda: [provider(*each) for each in readings.items()]))
    return Host(plugins={"acme": plugin}, entry_points=False).quota.read()


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({}, "roomy"),
        ({"among": ["tight", "blocked", "broken"]}, "tight"),
        ({"among": "unknown"}, None),
        ({"min_remaining": 80}, "roomy"),
        ({"min_remaining": 80.5}, None),
        ({"model": "claude-opus-4-5"}, "tight"),
        ({"model": "magnum-opuscule"}, "roomy"),
    ],
)
def test_the_choice_has_room_and_the_most_left(options, chosen):
    snapshot = snapshot_of(
        broken=None,
        unknown=Reading([Window(None)]),
        blocked=Reading([Window(0)], blocked=True),
        tight=Reading([Window(5, 18000), Window(90, 604800)]),
        roomy=Reading([Window(20), Window(100, scope="model-family", name="Opus"), Window(100, scope="tools")]),
    )
    best = snapshot.choose(**options)
    assert (best and best.provider, snapshot.to_dict()["choice"]) == (chosen, {"provider": "roomy", "account": None})


def test_a_failed_row_has_the_fields_of_a_good_one_and_no_figure():
    snapshot = snapshot_of(broken=None, full=Reading([Window(100)]))
    broken, full = snapshot.to_dict()["providers"]
    assert (list(broken), snapshot.choice) == (list(full), None)
    assert (broken["remainingPercent"], broken["rows"], broken["reason"]) == (None, [], broken["message"])


def test_the_name_in_a_row_works_everywhere(machine):
    host = machine.host()
    names = [row.provider for row in host.quota.read().providers]
    assert sorted(names) == sorted(each.name for each in host.quota.providers())
    for name in names:
        assert host.quota.read_one(name).provider == name
        host.quota.switch(name, False)
    assert host.quota.read().providers == []


@pytest.mark.parametrize("width", [50, 80])
def test_quota_fits_the_terminal_and_loses_no_word(machine, monkeypatch, width):
    machine.log_in("codex", "grok")
    window = {"used_percent": 96, "limit_window_seconds": 604800, "reset_after_seconds": timedelta(3).total_seconds()}
    side = {"limit_name": "GPT-5.3-Codex-Spark-Extended-Context-Preview", "rate_limit": {"primary_window": window}}
    limit = {"primary_window": window, "limit_reached": True}
    machine.serve({"plan_type": "enterprise", "rate_limit": limit, "additional_rate_limits": [side]})

    def shown(columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        return invoke("quota").stdout

    def words(text):
        return [word for word in text.split() if word.strip("█░")]

    narrow, wide = shown(width), shown(500)
    assert max(map(len, narrow.splitlines())) <= width < max(map(len, wide.splitlines()))
    assert words(narrow) == words(wide)
