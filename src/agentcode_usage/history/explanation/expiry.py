"""Finds the requests that paid for their prompt again, because the cache had expired during a pause."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal

from agentcode_usage.history.explanation.entries import Entry
from agentcode_usage.history.explanation.results import CacheRewrite, ExpiredCache
from agentcode_usage.history.reports.pricing import usd
from agentcode_usage.history.reports.results import RequestUsage

SHORT_LIFE, LONG_LIFE = timedelta(minutes=5), timedelta(hours=1)


def expired_cache(entries: Sequence[Entry]) -> ExpiredCache:
    """`entries` are in the order of time. Each subagent has a cache of its own for each model."""
    latest: dict[tuple[str, str | None], tuple[RequestUsage, timedelta]] = {}
    rewrites, unknown = [], 0
    for entry in entries:
        request = entry.request
        if request.is_sum or request.cache_read is None:
            unknown += 1
            continue
        previous, life = latest.get((request.session, request.model), (None, SHORT_LIFE))
        if previous and request.at - previous.at > life and (rewrite := _rewrite(previous, entry)):
            rewrites.append(rewrite)
        if request.cache_write:
            life = LONG_LIFE if request.cache_write_1h else SHORT_LIFE
        latest[request.session, request.model] = request, life
    if unknown and not rewrites:
        return ExpiredCache([], None, None, None, True)
    return ExpiredCache(
        rewrites,
        sum(each.tokens for each in rewrites),
        _known_sum(each.cost_usd for each in rewrites),
        _known_sum(each.extra_usd for each in rewrites),
        unknown > 0 or any(each.extra_usd is None for each in rewrites),
    )


def _rewrite(previous: RequestUsage, entry: Entry) -> CacheRewrite | None:
    request, cached = entry.request, (previous.cache_read or 0) + (previous.cache_write or 0)
    if (request.context or 0) < cached:  # it was compacted, so its prompt is a new one
        return None
    # A provider that does not charge for writing charges these tokens as input.
    tokens = min(cached - (request.cache_read or 0), request.cache_write or request.input or 0)
    if tokens <= 0:
        return None
    rewrite = CacheRewrite(request.at, request.id, (request.at - previous.at).total_seconds(), tokens, None, None)
    if rate := entry.rate:
        written = tokens if request.cache_write else 0
        paid, is_priced = rate.cost(0, tokens - written, 0, 0, written, request.cache_write_1h, 0)
        if is_priced:
            rewrite.cost_usd = usd(paid)
            rewrite.extra_usd = None if rate.cache_read is None else usd(paid - tokens * rate.cache_read)
    return rewrite


def _known_sum(amounts: Iterable[Decimal | None]) -> Decimal | None:
    listed = list(amounts)
    known = [amount for amount in listed if amount is not None]
    return sum(known, Decimal(0)) if known or not listed else None
