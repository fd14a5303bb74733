"""What is particular to Gemini CLI: its places, its copies, and lines that take messages back."""

import json
from hashlib import sha256

import pytest

from agentcode_usage import Host
from tests.history.logs import claude_prompt

AT = "2026-12-01T12:00:00.000Z"
HEADER = {"sessionId": "s", "startTime": AT}


def answer(number, **tokens):
    counts = {"input": 100, "output": number, "cached": 0} | tokens
    return {"id": f"m{number}", "timestamp": AT, "type": "gemini", "model": "gemini-2.5-pro", "tokens": counts}


def prompt(content):
    return {"id": "u", "timestamp": AT, "type": "user", "content": content}


def write(home, *lines, path=".gemini/tmp/shop/chats/session-1.jsonl"):
    (home / path).parent.mkdir(parents=True, exist_ok=True)
    with (home / path).open("a") as file:
        file.writelines(f"{json.dumps(line)}\n" for line in lines)


@pytest.mark.parametrize(
    ("root", "env", "location"),
    [
        (".cache/.gemini", {}, None),
        ("b/.gemini", {"GEMINI_CLI_HOME": "~/b"}, None),
        *(("b/.gemini", {}, f"b/{path}") for path in ("", ".gemini", ".gemini/tmp", ".gemini/tmp/shop")),
        *(("b", {}, f"b/tmp/shop/{path}") for path in ("chats", "chats/session-1.json")),
    ],
)
def test_chats_are_found_and_other_files_left_alone(home, configure, root, env, location):
    write(home, HEADER | {"messages": [answer(1)]}, path=f"{root}/tmp/shop/chats/session-1.json")
    for other in ("logs.json", "chats/session-2.jsonl.tmp-7", "chats/session-3.json.unreadable-1"):
        write(home, [answer(2)], path=f"{root}/tmp/shop/{other}")
    if location:
        configure(f'[locations]\ngemini = ["~/{location}"]')
    report = Host(home=home, env=env).report()
    assert (report.totals.output, report.gaps) == (1, [])


def test_a_subagent_counts_into_its_parent(recording):
    recording("gemini/subagent")
    (session,) = Host().sessions()
    assert (session.title, session.directory) == ("Task: SPAWN CACHE", "/home/gem/shop")
    assert [(each.title, each.totals.requests) for each in session.subagents] == [("Task: child LOOP1", 3)]


def test_copied_messages_stay_with_the_session_that_started_first(recording):
    recording("gemini/copy")
    assert {session.id[:8]: session.totals.requests for session in Host().sessions()} == {"4e4225a2": 2, "227b7823": 1}


def test_thoughts_are_output_and_tool_prompts_are_input(home):
    write(home, HEADER, answer(5, cached=30, thoughts=2, tool=7))
    (request,) = Host().sessions()[0].requests
    assert (request.input, request.output, request.cache_read, request.cost_source) == (77, 7, 30, "estimated")


def test_what_was_taken_back_was_still_spent(home):
    taken_back = [{"$rewindTo": "m1"}, {"$patch": {"removeIds": ["m1"]}}, answer(1) | {"tokens": None}]
    write(home, HEADER, answer(1), *taken_back, {"$set": {"messages": [answer(2)]}})
    report = Host().report()
    assert (report.totals.output, report.gaps) == (3, [])


def test_the_title_is_the_first_typed_prompt_until_there_is_a_summary(home):
    host = Host()
    write(home, HEADER, prompt([{"text": "<session_context>"}]), prompt("/help"), prompt("Fix it"), prompt("Again"))
    assert host.sessions()[0].title == "Fix it"
    write(home, {"$set": {"summary": "Cart"}})
    assert host.sessions()[0].title == "Cart"


def test_markers_are_no_title_but_a_path_is(home):
    markers = ["<state_snapshot>Earlier</state_snapshot>", "System: Please continue.", "/chat save"]
    write(home, HEADER, *map(prompt, markers), prompt("<hook_context>Note</hook_context>\n/srv/a.py fails"))
    assert Host().sessions()[0].title == "/srv/a.py fails"


@pytest.mark.parametrize("root", [r"c:\users\dev\shop", r"c:\users\dev\shop\.gemini\worktrees\tax"])
def test_a_path_in_lower_case_is_the_project_that_other_harnesses_name(home, claude, root):
    claude.path.write_bytes(claude_prompt(cwd=r"C:\Users\Dev\Shop") + claude.answer(1))
    write(home, HEADER, answer(1))
    (home / ".gemini/tmp/shop/.project_root").write_text(root)
    rows = Host(home=home, env={}, platform="win32").report("project").rows
    assert [(row.project, row.requests) for row in rows] == [(r"C:\Users\Dev\Shop", 2)]


@pytest.mark.parametrize("folder", ["shop", sha256(b"/work/shop").hexdigest()])
def test_the_directory_is_also_found_in_the_list_of_projects(home, folder):
    write(home, {"projects": {"/work/blog": "blog", "/work/shop": "shop"}}, path=".gemini/projects.json")
    write(home, HEADER, answer(1), path=f".gemini/tmp/{folder}/chats/session-1.jsonl")
    assert Host().sessions()[0].directory == "/work/shop"


@pytest.mark.parametrize("damaged", [answer(1, input="many"), answer(1) | {"timestamp": None}])
@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_a_damaged_message_is_a_gap_and_costs_only_itself(home, damaged, suffix):
    messages = [damaged, answer(2)]
    lines = [HEADER, *messages] if suffix == "jsonl" else [HEADER | {"messages": messages}]
    write(home, *lines, path=f".gemini/tmp/shop/chats/session-1.{suffix}")
    (session,) = Host().sessions()
    assert (session.totals.output, len(session.gaps)) == (2, 1)
