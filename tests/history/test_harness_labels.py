"""The labels that each harness's logs hold, and the traps in them."""

import json
from collections import Counter

import pytest

from agentcode_usage import Host
from tests.history.logs import THREAD, Log, claude_answer, claude_prompt, codex_answer, codex_line, compact


def labelled(*keys):
    """The values of each request, by its output."""
    requests = [each for session in Host().sessions() for each in session.requests]
    return {each.output: tuple(each.labels.get(key) for key in keys) for each in requests}


def counted(key):
    return {getattr(row, key): row.requests for row in Host().report(key).rows}


def answer(n, **fields):
    return compact(json.loads(claude_answer(n)) | fields)


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_branch_and_subagent_are_those_that_were_true(recording, harness):
    truth = recording(f"{harness}/labels")
    # Codex's log does not show a checkout, so those requests have the branch that their thread started on.
    assert labelled("branch", "subagent") == {
        served["output"]: ("main" if "branch_was" in details else served["branch"], served["subagent"])
        for served, details in zip(truth["requests"], truth["details"], strict=True)
    }


def test_claudes_other_labels_and_a_fork_whose_source_is_gone(recording, home, tmp_path):
    recording("claude/labels")
    assert counted("skill") == {None: 5, "tidy": 1, "till:count": 4, "ship": 2}
    assert counted("effort") == {"high": 11, "medium": 1}
    assert counted("entry") == {"sdk-cli": 12}
    assert counted("pr") == {"example/shop#7": 11, None: 1}
    next(home.glob(".claude/projects/*/2980*.jsonl")).unlink()
    rows = Host(data_folder=tmp_path / "new").report("branch", session="6e5f").rows
    assert {row.branch: row.requests for row in rows} == {None: 9, "fix/tax": 1}


def test_codexs_other_labels(recording):
    recording("codex/labels")
    assert counted("skill") == {"tidy": 4, None: 7}
    assert counted("effort") == {"medium": 6, "low": 3, "high": 2}
    assert counted("entry") == {"shop_ide": 11}


@pytest.mark.parametrize(
    ("name", "key", "values"),
    [
        ("claude/plain", "branch", {None}),
        ("claude/compaction", "effort", {"medium"}),
        ("claude/v2.1.76-subagent-killed", "subagent", {None, "general-purpose"}),
        ("claude/workflow", "subagent", {None, "workflow-subagent"}),
        ("gemini/subagent", "subagent", {None, "generalist"}),
        ("opencode/subagent-compaction", "subagent", {None, "general"}),
        ("opencode-2/v2-subagent-compaction", "subagent", {None, "general"}),
        ("goose/subagent", "skill", {None}),
        ("goose/subagent", "entry", {"user"}),
        ("pi/cli-plain", "effort", {"medium"}),
    ],
)
def test_a_recording_has_these_values(recording, name, key, values):
    recording(name)
    assert counted(key).keys() == values


def test_a_subagent_that_inherits_its_parents_answer_does_not_take_it(recording):
    recording("claude/subagent-inherits")
    assert counted("subagent") == {None: 4, "fork": 2}


def test_claude_logs_branches_that_are_none(claude):
    copies = [{"timestamp": "2026-12-01T00:00:00Z"}, {"forkedFrom": {}}, {"requestSessionId": "other"}]
    odd = [{"gitBranch": "HEAD"}, {"gitBranch": ""}, {"gitBranch": {"name": "main"}}, {"version": "1.0.60"}]
    claude.write(*(answer(n, **{"gitBranch": "main"} | fields) for n, fields in enumerate([{}, *copies, *odd], 1)))
    worktree = claude.path.with_name("agent-a1.jsonl")
    worktree.write_bytes(claude_prompt(cwd="/srv/shop/.claude/worktrees/agent-a1") + answer(9, gitBranch="main"))
    assert Counter(labelled("branch").values()) == {("main",): 1, (None,): 8}
    assert Host().report().gaps == []


def test_a_second_pull_request_has_the_requests_from_its_link_on(claude):
    first, second = (compact({"type": "pr-link", "prRepository": "shop", "prNumber": n}) for n in (1, 2))
    claude.write(answer(1), first, answer(2), second, first, answer(3))
    assert labelled("pr") == {10: ("shop#1",), 20: ("shop#1",), 30: ("shop#2",)}


def test_a_codex_fork_does_not_give_its_branch_to_the_turns_that_it_copied(home):
    log, older, newer = (
        Log(home, "codex"),
        THREAD.replace("01a2d547", "01a2d546"),
        THREAD.replace("01a2d547", "01a2d548"),
    )
    log.head = codex_line(0, "session_meta", id=THREAD, forked_from_id="source", git={"branch": "fix"})
    ancestor = codex_line(0, "session_meta", id="source", git={"branch": "main"})
    turns = [codex_line(n, "turn_context", turn_id=id) + codex_answer(n) for n, id in enumerate((older, newer), 1)]
    log.write(ancestor, *turns)
    assert labelled("branch") == {10: (None,), 20: ("fix",)}
