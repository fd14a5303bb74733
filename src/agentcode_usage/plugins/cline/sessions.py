"""Reads `sessions/`, the store of CLI 3 and of the newer extension: a manifest, and each agent's messages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, field

from agentcode_usage import (
    AgentcodeError,
    Count,
    Instant,
    Request,
    Retraction,
    Session,
    decode_json,
    from_ms,
    holds_usage,
    unknown_format,
)
from agentcode_usage.plugins.cline.common import decode_document, make_request, start_in

PROMPT, TITLE = range(2)

_INPUT_TAG = re.compile(r"</?user_(?:input|command)\b[^>]*>")


class Git(Struct, gc=False):
    branch: str | None = None


class Import(Struct, rename="camel", gc=False):
    imported_at: Instant


class Metadata(Struct, rename="camel"):
    title: str | None = None
    git: Git | None = None
    imported_from: Import | None = None
    legacy_task: Any = None
    fork: Any = None


class Manifest(Struct):
    session_id: str
    started_at: Instant | None = None
    source: str | None = None
    cwd: str | None = None
    metadata: Metadata | None = None

    @property
    def start(self) -> datetime | None:
        return min(filter(None, (start_in(self.session_id), self.started_at)), default=None)


class Origin(Struct, rename="camel", gc=False):
    parent_thread_id: str | None = None
    subagent: str | None = None


class Conversation(Struct, rename="camel"):
    messages: list[Raw]
    session_id: str | None = None
    agent: str = "lead"
    origin: Origin = field(default_factory=Origin)


class Model(Struct, gc=False):
    id: str | None = None
    provider: str | None = None


class Metrics(Struct, rename="camel", gc=False):
    input_tokens: Count | None = None
    """This includes the cached tokens."""
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cost: float | None = None


class Message(Struct, rename="camel", gc=False):
    role: str
    id: str | None = None
    ts: int | None = None
    content: Raw = Raw(b"[]")
    model_info: Model | None = None
    metrics: Metrics | None = None


class Block(Struct, gc=False):
    text: str = ""


def read_file(path: Path) -> Iterator[Session]:
    raw = path.read_bytes()
    if ".messages" in path.name:
        yield _read_conversation(decode_document(raw, Conversation), path)
    elif path.name.startswith(path.parent.name) and "session_id" in decode_json(raw, dict):
        yield _describe(decode_document(raw, Manifest))
    elif holds_usage(raw):
        raise AgentcodeError(unknown_format("no file of this name is read, but it holds usage"))


def _describe(manifest: Manifest) -> Session:
    metadata = manifest.metadata or Metadata()
    branch = metadata.git.branch if metadata.git else None
    labels = {"entry": manifest.source, "branch": None if branch == "HEAD" else branch}
    session = Session(manifest.session_id, title=metadata.title, title_rank=TITLE, labels=labels)
    session.directory, session.started_at = manifest.cwd, manifest.start
    if metadata.imported_from:  # An import writes its messages before it says that they are another harness's.
        until = metadata.imported_from.imported_at - timedelta(milliseconds=1)
        session.retractions = [Retraction(until=until)]
    return session


def _read_conversation(conversation: Conversation, path: Path) -> Session:
    lead = path.parent.name
    manifest = Manifest(lead)
    if (beside := path.with_name(f"{lead}.json")).is_file():
        with suppress(ValueError):  # That is the manifest's own gap.
            manifest = decode_json(beside.read_bytes(), Manifest)
    session = Session(conversation.session_id or lead, started_at=manifest.start, may_lack_requests=True)
    prompts = []
    for number, raw in enumerate(map(bytes, conversation.messages), 1):
        try:
            message = decode_json(raw, Message)
            if request := _request(message, raw):
                session.requests += [request] if _was_spent_here(request, manifest) else []
            elif message.role == "user" and (text := _typed_prompt(message.content)):
                prompts.append((text, from_ms(message.ts) if message.ts else None))
        except (ValueError, OverflowError) as error:
            session.gaps.append(unknown_format(f"message {number} cannot be read: {error}"))
    session.title = prompts[0][0] if prompts else None
    if conversation.agent != "lead":
        session.parent = conversation.origin.parent_thread_id or lead
        session.labels = {"subagent": conversation.agent}
        session.started_at = prompts[0][1] if prompts else None
    if conversation.agent == "teammate" and prompts:  # A job's file repeats the teammate's earlier jobs.
        session.labels = {"subagent": conversation.origin.subagent or conversation.agent}
        session.title, session.started_at = prompts[-1]
    return session


def _request(message: Message, raw: bytes) -> Request | None:
    metrics, model = message.metrics or Metrics(), message.model_info or Model()
    if metrics.input_tokens is None and metrics.output_tokens is None:
        if message.role != "user" and holds_usage(decode_json(raw, dict) | {"content": None}, answers=False):
            raise ValueError("it has token counts under unknown names")
        return None
    if message.ts is None:
        raise ValueError("it has no time")
    read, write = metrics.cache_read_tokens or 0, metrics.cache_write_tokens or 0
    counts = metrics.input_tokens or 0, metrics.output_tokens or 0, read, write
    if not any(counts) and (message.role != "assistant" or len(message.content) <= len(b"[]")):
        return None
    if message.role != "assistant":
        raise ValueError(f"it has token counts and the role {message.role!r}")
    key = (message.id, message.ts)
    return make_request(key, message.ts, model.id, model.provider, counts, metrics.cost, input_holds_cache=True)


def _was_spent_here(request: Request, manifest: Manifest) -> bool:
    """An import brings another harness's counts, and a resumed task has all its earlier ones on one message."""
    metadata = manifest.metadata or Metadata()
    if metadata.imported_from and request.at < metadata.imported_from.imported_at:
        return False
    may_continue_task = metadata.legacy_task or metadata.fork or manifest.session_id.isdigit()
    return not (may_continue_task and request.provider == "unknown")


def _typed_prompt(content: Raw) -> str | None:
    with suppress(ValueError):  # Content of another kind has no text to take.
        blocks = decode_json(b"[%b]" % content, list[str | list[Block]])[0]
        for text in [blocks] if isinstance(blocks, str) else [block.text for block in blocks]:
            if typed := _INPUT_TAG.sub("", text[:1000]).strip():
                return typed[:200]
    return None
