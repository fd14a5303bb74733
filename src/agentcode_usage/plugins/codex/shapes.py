"""The shapes of the lines that Codex logs, with only the fields that are read."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from agentcode_usage import Count, Instant, holds_usage

Fingerprint = tuple[int, int, int, int]
"""The counts that every version logs."""

# Whatever these say about usage is counted from other lines, or is a tool's input or output.
_NOT_REQUESTS = (
    *("response_item", "compacted", "world_state", "session_meta", "raw_response_", "item_", "thread_goal_"),
    *("exec_command_", "mcp_tool_call_", "dynamic_tool_call_", "patch_apply_", "image_", "turn_diff"),
    *("user_message", "agent_message", "agent_reasoning"),
)

_COUNTED_TYPES = ("turn_context", "token_usage_record")
_COUNTED_EVENTS = ("token_count", "task_started", "thread_settings_applied", "thread_name_updated")

SKILL_NAME = re.compile(
    rb'[^\[]*+(?<="role":"user","content":)\[\{"type":"input_text","text":"<skill>\\n<name>([^<"\\]{1,200})</name>'
)

# What Codex, or goose when it runs it, puts at the start of a prompt or logs in place of one.
_MARKERS = re.compile(
    r"(?:\s*(?:<(environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill|image"
    r"|subagent_notification|recommended_plugins)\b.*?(?:</\1>|$)|\[Image #\d+\]|# AGENTS\.md instructions.*"
    r"|You are a general-purpose AI agent called goose.*?\nHuman: ))*",
    re.DOTALL,
)
_REQUEST_HEADING = re.compile(r"## My request(?: for Codex)?:")  # editors put their context first


class Usage(Struct, gc=False):
    input_tokens: Count
    output_tokens: Count
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = 0
    reasoning_output_tokens: Count | None = 0
    total_tokens: Any = None

    def fingerprint(self) -> Fingerprint:
        return self.input_tokens, self.cached_input_tokens or 0, self.output_tokens, self.reasoning_output_tokens or 0


class Info(Struct, gc=False):
    total_token_usage: Usage
    last_token_usage: Usage


class Settings(Struct, gc=False):
    model: str | None = None
    service_tier: str | None = None


class Payload(Struct, gc=False):
    type: str | None = None
    turn_id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    info: Info | None = None
    thread_settings: Settings | None = None
    thread_name: str | None = None
    thread_id: str | None = None
    input_tokens: Any = None
    last_agent_message: Any = None
    turn_attribution: Any = None
    effort: Any = None
    role: Any = None


class Line(Struct, gc=False):
    timestamp: Instant
    type: str
    payload: Payload
    ordinal: int | None = None


@lru_cache(256)
def is_content(kind: str | None) -> bool:
    """Whether lines of this kind hold only the conversation, as most do."""
    return (kind or "").startswith(_NOT_REQUESTS)


def is_counted(fields: dict[str, Any]) -> bool:
    """Whether a line that does not fit `Line` may hold a request, or something that one depends on."""
    payload, kind = fields.get("payload"), fields.get("type")
    if not isinstance(payload, dict):
        return kind in _COUNTED_TYPES or holds_usage(fields)
    kind = payload.get("type") if kind == "event_msg" else kind
    if kind in _COUNTED_TYPES or kind in _COUNTED_EVENTS:
        return True
    return not is_content(str(kind)) and holds_usage(fields, answers=False)


class Git(Struct):
    repository_url: str | None = None
    branch: Any = None


class Head(Struct, omit_defaults=True):
    """A `session_meta`. Only the first describes its file; later ones are copies of ancestors'."""

    id: str = ""
    type: str | None = None
    """A header has no type. This field lets the lines before it be recognised."""
    cwd: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    source: Any = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    agent_path: str | None = None
    agent_nickname: str | None = None
    history_base: Any = None
    git: Git | None = None
    originator: Any = None
    agent_role: Any = None

    @property
    def parent(self) -> str | None:
        match self.source:
            case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}:
                return parent
        return self.parent_thread_id

    @property
    def subagent_name(self) -> str | None:
        return self._built_in_subagent or self.agent_path or self.agent_nickname

    @property
    def labels(self) -> dict[str, Any]:
        """The branch is the one that the thread started on, since a checkout leaves no trace."""
        branch, subagent = self.git and self.git.branch, self.agent_role or self._built_in_subagent
        return {"branch": branch, "subagent": subagent, "entry": self.originator}

    @property
    def _built_in_subagent(self) -> str | None:
        match self.source:
            case {"subagent": str(kind)} | {"subagent": {"other": str(kind)}}:
                return kind
        return None

    @property
    def version(self) -> list[int]:
        return [int(part) for part in re.findall(r"\d{1,9}", self.cli_version or "")[:2]]


class HeadLine(Struct):
    timestamp: Instant
    type: str
    payload: Head


class Text(Struct):
    text: str = ""


class Item(Struct):
    type: str = ""
    content: list[Text] = []


class PromptEvent(Struct):
    type: str
    message: str = ""
    item: Item | None = None

    @property
    def prompt(self) -> str:
        text = self.message if self.type == "user_message" else ""
        if self.type == "item_completed" and self.item and self.item.type == "UserMessage":
            text = "\n".join(part.text for part in self.item.content)
        text = _REQUEST_HEADING.split(text)[-1]
        return _MARKERS.sub("", text, count=1).strip()


class PromptLine(Struct):
    payload: PromptEvent


class Renaming(Struct):
    id: str
    thread_name: str
