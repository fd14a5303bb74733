"""A session's records, each with what it takes to price a part of it."""

from msgspec import Struct

from agentcode_usage.history.ledger.schema import AT, COUNTS, Profile, Record
from agentcode_usage.history.prices.schedule import Rate, Schedule
from agentcode_usage.history.reports.pricing import Price, price_of
from agentcode_usage.history.reports.results import RequestUsage


class Entry(Struct, gc=False):
    request: RequestUsage
    record: Record
    profile: Profile
    schedule: Schedule | None
    """None where the cost was recorded."""

    @property
    def amounts(self) -> tuple[int, ...]:
        return 1, *self.record[AT + 1 :]

    @property
    def price(self) -> Price:
        return price_of(self.profile, self.schedule, self.record[AT], self._prompt, self.amounts)

    @property
    def has_counts(self) -> bool:
        return len(self.profile.unknown) < len(COUNTS)

    @property
    def rate(self) -> Rate | None:
        if not self.schedule or not self.has_counts:
            return None
        return self.schedule.rate(self.record[AT], 0 if self.profile.is_sum else self._prompt)

    @property
    def _prompt(self) -> int:
        _, _, _, input, _, read, write, *_ = self.record
        return input + read + write
