"""Rollouts as Codex 0.177 writes them."""

from collections.abc import Iterator
from typing import ClassVar

from agentcode_usage.demo.histories.session import Json, LogSession, Step, Totals, iso

_CONTEXT_WINDOW = 258_400


class CodexSession(LogSession):
    """A thread in the paginated history mode, which is the default."""

    harness = "codex"
    models = ("gpt-5.5", "gpt-5.4", "gpt-5.2-codex")
    bills_cache_writes = False
    history_mode: ClassVar[str] = "paginated"

    def _begin(self) -> None:
        at = iso(self.now)
        self.id = self.dice.uuid(self.now)
        self._root: str = self.parent.id if self.parent else self.id
        self._ordinal = 0
        self._turn = ""
        self._turn_usage = self._thread_usage = Totals()
        folder = self.home / ".codex/sessions" / at[:10].replace("-", "/")
        self.path = folder / f"rollout-{at[:19].replace(':', '-')}-{self.id}.jsonl"
        self._log([self._line(at, "session_meta", self._meta(at))])
        if not self.parent:
            name = {"id": self.id, "thread_name": self.plan.title, "updated_at": at}
            self._log([name], self.home / ".codex/session_index.jsonl")

    def _meta(self, at: str) -> Json:
        spawn = {"parent_thread_id": self._root, "depth": 1, "agent_path": "/root/tests"}
        return {
            "session_id": self._root,
            "id": self.id,
            **({"forked_from_id": self.origin.id} if self.origin else {}),
            **({"parent_thread_id": self._root} if self.parent else {}),
            "timestamp": at,
            "cwd": self.plan.project,
            "originator": "codex_cli_rs",
            "cli_version": "0.177.4",
            "source": {"subagent": {"thread_spawn": spawn}} if self.parent else "cli",
            "thread_source": "subagent" if self.parent else "user",
            "model_provider": "openai",
            "base_instructions": {"text": self.dice.prose(self.plan.instructions)},
            "history_mode": self.history_mode,
        }

    def _lines(self, step: Step) -> Iterator[Json]:
        at, later, call = iso(step.at), iso(step.at + 900), self.dice.hex(24)
        if step.prompt:
            yield from self._start_turn(step.at, step.prompt)
        self._turn_usage += step.usage
        self._thread_usage += step.usage
        if self.dice.random() < 0.6:
            yield self._item(at, "reasoning", summary=[], encrypted_content=self.dice.hex(self.dice.about(900)))
        if step.result:
            arguments = f'{{"cmd":"cat src/{call[:6]}.py"}}'
            yield self._item(at, "function_call", name="exec_command", arguments=arguments, call_id=f"call_{call}")
            yield self._record(at, step.usage)
            yield from self._second_copy(later, "CommandExecution", step.result)
            yield self._item(later, "function_call_output", call_id=f"call_{call}", output=step.result)
            yield self._token_count(step)
        else:
            yield from self._second_copy(at, "AgentMessage", step.answer)
            yield self._item(at, "message", role="assistant", content=[{"type": "output_text", "text": step.answer}])
            yield self._record(at, step.usage)
            yield self._token_count(step)
            yield self._event(later, "task_complete", turn_id=self._turn, last_agent_message=step.answer)

    def _start_turn(self, started: int, prompt: str) -> Iterator[Json]:
        at, is_first = iso(started), not self._turn
        self._turn, self._turn_usage = self.dice.uuid(started), Totals()
        yield self._event(at, "task_started", turn_id=self._turn, model_context_window=_CONTEXT_WINDOW)
        for _ in range(2 * is_first):
            content = [{"type": "input_text", "text": self.dice.prose(self.plan.instructions)}]
            yield self._item(at, "message", role="developer", content=content)
        context = {"cwd": self.plan.project, "approval_policy": "on-request", "model": self.model}
        yield self._line(at, "turn_context", {"turn_id": self._turn, **context})
        yield self._item(at, "message", role="user", content=[{"type": "input_text", "text": prompt}])
        yield from self._second_copy(at, "UserMessage", prompt)

    def _second_copy(self, at: str, kind: str, text: str) -> Iterator[Json]:
        """Codex logs each message and each command's output a second time, as an event."""
        body: Json = {"content": [{"type": "text" if kind == "UserMessage" else "Text", "text": text}]}
        if kind == "CommandExecution":
            body = {"status": "completed", "aggregated_output": text, "exit_code": 0}
        item = {"type": kind, "id": self.dice.uuid(), **body}
        yield self._event(at, "item_completed", thread_id=self.id, turn_id=self._turn, item=item)

    def _record(self, at: str, usage: Totals) -> Json:
        record = {
            "thread_id": self.id,
            "turn_id": self._turn,
            "session_id": self._root,
            "root_turn_id": self._turn,
            "response_id": f"resp_{self.dice.hex(24)}",
            "model": self.model,
            "usage": _usage(usage),
            "turn_token_usage": _usage(self._turn_usage),
            "thread_token_usage": _usage(self._thread_usage),
        }
        return self._line(at, "token_usage_record", record)

    def _token_count(self, step: Step) -> Json:
        info = {
            "total_token_usage": _usage(self._thread_usage),
            "last_token_usage": _usage(step.usage),
            "model_context_window": _CONTEXT_WINDOW,
        }
        windows = {"primary": _window(step.at, minutes=300), "secondary": _window(step.at, minutes=10_080)}
        limits = {"limit_id": "codex", "limit_name": None, **windows, "credits": None, "plan_type": None}
        return self._event(iso(step.at + 900), "token_count", info=info, rate_limits=limits)

    def _event(self, at: str, kind: str, **fields: object) -> Json:
        return self._line(at, "event_msg", {"type": kind, **fields})

    def _item(self, at: str, kind: str, **fields: object) -> Json:
        passed_on = {"internal_chat_message_metadata_passthrough": {"turn_id": self._turn}}
        return self._line(at, "response_item", {"type": kind, "id": self.dice.hex(24), **fields, **passed_on})

    def _line(self, at: str, kind: str, payload: Json) -> Json:
        self._ordinal += 1
        return {"timestamp": at, "ordinal": self._ordinal - 1, "type": kind, "payload": payload}


class LegacyCodexSession(CodexSession):
    """A thread in the legacy history mode, where a fork replays its origin's lines under new times."""

    history_mode = "legacy"

    def _begin(self) -> None:
        super()._begin()
        if self.origin:
            self._thread_usage = self.origin._thread_usage
            self._log(line | {"timestamp": iso(self.now)} for line in self.origin._logged())

    def _second_copy(self, at: str, kind: str, text: str) -> Iterator[Json]:
        if event := {"UserMessage": "user_message", "AgentMessage": "agent_message"}.get(kind):
            yield self._event(at, event, message=text)

    def _line(self, at: str, kind: str, payload: Json) -> Json:
        return {"timestamp": at, "type": kind, "payload": payload}


def _usage(usage: Totals) -> Json:
    return {
        "input_tokens": usage.prompt,
        "cached_input_tokens": usage.cache_read,
        "cache_write_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
        "reasoning_output_tokens": usage.output // 3,
        "total_tokens": usage.prompt + usage.output,
    }


def _window(at: int, *, minutes: int) -> Json:
    """A rate limit that fills evenly, to 60 percent."""
    now, length = at // 1000, minutes * 60
    elapsed = now % length
    return {
        "used_percent": float(60 * elapsed // length),
        "window_minutes": minutes,
        "resets_at": now - elapsed + length,
    }
