"""The logs and the plugin from which the released stores were made. The tests read the same ones again."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

from agentcode_usage import Environment, Host, Request, Session, hookimpl
from tests.history.recordings import unpack

HOME = Path("/home/user")
"""The home in which the stores were made."""

IN_STANDARD_PLACES = {
    "claude": "advisor auto-compaction-fork cache-ttl fork gateway-no-request-id gateway-reused-id killed "
    "price-modifiers subagents v1.0.3-costusd v2.1.50-placeholder v2.1.76-gateway-reused-id web-search",
    "codex": "compaction-remote compressed fork identical-counts service-tier v125-subagents v145-fork v46-resume",
    "gemini": "copy old-json subagent tool-loop",
    "goose": "fork legacy-jsonl",
    "opencode": "json-storage subagent-compaction",
    "pi": "buzz-subagent-fork cli-compaction cli-fork-clone cli-format-v1 cli-tool-usage durable-jsonl",
}
RECORDINGS = [f"{harness}/{name}" for harness, names in IN_STANDARD_PLACES.items() for name in names.split()]
OTHER_DATABASES = ["goose/compaction-clear", "goose/fork-original-removed", "goose/old-schema", "opencode/fork"]
"""Each of these would overwrite a database above, so it gets a folder of its own."""

FLEET_RECORDINGS = {
    "laptop": ["claude/fork", "codex/fork", "gemini/copy", "goose/fork", "opencode/fork", "pi/cli-fork-clone"],
    "builder": ["claude/fork", "codex/service-tier"],
}

# These statements take a database back to before its last rows were written.
UNDO_LAST_ROWS = {
    ".local/share/goose/sessions/sessions.db": """
        DELETE FROM messages WHERE session_id = (SELECT MAX(id) FROM sessions);
        DELETE FROM usage_ledger WHERE session_id = (SELECT MAX(id) FROM sessions);
        DELETE FROM sessions WHERE id = (SELECT MAX(id) FROM sessions);
    """,
    ".local/share/opencode/opencode.db": """
        DELETE FROM message WHERE id IN (SELECT id FROM message ORDER BY time_created DESC LIMIT 4);
        DELETE FROM part WHERE message_id NOT IN (SELECT id FROM message);
    """,
}


def write_logs(home, now, *, midway=False):
    """Give a home the logs of all six harnesses. `midway` leaves out the ends, as if they were yet to be written."""
    locations = {"pi": ["~/bots/triage"], "goose": [], "opencode": []}
    for name in RECORDINGS:
        unpack(name, home)
    for name in OTHER_DATABASES:
        harness = name.partition("/")[0]
        unpack(name, home / "other" / name)
        locations[harness].append(f"~/other/{name}/.local/share/{harness}")
    _write_damaged_log(home)
    if midway:
        _cut_logs(home)
    _finish(home, now, "laptop", locations)


def write_fleet_logs(home, now, machine):
    for name in FLEET_RECORDINGS[machine]:
        unpack(name, home)
    if machine == "builder":
        _write_damaged_log(home)
    _finish(home, now, machine, {})


def _write_damaged_log(home):
    message = {"id": "msg_01BeforeTheDamage", "role": "assistant", "model": "claude-sonnet-4-5"}
    message |= {"content": [], "stop_reason": "end_turn", "usage": {"input_tokens": 700, "output_tokens": 70}}
    line = {"type": "assistant", "message": message, "timestamp": "2026-12-15T12:00:00.000Z", "sessionId": "damaged"}
    text = json.dumps(line, separators=(",", ":"))
    (home / ".claude/projects/-home-cleo-shop/damaged.jsonl").write_bytes(f"{text}\n{text[:-80]}\n".encode())


def _cut_logs(home):
    for path in home.rglob("*.jsonl"):
        if not path.name.startswith(("damaged", "doc-", "task-")):  # Pi writes these before the commits that name them
            lines = path.read_bytes().splitlines(keepends=True)
            path.write_bytes(b"".join(lines[: len(lines) * 2 // 3 + 1]))
    for name, statements in UNDO_LAST_ROWS.items():
        with closing(sqlite3.connect(home / name)) as db:
            db.executescript(statements)


def _finish(home, now, machine, locations):
    written = (now - timedelta(hours=1)).timestamp()  # a database that has only just changed is read at every scan
    for path in home.rglob("*"):
        os.utime(path, (written, written))
    config = Environment(home, {}).config_file
    config.parent.mkdir(parents=True, exist_ok=True)
    places = "".join(f"{harness} = {json.dumps(paths)}\n" for harness, paths in locations.items())
    config.write_text(f'machine = "{machine}"\n[locations]\n{places}', "utf-8")


def hook_sessions(now):
    """What the harness `acme` spent two hours before `now`. Its costs are recorded, so they depend on no price list."""
    at = now - timedelta(hours=2)

    def session(id, *requests, **facts):
        return Session(id, list(requests), title=f"Work on {id}", started_at=at, **facts)

    def request(key, input, usd, **fields):
        return Request(key, at, "claude-sonnet-4-5", input, input // 10, cost_usd=usd, **fields)

    return [
        session("plan", request("a", 1000, 0.25, provider="bedrock", mode="batch", region="us"), channel="team"),
        session("search", request(("b", 1, None, at), 2000, 0.5), parent="plan"),
        session("build", request("c", 3000, 1.0), request("rest", 9000, 0.125, is_sum=True), thread="7"),
        session("docs", request("d", 4000, 1.5), directory="/home/user/docs"),
        session("chat", Request("e", at, "in-house", 5000, None), request("f", 6000, 0.25, is_lower_bound=True)),
        session("chat-copy", request("g", 3000, 1.0, is_copy=True), request("h", 7000, 0.75, is_copy=True)),
    ]


def open_host(home, now, sessions=(), **options):
    """A host with every installed plugin, and with `acme`, whose hook gives these sessions."""
    acme = SimpleNamespace(usage=hookimpl(lambda: list(sessions)))
    return Host(home=home, env={"TZ": "UTC"}, clock=lambda: now, plugins={"acme": acme}, **options)
