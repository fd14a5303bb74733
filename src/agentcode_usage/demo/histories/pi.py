"""Session files as the Pi CLI 1.11 writes them, and the messages that Pi durable shares with it."""

from collections.abc import Iterator
from itertools import islice

from agentcode_usage.demo.histories.session import Json, LogSession, Session, Step, Totals, iso, read_lines


class PiSession(LogSession):
    harness = "pi"

    def _begin(self) -> None:
        at, name = iso(self.now), self.dice.uuid(self.now)
        folder = self.home / ".pi/agent/sessions" / f"-{self.plan.project.replace('/', '-')}--"
        self.path = folder / f"{at.replace(':', '-').replace('.', '-')}_{name}.jsonl"
        self._leaf: str | None = self.origin._leaf if self.origin else None
        header = {"type": "session", "version": 3, "id": name, "timestamp": at, "cwd": self.plan.project}
        if self.origin:
            self._log([header | {"parentSession": str(self.origin.path)}])
            self._log(islice(read_lines(self.origin.path), 1, None))
        else:
            self._log([header, self._entry(self.now, "message", message=system_message(self))])
        self._log([self._entry(self.now, "model_change", provider="anthropic", modelId=self.model)])

    def _lines(self, step: Step) -> Iterator[Json]:
        for message in messages(self, step):
            yield self._entry(message["timestamp"] + 30, "message", message=message)

    def _entry(self, at: int, kind: str, **fields: object) -> Json:
        previous, self._leaf = self._leaf, self.dice.hex(8)
        return {"type": kind, "id": self._leaf, "parentId": previous, "timestamp": iso(at), **fields}


def system_message(session: Session) -> Json:
    sections = {"preamble": session.dice.prose(session.plan.instructions // 2)}
    return {"role": "system", "content": "", "sections": sections, "timestamp": session.now}


def messages(session: Session, step: Step) -> Iterator[Json]:
    dice = session.dice
    call = f"toolu_{dice.token(20)}"
    if step.prompt:
        yield {"role": "user", "content": [{"type": "text", "text": step.prompt}], "timestamp": step.at - 100}
    content: list[Json] = [{"type": "text", "text": step.answer}]
    if step.result:
        content.append({"type": "toolCall", "id": call, "name": "read", "arguments": {"path": f"{dice.hex(6)}.py"}})
    yield {
        "role": "assistant",
        "content": content,
        "api": "anthropic-messages",
        "provider": "anthropic",
        "model": session.model,
        "usage": usage(step.usage, session.model),
        "stopReason": "toolUse" if step.result else "stop",
        "timestamp": step.at,
        "responseId": f"msg_01{dice.token(22)}",
    }
    if step.result:
        yield {
            "role": "toolResult",
            "toolCallId": call,
            "toolName": "read",
            "content": [{"type": "text", "text": step.result}],
            "isError": False,
            "timestamp": step.at + 900,
        }


def usage(counts: Totals, model: str) -> Json:
    names, costs = ("input", "output", "cacheRead", "cacheWrite"), counts.costs(model).values()
    return {
        **dict(zip(names, (counts.input, counts.output, counts.cache_read, counts.cache_write), strict=True)),
        "totalTokens": counts.prompt + counts.output,
        "cost": {**dict(zip(names, costs, strict=True)), "total": sum(costs), "totalFromProvider": False},
        "cacheWrite1h": 0,
    }
