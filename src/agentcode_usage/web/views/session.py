"""One session, with its subagents and requests."""

from agentcode_usage.errors import InputError
from agentcode_usage.history.ledger.schema import COUNTS
from agentcode_usage.web.visit import Content, Visit


def view(visit: Visit) -> Content:
    # In the query, because an id can hold slashes.
    visit.accept("harness", "id", "tz", "page")
    harness, id = visit.query.get("harness"), visit.query.get("id")
    if not (harness and id):
        raise InputError("name a session by its harness and id")
    if not visit.catch_up():
        return {"session": None}
    found = visit.host.sessions(harness=harness, session=id, tz=visit.calendar.zone, scan=False)
    if not found:
        raise InputError(f"{harness} has no session {id!r}")
    # A request without counts has no cost either, though its model may have a price.
    unpriced = {
        request.model
        for request in found[0].requests
        if request.model and request.cost_usd is None and any(getattr(request, count) for count in COUNTS)
    }
    return {"session": found[0], "unpriced_models": sorted(unpriced)}
