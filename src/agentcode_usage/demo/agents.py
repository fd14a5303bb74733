"""Made-up agents for `--demo`, at work in the sample projects."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from agentcode_usage import Host, RefusedError

_BOTH = ["usage", "spend"]
_AGENTS: list[tuple[str, str, str, dict[str, Any]]] = [
    ("lead", "claude", "storefront", {"domains": _BOTH, "budget_usd": 120}),
    ("billing", "claude", "billing-api", {"parent": "lead", "domains": ["spend"], "budget_usd": 30, "max_uses": 500}),
    ("billing-tests", "codex", "billing-api", {"parent": "billing", "domains": _BOTH}),
    ("pipeline", "claude", "data-pipeline", {"parent": "lead", "domains": _BOTH, "budget_usd": 25}),
    ("reviewer", "codex", "storefront", {"parent": "lead", "domains": ["usage"], "expires": timedelta(days=63.3)}),
    ("mobile", "goose", "mobile-app", {"domains": _BOTH, "budget_usd": 60}),
    ("mobile-qa", "codex", "mobile-app", {"parent": "mobile", "domains": ["usage"], "max_uses": 50}),
    ("ci-upgrade", "codex", "infra", {"domains": ["usage"], "budget_usd": 10}),
]
_CALLS = [
    (2900, "ci-upgrade", "usage"),  # minutes ago; by then it has been revoked
    (310, "mobile-qa", "usage"),
    (95, "billing", "spend"),
    (64, "billing-tests", "usage"),  # the domain that it was not given
    (63, "billing-tests", "spend"),
    (7, "lead", "usage"),
]


def add_agents(home: Path, now: datetime) -> None:
    """Through a host whose clock is turned back, since an agent owns only the sessions begun while it lives."""
    then = now - timedelta(days=61)
    with Host(home=home, clock=lambda: then) as host:
        access = host.access
        access.budgets.meter = None  # nothing had been spent yet
        callers = {}
        for name, harness, project, grant in _AGENTS:
            callers[name] = access.agents.add(name, harness=harness, directory=f"/home/dev/{project}", **grant).caller
            then += timedelta(seconds=47)
        then = now - timedelta(days=2, hours=3)
        access.agents.revoke("ci-upgrade")
        for minutes_ago, name, domain in _CALLS:
            then = now - timedelta(minutes=minutes_ago)
            with suppress(RefusedError), access.gate.enter(callers[name], "tool", f"{domain}_read", domain=domain):
                pass
