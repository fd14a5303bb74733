"""Works out the labels of a transcript's requests."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec import Struct

from agentcode_usage import Lines, decode_json
from agentcode_usage.plugins.claude.shapes import Line

Labels = dict[str, Any]

_is_in_own_worktree = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\]agent-").search


class _Meta(Struct, rename="camel"):
    agent_type: str | None = None


def branch_of(logged: Any) -> Any:
    """Claude Code writes `HEAD` outside a repository, on a detached head, and for a name that is not ASCII."""
    return None if logged == "HEAD" else logged


class Labeller(Struct, omit_defaults=True, gc=False):
    has_own_answer: bool = False
    subagent_type: str | None = None
    """It is empty once it has been looked for in vain."""
    pull_requests: list[str] = []
    """The first and the latest that this session opened."""
    linked: list[str] = []
    """All that were linked. Claude Code repeats such a line."""

    def of_answer(self, line: Line, lines: Lines, started_at: datetime, directory: str | None) -> Labels:
        labels = {"skill": line.attribution_skill, "effort": line.effort}
        is_subagent = lines.name.startswith("agent-")
        if not is_subagent and _is_copy(line, started_at):  # a fork writes its own branch into its copies
            return labels
        self.has_own_answer = True
        labels["entry"] = line.entrypoint
        if not (is_subagent and _is_in_own_worktree(directory or "")):  # there it logs its parent's branch
            labels["branch"] = branch_of(line.git_branch)
        labels["subagent"] = line.attribution_agent or (self._type_in_meta(lines) if is_subagent else None)
        if len(self.pull_requests) > 1:
            labels["pr"] = self.pull_requests[-1]
        return labels

    def of_session(self) -> Labels:
        return {"pr": self.pull_requests[0]} if self.pull_requests else {}

    def read_link(self, line: Line) -> None:
        """A fork repeats the links of its source before its first answer, and again later."""
        name = f"{line.pr_repository or ''}#{line.pr_number}"
        if line.pr_number is None or name in self.linked:
            return
        self.linked = [*self.linked[-63:], name]
        if self.has_own_answer:
            self.pull_requests = [*self.pull_requests[:1], name]

    def _type_in_meta(self, lines: Lines) -> str | None:
        """Older versions, and a skill that runs as a subagent, name the type only in a file beside the transcript."""
        if self.subagent_type is None:
            self.subagent_type, meta = "", lines.path.with_suffix(".meta.json")
            with suppress(OSError, ValueError):
                if meta.is_file() and meta.stat().st_size < 1 << 20:
                    self.subagent_type = decode_json(meta.read_bytes(), _Meta).agent_type or ""
        return self.subagent_type


def _is_copy(line: Line, started_at: datetime) -> bool:
    if line.forked_from or line.request_session_id not in (None, line.session_id):
        return True
    if not line.request_id and (line.version or "").startswith("1."):  # there a resume gives its copies new times
        return bool(line.message and (line.message.id or "").startswith("msg_01"))
    return bool(line.timestamp and line.timestamp < started_at)
