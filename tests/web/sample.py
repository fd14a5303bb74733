"""A plugin with awkward sessions, for a host whose clock stands still."""

from datetime import UTC, datetime, timedelta

from agentcode_usage import Request, Session, hookimpl

NOW = datetime(2027, 1, 20, 12, tzinfo=UTC)
MARKUP = '<img src=x onerror="alert(1)">'
AWKWARD_ID = "bots/triage@17?a=b#c"


def spent(key, days_ago, usd=None, model="model-a", **more):
    counts = {"input": 1000, "output": 100} | more
    return Request(key, NOW - timedelta(days=days_ago), model, cost_usd=usd, **counts)


class Harness:
    def __init__(self, *sessions):
        self.sessions = sessions

    @hookimpl
    def usage(self):
        return self.sessions


def harnesses():
    """$7.50 in the last 7 days, $5 in the 7 before, and an unpriced request before that."""
    return {
        "alpha": Harness(
            Session(AWKWARD_ID, [spent("a", 1, 4), spent("b", 8, 5)], MARKUP, project=f"/work/{MARKUP}", agent="Ada"),
            Session("helper", [spent("c", 1, 0.5, "model-b")], "Look it up", parent=AWKWARD_ID),
        ),
        "beta": Harness(
            Session("two", [spent("d", 0, 3)], "=1+1", project="/work/shop"),
            Session("old", [spent("e", 20, model="mystery")], project="/work/shop"),
        ),
    }


def has_settings(host):
    """The store is made when the first switch is set."""
    return (host.environment.data_folder / "settings.db").exists()
