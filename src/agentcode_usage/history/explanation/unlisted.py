"""Compares a harness's own running total with the requests that it logged.

The remainder shrinks as more logs are read, so it is worked out anew each time and never stored.
"""

from collections.abc import Sequence
from decimal import Decimal

from agentcode_usage.history.explanation.entries import Entry
from agentcode_usage.history.explanation.results import Unlisted
from agentcode_usage.history.ledger.schema import AT, SessionEntry
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.prices.schedule import RateKey
from agentcode_usage.history.records import ModelTotal
from agentcode_usage.history.reports.pricing import usd

_COUNTS = ModelTotal.__struct_fields__  # in the order of a record's amounts
_HOUR = _COUNTS.index("cache_write_1h")


def unlisted(sharing: Sequence[SessionEntry], entries: Sequence[Entry], prices: PriceBook) -> Unlisted | None:
    """`sharing` are the sessions that carry one total on, and `entries` are theirs and their subagents'."""
    totals = [session.running_total for session in sharing if session.running_total]
    # Without all the requests that a total covers, the remainder would be too high.
    if all(total.is_inherited for total in totals) or any(session.is_forgotten for session in sharing):
        return None
    if any(entry.profile.unknown for entry in entries):
        return None
    total = max(totals, key=lambda each: each.tokens)
    left: dict[str | None, list[int]] = {
        model: [getattr(counts, name) for name in _COUNTS] for model, counts in total.models.items()
    }
    for entry in entries:
        counts = left.setdefault(_model_in(total.models, entry.profile.model), [0] * len(_COUNTS))
        counts[:] = [have - used for have, used in zip(counts, entry.record[AT + 1 :], strict=False)]
    for counts in left.values():
        counts[_HOUR] = max(counts[_HOUR], 0)  # not every harness splits its total's writes
    whole = [sum(column) for column in zip(*left.values(), strict=True)] or [0] * len(_COUNTS)
    # A gateway may answer with another model than was asked for. Then only the sum of all models can be compared.
    if min(whole if None in left else [0, *map(min, left.values())]) < 0:
        return None
    input, output, read, write, _, searches = whole
    at = max(session.latest for session in sharing)
    cost = Decimal(0) if not any(whole) else None if None in left else _price(left, at, prices)
    own_cost = None if total.cost_usd is None else Decimal(str(round(total.cost_usd, 9)))
    return Unlisted(input, output, read, write, searches, cost, own_cost, sorted(session.id for session in sharing))


def _model_in(asked: dict[str, ModelTotal], answered: str | None) -> str | None:
    """An answer may add a date to the name that was asked for."""
    undated, _, date = (answered or "").rpartition("-")
    return answered if answered in asked else undated if undated in asked and len(date) == len("YYYYMMDD") else None


def _price(left: dict[str | None, list[int]], at: int, prices: PriceBook) -> Decimal | None:
    used = {RateKey(model): counts for model, counts in left.items() if any(counts)}
    schedules, pico = prices.schedules(used), 0
    for key, counts in used.items():
        rate = schedules[key].rate(at, 0)
        cost, is_whole = rate.cost(0, *counts) if rate else (0, False)
        if not is_whole:
            return None
        pico += cost
    return usd(pico)
