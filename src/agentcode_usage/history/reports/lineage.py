"""Sessions as reports see them: each subagent under the session that it counts into."""

from collections.abc import Collection

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import SessionEntry, identify
from agentcode_usage.history.ledger.tables import load_bodies

Lineage = list[SessionEntry]
"""A session, then its parent, and so on to the top."""


MAX_DEPTH = 100


def inherited(lineage: Lineage, fact: str) -> str | None:
    """A fact of the topmost session that has it."""
    for entry in reversed(lineage):
        if fact in entry.facts:
            return entry.fact(fact)
    return None


class Lineages:
    """Those of one reading of a ledger. Once all have been needed, none is loaded again."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._all: dict[int, Lineage] | None = None

    def all(self) -> dict[int, Lineage]:
        self._all = self._all or load_lineages(self._db)
        return self._all

    def of(self, ids: Collection[int]) -> dict[int, Lineage]:
        known = self._all
        return {id: known[id] for id in ids if id in known} if known else load_lineages(self._db, ids)


def load_lineages(db: Connection, ids: Collection[int] | None = None) -> dict[int, Lineage]:
    """The lineages of these sessions, or of all."""
    entries = load_bodies(db, "sessions", SessionEntry, ids)
    wanted = list(entries)
    parents: dict[int, int] = {}
    children = dict(entries)
    while children:
        named = {}
        for id, child in children.items():
            if parent := child.fact("parent"):
                parents[id] = identify(child.harness, parent)
                if parents[id] not in entries:
                    named[parents[id]] = SessionEntry(child.harness, parent)  # stands in for one that was never read
        children = named | load_bodies(db, "sessions", SessionEntry, named)
        entries |= children

    def lineage(id: int) -> Lineage:
        chain = [id]
        while (id := parents.get(id, id)) not in chain and len(chain) < MAX_DEPTH:
            chain.append(id)
        return [entries[each] for each in chain]

    return {id: lineage(id) if id in parents else [entries[id]] for id in wanted}
