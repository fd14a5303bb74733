"""`host.session` and the command `session`."""

import io
import json
from datetime import timedelta
from decimal import Decimal

import pytest
from click.testing import CliRunner

from agentcode_usage import Host, InputError, ModelTotal, RunningTotal, Session
from agentcode_usage.cli import cli
from tests.history.logs import NOON, claude_answer, host_with, request
from tests.history.recordings import scenarios

COUNTS = ("input", "output", "cache_read", "cache_write")


@pytest.fixture
def priced(configure):
    configure("[prices.m]\ninput = 4\noutput = 20\ncache_read = 1\ncache_write = 5\ncache_write_1h = 8\n")


def turn(minute, read=0, write=0, input=0, output=0, model="m", **fields):
    """Counts are in millions, so that a cost is a count times its rate."""
    at, scale = NOON + timedelta(minutes=minute), lambda n: n and n * 10**6
    counts = {"cache_read": scale(read), "cache_write": scale(write)}
    return request(f"{minute} {model}", at, model, scale(input), scale(output), **counts, **fields)


def explained(*requests, **fields):
    return host_with(Session("s", list(requests), **fields)).session("s")


def kinds(found):
    return {each.kind: (each.cost_usd, each.partial) for each in found.by_kind}


def test_cost_is_split_by_kind_model_and_subagent(priced):
    own = Session("s", [turn(0, write=2, input=1, output=1), turn(2, read=2, write=1, cache_write_1h=10**6)])
    helper = Session("h", [turn(1, input=3)], parent="s", title="Search", labels={"subagent": "Explore"})
    found = host_with(own, helper).session("s")
    assert kinds(found) == {
        "input": (16, False),
        "output": (20, False),
        "cache_read": (2, False),
        "cache_write": (18, False),
    }
    assert [(row.model, row.cost_usd) for row in found.by_model] == [("m", 56)]
    assert [(each.id, each.type, each.totals.cost_usd) for each in found.by_subagent] == [
        (None, None, 44),
        ("h", "Explore", 12),
    ]
    assert [(p.session, p.context // 10**6, p.cost_so_far_usd) for p in found.timeline] == [
        ("s", 3, 34),
        ("h", 3, 46),
        ("s", 3, 56),
    ]
    assert [each.cost_usd for each in found.costliest_requests] == [34, 12, 10]
    assert host_with(own, helper).session("h").id == "s"


def test_a_recorded_or_unknown_cost_is_never_split_or_zero(priced):
    found = explained(
        turn(0, input=1, output=1, cost_usd=7), turn(1, input=1, read=None), turn(2, output=1, model="new")
    )
    assert kinds(found) == {
        "input": (4, True),
        "output": (None, True),
        "cache_read": (None, True),
        "cache_write": (0, False),
        "recorded": (7, False),
    }
    assert (found.unpriced_models, found.expired_cache.tokens, found.expired_cache.cost_usd) == (["new"], None, None)


@pytest.mark.parametrize(
    ("requests", "tokens", "cost", "extra"),
    [
        ([turn(0, write=10), turn(6, read=2, write=9)], 8, 40, 32),
        ([turn(0, write=10), turn(4, write=11)], 0, 0, 0),  # its prompt changed, but nothing expired
        ([turn(0, write=10), turn(60, read=10, write=1)], 0, 0, 0),
        ([turn(0, write=10), turn(60, write=3)], 0, 0, 0),  # compacted
        ([turn(0, write=10), turn(60, write=11, model="other")], 0, 0, 0),
        ([turn(0, write=10, cache_write_1h=10**7), turn(1, read=10), turn(50, write=11)], 0, 0, 0),
        ([turn(0, write=10, cache_write_1h=10**7), turn(61, write=11, cache_write_1h=11 * 10**6)], 10, 80, 70),
        ([turn(0, read=10, input=1), turn(30, input=12)], 10, 40, 30),
        ([turn(0, write=10, cost_usd=1), turn(6, write=11, cost_usd=1)], 10, None, None),
    ],
)
def test_what_an_expired_cache_cost(priced, requests, tokens, cost, extra):
    expired = explained(*requests).expired_cache
    assert (expired.tokens, expired.cost_usd, expired.extra_usd) == (tokens * 10**6, cost, extra)


# What the mock served without a line, by the notes on each recording.
UNLISTED = {"claude/side-calls": (466, 1789, 53210, 11624), "claude/web-search": (178, 580, 25730, 4423)}


@pytest.mark.parametrize("name", [name for name in scenarios() if name.startswith("claude/")])
def test_a_recording_adds_up_and_its_running_total_is_never_too_high(recording, name):
    truth, host, found = recording(name), Host(), {}
    for listed in host.sessions():
        session = host.session(listed.id, scan=False)
        assert session.totals == listed.totals
        for parts in (session.by_kind, session.by_model, [each.totals for each in session.by_subagent]):
            assert sum(each.cost_usd or 0 for each in parts) == (session.totals.cost_usd or 0)
        if session.unlisted:
            found[tuple(session.unlisted.sessions)] = session.unlisted
    more = {count: sum(getattr(each, count) for each in found.values()) for count in COUNTS}
    for count in ("input", "cache_read", "cache_write"):
        assert more[count] <= sum(each[count] for each in truth.get("unrecorded", ()))
    if name in UNLISTED:
        assert tuple(more.values()) == UNLISTED[name]


def total(millions, **fields):
    return RunningTotal("k", {"m": ModelTotal(input=millions * 10**6)}, **fields)


def test_a_fork_shares_its_parents_total_which_survives_an_export(priced, tmp_path):
    parent = Session("parent", [turn(0, input=2)], running_total=total(3))
    fork = Session("fork", [turn(1, input=4)], running_total=total(9, cost_usd=36.5, is_inherited=True))
    host = host_with(parent, fork)
    more = host.session("fork").unlisted
    assert (more.input, more.cost_usd, more.harness_total_usd) == (3 * 10**6, 12, Decimal("36.5"))
    assert (more.sessions, host.report().totals.input) == (["fork", "parent"], 6 * 10**6)
    other = host_with(data_folder=tmp_path / "other")
    other.history.import_(io.BytesIO(b"".join(host.history.export())))
    assert other.session("parent").unlisted == more
    host.history.forget("parent")
    assert host.session("fork").unlisted is None
    with pytest.raises(InputError, match="there is no session 'parent'"):
        host.session("parent")


@pytest.mark.parametrize("running", [total(1), total(9, is_inherited=True), total(-1), "nonsense"])
def test_a_total_that_cannot_be_compared_says_nothing(priced, running):
    found = explained(turn(0, input=2), running_total=running)
    assert (found.unlisted, found.totals.cost_usd, found.gaps) == (None, 8, [])


def test_short_ids_are_unique_and_enough():
    ids = ["01a2d547-78e8-7b41-a69d", "01a2d547-79e8-7b41-a69d", "7f3a0000-1111-2222", "20261215_1", "20261215_12"]
    ids.append("20261216_3@1796303288")
    host = host_with(*(Session(id, [request(id)]) for id in ids), Session(f"{ids[2]}/agent-1", parent=ids[2]))
    host.history.scan()
    short = host.short_ids([*ids, "not-in-the-ledger-yet"])
    assert list(short.values()) == [
        "01a2d547-78",
        "01a2d547-79",
        "7f3a0000",
        *ids[3:5],
        "20261216_3",
        "not-in-the-ledger-yet",
    ]
    for id in ids:
        assert host.session(short[id].upper()).id == host.report("session", session=short[id]).rows[0].session == id
    with pytest.raises(InputError, match=r"give more of its id: 01a2d547-78 \(acme\), 01a2d547-79 \(acme\)"):
        host.session("01a2")


def test_the_commands_list_a_short_id_that_the_others_take(claude):
    id = "7f3a0000-1111-4222-8333-444444444444"
    claude.path.with_name(f"{id}.jsonl").write_bytes(claude_answer(1, session=id))

    def command(*words):
        return CliRunner().invoke(cli, words, catch_exceptions=False).stdout

    assert "7f3a0000 " in command("report", "--by", "session")
    assert id in command("report", "--by", "session", "--csv")
    assert f"claude {id}" in command("session", "7f3a")
    printed = json.loads(command("session", "7f3a", "--json"))
    assert (printed["id"], printed["totals"]["output"], printed["by_model"][0]["model"]) == (
        id,
        10,
        "claude-sonnet-4-5",
    )
    command("agent", "add", "worker", "--harness", "claude")
    command("agent", "link", "worker", "--session", "7f3a0000")
    assert Host().spending()[0].own.output == 10
    assert "7f3a0000\n" in command("agent", "list")
