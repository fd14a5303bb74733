"""Charges a session's requests anew from some time on, and leaves what is earlier as it is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from agentcode_usage.base.database import Connection
from agentcode_usage.budgets.index.segments import Segment
from agentcode_usage.budgets.index.sessions import IndexedSession
from agentcode_usage.budgets.index.tables import Tables
from agentcode_usage.budgets.rules import ROUNDING_MS, Ownership
from agentcode_usage.history.ledger.schema import AMOUNTS, AT, COUNTS, Profile, identify
from agentcode_usage.history.ledger.spent import Spent, load_spent
from agentcode_usage.history.prices.schedule import Rate, Schedule
from agentcode_usage.history.reports.pricing import price_of

SEGMENT_RECORDS = 64
"""A change to one request has its whole segment read again, so segments are kept short."""


class Charger:
    def __init__(
        self, tables: Tables, ledger: Connection, profiles: Mapping[int, Profile], schedules: Mapping[int, Schedule]
    ) -> None:
        self._tables = tables
        self._ledger = ledger
        self._profiles = profiles
        self._schedules = schedules

    def charge(self, session: IndexedSession, since: int) -> None:
        """A subagent must be charged after its parent, whose holder it may take over."""
        segments = self._tables.segments
        machines = segments.machines(session.id)
        if not machines and not self._may_have_owner(session, since):
            return
        since = since if machines else 0
        starts = {machine: self._start(session, machine, since) for machine in machines}
        by_machine: dict[str, list[Spent]] = defaultdict(list, {machine: [] for machine in machines})
        for spent in load_spent(self._ledger, self._profiles, session.id, min(starts.values(), default=since)):
            machine = self._profiles[spent.profile].machine or self._tables.machine
            if spent.at >= starts.get(machine, since):
                by_machine[machine].append(spent)
        for machine, requests in by_machine.items():
            start = starts.get(machine, since)
            kept = segments.latest_before(session.id, machine, start)
            segments.remove_from(session.id, machine, kept.first if kept else start)
            for segment in self._extend(session, machine, kept, requests):
                segments.add(segment, session.targets.harness, is_logged=not session.targets.recorded_for)

    def _may_have_owner(self, session: IndexedSession, since: int) -> bool:
        tables, targets = self._tables, session.targets
        return bool(
            targets.recorded_for
            or tables.members.bindings_on(targets.all(), since, session.last + ROUNDING_MS)
            or any(tables.segments.machines(identify(targets.harness, id)) for id in targets.ids[:-1])
        )

    def _start(self, session: IndexedSession, machine: str, since: int) -> int:
        """A segment cannot be cut, so one that reaches past `since` is made again from its beginning."""
        segment = self._tables.segments.latest_before(session.id, machine, since)
        return segment.first if segment and segment.last >= since else since

    def _extend(
        self, session: IndexedSession, machine: str, segment: Segment | None, requests: list[Spent]
    ) -> Iterator[Segment]:
        """`segment`, with as many of these later requests as fit it, and then new segments for the others."""
        for spent, ownership in self._with_owners(session, machine, segment, requests):
            is_full = segment and segment.tally.records >= SEGMENT_RECORDS and spent.at > segment.last
            if not segment or segment.ownership != ownership or is_full:
                if segment:
                    yield segment
                segment = Segment(session.id, machine, spent.at, spent.at, ownership)
            self._count(segment, spent)
        if segment:
            yield segment

    def _with_owners(
        self, session: IndexedSession, machine: str, before: Segment | None, requests: list[Spent]
    ) -> Iterator[tuple[Spent, Ownership]]:
        if not requests:
            return
        if agent := session.targets.recorded_for:
            ownership = Ownership(agent if self._tables.members.get(agent) else None)
            yield from ((spent, ownership) for spent in requests)
            return
        rules = self._tables.rules(session, machine, requests[0].at, requests[-1].at)
        ownership, at = before.ownership if before else Ownership(), None
        for spent in requests:
            if spent.at != at:
                ownership, at = rules.ownership(spent.at, ownership.holder), spent.at
            yield spent, ownership

    def _count(self, segment: Segment, spent: Spent) -> None:
        profile, schedule = self._profiles[spent.profile], self._schedules.get(spent.profile)
        price = pico, is_whole = price_of(profile, schedule, spent.record[AT], spent.prompt, spent.amounts)
        segment.last = spent.at
        segment.tally.add(profile, spent.amounts, price)
        if not profile.is_sum:
            segment.costliest = max(segment.costliest, pico)
        if schedule and not is_whole and len(profile.unknown) < len(COUNTS):
            rate = schedule.rate(spent.record[AT], 0 if profile.is_sum else spent.prompt)
            segment.missing_rates.setdefault(schedule.label, set()).update(_missing_rates(rate, spent))


def _missing_rates(rate: Rate | None, spent: Spent) -> set[str]:
    used = {name for name, count in zip(AMOUNTS, spent.amounts[1:], strict=True) if count}
    return {name for name in used if getattr(rate, name) is None} if rate else used | {"input", "output"}
