"""The property of every grouping, which is tested on both databases."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

from agentcode_usage import REPORT_KEYS, Files, Host, Session
from tests.history.logs import plugin, request

KEYS = (*REPORT_KEYS, "ticket")
LABELS = ("branch", "subagent", "skill", "effort", "entry", "pr", "channel", "thread", "ticket")
SUMS = ("requests", "input", "output", "cache_read", "cache_write", "recorded_usd", "estimated_usd")

# The clocks of Lord Howe go forward by half an hour, and those of St John's back by a whole one.
CHANGES = {
    "Australia/Lord_Howe": datetime(2026, 10, 3, 15, 30, tzinfo=UTC),
    "America/St_Johns": datetime(2026, 11, 1, 4, 30, tzinfo=UTC),
    "Asia/Kathmandu": datetime(2026, 11, 30, 18, 15, tzinfo=UTC),
}
_LABELS = st.dictionaries(st.sampled_from(LABELS), st.sampled_from(["a", "b", None]), max_size=5)
HISTORIES = st.fixed_dictionaries(
    {
        "zone": st.sampled_from(sorted(CHANGES)),
        "sessions": st.tuples(_LABELS, _LABELS, _LABELS, _LABELS),
        "requests": st.lists(st.tuples(st.integers(-200, 200), _LABELS), min_size=8, max_size=24),
        "by": st.lists(st.sampled_from(KEYS), min_size=2, max_size=3),
    }
)


def check_groupings(home, store, zone, sessions, requests, by):
    """Session 2 is a subagent of 1, and 1 of 0. Session 3 is the only one in the folder of an account."""
    made = [
        request(f"r{n}", CHANGES[zone] + timedelta(minutes=minutes), output=n + 1, labels=labels)
        for n, (minutes, labels) in enumerate(requests)
    ]
    logged = [
        Session(f"s{n}", made[n::4], parent=f"s{n - 1}" if n in (1, 2) else None, labels=labels)
        for n, labels in enumerate(sessions)
    ]
    logged.append(Session("without requests", labels={"ticket": "c"}))
    logs = {home / "usual/log": [*logged[:3], logged[4]], home / "work/log": logged[3:4]}
    config = home / ".config/agentcode-usage/config.toml"
    for path in (*logs, config):
        path.parent.mkdir(parents=True)
        path.touch()
    config.write_text('accounts.work = { harness = "acme", path = "~/work" }')
    source = Files(places=list(logs), parse=logs.get)
    since = sorted(each.at for each in made)[1]  # mostly within a quarter-hour

    def value(n, key):
        if key == "hour":
            return f"{made[n].at.astimezone(ZoneInfo(zone)):%Y-%m-%dT%H}:00"
        if key == "account":
            return "work" if n % 4 == 3 else None
        above = sessions[3:] if n % 4 == 3 else sessions[n % 4 :: -1]
        return next((labels[key] for labels in (made[n].labels, *above) if labels.get(key)), None)

    with Host(home=home, store=store, plugins={"acme": plugin(lambda: source)}, entry_points=False) as host:
        totals, options = host.report((), since=since).totals, {"since": since, "tz": zone, "scan": False}
        for keys in (by, "provider", "log_folder"):
            rows = host.report(keys, **options).rows
            assert [sum(getattr(row, name) for row in rows) for name in SUMS] == [getattr(totals, n) for n in SUMS]
        for key in ("hour", "account", *LABELS):
            expected = Counter()
            for n, each in enumerate(made):
                expected[value(n, key)] += each.output if each.at >= since else 0
            report = host.report(key, **options)
            assert report.totals == totals
            assert {getattr(row, key): row.output for row in report.rows} == +expected
        chosen = value(0, "ticket")
        assert host.report("session", where={"ticket": chosen}, scan=False).totals.output == sum(
            each.output for n, each in enumerate(made) if value(n, "ticket") == chosen
        )
