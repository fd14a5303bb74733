"""Quota: what each provider has left."""

from agentcode_usage.web.visit import Content, Visit


def view(visit: Visit) -> Content:
    visit.accept()
    reading = visit.quota.join(must_wait=visit.must_wait)
    visit.is_waiting = not reading.done()
    failures = {each.name: each.error for each in visit.host.quota.providers() if each.enabled and each.error}
    for name, error in (visit.host.plugins.failures() | failures).items():
        visit.errors[f"Plugin {name}"] = error
    if visit.is_waiting:
        return {"snapshot": None}
    snapshot, scan = reading.result(), visit.scans.join(must_wait=visit.must_wait)
    is_scanned = scan.done() and not scan.exception()  # the percentages do not wait for a long scan
    return {"snapshot": visit.host.quota.with_spending(snapshot, scan=False) if is_scanned else snapshot}
