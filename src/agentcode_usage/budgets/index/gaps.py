"""Whose requests each gap in a session may hide. A long session can pass through many hands, so this is kept too."""

from collections.abc import Iterable

from msgspec import Struct

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import StoredGap, identify

NOBODY = ""


class Span(Struct, frozen=True):
    """The time in which a gap hides requests of one session."""

    session: int
    machine: str
    since: int
    until: int

    @classmethod
    def all_of(cls, gap: StoredGap, this_machine: str) -> list["Span"]:
        return [cls(session, gap.machine or this_machine, gap.since, gap.until) for session in gap.sessions]

    @property
    def id(self) -> int:
        """It stays while the session goes on, and the span's end moves with it."""
        return identify(self.session, self.machine, self.since)


class GapSpans:
    """For each span and tree, the first time at which a hidden request could be that tree's, or its top agent's own."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def ends(self) -> dict[int, int]:
        """How far each span has been worked out."""
        return dict(self._db.execute("SELECT id, until FROM gap_spans").fetchall())

    def cut(self, id: int, at: int) -> None:
        """Drop what is known of the span from this time on."""
        self._db.execute("DELETE FROM gap_trees WHERE span = ? AND at >= ?", (id, at))

    def add(self, span: Span, found: Iterable[tuple[int, str, bool]]) -> None:
        """`found` has times, in order, each with a tree and whether the request would be that agent's own."""
        self._db.execute("REPLACE INTO gap_spans VALUES (?, ?)", (span.id, span.until))
        rows = [(span.id, tree, is_own, at) for at, tree, is_own in found]
        self._db.executemany("INSERT OR IGNORE INTO gap_trees VALUES (?, ?, ?, ?)", rows)

    def remove(self, id: int) -> None:
        self.cut(id, 0)
        self._db.execute("DELETE FROM gap_spans WHERE id = ?", (id,))

    def touches(self, span: Span, tree: str, *, is_own: bool = False) -> bool:
        rows = self._db.execute("SELECT is_own, at FROM gap_trees WHERE span = ? AND tree = ?", (span.id, tree))
        return any(own >= is_own and at <= span.until for own, at in rows.fetchall())

    def owners(self, span: Span) -> list[str]:
        """It is empty for a span that is no open gap's."""
        sql = "SELECT tree FROM gap_trees WHERE span = ? AND is_own AND at <= ? ORDER BY at"
        return [agent for (agent,) in self._db.execute(sql, (span.id, span.until))]
