"""Builds the explanation of one session from one reading of the ledger."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec.structs import asdict

from agentcode_usage.base.errors import InputError
from agentcode_usage.history.explanation.entries import Entry
from agentcode_usage.history.explanation.expiry import expired_cache
from agentcode_usage.history.explanation.kinds import cost_by_kind
from agentcode_usage.history.explanation.results import SessionExplanation, SessionPoint, SubagentCost, Unlisted
from agentcode_usage.history.explanation.unlisted import unlisted
from agentcode_usage.history.ledger.schema import ID, SessionEntry, identify, printed_id
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.reports.inputs import Inputs
from agentcode_usage.history.reports.pricing import Tally
from agentcode_usage.history.reports.results import RequestUsage, Row, SessionUsage, Sums
from agentcode_usage.history.reports.session_ids import Name, SessionIds, no_session
from agentcode_usage.history.reports.sessions import SessionLister, order_of_requests

COSTLIEST = 10


def explain(inputs: Inputs, prices: PriceBook, given: str, harness: str | None) -> SessionExplanation:
    ids = SessionIds(inputs.db)
    top = ids.find(given, harness)
    session, entries = _load(inputs, ids, top)
    if not session:
        raise InputError(no_session(given, harness))
    priced = (each for each in session.requests if each.cost_usd and not each.is_sum)
    unpriced = {entry.schedule.label for entry in entries if entry.schedule and entry.has_counts and not entry.price[1]}
    return SessionExplanation(
        **asdict(session),
        by_kind=cost_by_kind(entries, session.totals),
        by_model=_by_model(entries, bool(session.gaps)),
        by_subagent=_by_subagent(session, entries),
        timeline=list(_timeline([entry.request for entry in entries])),
        costliest_requests=heapq.nlargest(COSTLIEST, priced, key=lambda each: each.cost_usd or 0),
        expired_cache=expired_cache(entries),
        unlisted=_unlisted(inputs, prices, ids, top, entries),
        unpriced_models=sorted(unpriced),
        incomplete_sums=sum(entry.profile.is_sum and not entry.profile.is_exact for entry in entries),
        notes=inputs.notes,
    )


def _load(inputs: Inputs, ids: SessionIds, top: Name) -> tuple[SessionUsage | None, list[Entry]]:
    lister = SessionLister(inputs)
    session = lister.one(inputs.lineages.of(ids.family(top)))
    records = {printed_id(record[ID]): (record, profile) for record, profile in lister.loaded_records()}
    entries = []
    for request in sorted(session.requests if session else (), key=order_of_requests):
        record, profile = records[request.id]
        entries.append(Entry(request, record, inputs.profiles[profile], inputs.schedules.get(profile)))
    return session, entries


def _by_model(entries: Sequence[Entry], has_gap: bool) -> list[Row]:
    tallies: dict[str | None, Tally] = defaultdict(Tally)
    for entry in entries:
        tallies[entry.profile.model].add(entry.profile, entry.amounts, entry.price)
    rows = [tally.sums(Row, has_gap, model=model) for model, tally in tallies.items()]
    return sorted(rows, key=_weight, reverse=True)


def _by_subagent(session: SessionUsage, entries: Sequence[Entry]) -> list[SubagentCost]:
    """The session's own requests come first. Some harnesses log a subagent's among those, with only its type."""
    titles = {each.id: each.title for each in session.subagents}
    tallies: dict[tuple[str | None, str | None], Tally] = defaultdict(Tally, {(None, None): Tally()})
    types = {each.session: type for each in session.requests if (type := each.labels.get("subagent"))}
    for entry in entries:
        request = entry.request
        is_apart = request.session in titles
        type = types.get(request.session) if is_apart else request.labels.get("subagent")
        tallies[request.session if is_apart or type else None, type].add(entry.profile, entry.amounts, entry.price)
    own, *others = (
        SubagentCost(id, type, titles.get(id or ""), tally.sums(Sums, bool(session.gaps)))
        for (id, type), tally in tallies.items()
    )
    return [own, *sorted(others, key=lambda each: _weight(each.totals), reverse=True)]


def _weight(sums: Sums) -> tuple[Decimal, int]:
    return sums.cost_usd or Decimal(0), sums.tokens


def _timeline(requests: Sequence[RequestUsage]) -> Iterator[SessionPoint]:
    cost = None
    for request in requests:
        if request.cost_usd is not None:
            cost = request.cost_usd + (cost or 0)
        yield SessionPoint(request.at, request.id, request.session, request.context, cost)


def _unlisted(inputs: Inputs, prices: PriceBook, ids: SessionIds, top: Name, own: list[Entry]) -> Unlisted | None:
    entry = load_bodies(inputs.db, "sessions", SessionEntry, [identify(*top)]).get(identify(*top))
    if not (entry and entry.running_total):
        return None
    names = ids.sharing_total(entry.harness, entry.running_total.key)
    sharing = load_bodies(inputs.db, "sessions", SessionEntry, [identify(*name) for name in names])
    others = [each for name in names - {top} for each in _load(inputs, ids, name)[1]]
    return unlisted(list(sharing.values()), own + others, prices)
