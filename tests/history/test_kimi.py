"""What is particular to Kimi Code and kimi-cli: aliases of models, estimates, forks and subagents."""

import pytest

from agentcode_usage import Host
from agentcode_usage.plugins import kimi
from agentcode_usage.testing import check_usage
from tests.history.arrivals import record_outputs, write

WIRE = "sessions/wd_shop_1/session_1/agents/main/wire.jsonl"
OLD_WIRE = "sessions/11e9/s-1/wire.jsonl"
MS = 1796115600000


def record(output, alias="moonshot/kimi-k2.5", **usage):
    return {"type": "usage.record", "model": alias, "usage": {"inputOther": 9, "output": output, **usage}, "time": MS}


def ended(model):
    return {"type": "turn.ended", "replyModel": {"provider": "openai", "model": model}}


def status(output, after=0, id="same"):
    payload = {"message_id": id, "token_usage": output and {"input_other": 9, "output": output}}
    return {"timestamp": MS / 1000 + after, "message": {"type": "StatusUpdate", "payload": payload}}


def models():
    return {request.output: request.model for session in Host().sessions() for request in session.requests}


@pytest.mark.parametrize("name", ["subagent-fork", "legacy-subagent-fork"])
def test_a_fork_has_only_its_own_request_and_a_subagent_its_type(recording, name):
    truth = recording(f"kimi/{name}")
    fork, source = sorted(Host().sessions(), key=lambda session: not session.title.startswith("Fork: "))
    assert (fork.totals.requests, source.totals.requests) == (1, truth["totals"]["requests"] - 1)
    assert fork.project == source.project == "/home/dev/shop"
    assert {row.to_dict()["subagent"]: row.requests for row in Host().report("subagent").rows}["explore"] == 2


def test_the_kits_checks_pass_for_kimi_cli_too(recording, home):
    recording("kimi/legacy-subagent-fork")
    check_usage({"kimi": kimi}, sample=home)


def test_an_early_session_takes_its_directory_from_the_index(recording):
    recording("kimi/upgraded")
    assert [session.project for session in Host().sessions()] == ["/home/dev/shop"]


def test_an_alias_gives_way_to_the_model_that_the_log_names_later(home):
    steps = [
        ([record(1, "fast"), record(2), record(3, "__kimi_env_model__")], {1: "fast", 2: "kimi-k2.5", 3: None}),
        ([record(4, "fast"), ended("kimi-k2")], {1: "kimi-k2", 2: "kimi-k2.5", 3: None, 4: "kimi-k2"}),
        ([record(5, "fast")], {1: "kimi-k2", 2: "kimi-k2.5", 3: None, 4: "kimi-k2", 5: "kimi-k2"}),
        ([ended("gpt-5.4")], {1: "kimi-k2", 2: "kimi-k2.5", 3: None, 4: "kimi-k2", 5: "gpt-5.4"}),
    ]
    lines = []
    for added, expected in steps:
        lines += added
        write(home / ".kimi-code" / WIRE, *lines)
        assert models() == expected


def test_a_log_that_a_resume_rewrites_is_counted_once(home):
    write(home / ".kimi-code" / WIRE, {"type": "metadata", "protocol_version": "1.4"}, record(1))
    assert record_outputs() == [1]
    write(home / ".kimi-code" / WIRE, {"type": "metadata", "protocol_version": "1.5"}, record(1) | {"a": 1}, record(2))
    assert record_outputs() == [1, 2]


@pytest.mark.parametrize("source", ["estimated", "partial"])
def test_an_estimate_is_left_out_and_is_a_gap_of_one_request(home, source):
    write(home / ".kimi-code" / WIRE, record(1), record(20, source=source))
    report = Host().report()
    assert (report.totals.output, report.totals.partial, [gap.requests for gap in report.gaps]) == (1, True, [1])


def test_answers_of_a_gateway_that_repeats_ids_or_sends_no_counts_are_not_lost(home):
    write(home / ".kimi" / OLD_WIRE, status(5), status(5, 1), status(None, 2), status(None, 3, id=None))
    totals = Host().report().totals
    assert (totals.requests, totals.output, totals.incomplete_requests) == (2, 10, 1)


STEP = {"type": "context.append_loop_event", "event": {"type": "step.end", "usage": {"output": 5}}}


@pytest.mark.parametrize(
    ("file", "lines"),
    [
        (f".kimi-code/{WIRE}", [record(5) | {"type": "usage.call"}]),
        (f".kimi-code/{WIRE}", [record(5) | {"usage": {"inputTokens": 5}}]),
        (f".kimi-code/{WIRE}", [STEP, STEP]),
        (f".kimi-code/{WIRE}".replace("wire", "events"), [record(5)]),
        (f".kimi/{OLD_WIRE}", [{"timestamp": 1, "message": {"type": "Spent", "payload": {"output_tokens": 5}}}]),
    ],
)
def test_a_changed_format_is_a_gap(home, file, lines):
    write(home / file, *lines)
    assert "upgrade agentcode-usage" in str(Host().report().gaps)


@pytest.mark.parametrize(
    ("platform", "roots", "env", "location"),
    [
        *((platform, (".kimi-code", ".kimi"), {}, None) for platform in ("darwin", "win32")),
        ("linux", ("b", "c"), {"KIMI_CODE_HOME": "~/b", "KIMI_SHARE_DIR": "~/c"}, None),
        ("linux", ("b/.kimi-code", "b/.kimi"), {}, "b"),
        ("linux", ("b", "b"), {}, "b/sessions"),
    ],
)
def test_the_sessions_of_both_programs_are_found(home, configure, platform, roots, env, location):
    write(home / roots[0] / WIRE, record(1))
    write(home / roots[1] / OLD_WIRE, status(20))
    write(home / roots[1] / OLD_WIRE.replace("wire", "context"), {"role": "assistant", "token_count": 300})
    if location:
        configure(f'[locations]\nkimi = ["~/{location}"]')
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (21, [])
