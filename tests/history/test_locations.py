"""Where Claude Code and Codex are looked for, and what their sessions are called."""

import pytest

from agentcode_usage import Host
from tests.history.logs import THREAD, Log, claude_answer, claude_prompt, codex_answer, codex_head, codex_line, compact

TASK = "Claude/local-agent-mode-sessions/account/org"


def put(home, path, content):
    (home / path).parent.mkdir(parents=True, exist_ok=True)
    (home / path).write_bytes(content)


@pytest.mark.parametrize(
    ("folder", "env"),
    [
        (".claude", {}),
        (".config/claude", {}),
        ("a,b", {"CLAUDE_CONFIG_DIR": "~/a,b"}),
        ("Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig", {}),
        (f"Library/Application Support/{TASK}/local_1/.claude", {}),
        (f"AppData/Roaming/{TASK}/agent/local_1/.claude", {}),
        (f"AppData/Local/Packages/Claude_x/LocalCache/Roaming/{TASK}/local_1/.claude", {}),
        (f".config/{TASK}/local_1/.claude", {}),
    ],
)
def test_claude_code_is_found_on_every_system(home, folder, env):
    put(home, f"{folder}/projects/shop/s1.jsonl", claude_answer(1))
    put(home, f"{folder}/history.jsonl", claude_answer(2))
    report = Host(home=home, env=env).report()
    assert (report.totals.output, report.gaps) == (10, [])


@pytest.mark.parametrize(
    ("platform", "folder"),
    [("darwin", "Library/Application Support"), ("win32", "AppData/Local"), ("win32", "AppData/Roaming")],
)
def test_the_desktop_app_for_other_providers_is_found(home, platform, folder):
    task = TASK.replace("Claude", "Claude-3p")
    put(home, f"{folder}/{task}/local_1/.claude/projects/shop/s1.jsonl", claude_answer(1))
    assert Host(home=home, env={}, platform=platform).report().totals.output == 10


@pytest.mark.parametrize(
    ("platform", "folder", "env"),
    [
        ("darwin", "Library/Developer/Xcode/CodingAssistant/codex", {"CODEX_HOME": "~"}),
        ("darwin", "Library/Caches/JetBrains/PyCharm2026.3/aia/codex", {}),
        ("win32", "AppData/Local/JetBrains/Rider2026.3/aia/codex", {}),
        ("linux", ".cache/JetBrains/GoLand2026.3/aia/codex", {}),
        ("linux", "caches/JetBrains/GoLand2026.3/aia/codex", {"XDG_CACHE_HOME": "~/caches"}),
    ],
)
def test_codex_is_found_inside_editors(home, platform, folder, env):
    put(home, f"{folder}/sessions/2026/12/15/rollout.jsonl", codex_head() + codex_answer(1))
    report = Host(home=home, env=env, platform=platform).report()
    assert (report.totals.output, report.gaps) == (10, [])


@pytest.mark.parametrize(
    ("directory", "note"),
    [
        ("/srv/shop/.claude/worktrees/tax/src", {"type": "mode"}),
        (
            "/opt/tax",
            {"type": "worktree-state", "worktreeSession": {"originalCwd": "/srv/shop", "worktreePath": "/opt/tax"}},
        ),
    ],
)
def test_a_removed_claude_worktree_belongs_to_its_repository(claude, directory, note):
    claude.path.write_bytes(compact(note))
    Host().report()
    claude.append(claude_prompt(cwd=directory), claude_answer(1))
    assert [row.project for row in Host().report("project").rows] == ["/srv/shop"]


def test_a_removed_codex_worktree_belongs_to_the_repository_that_its_log_names(home):
    for n, directory in enumerate(["/home/dev/.codex/worktrees/ab12/shop", "/srv/shop"], 1):
        head = codex_line(0, "session_meta", id=f"t{n}", cwd=directory, git={"repository_url": "https://a.test/shop"})
        put(home, f".codex/sessions/{n}.jsonl", head + codex_answer(n))
    assert [(row.project, row.requests) for row in Host().report("project").rows] == [("/srv/shop", 2)]


@pytest.mark.parametrize(
    "prompts",
    [
        ["[Request interrupted by user for tool use]", "Fix it"],
        ["<bash-input>ls</bash-input>", "<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>", "Fix it"],
        ["This session is being continued from a previous conversation.", "[Image: source: a.png]", "Fix it"],
        ["<system-reminder>\nNote\n</system-reminder>\n[Image #1] Fix it"],
        ["Human: Fix it\n<turn-context>From goose</turn-context>"],
    ],
)
def test_claude_codes_own_markers_are_no_title(claude, prompts):
    claude.path.write_bytes(b"".join(map(claude_prompt, prompts)))
    assert Host().sessions()[0].title == "Fix it"


@pytest.mark.parametrize("start", ["[Image #1] ", "You are a general-purpose AI agent called goose.\n\nHuman: "])
def test_codexs_own_markers_are_no_title(home, start):
    prompts = [
        "<turn_aborted>\nStopped\n</turn_aborted>",
        "# AGENTS.md instructions for /srv",
        f"{start}<b> is bold",
    ]
    Log(home, "codex").write(*(codex_line(1, "event_msg", type="user_message", message=text) for text in prompts))
    assert Host().sessions()[0].title == "<b> is bold"


@pytest.mark.parametrize("named", ["~/backup", "~/backup/{inner}", "~/backup/{inner}/x/log.jsonl", "../../backup"])
@pytest.mark.parametrize(
    ("harness", "inner", "content"),
    [("claude", "projects", claude_answer(2)), ("codex", "sessions", codex_head() + codex_answer(2))],
    ids=["claude", "codex"],
)
def test_a_named_location_is_read_besides_the_standard_ones(home, configure, named, harness, inner, content):
    standard = Log(home, harness)
    standard.write(standard.answer(1))
    put(home, f"backup/{inner}/x/log.jsonl", content)
    configure(f'[locations]\n{harness} = ["{named.format(inner=inner)}"]')
    report = Host().report()
    assert (report.totals.output, report.gaps) == (30, [])


def test_a_named_location_that_does_not_exist_is_reported(home, configure):
    configure('[locations]\nclaude = ["~/typo"]')
    assert list(map(str, Host(home=home, env={"CODEX_HOME": "~/gone"}).report().gaps)) == [
        f"claude: {home / 'typo'}: config.toml names this path, but it does not exist",
        f"codex: {home / 'gone'}: CODEX_HOME names this path, but it does not exist",
    ]


def test_a_host_that_is_given_a_home_ignores_the_processs_variables(home, tmp_path, monkeypatch, claude):
    claude.write(claude.answer(1))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    assert Host(home=tmp_path / "other").report().totals.requests == 0


def test_a_claude_title_is_the_best_so_far(claude):
    steps = [
        (claude_prompt("<command-name>/clear</command-name>") + claude_prompt("Injected", isMeta=True), None),
        (claude_prompt([{"type": "text", "text": "<ide_opened_file>cart.py</ide_opened_file>"}]), None),
        (claude_prompt("Fix the cart\nplease") + claude_answer(1) + claude_prompt("And more"), "Fix the cart"),
        (compact({"type": "summary", "summary": "Another conversation", "leafUuid": "elsewhere"}), "Fix the cart"),
        (compact({"type": "summary", "summary": "Invalid API key", "leafUuid": "u1"}), "Fix the cart"),
        (compact({"type": "summary", "summary": "Cart repairs", "leafUuid": "u1"}), "Cart repairs"),
        (compact({"type": "custom-title", "customTitle": "Mine"}), "Mine"),
        (compact({"type": "ai-title", "aiTitle": "Generated"}), "Mine"),
        (compact({"type": "custom-title", "customTitle": "Renamed"}), "Renamed"),
    ]
    for lines, title in steps:
        claude.append(lines)
        assert Host().sessions()[0].title == title


def test_a_codex_title_is_the_request_without_the_editors_context_until_it_is_named(home):
    log = Log(home, "codex")
    log.write(codex_line(1, "event_msg", type="user_message", message="# Open tabs\n## My request for Codex:\nAdd tax"))
    assert Host().sessions()[0].title == "Add tax"
    put(home, ".codex/session_index.jsonl", b"".join(compact({"id": THREAD, "thread_name": name}) for name in "BA"))
    assert Host().sessions()[0].title == "A"
