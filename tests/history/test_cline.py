"""What is particular to Cline: two stores, the editors' folders, and counts that were not spent where they stand."""

import json

import pytest

from agentcode_usage import Host
from agentcode_usage.plugins import cline
from agentcode_usage.testing import check_usage
from tests.history.arrivals import outputs_by, scan_without, write

MS = 1796126400000  # 2026-12-01T12:00:00Z
ID = f"{MS}_abcde"
DATA = ".cline/data"
EXTENSION = "User/globalStorage/saoudrizwan.claude-dev"


def answer(second, output, provider="anthropic", **fields):
    message = {"id": f"m{second}", "role": "assistant", "ts": MS + 1000 * second, "content": "Done."}
    message["modelInfo"] = {"id": "claude-sonnet-4-6", "provider": provider}
    return message | {"metrics": {"inputTokens": 9 * output, "outputTokens": output}} | fields


def save_session(sessions, *messages, **metadata):
    write(sessions / ID / f"{ID}.messages.json", {"sessionId": ID, "messages": messages})
    write(sessions / ID / f"{ID}.json", {"session_id": ID, "metadata": metadata})


def event(second, say, provider="anthropic", **usage):
    model = provider and {"providerId": provider, "modelId": "claude-sonnet-4-6"}
    return {"ts": MS + 1000 * second, "type": "say", "say": say, "text": json.dumps(usage), "modelInfo": model}


def save_task(folder, *events):
    write(folder / f"tasks/{MS}/ui_messages.json", events)


def test_the_older_store_passes_the_kits_checks_too(recording, home):
    recording("cline/old-tasks")
    check_usage({"cline": cline}, sample=home)


@pytest.mark.parametrize(
    ("platform", "data", "env", "location"),
    [
        *((platform, DATA, {}, None) for platform in ("darwin", "win32")),
        ("linux", "b/data", {"CLINE_DIR": "~/b"}, None),
        ("linux", "b", {"CLINE_DATA_DIR": "~/b", "CLINE_DIR": "~/c"}, None),
        *(("linux", f"b/{DATA}", {}, f"b/{path}") for path in ("", ".cline", DATA)),
    ],
)
def test_both_stores_are_found(home, configure, platform, data, env, location):
    save_session(home / data / "sessions", answer(1, 1))
    save_task(home / data, event(1, "api_req_started", tokensOut=20))
    if location:
        configure(f'[locations]\ncline = ["~/{location}"]')
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (21, [])


def test_sessions_may_be_moved_alone(home):
    save_session(home / "b", answer(1, 1))
    assert Host(home=home, env={"CLINE_SESSION_DATA_DIR": "~/b"}).report().totals.output == 1


@pytest.mark.parametrize(
    ("platform", "editor"),
    [
        ("linux", ".config/VSCodium"),
        ("linux", ".vscode-server/data"),
        ("darwin", "Library/Application Support/Code - Insiders"),
        ("win32", "AppData/Roaming/Cursor"),
    ],
)
def test_the_extensions_tasks_are_found(home, platform, editor):
    folder = home / editor / EXTENSION
    save_task(folder, event(1, "api_req_started", tokensOut=20))
    write(folder / "state/taskHistory.json", [{"id": str(MS), "task": "Cart", "cwdOnTaskInitialization": "/shop"}])
    (session,) = Host(home=home, env={}, platform=platform).sessions()
    assert (session.title, session.directory, session.totals.output) == ("Cart", "/shop", 20)


@pytest.mark.parametrize("late", ["*8pme6.messages.json", "*wr3qd.json", "*8pme6.json"])
def test_what_a_fork_copied_stays_with_its_source_in_any_order(recording, home, late):
    recording("cline/resume-fork")
    scan_without(home, late)
    assert {each.title: each.totals.requests for each in Host().sessions()} == {
        "Task: LOOP1 CACHE": 3,
        "Task: LOOP1 CACHE (fork)": 1,
    }


def test_subagents_and_each_job_of_a_teammate_count_into_their_parent(recording):
    recording("cline/subagent-team")
    found = {each.title: each.totals.output for session in Host().sessions() for each in session.subagents}
    assert found == {"Task: child LOOP1": 401, "Task: child job 1 CACHE": 247, "Task: child job 2 CACHE": 265}


@pytest.mark.parametrize("scanned_during_import", [False, True])
def test_what_was_imported_from_another_harness_does_not_count(home, scanned_during_import):
    if scanned_during_import:
        save_session(home / DATA / "sessions", answer(1, 1))
        Host().history.scan()
    imported = {"tool": "codex", "importedAt": "2026-12-01T12:00:02.000Z"}
    save_session(home / DATA / "sessions", answer(1, 1), answer(2, 20), importedFrom=imported)
    assert Host().report().totals.output == 20


@pytest.mark.parametrize(("is_legacy", "output"), [(True, 20), (False, 21)])
def test_the_sums_of_a_resumed_task_do_not_count_again(home, is_legacy, output):
    save_session(home / DATA / "sessions", answer(1, 1, "unknown"), answer(2, 20), legacyTask=is_legacy)
    assert Host().report().totals.output == output


@pytest.mark.parametrize("seen", [0, 2, 3])
def test_requests_that_a_restore_cut_off_count_once(home, seen):
    requests = [event(second, "api_req_started", tokensOut=10**second) for second in (1, 2, 3)]
    save_task(home / DATA, *requests[:seen])
    Host().history.scan()
    save_task(home / DATA, requests[0], event(4, "deleted_api_reqs", tokensOut=1100))
    totals = Host().report().totals
    assert (totals.requests, totals.output) == (1, 1110)


def test_early_tasks_have_their_counts_in_a_second_event_and_their_model_in_another_file(home):
    finished = event(3, "api_req_finished", None, tokensIn=90, tokensOut=5, cacheReads=30)
    save_task(home / DATA, event(2, "api_req_started", None), finished)
    changes = [{"ts": MS + ms, "model_id": id, "model_provider_id": "xai"} for ms, id in ((0, "grok-4"), (9000, "b"))]
    write(home / DATA / f"tasks/{MS}/task_metadata.json", {"model_usage": changes})
    (request,) = Host().sessions()[0].requests
    assert (request.model, request.input, request.output) == ("grok-4", 60, 5)


def test_an_answer_without_counts_makes_totals_partial_and_a_refusal_does_not(home):
    empty = event(1, "api_req_started", tokensIn=0, tokensOut=0)
    save_task(home / DATA, empty, event(2, "error"))
    assert not Host().report().totals.partial
    save_task(home / DATA, empty, event(2, "text"))
    save_session(home / DATA / "sessions", answer(1, 0))
    assert [each.totals.partial for each in Host().sessions()] == [True, True]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (f"sessions/{ID}/{ID}.messages.json", {"messages": [answer(1, 1, metrics={"promptTokens": 7})]}),
        (f"sessions/{ID}/{ID}.messages.json", {"turns": [answer(1, 1)]}),
        (f"sessions/{ID}/{ID}.messages.jsonl", answer(1, 1)),
        (f"sessions/{ID}/usage.json", answer(1, 1)),
        (f"threads/{ID}.json", answer(1, 1)),
        (f"tasks/{MS}/ui_messages.json", [event(1, "api_req_started", inputTokens=7)]),
        (f"tasks/{MS}/ui_messages.json", [event(1, "helper_usage", tokensIn=7)]),
    ],
)
def test_a_changed_format_is_noticed(home, name, content):
    write(home / DATA / name, content)
    assert "upgrade" in str(Host().report().gaps)


def test_the_labels_are_those_of_the_logs(recording):
    recording("cline/subagent-team")
    assert outputs_by("branch", "entry", "subagent") == {
        (None, "cli", None): 1406,
        (None, "cli", "subagent"): 401,
        (None, "cli", "tester"): 512,
    }
