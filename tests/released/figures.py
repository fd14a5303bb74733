"""What a build says about its stores, as JSON values. A release saves these, and today's build must say the same.

Only documented calls are used. Estimates, projects and the wording of gaps are left out, since they may improve.
"""

import inspect
import json
from collections import Counter
from decimal import Decimal

COUNTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h", "web_searches")


def history(host):
    """It scans nothing. Reports are summed from other tables than sessions and exports are, so all three are asked."""
    sessions = host.sessions(scan=False)
    return {
        "reports": report(host, "harness", "day", "model"),
        "sessions": {
            f"{session.harness} {session.id}": _fields(session, "title", "directory", "channel", "thread")
            + _sums(session.totals)
            + sorted(subagent.id for subagent in session.subagents)
            for session in sessions
        },
        "requests": Counter(
            " ".join(map(str, _request(session.harness, request)))
            for session in sessions
            for request in session.requests
        ),
        "regions": Counter(filter(None, (json.loads(line).get("region") for line in _export_lines(host)))),
    }


def report(host, *by):
    return {" ".join(map(str, _fields(row, *by))): _sums(row) for row in host.report(by, scan=False).rows}


def sessions_with_gaps(host):
    return [session.id for session in host.sessions(scan=False) if session.gaps]


def agents(host):
    names = ("name", "harness", "parent_id", "state", "domains", "created_at", "expires_at", "ended_at")
    limits = ("max_uses", "uses", "uses_left", "depth", "budget_usd")
    return {
        agent.id: _fields(agent, *names, *limits)
        + [_fields(dropped, "domain", "reason") for dropped in agent.dropped]
        + [_fields(link, "session", "directory", "made_at", "made_by") for link in agent.links]
        for agent in host.access.agents.list()
    }


def spending(host):
    return {
        each.agent.id: [each.agent.name, _plain(each.own.recorded_usd), _plain(each.subtree.recorded_usd)]
        for each in host.spending(scan=False)
    }


def trail(host):
    names = ("at", "event", "agent", "agent_id", "decision_id", "kind", "domain", "target", "grant_id", "consumed")
    return [_fields(event, *names, "reason", "by", "granted") for event in host.access.trail.events()]


def _export_lines(host):
    # The first release always exported the machine's own ledger.
    options = {"local": True} if "local" in inspect.signature(host.history.export).parameters else {}
    return b"".join(host.history.export(**options)).splitlines()


def _request(harness, request):
    details = _fields(request, "session", "at", "model", "provider", "mode", *COUNTS, "is_sum", "is_lower_bound")
    return [harness, *details, _plain(request.cost_usd) if request.cost_source == "recorded" else None]


def _sums(sums):
    # A count that is wholly unknown was 0 in the first release.
    return [sums.requests, *(getattr(sums, name) or 0 for name in COUNTS), _plain(sums.recorded_usd)]


def _fields(value, *names):
    return [_plain(getattr(value, name)) for name in names]


def _plain(value):
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return json.loads(json.dumps(value, default=str))
