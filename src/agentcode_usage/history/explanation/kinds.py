"""Splits a session's cost by kind of token."""

from collections.abc import Sequence
from typing import cast

from agentcode_usage.history.explanation.entries import Entry
from agentcode_usage.history.explanation.results import Kind, KindCost
from agentcode_usage.history.ledger.schema import COUNTS
from agentcode_usage.history.reports.pricing import usd
from agentcode_usage.history.reports.results import Sums

_ARGUMENTS = ("requests", *COUNTS, "cache_write_1h", "web_searches")  # of `Rate.cost`


def cost_by_kind(entries: Sequence[Entry], totals: Sums) -> list[KindCost]:
    """The four kinds of token, and the other kinds where there is any."""
    rates = [entry.rate for entry in entries]
    rows = []
    for kind in (*COUNTS, "web_searches", "requests"):
        pico, is_known, is_whole = 0, False, True
        chosen = [name.startswith(kind) for name in _ARGUMENTS]
        for entry, rate in zip(entries, rates, strict=True):
            amounts = (int(not entry.profile.is_sum), *entry.amounts[1:-1])
            counts = [amount * is_chosen for amount, is_chosen in zip(amounts, chosen, strict=True)]
            if kind in entry.profile.unknown or (kind == "output" and entry.profile.is_lower_bound):
                is_whole = False
            if any(counts):
                cost, is_priced = rate.cost(*counts) if rate else (0, False)
                pico, is_known, is_whole = pico + cost, is_known or is_priced or cost > 0, is_whole and is_priced
        count = getattr(totals, kind)
        if kind in COUNTS or (pico if kind == "requests" else count):
            rows.append(KindCost(cast(Kind, kind), count, usd(pico) if is_known or is_whole else None, not is_whole))
    if totals.recorded_usd:
        rows.append(KindCost("recorded", None, totals.recorded_usd, False))
    return rows
