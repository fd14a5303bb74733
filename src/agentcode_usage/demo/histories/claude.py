"""Transcripts as Claude Code 2.1 writes them."""

import re
from collections.abc import Iterator

from agentcode_usage.demo.histories.session import Json, LogSession, Step, Totals, iso

_VERSION = "2.1.358"


class ClaudeSession(LogSession):
    harness = "claude"

    def _begin(self) -> None:
        self.id: str = self.parent.id if self.parent else self.dice.uuid()
        self._agent = {"agentId": f"a{self.dice.hex(16)}"} if self.parent else {}
        self._leaf: str | None = self.origin._leaf if self.origin else None
        self._prompt_id = ""
        folder = self.home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", self.plan.project)
        if self.parent:
            self.path = folder / self.id / "subagents" / f"agent-{self._agent['agentId']}.jsonl"
        else:
            self.path = folder / f"{self.id}.jsonl"
            self._log([self._note("queue-operation", operation="enqueue", timestamp=iso(self.now))])
        if self.origin:
            self._log(line | {"sessionId": self.id} for line in self.origin._logged() if "uuid" in line)

    def _lines(self, step: Step) -> Iterator[Json]:
        dice, at, reference = self.dice, iso(step.at), self.dice.uuid()
        if step.prompt:
            is_first, self._prompt_id = not self._prompt_id, dice.uuid()
            yield self._user(at, step.prompt, {"permissionMode": "default", "promptSource": "sdk"})
            if is_first:
                yield from self._preamble(at)
        yield self._request(at, reference)

        call, file = f"toolu_01{dice.token(22)}", f"{self.plan.project}/src/{dice.hex(6)}.py"
        blocks: list[Json] = []
        if dice.random() < 0.3:
            blocks.append({"type": "thinking", "thinking": "", "signature": dice.hex(400)})
        if not step.result or dice.random() < 0.5:
            blocks.append({"type": "text", "text": step.answer})
        if step.result:
            blocks.append({"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": file}})
        yield from self._answer(step, blocks, reference)

        if step.result:
            content = [{"tool_use_id": call, "type": "tool_result", "content": step.result}]
            again = {"type": "text", "file": {"filePath": file, "content": step.result, "startLine": 1}}
            yield self._user(
                iso(step.at + 900), content, {"toolUseResult": again, "sourceToolAssistantUUID": self._leaf}
            )
        elif not self.parent:
            yield self._note("last-prompt", lastPrompt=self.plan.title, leafUuid=self._leaf)

    def _preamble(self, at: str) -> Iterator[Json]:
        prose, size = self.dice.prose, self.plan.instructions
        attachments: list[Json] = [
            {"type": "environment", "snapshot": {"workingDirectory": self.plan.project, "isGitRepo": True}},
            {"type": "skill_listing", "content": prose(size // 2), "isInitial": True},
            {"type": "date", "date": at[:10]},
            {"type": "prompt_snapshot", "systemPrompt": [prose(size), prose(size)]},
        ]
        for attachment in attachments:
            yield self._entry(at, {"attachment": attachment, "type": "attachment"}, {})
        shape = {"system": [{"type": "text", "text": prose(size)}]}
        yield {"type": "api-request-shape", "sessionId": self.id, "timestamp": at, "version": _VERSION, "shape": shape}
        if not self.parent:
            yield self._note("ai-title", aiTitle=self.plan.title)

    def _request(self, at: str, reference: str) -> Json:
        return {
            "type": "api-request",
            "sessionId": self.id,
            "id": reference,
            "timestamp": at,
            "version": _VERSION,
            "shapeHash": self.dice.hex(64),
            "params": {"model": self.model, "max_tokens": 128000, "thinking": {"type": "adaptive"}},
            "tail": [self.dice.hex(64), self.dice.hex(64)],
            "cacheControl": [{"path": ["system", index], "value": {"type": "ephemeral"}} for index in range(2)],
            "requestDigest": self.dice.hex(64),
        }

    def _answer(self, step: Step, blocks: list[Json], reference: str) -> Iterator[Json]:
        """One line for each block, and all of them with the whole request's counts."""
        head = {"id": f"msg_01{self.dice.token(22)}", "type": "message", "role": "assistant", "model": self.model}
        stop = "tool_use" if step.result else "end_turn"
        tail = {"stop_reason": stop, "stop_sequence": None, "usage": _usage(step.usage), "stop_details": None}
        request = {"requestId": f"req_011{self.dice.token(23)}", "requestRef": reference, "requestedModel": self.model}
        for index, block in enumerate(blocks):
            message = {**head, "content": [block], **tail}
            body = {"message": message, "apiBlockIndex": index, **request, "type": "assistant"}
            yield self._entry(iso(step.at + 300 * index), body, {"effort": "medium", "madeBy": "model"})

    def _user(self, at: str, content: str | list[Json], details: Json) -> Json:
        message = {"role": "user", "content": content}
        return self._entry(at, {"promptId": self._prompt_id, "type": "user", "message": message}, details)

    def _entry(self, at: str, body: Json, details: Json) -> Json:
        previous, self._leaf = self._leaf, self.dice.uuid()
        return {
            "parentUuid": previous,
            "isSidechain": bool(self.parent),
            **self._agent,
            **body,
            "uuid": self._leaf,
            "timestamp": at,
            **details,
            "userType": "external",
            "entrypoint": "cli",
            "cwd": self.plan.project,
            "sessionId": self.id,
            "version": _VERSION,
            "gitBranch": "main",
        }

    def _note(self, kind: str, **fields: object) -> Json:
        return {"type": kind, **fields, "sessionId": self.id}


def _usage(usage: Totals) -> Json:
    prompt = {
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
    }
    split = {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": usage.cache_write}
    return {
        **prompt,
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": 0},
        "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
        "service_tier": "standard",
        "cache_creation": split,
        "inference_geo": "",
        "iterations": [{**prompt, "cache_creation": split, "output_tokens": usage.output, "type": "message"}],
        "speed": "standard",
        "fallback_credit": None,
    }
