"""Made-up quota for `--demo`. Handed to a host, these providers replace the installed ones of the same names."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from agentcode_usage import QuotaError, QuotaProvider, QuotaSource, Reading, Window, hookimpl

_HOUR = 3600
_WEEK = 7 * 24 * _HOUR


class DemoQuota:
    """A plugin with two providers that have room, one near its limit, and one that fails."""

    @hookimpl
    def quota(self) -> Iterator[QuotaProvider]:
        yield _provider("claude", "Claude", _comfortable)
        yield _provider("codex", "Codex", _nearly_spent)
        yield _provider("grok", "Grok", _expired)
        yield _provider("zai", "z.ai", _barely_used, id="opencode:zai")


def _provider(name: str, label: str, read: Callable[[datetime], Reading], id: str | None = None) -> QuotaProvider:
    source = QuotaSource("Sample data", lambda probe: read(probe.now), "program")
    return QuotaProvider(name=name, id=id, label=label, sources=[source], login=lambda: "demo")


def _comfortable(now: datetime) -> Reading:
    week_ends = now + timedelta(days=2, hours=19, minutes=30)
    windows = [
        Window(34, 5 * _HOUR, now + timedelta(hours=2, minutes=41)),
        Window(52, _WEEK, week_ends),
        Window(18, _WEEK, week_ends, "model-family", "Sonnet"),
    ]
    return Reading(windows, "max")


def _nearly_spent(now: datetime) -> Reading:
    session = Window(61, 5 * _HOUR, now + timedelta(hours=1, minutes=12))
    return Reading([session, Window(96, _WEEK, now + timedelta(days=1, hours=6, minutes=30))], "pro")


def _expired(now: datetime) -> Reading:
    raise QuotaError("login_expired")


def _barely_used(now: datetime) -> Reading:
    session = Window(3, 5 * _HOUR, now + timedelta(hours=3, minutes=55))
    return Reading([session, Window(11, _WEEK, now + timedelta(days=4, hours=2, minutes=30))], "lite")
