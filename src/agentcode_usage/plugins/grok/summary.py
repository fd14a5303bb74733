"""Reads a session's `summary.json`, for its title, directory and labels."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from agentcode_usage import Instant, Session, decode_json


class Info(Struct, gc=False):
    id: str | None = None
    cwd: str | None = None


class Summary(Struct, gc=False):
    info: Info = field(default_factory=Info)
    created_at: Instant | None = None
    last_active_at: Instant | None = None
    generated_title: str | None = None
    session_summary: str | None = None
    session_kind: str | None = None
    agent_name: str | None = None
    head_branch: str | None = None
    reasoning_effort: str | None = None


def read_summary(path: Path) -> Iterator[Session]:
    try:
        summary = decode_json(path.read_bytes(), Summary)
    except ValueError as error:
        yield Session(path.parent.name, gaps=[str(error)])
        return
    is_subagent = (summary.session_kind or "").startswith("subagent")
    yield Session(
        summary.info.id or path.parent.name,
        title=summary.generated_title or summary.session_summary,
        title_rank=1,
        directory=summary.info.cwd,
        started_at=summary.created_at,
        last_at=summary.last_active_at,
        labels={
            "branch": None if summary.head_branch == "HEAD" else summary.head_branch,
            "effort": summary.reasoning_effort,
            "entry": None if is_subagent else summary.session_kind,
            "subagent": summary.agent_name if is_subagent else None,
        },
    )
