"""The index's copy of the agents, with their links and claims."""

from collections.abc import Iterable

import msgspec

from agentcode_usage.base.database import Connection
from agentcode_usage.budgets.agents import Binding, Member
from agentcode_usage.history.ledger.schema import pack
from agentcode_usage.history.ledger.tables import literal_list

_decode_member = msgspec.msgpack.Decoder(Member).decode
_decode_binding = msgspec.msgpack.Decoder(Binding).decode

_SUBTREE = """position IN (
    WITH RECURSIVE tree AS (
        SELECT position, id FROM members WHERE id = ?
        UNION ALL SELECT child.position, child.id FROM tree JOIN members child ON child.parent = tree.id
    ) SELECT position FROM tree
)"""


class Members:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self._known: dict[str, Member] = {}

    def get(self, id: str) -> Member | None:
        return self._known.get(id) or next(iter(self._load("id = ?", id)), None)

    def __getitem__(self, id: str) -> Member:
        if member := self.get(id):
            return member
        raise KeyError(id)

    def all(self) -> list[Member]:
        """Oldest first."""
        return self._load("1")

    def subtree(self, id: str) -> list[Member]:
        """The agent and its descendants, oldest first."""
        return self._load(_SUBTREE, id)

    def next_position(self) -> int:
        return int(self._db.execute("SELECT COALESCE(MAX(position), 0) + 1 FROM members").fetchone()[0])

    def save(self, member: Member) -> None:
        self._known[member.id] = member
        row = member.position, member.id, member.parent, pack(member)
        self._db.execute("REPLACE INTO members VALUES (?, ?, ?, ?)", row)

    def bindings(self, agent: str) -> list[Binding]:
        return self._load_bindings("agent = ?", agent)

    def bindings_on(self, targets: Iterable[int], since: int, until: int) -> list[Binding]:
        """Those that hold at any time from `since` to `until`."""
        return self._load_bindings(f"target IN {literal_list(targets)} AND until > ? AND since <= ?", since, until)

    def save_bindings(self, agent: str, bindings: Iterable[Binding]) -> None:
        self._db.execute("DELETE FROM bindings WHERE agent = ?", (agent,))
        rows = [(agent, each.target, each.since, each.until, pack(each)) for each in bindings]
        self._db.executemany("INSERT INTO bindings VALUES (?, ?, ?, ?, ?)", rows)

    def _load(self, condition: str, *parameters: str) -> list[Member]:
        rows = self._db.execute(f"SELECT body FROM members WHERE {condition} ORDER BY position", parameters)
        members = [_decode_member(body) for (body,) in rows]
        self._known |= {member.id: member for member in members}
        return members

    def _load_bindings(self, condition: str, *parameters: object) -> list[Binding]:
        rows = self._db.execute(f"SELECT body FROM bindings WHERE {condition}", parameters)
        return [_decode_binding(body) for (body,) in rows]
