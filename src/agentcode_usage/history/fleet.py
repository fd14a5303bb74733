"""Keeps a fleet's ledger up to date with this machine's own."""

import threading
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.errors import Cancelled, StoreError
from agentcode_usage.history.ledger import outbox
from agentcode_usage.history.ledger.batch import Batch, Correction
from agentcode_usage.history.ledger.merge import merge
from agentcode_usage.history.ledger.schema import STRAND, Gap, Profile, Record, SessionEntry
from agentcode_usage.history.ledger.tables import among, delete, insert, load_bodies, load_strands, parts
from agentcode_usage.history.scan.turns import take_turn
from agentcode_usage.storage import Connection, Database, SqliteDatabase

PART_SIZE = 10_000  # the other machines wait while one part is merged


class Gaps(Struct):
    """What one machine could not read. Each replaces its own whole, since paths are unique only within a machine."""

    stored: list[Gap] = []
    passing: list[Gap] = []


class _Member(Struct):
    """The server's row for one ledger. Its id is random, because names need not be unique."""

    id: int
    name: str
    receipt: int | None
    """The latest entry of the outbox that the server has."""
    gaps: Gaps


class Fleet:
    def __init__(self, own: SqliteDatabase, shared: Database, machine: str) -> None:
        self.ledger = shared
        self._own = own
        self._machine = machine

    def contribute(self, passing: list[Gap] | None, cancel: threading.Event | None = None) -> None:
        """Send what the server lacks. `passing` are the gaps that the latest scan did not store, if there was one."""

        def check_cancelled() -> None:
            if cancel and cancel.is_set():
                raise Cancelled("the scan was cancelled; the next one sends what the server lacks")

        with self._own.read() as db:
            held, due = self._compare(db, passing)
        if held == due:
            return
        with take_turn(self._own.path.with_name("fleet.lock"), check_cancelled):
            while (receipt := self._send(passing, check_cancelled)) is None:
                self._join()
            with self._own.write() as db:
                outbox.confirm(db, receipt)

    @staticmethod
    def load_gaps(db: Connection) -> list[Gap]:
        members = [
            (name, msgspec.json.decode(body, type=Gaps)) for name, body in db.execute("SELECT name, gaps FROM members")
        ]
        return [replace(gap, machine=name) for name, gaps in members for gap in (*gaps.stored, *gaps.passing)]

    def _compare(self, db: Connection, passing: list[Gap] | None) -> tuple[_Member | None, _Member]:
        """This ledger's row as the server has it, and as it should be."""
        (id,) = db.execute("SELECT id FROM membership").fetchone() or (0,)
        rows = self.ledger.fetch("SELECT name, receipt, gaps FROM members WHERE id = ?", (id,))
        held = _Member(id, rows[0][0], rows[0][1], msgspec.json.decode(rows[0][2], type=Gaps)) if rows else None
        if passing is None:
            passing = held.gaps.passing if held else []
        gaps = Gaps(list(load_bodies(db, "gaps", Gap).values()), passing)
        return held, _Member(id, self._machine, [0, *outbox.receipts(db)][-1], gaps)

    def _send(self, passing: list[Gap] | None, check_cancelled: Callable[[], None]) -> int | None:
        """Returns the receipt that the server has now, or None where this ledger must join first."""
        with self._own.read() as db:
            held, due = self._compare(db, passing)
            if held == due:
                return due.receipt
            if not held or not outbox.is_kept(db) or held.receipt not in (None, *outbox.receipts(db)):
                return None
            changed = _everything(db) if held.receipt is None else outbox.changed_after(db, held.receipt)
            batch = Batch()
            for part in self._parts(db, changed):
                check_cancelled()
                batch.extend(part)
                if len(batch) >= PART_SIZE:
                    with self.ledger.write() as shared:
                        merge(shared, batch)
                    batch = Batch()
        with self.ledger.write() as shared:
            merge(shared, batch)
            signed = shared.execute(
                "UPDATE members SET name = ?, receipt = ?, gaps = ? WHERE id = ? AND receipt IS NOT DISTINCT FROM ?",
                (due.name, due.receipt, msgspec.json.encode(due.gaps).decode(), due.id, held.receipt),
            )
            if not signed.rowcount:
                raise StoreError("the server was emptied or restored while this machine contributed")
        return due.receipt

    def _join(self) -> None:
        """Start anew, under an id that no copy of this ledger has."""
        with self._own.write() as db, self.ledger.write() as shared:
            delete(shared, "members", [id for (id,) in db.execute("SELECT id FROM membership")])
            id = outbox.random_id()
            insert(shared, "members", [(id, self._machine, None, "{}")])
            db.execute("DELETE FROM membership")
            insert(db, "membership", [(id,)])
            outbox.add(db, outbox.Changed())

    def _parts(self, db: Connection, changed: outbox.Changed) -> Iterator[Batch]:
        """Sessions come before their records, and withdrawals after the records that replace them."""
        profiles = {id: replace(p, machine=self._machine) for id, p in load_bodies(db, "profiles", Profile).items()}
        for ids in parts(changed.sessions, PART_SIZE):
            yield Batch(sessions=load_bodies(db, "sessions", SessionEntry, ids))
        for ids in parts(changed.records, PART_SIZE):
            records: list[Record] = among(db, "SELECT * FROM records WHERE id IN", ids)
            batch = Batch()
            signed = {
                id: batch.add_strand(s.session, profiles[s.profile], s.began, bool(s.is_copy), s.origin, s.version)
                for id, s in load_strands(db, {record[STRAND] for record in records}).items()
            }
            batch.records = [(record[0], signed[record[STRAND]], *record[2:]) for record in records]
            yield batch
        for ids in parts(changed.withdrawn, PART_SIZE):
            gone = among(
                db,
                "SELECT origin, version, session FROM withdrawn WHERE id NOT IN (SELECT id FROM strands) AND id IN",
                ids,
            )
            yield Batch(corrections=[Correction(origin, version + 1, [session]) for origin, version, session in gone])


def _everything(db: Connection) -> outbox.Changed:
    def ids(sql: str) -> list[int]:
        return [id for (id,) in db.execute(sql)]

    # In order of time, a part touches few rows of the server's rollup.
    return outbox.Changed(
        ids("SELECT id FROM records ORDER BY at"), ids("SELECT id FROM sessions"), ids("SELECT id FROM withdrawn")
    )
