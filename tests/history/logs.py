"""Tiny logs in each JSON Lines harness's format, and a plugin that yields what it is given."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

from agentcode_usage import Host, Request, hookimpl

NOON = datetime(2026, 12, 15, 12, tzinfo=UTC)
THREAD = "01a2d547-78e8-7b41-a69d-f7258093eafb"


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def stamp(n):
    return f"2026-12-15T12:{n // 60 % 60:02}:{n % 60:02}.000Z"


def claude_prompt(text="Fix the cart", session="s1", **fields):
    message = {"role": "user", "content": text}
    line = {"parentUuid": None, "type": "user", "message": message, "timestamp": stamp(0), "cwd": "/srv/shop"}
    return compact(line | {"sessionId": session} | fields)


def claude_answer(n, text="Done.", session="s1", model="claude-sonnet-4-5", stop="end_turn", **usage):
    message = {
        "id": f"msg_01{n:022}",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}],
        "stop_reason": stop,
        "usage": {"input_tokens": 100, "output_tokens": 10 * n} | usage,
    }
    line = {"parentUuid": "p", "message": message, "type": "assistant", "uuid": f"u{n}", "timestamp": stamp(n)}
    return compact(line | {"cwd": "/srv/shop", "sessionId": session})


def codex_line(n, kind, **payload):
    return compact({"timestamp": stamp(n), "type": kind, "payload": payload})


def codex_head():
    meta = codex_line(0, "session_meta", id=THREAD, cwd="/srv/shop", cli_version="0.145.0")
    return meta + codex_line(0, "turn_context", turn_id=THREAD, model="gpt-5.5")


def codex_answer(n, text="Done."):
    last = {"input_tokens": 100, "cached_input_tokens": 0, "output_tokens": 10 * n}
    info = {"total_token_usage": last | {"input_tokens": 100 * n}, "last_token_usage": last}
    return codex_line(n, "event_msg", type="token_count", note=text, info=info)


def pi_head():
    return compact({"type": "session", "version": 3, "id": "s1", "timestamp": stamp(0), "cwd": "/srv/shop"})


def pi_answer(n, text="Done."):
    message = {
        "role": "assistant",
        "content": [{"type": "text", "text": text}],
        "provider": "anthropic",
        "model": "claude-sonnet-4-5",
        "usage": {"input": 100, "output": 10 * n, "cacheRead": 0, "cacheWrite": 0},
        "timestamp": 1797336000000 + 1000 * n,
    }
    return compact({"type": "message", "id": f"{n:08}", "parentId": None, "timestamp": stamp(n), "message": message})


FORMATS = {
    "claude": (".claude/projects/shop/s1.jsonl", claude_prompt, claude_answer),
    "codex": (f".codex/sessions/2026/12/15/rollout-{THREAD}.jsonl", codex_head, codex_answer),
    "pi": (".pi/agent/sessions/--srv-shop--/s1.jsonl", pi_head, pi_answer),
}


class Log:
    """One harness's log in a home. Answer n has 100 tokens of input and 10n of output."""

    def __init__(self, home, harness):
        name, head, self.answer = FORMATS[harness]
        self.harness, self.path, self.head = harness, home / name, head()
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def answers(self, *numbers):
        return b"".join(map(self.answer, numbers))

    def write(self, *parts):
        self.path.write_bytes(self.head + b"".join(parts))

    def append(self, *parts):
        with self.path.open("ab") as file:
            file.write(b"".join(parts))


def request(key="r", at=NOON, model="claude-sonnet-4-5", input=1000, output=100, **fields):
    return Request(key, at, model, input, output, **fields)


def plugin(function):
    return SimpleNamespace(usage=hookimpl(function))


def host_with(*sessions, **options):
    """A host whose only harness, `acme`, spent these sessions."""
    return Host(plugins={"acme": plugin(lambda: sessions)}, entry_points=False, **options)
