"""Describes the requests that a watch gives."""

from collections.abc import Sequence

from msgspec.structs import asdict

from agentcode_usage.base.times import from_ms
from agentcode_usage.history.ledger.arrivals import Arrival
from agentcode_usage.history.ledger.schema import AMOUNTS, AT
from agentcode_usage.history.reports.inputs import Inputs
from agentcode_usage.history.reports.lineage import Lineage
from agentcode_usage.history.reports.results import RequestUsage
from agentcode_usage.history.reports.sessions import describe_request, order_of_requests


class LiveRequest(RequestUsage, kw_only=True, gc=False):
    """A request that was just logged, or the growth of a sum."""

    harness: str
    top_session: str
    """The session that it counts into. It differs from `session` for a subagent's request."""
    title: str | None
    project: str | None


def describe_arrivals(inputs: Inputs, arrivals: Sequence[Arrival], *, with_growth: bool) -> list[LiveRequest]:
    """The oldest first. A sum's growth is always given, and a request's only `with_growth`."""
    lineages = inputs.lineages.of({each.group.session for each in arrivals})
    timelines = inputs.attribution.timelines(lineages)
    requests = []
    for arrival in arrivals:
        group, profile = arrival.group, inputs.profiles[arrival.group.profile]
        if profile.is_forgotten or (arrival.before and not (profile.is_sum or with_growth)):
            continue
        lineage = lineages[group.session]
        request = describe_request(inputs, arrival.record, group.profile, lineage[0].id)
        # Some harnesses keep a sum's date as it grows.
        at = max(arrival.record[AT], lineage[0].latest) if arrival.before and profile.is_sum else arrival.record[AT]
        if arrival.before and not _keep_growth(request, describe_request(inputs, arrival.before, group.profile, "")):
            continue
        request.at = from_ms(at)
        request.agent = next(iter(timelines[group.session].at(inputs.machine_of(group.profile), at)), None)
        request.labels = inputs.labels_of(group.labels, group.session, group.profile, request.agent)
        requests.append(_with_session(request, inputs, lineage))
    return sorted(requests, key=order_of_requests)


def _keep_growth(request: RequestUsage, before: RequestUsage) -> bool:
    """Reduce `request` to what it has gained, which is no request of its own. Returns whether that is anything."""
    names = ["cost_usd" if name == "recorded" else name for name in AMOUNTS]
    for name in names:
        if (now := getattr(request, name)) is not None:
            setattr(request, name, now - min(getattr(before, name) or 0, now))
    request.is_sum = True
    return any(getattr(request, name) for name in names)


def _with_session(request: RequestUsage, inputs: Inputs, lineage: Lineage) -> LiveRequest:
    top = lineage[-1]
    project = inputs.project_of(lineage)
    return LiveRequest(
        **asdict(request), harness=top.harness, top_session=top.id, title=top.fact("title"), project=project
    )
