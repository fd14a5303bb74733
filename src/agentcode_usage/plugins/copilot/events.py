"""Reads a session's `events.jsonl`. It supplies only what the store lacks, which in old versions is everything."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from agentcode_usage import (
    Lines,
    LogParser,
    Request,
    Retraction,
    Session,
    decode_json,
    from_ms,
    holds_usage,
    unknown_format,
)
from agentcode_usage.plugins.copilot.shapes import (
    Compaction,
    Context,
    Credits,
    Details,
    Event,
    ModelTotals,
    Prompt,
    Shutdown,
    Usage,
    UsageRecord,
)
from agentcode_usage.plugins.copilot.store import (
    FIRST_WITH_RECORDS,
    FIRST_WITH_ROWS,
    has_rows,
    subagent_id,
    uncounted_key,
    version_in,
)
from agentcode_usage.plugins.copilot.workspace import read_workspace

PROMPT, NAME = 1, 2  # The store's summary has the rank 0.

# These lines hold no counts, or repeat others, or measure the context.
_UNCOUNTED = (
    r"(?:tool|hook|model|system|skill|permission|external_tool|subagent(?!\.started))\."
    r"|assistant\.(?:turn_|reasoning|fusion_)|session\.(?:compaction_start|truncation|usage_checkpoint|fusion_)"
)
_IS_UNCOUNTED = re.compile(_UNCOUNTED).match
_SKIPPED = re.compile(rb'\{"type":"(?:%b)' % _UNCOUNTED.encode())


class Run(Struct):
    """One start or resume of the program."""

    since: datetime
    until: datetime
    first_line: str = ""
    may_have_rows: bool = False
    """Its version may keep its requests only in the store, which can arrive after the log."""
    model: str | None = None
    answers: int = 0
    has_records: bool = False


class Events(LogParser):
    session: str = ""
    started_at: datetime | None = None
    first_version: tuple[int, ...] = ()
    first_context: Context | None = None
    branch: str | None = None
    prompt: str | None = None
    subagents: dict[str, str | None] = {}
    """The type of each subagent, by its id."""
    run: Run = field(default_factory=lambda: Run(from_ms(0), from_ms(0)))
    last_totals: dict[str, ModelTotals] = {}

    def parse(self, lines: Lines) -> Iterator[Session]:
        for event in lines.decode(Event, skip=_SKIPPED, matters=holds_usage):
            try:
                yield from self._take(event, lines)
            except ValueError as error:
                lines.reject(unknown_format(f"a {event.type} of an unknown form: {error}"))

    def finish(self, path: Path) -> Iterator[Session]:
        if self.session:
            workspace, context = read_workspace(path), self.first_context or Context()
            name = workspace.get("name")
            session = self._part(title=name or self.prompt, title_rank=NAME if name else PROMPT)
            session.directory = context.cwd
            session.labels = {"branch": context.branch, "entry": workspace.get("client_name")}
            session.last_at = self.run.until
            yield session
            yield from self._end_run(path)

    def _take(self, event: Event, lines: Lines) -> Iterator[Session]:
        if _IS_UNCOUNTED(event.type):
            return
        if not self.session or (event.type == "session.resume" and not event.agent_id):
            yield from self._begin_run(event, lines.path)
        # The first line of a fork is newer than the copied ones that follow it.
        self.run.since, self.run.until = min(self.run.since, event.timestamp), event.timestamp
        match event.type:
            case "assistant.message":
                self.run.answers += 1
            case "session.usage_record":
                self.run.has_records = True
                yield self._copy_of_row(event, decode_json(bytes(event.data), UsageRecord).usage)
            case "session.compaction_complete":
                yield from self._compaction(event, lines.path)
            case "session.shutdown":
                yield from self._shutdown(event, lines.path)
            case "subagent.started" if event.agent_id:
                details = decode_json(bytes(event.data), Details)
                self.subagents[event.agent_id] = details.agent_name
                # Old versions' totals do not say what a subagent spent, and it must not be listed with nothing.
                if not self._is_copied(event.timestamp) and (self.run.has_records or self._run_has_rows(lines.path)):
                    labels = {"subagent": details.agent_name}
                    yield self._subagent(event.agent_id, [], title=details.agent_display_name, labels=labels)
            case "session.context_changed":
                self.branch = decode_json(bytes(event.data), Context).branch
            case "user.message":
                if not (self.prompt or event.agent_id):
                    prompt = decode_json(bytes(event.data), Prompt)
                    self.prompt = prompt.content.strip()[:200] if prompt.source in (None, "user") else None
            case _:
                lines.skip_unknown(event.type)

    def _begin_run(self, event: Event, path: Path) -> Iterator[Session]:
        yield from self._end_run(path)
        self.run = Run(event.timestamp, event.timestamp, event.id)
        details = decode_json(bytes(event.data), Details)
        if not self.session:
            self.session = details.session_id or (path.parent.name if path.name.startswith("events") else path.stem)
            self.started_at, self.first_version = details.start_time, version_in(details)
        # Only the first run names its version. A later one shows by this field that it is newer than 1.0.60.
        is_recent = self.first_version >= FIRST_WITH_ROWS or details.events_file_size_bytes is not None
        self.run.may_have_rows = is_recent and self.first_version < FIRST_WITH_RECORDS
        self.run.model = details.selected_model
        if details.context:
            self.first_context, self.branch = self.first_context or details.context, details.context.branch

    def _compaction(self, event: Event, path: Path) -> Iterator[Session]:
        usage = decode_json(bytes(event.data), Compaction).compaction_tokens_used
        if usage and usage.request_count > 1:  # No single row has the counts of several requests.
            yield self._unless_itemised([usage.request(event.id, event.timestamp)], [event.id], path)
        elif usage:
            yield self._copy_of_row(event, usage)

    def _shutdown(self, event: Event, path: Path) -> Iterator[Session]:
        shutdown = decode_json(bytes(event.data), Shutdown)
        earlier = self.last_totals if self._has_running_totals(shutdown) else {}
        self.last_totals, sums = shutdown.model_metrics, []
        for model, totals in shutdown.model_metrics.items():
            own = totals.since(earlier[model]) if model in earlier else totals
            if any(own.usage.counts) or (own.requests.count > 0 and self.run.answers):
                usage = replace(own.usage, model=model, copilot_usage=Credits(own.total_nano_aiu))
                sums.append(usage.request((event.id, model), event.timestamp))
        if sums and shutdown.accounting_snapshot is None and not self.run.has_records:
            yield self._unless_itemised(sums, [(event.id, model) for model in shutdown.model_metrics], path)
            yield from self._end_run(path, has_totals=True)
        else:
            yield from self._end_run(path)
        self.run = Run(event.timestamp, event.timestamp, event.id, self.run.may_have_rows, self.run.model)

    def _has_running_totals(self, shutdown: Shutdown) -> bool:
        """No field says whether the totals include the previous ones, so the run's answers are compared with them."""
        now = sum(each.requests.count for each in shutdown.model_metrics.values())
        before = sum(each.requests.count for each in self.last_totals.values())
        return shutdown.events_file_size_bytes is not None and now - self.run.answers > before / 2

    def _unless_itemised(self, sums: list[Request], keys: Sequence[str | tuple[str, str]], path: Path) -> Session:
        if self._run_has_rows(path):  # A retraction still holds when the store has been deleted.
            return self._part(retractions=[Retraction(key=key) for key in keys])
        return self._part([replace(each, is_sum=True, labels={"branch": self.branch}) for each in sums])

    def _copy_of_row(self, event: Event, usage: Usage) -> Session:
        if usage.input_tokens is None and usage.output_tokens is None and _has_other_counts(event):
            raise ValueError("its counts have unknown names")
        request = usage.request(event.id, event.timestamp)
        request.is_copy = True
        request.labels = {**request.labels, "branch": self.branch, "subagent": self.subagents.get(event.agent_id or "")}
        if event.agent_id and not self._is_copied(event.timestamp):
            return self._subagent(event.agent_id, [request])
        return self._part([request])

    def _end_run(self, path: Path, *, has_totals: bool = False) -> Iterator[Session]:
        """A run without counts is a gap. If rows may yet come, it is a sum of unknown size, which they take back."""
        run = self.run
        # A fork may have copied a run before its end, and the log that it came from says whether it ended.
        if self._is_copied(run.until) or not (run.answers or run.may_have_rows):
            return
        key = uncounted_key(self.session, run.first_line)
        if has_totals or run.has_records or self._run_has_rows(path):
            if run.may_have_rows:
                yield self._part(retractions=[Retraction(key=key)])
        elif run.answers and run.may_have_rows:
            yield self._part([Request(key, run.until, run.model, None, None, None, None, is_sum=True)])
        elif run.answers:
            start = f"{run.since:%Y-%m-%d %H:%M:%S %Z}"
            yield self._part(gaps=[f"the run of {start} has no totals; this version writes them only on exit"])

    def _run_has_rows(self, path: Path) -> bool:
        return has_rows(path, None if self._is_copied(self.run.until) else self.session, self.run.since, self.run.until)

    def _is_copied(self, timestamp: datetime) -> bool:
        return self.started_at is not None and timestamp < self.started_at

    def _part(self, requests: list[Request] | None = None, **fields: Any) -> Session:
        return Session(self.session, requests or [], started_at=self.started_at, **fields)

    def _subagent(self, agent: str, requests: list[Request], **fields: Any) -> Session:
        id = subagent_id(self.session, agent)
        return Session(id, requests, parent=self.session, started_at=self.started_at, **fields)


def _has_other_counts(event: Event) -> bool:
    data = decode_json(bytes(event.data), dict)
    usage = data.get("usage") or data.get("compactionTokensUsed") or {}
    return "input" in usage or holds_usage(usage | {"toolTokenCount": 0})  # That one measures the tools' descriptions.
