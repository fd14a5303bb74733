"""What gateways and fallbacks do to a log: counts that are zero, ids that repeat, and passes outside the counts."""

import json

import pytest

from agentcode_usage import Host
from tests.history.logs import THREAD, Log, claude_answer, claude_prompt, codex_line, compact, stamp
from tests.history.test_gemini import HEADER, answer as gemini_answer, write as write_gemini

ZERO = {"input_tokens": 0, "output_tokens": 0}
COUNTED = {"input_tokens": 1000, "output_tokens": 100}
RESULT = claude_prompt([{"type": "tool_result", "content": "ok"}])


def block(uuid, id="msg_1", usage=COUNTED, stop="end_turn", kind="text", session="s1", **fields):
    message = {"id": id, "model": "glm-4.7", "content": [{"type": kind}], "stop_reason": stop, "usage": usage}
    line = {"type": "assistant", "uuid": uuid, "timestamp": stamp(1), "sessionId": session, "message": message}
    return compact(line | fields)


def figures():
    report = Host().report()
    assert report.gaps == []
    return report.totals.requests, report.totals.output or 0, report.totals.partial


LONG_ID = "chatcmpl-9f8a7b6c5d4e3f2a1b0c"
CASES = {
    "zeros": ([block("a"), *(block(f"b{n}", f"msg_{n + 2}", ZERO, None) for n in range(3))], (4, 100, True)),
    "zeros under one id": ([block("a", usage=ZERO), claude_prompt(), block("b", usage=ZERO)], (2, 0, True)),
    "zeros under one long id": ([block("a", LONG_ID, ZERO), claude_prompt(), block("b", LONG_ID, ZERO)], (2, 0, True)),
    "zeros in two blocks": ([block("a", usage=ZERO, stop=None), block("b", usage=ZERO)], (1, 0, True)),
    "no prompt": ([block("a", usage=COUNTED | {"input_tokens": 0})], (1, 100, True)),
    "no output": ([block("a", usage=COUNTED | {"output_tokens": 0})], (1, 0, True)),
    "only an empty block": ([block("a", usage={})], (1, 0, True)),
    "an empty first block": ([block("a", usage={}, stop=None), block("b")], (1, 100, False)),
    "an empty first block and a long id": ([block("a", LONG_ID, {}, None), block("b", LONG_ID)], (1, 100, False)),
    "a result between two blocks": (
        [block("a", usage=ZERO, stop=None, kind="tool_use"), RESULT, block("b", stop="tool_use")],
        (1, 100, False),
    ),
    "equal counts in two turns": ([block("a"), claude_prompt(), block("b")], (2, 200, False)),
    "no id": ([block("a", None), claude_prompt(), block("b", None)], (2, 200, False)),
    "one request id": ([block("a", requestId="1"), claude_prompt(), block("b", requestId="1")], (2, 200, False)),
    "an imitation of Anthropic's id": (
        [block("a", f"msg_01{'X' * 22}", requestRef="r1"), RESULT, block("b", f"msg_01{'X' * 22}", requestRef="r2")],
        (2, 200, False),
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("line_by_line", [False, True])
def test_a_gateways_answers_count_once_each(claude, case, line_by_line):
    lines, expected = CASES[case]
    claude.write()
    for line in lines:
        claude.append(line)
        if line_by_line:
            figures()
    assert figures() == expected


def test_equal_answers_in_two_sessions_both_count_but_a_forks_copy_does_not(claude):
    claude.write(block("a"))
    claude.path.with_name("other.jsonl").write_bytes(block("b", session="other"))
    claude.path.with_name("fork.jsonl").write_bytes(block("a", session="fork"))
    claude.path.with_name("branch.jsonl").write_bytes(block("c", session="branch", forkedFrom={"messageUuid": "a"}))
    inherited = compact({"type": "fork-context-ref"}) + block("d")
    claude.path.with_name("agent-1.jsonl").write_bytes(inherited)
    assert figures() == (2, 200, False)


def test_a_long_id_that_a_gateway_always_sends_does_not_merge_answers(claude):
    for session in "abc":
        answer = block(session, id="chatcmpl-0123456789abcdef0123456789", session=session)
        claude.path.with_name(f"{session}.jsonl").write_bytes(answer)
    assert figures() == (3, 300, False)


def test_a_forks_zeroed_copy_is_no_request_of_unknown_size(claude):
    claude.write(block("a", LONG_ID))
    opening = claude_prompt(session="fork", timestamp=stamp(9))
    claude.path.with_name("fork.jsonl").write_bytes(opening + block("a", LONG_ID, ZERO, session="fork"))
    assert figures() == (1, 100, False)


def step(kind, input, output, **fields):
    return {"type": kind, "input_tokens": input, "output_tokens": output, **fields}


@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        ([step("compaction", 9000, 300), step("message", 100, 10)], {"claude-sonnet-4-5": (2, 9100, 310)}),
        (
            [step("message", 90, 7, model="declined"), step("fallback_message", 100, 10, model="served")],
            {"declined": (1, 90, 7), "served": (1, 100, 10)},
        ),
        (
            [step("message", 90, 0, model="declined"), step("fallback_message", 100, 10, model="served")],
            {"served": (1, 100, 10)},
        ),
        (
            [step("message", 100, 10), step("new_kind", 50, 5, model="helper")],
            {"claude-sonnet-4-5": (1, 100, 10), "helper": (1, 50, 5)},
        ),
    ],
    ids=["compaction", "declined in mid-output", "declined before any output", "unknown kind"],
)
def test_passes_outside_the_top_level_counts_are_requests_on_their_own_models(claude, passes, expected):
    claude.write(claude_answer(1, iterations=passes) * 2)
    assert {row.model: (row.requests, row.input, row.output) for row in Host().report("model").rows} == expected


def test_an_answer_that_paused_after_its_compaction_is_only_that(claude):
    claude.write(claude_answer(1, **ZERO, iterations=[step("compaction", 9000, 300)]))
    assert figures() == (1, 300, False)


ZERO_COUNT = codex_line(1, "event_msg", type="token_count", info={"total_token_usage": ZERO, "last_token_usage": ZERO})
END = codex_line(2, "event_msg", type="task_complete", turn_id=THREAD, last_agent_message="Done.")


@pytest.mark.parametrize(
    ("lines", "version", "requests"),
    [
        ([ZERO_COUNT, ZERO_COUNT, END], "0.145.0", 2),
        ([ZERO_COUNT, ZERO_COUNT, END], "0.125.0", 1),
        ([codex_line(1, "token_usage_record", turn_id=THREAD, usage=ZERO), ZERO_COUNT, END], "0.177.4", 1),
        ([codex_line(1, "event_msg", type="token_count", info=None), END], "0.145.0", 1),
    ],
)
def test_codex_answers_without_counts_are_requests_of_unknown_size(home, lines, version, requests):
    codex = Log(home, "codex")
    codex.path.write_bytes(codex.head.replace(b"0.145.0", version.encode()) + b"".join(lines))
    assert figures() == (requests, 0, True)
    assert json.loads(json.dumps(Host().report().to_dict()))["totals"]["input"] is None


@pytest.mark.parametrize(("asked_by", "model"), [({"turn_attribution": {"by": "user"}}, "gpt-5.5"), ({}, "gpt-5.4")])
def test_after_a_switch_codex_compacts_on_the_old_model_unless_the_user_asked_for_it(home, asked_by, model):
    turn = THREAD.replace("01a2", "02a2")
    Log(home, "codex").write(
        codex_line(1, "event_msg", type="task_started", turn_id=THREAD, turn_attribution={"by": "user"}),
        codex_line(2, "event_msg", type="task_started", turn_id=turn, **asked_by),
        codex_line(3, "token_usage_record", turn_id=turn, model="gpt-5.4", usage=COUNTED),
    )
    assert [row.model for row in Host().report("model").rows] == [model]


@pytest.mark.parametrize("tokens", [None, {"input": 0, "output": 0, "cached": 0, "total": 0}])
def test_gemini_answers_without_counts_are_of_unknown_size_until_they_get_some(home, tokens):
    write_gemini(home, HEADER, gemini_answer(5) | {"content": "Done.", "tokens": tokens})
    assert figures() == (1, 0, True)
    write_gemini(home, gemini_answer(5))
    assert figures() == (1, 5, False)
