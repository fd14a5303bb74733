"""Finds the relayed records that the ledger also holds from the logs of the program that really made the requests.

A relayed record is one with `also_logged_by`. It is usually the total of a whole turn, and shares no id with the
requests of that turn. So they are matched by their time, together with their counts or their directory.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import AT, GROUP, ID, Profile, Record, RecordGroup, SessionEntry
from agentcode_usage.history.ledger.tables import literal_list, load_bodies, load_groups

LONGEST_TURN_MS = 60 * 60_000
LONGEST_ANSWER_MS = 10 * 60_000
LATE_MS = 5000
"""The relayed record is written last, but its time may be rounded down."""


class Relayed:
    def __init__(self, db: Connection, groups: dict[int, RecordGroup], profiles: Mapping[int, Profile]) -> None:
        self._db, self._groups, self._profiles = db, groups, profiles

    def affected_by(self, changed: list[Record]) -> list[Record]:
        """The relayed records that are among `changed`, or whose requests may be."""
        harnesses = {profile.also_logged_by for profile in self._profiles.values()} - {None}
        if not harnesses:
            return []
        times = [
            record[AT]
            for record in changed
            if (profile := self._profile(record)).also_logged_by or profile.harness in harnesses
        ]
        if not times:
            return []
        span = f"{min(times) - LATE_MS} AND {max(times) + LONGEST_TURN_MS}"
        copies = self._select(f"id IN (SELECT id FROM copies) AND at BETWEEN {span}")
        return [copy for copy in copies if self._profile(copy).also_logged_by]

    def duplicates(self, records: Iterable[Record]) -> set[int]:
        """The ids of those of `records` that are relayed, and whose requests are in the ledger."""
        relayed = [record for record in records if self._profile(record).also_logged_by]
        if not relayed:
            return set()
        periods = {period for record in relayed for period in _periods(record)}
        nearby: dict[tuple[str | None, str | None, int], list[Record]] = defaultdict(list)
        for record in self._select(f"at / {LONGEST_TURN_MS} IN {literal_list(periods)}"):
            profile = self._profile(record)
            if not profile.also_logged_by and not self._groups[record[GROUP]].is_copy:
                nearby[profile.harness, profile.machine, record[AT] // LONGEST_TURN_MS].append(record)
        ids = {self._session(record) for each in (relayed, *nearby.values()) for record in each}
        sessions = load_bodies(self._db, "sessions", SessionEntry, ids)
        found = set()
        for record in relayed:
            profile = self._profile(record)
            before = [
                other
                for period in _periods(record)
                for other in nearby.get((profile.also_logged_by, profile.machine, period), ())
                if -LATE_MS <= record[AT] - other[AT] <= LONGEST_TURN_MS
                if self._session(other) != self._session(record)
            ]
            before.sort(key=lambda other: (-other[AT], other[ID]))
            # Several sessions of one harness often work in one directory, so there only the counts are evidence.
            if self._add_up_to(record, before) or (
                profile.also_logged_by != profile.harness and self._ran_beside(record, before, sessions)
            ):
                found.add(record[ID])
        return found

    def _add_up_to(self, record: Record, latest_first: list[Record]) -> bool:
        """Whether it is the total of one session's latest requests, or of the latest whole sessions."""
        by_session: dict[int, list[Record]] = defaultdict(list)
        for other in latest_first:
            by_session[self._session(other)].append(other)
        runs = [*by_session.values(), [other for requests in by_session.values() for other in requests]]
        input, prompt, output = _size(record)
        # Programs differ in which part of a prompt they report as cached, and some leave that part out.
        totals = (total for run in runs for total in accumulate(map(_size, run), _add) if total[2] == output)
        return bool(output) and any(total[0] == input or total[1] == prompt for total in totals)

    def _ran_beside(self, record: Record, before: list[Record], sessions: Mapping[int, SessionEntry]) -> bool:
        """Whether the other harness had just answered in the same directory. Relayed counts may be missing."""
        recent = {self._session(other) for other in before if record[AT] - other[AT] <= LONGEST_ANSWER_MS}
        directory = sessions[self._session(record)].fact("directory")
        return bool(directory) and any(sessions[id].fact("directory") == directory for id in recent)

    def _profile(self, record: Record) -> Profile:
        return self._profiles[self._groups[record[GROUP]].profile]

    def _session(self, record: Record) -> int:
        return self._groups[record[GROUP]].session

    def _select(self, condition: str) -> list[Record]:
        records: list[Record] = self._db.execute(f"SELECT * FROM records WHERE {condition}").fetchall()
        self._groups |= load_groups(self._db, {record[GROUP] for record in records} - self._groups.keys())
        return records


def _periods(record: Record) -> range:
    return range(record[AT] // LONGEST_TURN_MS - 1, (record[AT] + LATE_MS) // LONGEST_TURN_MS + 1)


def _size(record: Record) -> tuple[int, ...]:
    """The input, the whole prompt and the output."""
    _, _, _, input, output, read, write, *_ = record
    return input, input + read + write, output


def _add(total: tuple[int, ...], size: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(a + b for a, b in zip(total, size, strict=True))
