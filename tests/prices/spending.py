"""Prices as a report shows them."""

from datetime import UTC, datetime
from itertools import count
from types import SimpleNamespace

from agentcode_usage import Host, Request, Session, hookimpl

NOW = datetime(2026, 12, 15, 12, tzinfo=UTC)
_runs = count()


def request(model, provider=None, mode=None, region=None, *, at=NOW, input=1000, output=100, **counts):
    return Request("", at, model, input, output, provider=provider, mode=mode, region=region, **counts)


def host_that_spent(requests, **options):
    """A new run in the test's home. Each request has its own session, whose id is its position."""
    harness = f"acme{next(_runs)}"  # the home's ledger also holds the test's earlier runs
    sessions = [Session(str(position), [made]) for position, made in enumerate(requests)]
    for session in sessions:
        session.requests[0].key = session.id
    plugin = SimpleNamespace(usage=hookimpl(lambda: sessions))
    return Host(plugins={harness: plugin}, entry_points=False, **options), harness


def spend(requests, **options):
    """The report's row for each request, in their order."""
    host, harness = host_that_spent(requests, **options)
    with host:
        rows = host.report("session", harness=harness).rows
    assert len(rows) == len(requests)
    return sorted(rows, key=lambda row: int(row.session))
