"""Finds the records that a newer version of a plugin has read again under other keys.

A correction removes the old records of a file that is read again whole. This handles the others: those of a file that
was rewritten or has lost requests since, those that were imported, and those of a machine that is not upgraded yet.
"""

from collections import defaultdict
from collections.abc import Mapping

from agentcode_usage.history.ledger.schema import AT, FOUR_COUNTS, GROUP, LAST_MS, Profile, Record, RecordGroup


def find_superseded(
    records: list[Record], groups: Mapping[int, RecordGroup], profiles: Mapping[int, Profile]
) -> list[Record]:
    """`records` are all the records of some sessions."""
    by_time: dict[tuple[int, int], list[Record]] = defaultdict(list)
    times: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))  # by session and group
    for record in records:
        session = groups[record[GROUP]].session
        by_time[session, record[AT]].append(record)
        times[session][record[GROUP]].append(record[AT])

    def is_same_log(old: RecordGroup, new: RecordGroup) -> bool:
        is_from_elsewhere = not old.origin or profiles[old.profile].machine != profiles[new.profile].machine
        return new.origin != 0 and (old.origin == new.origin or (is_from_elsewhere and old.began == new.began))

    def has_successor(record: Record) -> bool:
        old = groups[record[GROUP]]
        return any(
            groups[other[GROUP]].version > old.version
            and (other[FOUR_COUNTS] == record[FOUR_COUNTS] or is_same_log(old, groups[other[GROUP]]))
            for other in by_time[old.session, record[AT]]
        )

    def span_read_elsewhere(old: RecordGroup) -> range:
        """The time in which another machine's newer reading of the same log replaces this one altogether."""
        if not old.origin or old.began == LAST_MS:
            return range(0)
        covered = [
            bound(of_group)
            for id, of_group in times[old.session].items()
            if (new := groups[id]).version > old.version
            and profiles[new.profile].machine != profiles[old.profile].machine
            and is_same_log(old, new)
            for bound in (min, max)
        ]
        return range(min(covered), max(covered) + 1) if covered else range(0)

    spans = {id: span_read_elsewhere(groups[id]) for of_session in times.values() for id in of_session}
    return [record for record in records if record[AT] in spans[record[GROUP]] or has_successor(record)]
