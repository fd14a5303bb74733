"""A forgotten session stays out of everything but its budget."""

from datetime import timedelta

import pytest

from agentcode_usage import Host, InputError, Session
from tests.history.ledgers import exported, import_into, lines_of, store_host, stored_bytes
from tests.history.logs import NOON, claude_answer, claude_prompt, host_with, request

MINUTE = timedelta(minutes=1)


def outputs(host):
    by_report = {row.session: row.output for row in host.report("session").rows}
    assert by_report == {session.id: session.totals.output for session in host.sessions()}
    return by_report


@pytest.fixture
def private(claude):
    """The session s1, whose title is private, beside s2."""
    claude.path.write_bytes(claude_prompt("My salary review") + claude.answers(1, 2))
    claude.path.with_name("s2.jsonl").write_bytes(claude_prompt(session="s2") + claude_answer(7, session="s2"))
    return claude


def test_the_command_forgets_a_session_and_explains_a_mistake(private, run):
    assert "did you mean s1 (claude) or s2 (claude)" in run("forget", "--session", "s", status=2).stderr
    assert "owner's" in run("forget", "--session", "s1", status=2, env={"AGENTCODE_TOKEN": ""}).stderr
    assert run("forget", "--session", "s1").stdout.startswith("Forgot session s1, with 2 records.")
    assert outputs(Host()) == {"s2": 70}
    assert Host().history.forget("s1") == 0


def test_nothing_of_it_is_exported_and_its_title_is_in_no_file(private):
    with Host() as host:
        earlier = exported(host)
        assert b"salary" in stored_bytes(host)
        host.history.forget("s1")
        assert b"salary" not in stored_bytes(host)
        assert import_into(host, earlier) == 0
        assert (outputs(host), b"salary" in stored_bytes(host)) == ({"s2": 70}, False)
        assert not any(part in exported(host) for part in (b'"s1"', b"salary"))


def test_its_later_requests_count_without_its_title(private):
    Host().history.forget("s1")
    private.append(private.answer(3))
    with Host() as host:
        assert outputs(host) == {"s1": 30, "s2": 70}
        assert (host.sessions(session="s1")[0].title, b"salary" in stored_bytes(host)) == (None, False)
        assert [line["output"] for line in lines_of(exported(host), "request")] == [30, 70]
        assert (host.history.forget("s1"), outputs(host)) == (1, {"s2": 70})


def test_forgetting_only_the_title_keeps_the_requests(private):
    Host().history.forget("s1", title_only=True)
    private.append(private.answer(3))
    assert [(s.title, s.totals.output) for s in Host().sessions(session="s1")] == [(None, 60)]
    assert b"salary" not in stored_bytes(Host())


@pytest.mark.parametrize("scans_first", [False, True])
def test_a_restored_backup_forgets_it_again(private, tmp_path, scans_first):
    Host().history.forget("s1")
    with Host(data_folder=tmp_path / "restored") as restored:
        if scans_first:
            restored.history.scan()
        import_into(restored, exported(Host()))
        assert (outputs(restored), b"salary" in stored_bytes(restored)) == ({"s2": 70}, False)


def test_a_new_version_with_other_keys_does_not_bring_it_back(home):
    store_host(home, 1, Session("s", [request("old")], "Private")).history.forget("s")
    fixed = store_host(home, 2, Session("s", [request("new")], "Private"))
    assert (outputs(fixed), b"Private" in stored_bytes(fixed)) == ({}, False)


def test_its_cost_stays_against_its_budget():
    host = host_with(Session("s", [request(cost_usd=3)], started_at=NOON))
    host.access.agents.add("worker", harness="acme", budget_usd=5)
    host.access.agents.link("worker", session="s")
    host.history.forget("s")
    assert (outputs(host), host.spending()[0].own.cost_usd) == ({}, 3)


def test_its_subagents_and_gaps_go_with_it():
    child = Session("child", [request("2")], parent="s", gaps=["a line is damaged"])
    host = host_with(Session("s", [request("1")]), child, Session("grandchild", [request("3")], parent="child"))
    assert (host.history.forget("s"), outputs(host), host.history.gaps()) == (3, {}, [])


def test_only_the_growth_of_a_forgotten_sum_counts():
    def grown(minutes, tokens):
        return host_with(Session("s", [request("total", NOON + minutes * MINUTE, output=tokens, is_sum=True)]))

    grown(0, 100).history.forget("s")
    assert [outputs(grown(0, 100)), outputs(grown(1, 130)), outputs(grown(2, 150))] == [{}, {"s": 30}, {"s": 50}]
    grown(2, 150).history.forget("s")
    assert [outputs(grown(2, 150)), outputs(grown(3, 157))] == [{}, {"s": 7}]


def test_a_request_from_the_future_is_forgotten_and_hides_no_later_one():
    logged = [request("1"), request("wrong clock", NOON.replace(year=2999))]
    assert host_with(Session("s", logged)).history.forget("s") == 2
    assert outputs(host_with(Session("s", [*logged, request("2", NOON + MINUTE, output=5)]))) == {"s": 5}


def test_an_id_that_two_harnesses_use_needs_the_harness(claude):
    claude.write(claude.answer(1))
    host_with(Session("s1", [request()])).history.scan()
    with pytest.raises(InputError, match="acme and claude each have a session s1; choose one with --harness"):
        Host().history.forget("s1")
    Host().history.forget("s1", "acme")
    assert [session.harness for session in Host().sessions()] == ["claude"]
