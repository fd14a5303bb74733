"""Quota, Agents and Settings."""

import threading
from datetime import timedelta

import pytest

from agentcode_usage import (
    Domain,
    MemoryAudit,
    QuotaError,
    QuotaProvider,
    QuotaSource,
    Reading,
    Session,
    Window,
    hookimpl,
)
from agentcode_usage.demo.home import _DemoQuota, demo_host
from tests.web.sample import AWKWARD_ID, MARKUP, NOW, Harness, harnesses, has_settings, spent


class Tools:
    @hookimpl
    def mcp_domains(self):
        yield Domain(id="notes", title="Notes", description=MARKUP, harnesses=("alpha",))
        yield Domain(id="root", title="Root", needs_confirmation=True)


def test_quota_tells_severity_pace_and_errors_in_words(pages):
    client = pages({"demo": _DemoQuota()})
    words = client.words("/quota")
    assert "7-day window Nearly used up 96% Resets in 1d 6h · 21 Jan, 18:30 At this pace, runs out in 5h 43m" in words
    assert "DeepSeek Has room Balance $18.42" in words
    assert "Grok Error The login has expired. Start" in words
    snapshot = client.get("/quota.json").json()["snapshot"]
    assert snapshot == client.host.quota.read().model_dump(mode="json")


def test_a_slow_provider_holds_up_no_other_and_is_gone_once_switched_off(pages):
    answer = threading.Event()

    class Slow:
        @hookimpl
        def quota(self):
            source = QuotaSource("Slow", lambda _: answer.wait(20) and Reading([Window(None, 3600, None)]), "program")
            yield QuotaProvider(name="slow", label="Slow", sources=[source], login=lambda: "me")

    client = pages({"slow": Slow(), "demo": _DemoQuota()})
    del client.headers["Prefer"]
    while (words := client.words("/quota")).count("Asking…") > 1:
        pass
    assert all(text in words for text in ("Claude max Has room", "Balance $18.42", "Slow Asking…"))
    client.post("/settings?provider=slow&state=off")
    assert "Slow" not in client.words("/quota")
    client.post("/settings?provider=slow&state=on")
    answer.set()
    client.headers["Prefer"] = "wait"
    assert "1-hour window Unknown" in client.words("/quota")


def test_agents_are_a_tree_with_limits_drops_and_costs(pages):
    client = pages(harnesses() | {"tools": Tools()})
    agents = client.host.access.agents
    agents.add("lead", harness="beta", budget_usd=20, max_uses=9, expires=timedelta(hours=2))
    agents.add("other", harness="beta")
    agents.add("child", harness="alpha", parent="lead", domains=["notes"])
    agents.link("child", session=AWKWARD_ID)

    tree = client.get("/agents.json").json()["agents"]
    assert [(each["name"], each["level"]) for each in tree] == [("lead", 0), ("child", 1), ("other", 0)]
    words = client.words("/agents")
    assert "9 of 9 In 2h $9.50+ of $20.00 What is left is unknown" in words
    assert "9 Limited by lead In 2h Limited by lead" in words
    assert "Dropped notes : the parent does not hold it" in words
    assert "other beta None No limit Never — Linked to no session or directory" in words
    assert [each["event"] for each in client.get("/agents.json?agent=child").json()["events"]] == ["linked", "added"]


def test_an_agent_whose_cost_is_unknown_does_not_seem_to_have_money_left(pages):
    client = pages({"alpha": Harness(Session("s", [spent("r", 0, model="mystery")]))})
    agents = client.host.access.agents
    agents.add("lead", harness="alpha", budget_usd=20)
    agents.add("child", harness="alpha", parent="lead")
    agents.link("child", session="s")
    words = client.words("/agents")
    assert "— of $20.00 What is left is unknown Linked to no session" in words
    assert "What is left is unknown Limited by lead" in words
    assert "$0.00" not in words
    client.host.access.budgets.allow_unseen = True
    assert "— of $20.00 At most $20.00 left" in client.words("/agents")


def test_an_old_page_cannot_revoke_a_new_agent_of_the_same_name(pages):
    client = pages()
    agents = client.host.access.agents
    old = agents.add("worker", harness="alpha")
    assert client.post(f"/agents.json?revoke={old.caller.id}").json()["agents"][0]["state"] == "revoked"
    agents.add("worker", harness="alpha")
    client.post(f"/agents?revoke={old.caller.id}")
    assert agents.get("worker").state == "live"


def test_only_the_latest_ended_agents_are_shown_at_first(pages):
    client = pages()
    client.host.access.agents.add("lead", harness="alpha")
    children = [client.host.access.agents.add(f"child{n}", harness="alpha", parent="lead").name for n in range(20)]
    client.host.access.agents.revoke("lead")
    assert [each["name"] for each in client.get("/agents.json").json()["agents"]] == ["lead", *children[:19]]
    assert len(client.get("/agents.json?ended=all").json()["agents"]) == 21


def test_a_part_that_fails_leaves_the_others(pages):
    client = pages(audit_sink=MemoryAudit())
    client.host.access.agents.add("lead", harness="alpha")
    words = client.words("/agents")
    assert "Audit trail: this host sends its audit events to a sink of its own" in words
    assert "Revoke lead?" in words


def test_settings_show_flags_locks_and_load_errors(pages, configure):
    configure("[domains.notes]\nalpha = true\n")
    client = pages(harnesses() | {"tools": Tools(), "hollow": object()})
    words = client.words("/settings")
    assert f"{MARKUP} Only a holder passes it on On Locked Unsupported" in words
    assert "Needs confirmation for each agent Not configurable Off Locked" in words
    assert "hollow Failed: it implements no hook" in words
    refused = client.post("/settings.json?domain=notes&harness=alpha&state=off")
    assert (refused.status_code, "config.toml" in refused.json()["error"]) == (400, True)


def test_plugins_and_providers_can_be_switched_off(pages):
    client = pages({"demo": _DemoQuota()})
    client.post("/settings?provider=grok&state=off")
    assert [each.label for each in client.host.quota.read().providers] == ["Claude", "Codex", "z.ai", "DeepSeek"]
    client.post("/settings?plugin=demo&state=off")
    assert "No provider is switched on" in client.words("/quota")


@pytest.mark.parametrize("query", ["plugin=alpha", "state=on", "provider=none&state=on", "plugin=none&state=on"])
def test_a_wrong_switch_changes_nothing(pages, query):
    client = pages()
    assert (client.post(f"/settings?{query}").status_code, has_settings(client.host)) == (400, False)


def test_the_demo_has_agents_at_work():
    with demo_host() as host:
        named = {row.agent for row in host.report("agent").rows}
        agents = host.access.agents.list()
    assert len(named & {agent.name for agent in agents}) > 4
    assert {agent.state for agent in agents} == {"live", "revoked"}
    assert any(agent.dropped for agent in agents)


def test_an_error_shows_its_last_reading_by_the_clock_and_absent_logins_share_a_line(pages):
    readings, now = [Reading([Window(40, 3600, None)])], [NOW]

    def read(_probe):
        if not readings:
            raise QuotaError("network")
        return readings.pop()

    def absent(_probe):
        raise QuotaError("not_configured")

    class Providers:
        @hookimpl
        def quota(self):
            for name, source in (("flaky", read), ("one", absent), ("two", absent)):
                yield QuotaProvider(
                    name=name, label=name, sources=[QuotaSource("Live", source, "program")], login=lambda: "me"
                )

    client = pages({"providers": Providers()}, clock=lambda: now[0])
    assert "flaky Has room" in client.words("/quota")
    now[0] += timedelta(minutes=10)
    words = client.words("/quota")
    assert "The last reading before this error: Live · 20 Jan, 12:00, 10m ago No login was found for one, two." in words
    assert ("Has room" in words, "too old" in words) == (False, False)
