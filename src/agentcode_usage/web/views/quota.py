"""Quota: what each login has left."""

from datetime import timedelta

from agentcode_usage import ProviderInfo, Snapshot
from agentcode_usage.web.background import Background
from agentcode_usage.web.visit import Content, Visit

_STANDS_IN = timedelta(minutes=1)
"""While a provider is asked again, a reading of up to this age keeps its place."""


def view(visit: Visit) -> Content:
    visit.accept()
    quota = visit.host.quota
    providers = [each for each in quota.providers() if each.enabled]
    failures = {each.name: each.error for each in providers if each.error}
    for name, error in (visit.host.plugins.failures() | failures).items():
        visit.errors[f"Plugin {name}"] = error
    snapshot, pending = (quota.read(), []) if visit.wants_json else _answers_so_far(visit, providers)
    if snapshot:
        scan = visit.live.scans.join(must_wait=visit.must_wait)
        if scan.done() and not scan.exception():  # the percentages do not wait for a long scan
            snapshot = quota.with_spending(snapshot, scan=False)
        visit.is_waiting |= not scan.done()
    return {"snapshot": snapshot, "_pending": pending}


def _answers_so_far(visit: Visit, providers: list[ProviderInfo]) -> tuple[Snapshot | None, list[ProviderInfo]]:
    """One snapshot of the providers that have answered, and the others."""
    readings = [visit.live.reading_of(each.name) for each in providers]
    runs = Background.join_all(readings, must_wait=visit.must_wait)
    answers, pending = [], []
    for provider, reading, run in zip(providers, readings, runs, strict=True):
        if run.done():
            answers.append(run.result())
            continue
        visit.is_waiting = True
        if reading.latest and visit.host.environment.now() - reading.latest.fetched_at < _STANDS_IN:
            answers.append(reading.latest)
        else:
            pending.append(provider)
    joined = {
        "providers": [row for each in answers for row in each.providers],
        "not_configured": [name for each in answers for name in each.not_configured],
    }
    return answers[0].model_copy(update=joined) if answers else None, pending
