"""The shapes of the lines that Claude Code logs, with only the fields that are read."""

import re
from typing import Any

from msgspec import Struct, field

from agentcode_usage import Instant, holds_usage
from agentcode_usage.plugins.claude.answers import Message, Usage

# Whatever these types of line say about usage is a copy, a total or a limit.
UNUSED_TYPES = {
    *("attachment", "progress", "queue-operation", "file-history-snapshot", "last-prompt", "atis-latch", "tools-used"),
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape"),
}
KNOWN_TYPES = ("user", "system", "cost-state", "result", *UNUSED_TYPES)
# What Claude Code, or goose when it runs it, puts at the start of a prompt or logs in place of one.
_MARKERS = re.compile(
    r"(?:\s*(?:<((?:command|local-command|bash|task|teammate|fork|session-start|user-memory|user-prompt)-[\w-]+"
    r"|ide_\w+|system-reminder|tick)\b.*?(?:</\1>|$)|\[(?:Request interrupted|Image[ :])[^\]]*\]|Human: "
    r"|(?:Caveat:|Unknown skill:|This session is being continued from).*))*\s*",
    re.DOTALL,
)


class Origin(Struct, rename="camel", gc=False):
    message_uuid: str | None = None


class Worktree(Struct, rename="camel", gc=False):
    original_cwd: str | None = None
    worktree_path: str | None = None


class Line(Struct, rename="camel", gc=False, omit_defaults=True):
    type: str
    message: Message | None = None
    timestamp: Instant | None = None
    session_id: str | None = None
    request_ref: str | None = None
    request_id: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    cost_usd: float | None = field(default=None, name="costUSD")
    custom_title: str | None = None
    ai_title: str | None = None
    summary: str | None = None
    leaf_uuid: str = ""
    version: str | None = None
    called_by: str | None = field(default=None, name="sourceToolAssistantUUID")
    forked_from: Origin | None = None
    worktree_session: Worktree | None = None
    request_session_id: Any = None
    # These give only labels, so a value of another type must not make the line unreadable.
    git_branch: Any = None
    attribution_agent: Any = None
    attribution_skill: Any = None
    effort: Any = None
    entrypoint: Any = None
    pr_repository: Any = None
    pr_number: Any = None


class RawMessage(Struct):
    usage: dict[str, object]


class RawAnswer(Struct):
    message: RawMessage


class Block(Struct, gc=False):
    type: str = ""
    text: str = ""


class Prompt(Struct, gc=False):
    content: str | list[Block] = ""


class Opening(Struct, rename="camel", gc=False):
    type: str = ""
    timestamp: Instant | None = None
    session_id: str | None = None
    cwd: str | None = None
    message: Prompt | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None

    def typed_prompt(self) -> str | None:
        if self.type != "user" or not self.message or self.is_meta or self.is_compact_summary:
            return None
        content = self.message.content
        blocks = [Block(text=content)] if isinstance(content, str) else content
        if any(block.type == "tool_result" for block in blocks):
            return None
        return next(filter(None, (_MARKERS.sub("", block.text, count=1) for block in blocks)), None)


class Sent(Struct, gc=False):
    model: str | None = None
    output_config: Any = None

    @property
    def effort(self) -> Any:
        return self.output_config.get("effort") if isinstance(self.output_config, dict) else None


class Came(Struct, rename="camel", gc=False):
    request_id: str | None = None
    usage: Usage | None = None


class ModelCall(Struct, gc=False):
    sent: Sent | None = None
    came: Came | None = None


class CallLine(Struct, rename="camel", gc=False):
    timestamp: Instant | None = None
    uuid: str = ""
    parent_uuid: str | None = None
    attachment: ModelCall | None = None
    git_branch: Any = None
    entrypoint: Any = None


def may_hold_usage(fields: dict[str, object]) -> bool:
    message, kind = fields.get("message"), fields.get("type")
    if isinstance(message, dict) and "usage" in message:
        return True
    return kind not in KNOWN_TYPES and holds_usage(fields)
