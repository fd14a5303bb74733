"""What OpenCode 2 stores: rows of `session_message`, and each session's totals, which hold more than its rows do."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, cast

from msgspec import Struct, ValidationError, convert, field

from agentcode_usage import Count, Request, Session, decode_json, from_ms, holds_usage, unknown_format
from agentcode_usage.plugins.opencode.messages import Answer, Milliseconds, Step, read_message
from agentcode_usage.plugins.opencode.tables import DATA, Tables

_TYPES_WITHOUT_REQUESTS = ("user", "synthetic", "system", "shell", "idle", "agent-switched", "model-switched")
_IS_COPY = "id GLOB '*_*_' || seq"  # A fork keeps the time and `seq` of each row that it copies.

Amounts = tuple[int, int, int, int, float]
"""Input, output with reasoning, cache reads, cache writes and cost."""

_NOTHING: Amounts = (0, 0, 0, 0, 0.0)


class Model(Struct, gc=False):
    id: str | None = None
    provider: str | None = field(default=None, name="providerID")
    variant: Any = None


class Assistant(Answer, gc=False):
    model: Model = field(default_factory=Model)

    def requests(self, *, is_subagent: bool) -> list[Request]:
        if not self.tokens and self._may_lack_counts():
            return []
        requests = self.requests_of([self], self.model.id, self.model.provider, served=self.has_succeeded)
        return self.label(requests, self.model.variant, is_subagent=is_subagent)

    def _may_lack_counts(self) -> bool:
        return bool(self.time) and not (self.has_succeeded and self.finish)


class Compaction(Assistant, gc=False):
    status: str | None = None

    @property
    def is_finished(self) -> bool:
        return self.status in ("completed", "failed")

    def requests(self, *, is_subagent: bool) -> list[Request]:
        requests = super().requests(is_subagent=is_subagent)
        for request in requests:  # A rejected summary is asked for again, and the row's counts grow.
            request.key = (request.at, "compaction")
        return requests


def read_row(type: str, data: bytes) -> Assistant | None:
    """The answer in a row of `session_message`, if it holds one."""
    if type in ("assistant", "compaction"):
        return decode_json(data, Assistant if type == "assistant" else Compaction)
    if holds_usage(data) and (type not in _TYPES_WITHOUT_REQUESTS or decode_json(data, Step).tokens):
        raise ValueError(unknown_format(f"a row of the type {type!r} holds an answer or token counts"))
    return None


def is_in_version_1(tables: Tables) -> str:
    """The condition that a row repeats one of `message`, which decides: only that says where reasoning is counted."""
    if not tables.has_version_1:
        return "0"
    is_upgraded = "EXISTS (SELECT 1 FROM message WHERE message.id = session_message.id)"
    return f"({is_upgraded} OR {_IS_COPY} AND time_created IN (SELECT time_created FROM message))"


class Listed(Struct, array_like=True):
    """What the rows of one session have added up to. It keeps a turn that was undone, whose rows are deleted."""

    amounts: Amounts = _NOTHING
    seq: int = -1
    unfinished: dict[int, Amounts] = {}
    """By `seq`, what each open row has added so far."""
    total: int = -1
    """The tokens in the session's totals when they were last read."""


class SessionRow(Struct, array_like=True, gc=False):
    created: Milliseconds
    input: Count
    output: int
    reasoning: Count
    cache_read: Count
    cache_write: Count
    cost: float


class Totals:
    """Finds what only the totals of a session hold: its request for a title, and turns undone before any scan."""

    def __init__(self, tables: Tables, listed: dict[str, Listed]) -> None:
        self._tables, self._db, self._listed = tables, tables.db, listed
        self._forks: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._upgraded_at: int | None = None
        if tables.has_version_1 and "kv" in tables.names:
            upgrade = "SELECT max(0 + time_updated) FROM kv WHERE key = 'migration.v1-v2'"
            self._upgraded_at = self._db.execute(upgrade).fetchone()[0]

    def sums(self) -> Iterator[Session]:
        sessions = self._db.execute(
            """SELECT id, fork_session_id, time_created,
                tokens_input + tokens_output + tokens_reasoning + tokens_cache_read + tokens_cache_write
            FROM session_v2"""
        ).fetchall()
        for id, source, created, _ in sessions:
            if source:
                self._forks[source].append((id, created))
        for id, _, _, total in sessions:
            listed = self._listed.get(id)
            if listed and listed.total == total:
                continue
            session = self._tables.session(id)
            try:
                session.requests += self._sum(id, total or 0, listed)
            except ValidationError:
                session.gaps.append(f"session {id}: its totals are impossible")
            if session.requests or session.gaps:
                yield session

    def _sum(self, id: str, total: int, listed: Listed | None) -> Iterator[Request]:
        columns = "tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, cost"
        values = self._db.execute(f"SELECT time_created, {columns} FROM session_v2 WHERE id = ?", [id]).fetchone()
        row = convert([value or 0 for value in values], SessionRow)
        try:
            if not listed or total < listed.total:  # Totals shrink only where a backup was restored.
                listed = self._listed[id] = Listed(_total(self._old_steps(id)))
            self._list_new_rows(id, row.created, listed)
        except ValueError:  # The row is a gap. A sum can never be taken back, and would count it twice once repaired.
            return
        listed.total = total
        totals = (row.input, row.output + row.reasoning, row.cache_read, row.cache_write, row.cost)
        input, output, read, write, cost = _add(totals, listed.amounts, -1)
        if min(input, output, read, write) >= 0 and any((input, output, read, write)):
            at = from_ms(max(row.created, self._upgraded_at or 0))
            yield Request(f"sum {id}", at, None, input, output, read, write, cost_usd=round(cost, 10), is_sum=True)

    def _old_steps(self, id: str) -> Iterator[Step]:
        """The upgrade starts the totals with all that the session held then, including what it copied as a fork."""
        if not self._tables.has_version_1:
            return
        sql = f"SELECT id, {DATA} FROM message WHERE session_id = ? AND time_created <= coalesce(?, time_created)"
        for message_id, data in self._db.execute(sql, [id, self._upgraded_at]):
            if (message := read_message(data)).role == "assistant":
                for step in message.steps(self._tables.parts_with_counts([message_id])[message_id]):
                    if step.tokens:
                        step.tokens.total = None  # The totals add up the stored counts, whatever they mean.
                    yield step

    def _list_new_rows(self, id: str, created: float, listed: Listed) -> None:
        rows = self._rows(id, listed, f"NOT ({_IS_COPY})")
        # A turn that was undone here still counts as a request if a fork had copied it.
        for fork, forked_at in self._forks[id]:
            for holder in self._with_descendants(fork):
                copies = self._rows(holder, listed, f"{_IS_COPY} AND time_created BETWEEN ? AND ?", created, forked_at)
                rows = copies | rows
        for seq, answer in rows.items():
            amounts = _total([answer])
            listed.amounts = _add(_add(listed.amounts, amounts), listed.unfinished.pop(seq, _NOTHING), -1)
            listed.seq = max(listed.seq, seq)
            if not answer.is_finished:
                listed.unfinished[seq] = amounts

    def _rows(self, session: str, listed: Listed, condition: str, *values: object) -> dict[int, Assistant]:
        sql = f"""SELECT CAST(seq AS INTEGER), type, {DATA} FROM session_message
            WHERE session_id = ? AND type IN ('assistant', 'compaction') AND seq >= ?
            AND {condition} AND NOT {is_in_version_1(self._tables)}"""
        rows = self._db.execute(sql, [session, min(listed.unfinished, default=listed.seq + 1), *values])
        new = (row for row in rows if row[0] > listed.seq or row[0] in listed.unfinished)
        return {seq: answer for seq, type, data in new if (answer := read_row(type, data))}

    def _with_descendants(self, fork: str) -> list[str]:
        found = [fork]
        for id in found:
            found += [child for child, _ in self._forks[id] if child not in found]
        return found


def _total(steps: Iterable[Step]) -> Amounts:
    total = _NOTHING
    for step in steps:
        if step.tokens:
            total = _add(total, [*step.tokens.counts(), step.cost])
    return total


def _add(amounts: Amounts, more: Iterable[float | None], sign: int = 1) -> Amounts:
    return cast(Amounts, tuple(a + sign * (b or 0) for a, b in zip(amounts, more, strict=True)))
