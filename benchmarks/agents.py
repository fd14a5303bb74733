"""Agents for a generated home."""

from datetime import UTC, datetime

from agentcode_usage import Host
from benchmarks.homes import Home

AGENTS = 20
_BEFORE_ANY_HISTORY = datetime(2026, 1, 1, tzinfo=UTC)  # an agent owns only the requests that are made while it lives


def add_agents(home: Home) -> str:
    """A lead with a budget, and below it a worker for each harness of a project. Returns the lead's token."""
    places = sorted({(session.harness, session.plan.project) for session in home.history.sessions})
    with Host(home=home.path, clock=lambda: _BEFORE_ANY_HISTORY) as host:
        host.access.budgets.meter = None  # or adding an agent would read the logs
        add = host.access.agents.add
        lead = add("lead", harness="app", in_process=True, budget_usd=10**6, domains=["usage", "spend"])
        for number in range(AGENTS - 1):
            harness, project = places[number] if number < len(places) else ("claude", f"/srv/{number}")
            add(f"worker-{number}", harness=harness, directory=project, parent="lead")
    return lead.token
