"""What is particular to Qwen Code: its places, forks, the monthly list, and early versions."""

import json

import pytest

from agentcode_usage import Host
from tests.history.arrivals import outputs, outputs_by, scan_without, write

AT = "2026-12-01T12:00:00.000Z"
CHAT = "projects/-shop/chats/s.jsonl"


def line(id, type="system", **fields):
    return {"uuid": id, "sessionId": "s", "timestamp": AT, "type": type, **fields}


def response(output, **fields):
    event = {"event.name": "qwen-code.api_response", "model": "qwen3-coder-plus", "input_token_count": 90}
    payload = {"uiEvent": event | {"output_token_count": output} | fields}
    return line(f"r{output}", subtype="ui_telemetry", systemPayload=payload)


def answer(id):
    return line(id, "assistant", usageMetadata={"promptTokenCount": 90})


@pytest.mark.parametrize(
    ("platform", "root", "env", "location"),
    [
        *((platform, ".qwen", {}, None) for platform in ("darwin", "win32")),
        ("linux", "b", {"QWEN_HOME": "~/b"}, None),
        ("linux", "b", {"QWEN_RUNTIME_DIR": "~/b", "QWEN_HOME": "~/c"}, None),
        *(("linux", "b/.qwen", {}, f"b/{path}") for path in ("", ".qwen", ".qwen/projects", ".qwen/projects/-shop")),
    ],
)
def test_chats_are_found_and_what_repeats_them_left_alone(home, configure, platform, root, env, location):
    write(home / root / CHAT, response(1))
    write(home / root / "projects/-shop/chats/archive/t.jsonl", response(20))
    write(home / root / "projects/-shop/subagents/s/agent-1.jsonl", answer("a"), response(300))
    if location:
        configure(f'[locations]\nqwen = ["~/{location}"]')
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (21, [])


@pytest.mark.parametrize(("folder", "output"), [("~/b", 21), ("$DATA/b", 21), (".qwen-runs", 1)])
def test_the_settings_may_name_another_folder(home, folder, output):
    write(home / ".qwen" / CHAT, response(1))
    write(home / "b" / CHAT, response(20))
    settings = f'{{\n// "runtimeOutputDir": "~/old",\n"advanced": {{"runtimeOutputDir": {json.dumps(folder)}}}}}'
    (home / ".qwen/settings.json").write_text(settings)
    report = Host(home=home, env={"DATA": str(home)}).report()
    assert (report.totals.output, "within each project" in str(report.gaps)) == (output, output == 1)


@pytest.mark.parametrize("late", ["67dc*.jsonl", "ce99*.jsonl", "token-usage-*"])
def test_a_fork_and_a_deleted_chat_in_any_order(recording, home, late):
    recording("qwen/fork-removed")
    scan_without(home, late)
    assert outputs() == {"67dc": 887, "ce99": 928, "5d00": 834}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("old-subagent", {"general-purpose": 1105}),
        ("subagent-compaction", {"Read notes": 661, "managed-auto-memory-extractor": 375}),
    ],
)
def test_subagents_count_into_their_parent(recording, name, expected):
    recording(f"qwen/{name}")
    (session,) = Host().sessions()
    assert {each.title: each.totals.output for each in session.subagents} == expected


def test_a_title_that_was_given_beats_what_was_typed(home):
    parts = [{"text": "<system-reminder>Be brief</system-reminder>"}, {"text": "Typed"}]
    lines = [line("u", "user", message={"parts": parts}), response(1)]
    write(home / ".qwen" / CHAT, *lines)
    assert Host().sessions()[0].title == "Typed"
    write(home / ".qwen" / CHAT, *lines, line("t", subtype="custom_title", systemPayload={"customTitle": "Given"}))
    assert Host().sessions()[0].title == "Given"


def test_an_answer_without_counts_makes_totals_partial(home):
    write(home / ".qwen" / CHAT, response(1), response(0, input_token_count=0))
    report = Host().report()
    assert (report.totals.requests, report.totals.partial, report.gaps) == (1, True, [])


@pytest.mark.parametrize(
    "lines",
    [
        [response(2, **{"event.name": "qwen-code.model_response"})],
        [response(0, input_token_count=None, prompt_tokens=7)],
        [line("n", subtype="billing", systemPayload={"inputTokens": 7})],
        [answer("b")],
    ],
)
def test_a_changed_format_is_noticed(home, lines):
    write(home / ".qwen" / CHAT, response(1), answer("a"), *lines)
    report = Host().report()
    assert report.totals.output == 1
    assert "upgrade" in str(report.gaps)


def test_the_documents_of_early_versions_are_read(home):
    tokens = {"input": 90, "output": 5, "cached": 30, "thoughts": 2, "tool": 0, "total": 95}
    messages = [
        {"id": "u", "timestamp": AT, "type": "user", "content": "Typed"},
        {"id": "a", "timestamp": AT, "type": "qwen", "content": "", "model": "qwen3-coder-plus", "tokens": tokens},
    ]
    write(home / ".qwen/tmp/0a1b/chats/session-1.json", {"sessionId": "s", "startTime": AT, "messages": messages})
    (session,) = Host().sessions()
    assert (session.title, session.totals.input, session.totals.output) == ("Typed", 60, 5)


def test_the_labels_are_those_of_the_logs(recording):
    recording("qwen/subagent-compaction")
    assert outputs_by("branch", "entry", "subagent") == {
        ("main", "cli", None): 1389,
        ("main", "cli", "general-purpose"): 661,
        ("main", "cli", "managed-auto-memory-extractor"): 375,
    }
