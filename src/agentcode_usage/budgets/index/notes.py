"""What a budget's check must know of a tree besides its sums. A note is filed under each agent whose tree it is in."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from agentcode_usage.base.database import Connection

Kind = Literal["disputed", "suspected", "unpriced", "unlinked", "not_yet_seen", "needs_plugin", "uses", "uses_folder"]

ALL_MACHINES = ""


class Note(Struct, frozen=True):
    """A fact about `agent`, by its `kind`:

    - disputed: it has the session `subject`, which may be this tree's.
    - suspected: it is unlinked, and the session `subject` has requests in its lifetime that are nobody's.
    - unpriced: it used the model `subject`, which lacks the `rates` that are named.
    - unlinked: it is linked to nothing.
    - not_yet_seen: it is linked to the session `subject`, which the ledger lacks.
    - needs_plugin: no host is known to have a plugin for its `harness`.
    - uses, uses_folder: from `since` on, it may spend through `harness` on `machine`; the latter by a directory link.
    """

    kind: Kind
    agent: str
    harness: str
    subject: str = ""
    machine: str = ALL_MACHINES
    since: int = 0
    rates: str = ""


_SELECT = "SELECT kind, agent, harness, subject, machine, since, rates FROM notes WHERE tree = ? AND kind = ?"


class Notes:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def add(self, source: int, note: Note, trees: Iterable[str]) -> None:
        """`source` identifies the agent or the segment that the note stands and falls with."""
        rows = [(tree, source, *astuple(note)) for tree in trees]
        self._db.executemany("INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def remove(self, source: int) -> None:
        self._db.execute("DELETE FROM notes WHERE source = ?", (source,))

    def find(self, tree: str, kind: Kind, limit: int = -1) -> list[Note]:
        return [Note(*row) for row in self._db.execute(f"{_SELECT} LIMIT ?", (tree, kind, limit))]

    def one_for_each_harness(self, tree: str, kind: Kind) -> Iterator[Note]:
        sql, harness = f"{_SELECT} AND harness > ? ORDER BY harness LIMIT 1", ""
        while row := self._db.execute(sql, (tree, kind, harness)).fetchone():
            note = Note(*row)
            harness = note.harness
            yield note

    def covers(self, tree: str, kind: Kind, harness: str, machine: str, until: int) -> bool:
        """Whether the tree has such a note for this harness and machine that began by then."""
        sql = f"{_SELECT} AND harness = ? AND machine IN (?, ?) AND since <= ? LIMIT 1"
        return bool(self._db.execute(sql, (tree, kind, harness, machine, ALL_MACHINES, until)).fetchone())
