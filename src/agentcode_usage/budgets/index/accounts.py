"""Each agent's own sums and those of its subtree, kept up by adding and taking away segments."""

from collections import defaultdict

import msgspec
from msgspec import Struct, field

from agentcode_usage.base.database import Connection
from agentcode_usage.budgets.index.members import Members
from agentcode_usage.history.ledger.schema import pack
from agentcode_usage.history.reports.pricing import Tally, total


class Account(Struct, array_like=True):
    own: Tally = field(default_factory=Tally)
    subtree: Tally = field(default_factory=Tally)
    costliest: int = 0
    """The cost of the subtree's costliest request, in pico-USD."""


_decode = msgspec.msgpack.Decoder(Account).decode

_COSTLIEST = """SELECT MAX(
    (SELECT COALESCE(MAX(costliest), 0) FROM segments WHERE agent = ?),
    (SELECT COALESCE(MAX(costliest), 0) FROM accounts WHERE parent = ?)
)"""


class Accounts:
    def __init__(self, db: Connection, members: Members) -> None:
        self._db = db
        self._members = members
        self._unsaved: dict[str, list[Tally]] = defaultdict(list)

    def get(self, agent: str) -> Account:
        row = self._db.execute("SELECT body FROM accounts WHERE agent = ?", (agent,)).fetchone()
        return _decode(row[0]) if row else Account()

    def add(self, agent: str, tally: Tally) -> None:
        """It takes effect with `save`."""
        self._unsaved[agent].append(tally)

    def save(self) -> None:
        own = {agent: total(tallies) for agent, tallies in self._unsaved.items()}
        below = defaultdict(list)
        for agent, tally in own.items():
            for above in self._members[agent].line:
                below[above].append(tally)
        # Children come first, because a subtree's costliest request is found among theirs.
        for agent in sorted(below, key=lambda id: -len(self._members[id].line)):
            account = self.get(agent)
            account.own = total([account.own, own.get(agent, Tally())])
            account.subtree = total([account.subtree, *below[agent]])
            (account.costliest,) = self._db.execute(_COSTLIEST, (agent, agent)).fetchone()
            row = agent, self._members[agent].parent, account.costliest, pack(account)
            self._db.execute("REPLACE INTO accounts VALUES (?, ?, ?, ?)", row)
        self._unsaved.clear()
