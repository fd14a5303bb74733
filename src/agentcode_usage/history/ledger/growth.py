"""Keeps each value that a growing sum was seen to have, so that its growth can be told apart by time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agentcode_usage.base.database import Connection
from agentcode_usage.history.ledger.schema import AT, ID, Record, identify
from agentcode_usage.history.ledger.tables import KEEP, among, insert

SumValue = tuple[int, ...]
"""A row of `sum_values`. It is a `Record` with an id of its own, and with the id of its sum in place of a group."""

_SUM = 1


def value_of(record: Record, at: int) -> SumValue:
    amounts = record[AT + 1 :]
    return identify(record[ID], amounts), record[ID], at, *amounts


def save_values(db: Connection, values: Sequence[SumValue]) -> None:
    """A value keeps the time at which it was first seen."""
    insert(db, "sum_values", values, KEEP)


def load_values(db: Connection, sums: Iterable[int]) -> list[SumValue]:
    return among(db, "SELECT * FROM sum_values WHERE record IN", sums)


def split_by_time(db: Connection, sums: Sequence[Record]) -> Iterator[tuple[Record, list[tuple[int, list[int]]]]]:
    """Each sum with the times and amounts of its increases, which add up to it."""
    seen = defaultdict(list)
    for value in sorted(load_values(db, [record[ID] for record in sums]), key=lambda value: value[AT:]):
        seen[value[_SUM]].append(value[AT:])
    for record in sums:
        whole, values = record[AT + 1 :], seen[record[ID]]
        before, increases = [0] * len(whole), []
        for at, *amounts in [*values, (max(record[AT], values[-1][0] if values else 0), *whole)]:
            # A plugin's fix may have lowered the sum since.
            after = [min(max(old, new), most) for old, new, most in zip(before, amounts, whole, strict=True)]
            if after != before:
                increases.append((at, [new - old for old, new in zip(before, after, strict=True)]))
            before = after
        yield record, increases or [(record[AT], before)]
