import asyncio
import re
import shutil
import subprocess
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from genai_prices import Usage, calc_price
from hypothesis import given, strategies as st

from agentcode_usage import InputError, Session
from tests.history.logs import NOON, host_with, request

GIT = shutil.which("git")  # before each test empties PATH
KEYS = ("day", "week", "month", "harness", "model", "project", "agent", "session")
ZONES = ("UTC", "Asia/Kathmandu", "Pacific/Kiritimati", "America/St_Johns", "America/Havana", "Australia/Lord_Howe")
MODELS = ("claude-sonnet-4-5", "gpt-5.6-sol", "deepseek-chat", "claude-haiku-5-5", "qwen-made-up", None)
SUMS = ("requests", "input", "output", "cache_read", "cache_write", "recorded_usd", "estimated_usd")

INSTANTS = st.datetimes(datetime(2026, 8, 15), datetime(2026, 12, 5), timezones=st.just(UTC)).map(
    lambda at: at.replace(microsecond=0)
)
REQUESTS = st.lists(
    st.builds(
        request,
        key=st.uuids().map(str),
        at=INSTANTS,
        model=st.sampled_from(MODELS),
        input=st.sampled_from([0, 7, 100_000, 200_000, 200_001, 272_001]),
        output=st.integers(1, 9999),
        cache_read=st.sampled_from([0, 0, 1, 90_000]),
        cache_write=st.sampled_from([0, 0, 4000]),
        cost_usd=st.sampled_from([None, None, 0, 0.0123]),
    ),
    min_size=5,
    max_size=40,
    unique_by=lambda made: made.key,
)


def spread(requests):
    return [Session(f"s{n}", requests[n::3], directory=f"/srv/{n % 2}", agent=f"a{n}" if n else None) for n in range(3)]


@given(REQUESTS, st.sampled_from(ZONES), st.lists(st.sampled_from(KEYS), min_size=1, max_size=3), INSTANTS)
def test_every_grouping_sums_to_the_same_totals_in_any_zone(tmp_path_factory, requests, zone, by, since):
    host = host_with(*spread(requests), home=tmp_path_factory.mktemp("home"))
    since = min(since, requests[0].at)  # often an instant within a quarter-hour that holds a request
    report, plain = host.report(by, tz=zone, since=since), host.report((), since=since)
    assert report.totals == plain.totals
    for name in SUMS:
        assert sum(getattr(row, name) for row in report.rows) == getattr(plain.totals, name)
    days = Counter()
    for made in requests:
        days[made.at.astimezone(ZoneInfo(zone)).date().isoformat()] += made.output if made.at >= since else 0
    assert {row.day: row.output for row in host.report("day", tz=zone, since=since).rows} == +days


@given(REQUESTS)
def test_a_reports_estimate_equals_the_price_librarys_for_each_request(tmp_path_factory, requests):
    def price(made):
        usage = Usage(
            input_tokens=made.input + made.cache_read + made.cache_write,
            cache_read_tokens=made.cache_read,
            cache_write_tokens=made.cache_write,
            output_tokens=made.output,
        )
        return calc_price(usage, made.model, genai_request_timestamp=made.at).total_price

    host = host_with(*spread(requests), home=tmp_path_factory.mktemp("home"))
    theirs = sum(price(made) for made in requests if made.model in MODELS[:4] and not made.cost_usd)
    assert host.report().totals.estimated_usd == theirs
    assert sum(session.totals.estimated_usd for session in host.sessions()) == theirs


def test_a_tier_that_no_band_began_at_is_priced_request_by_request():
    sizes = (127_000, 128_000, 128_001)
    host = host_with(Session("s", [request(f"{n}", model="gemini-1.5-pro", input=n, output=0) for n in sizes]))
    assert host.report().totals.cost_usd == (Decimal("1.25") * 255_000 + Decimal("2.5") * 128_001) / 10**6


def test_recorded_and_estimated_cost_are_kept_apart_and_a_recorded_zero_is_none():
    totals = host_with(Session("s", [request("a", cost_usd=0.5), request("b", cost_usd=0)])).report().totals
    assert (totals.recorded_usd, totals.estimated_usd) == (Decimal("0.5"), Decimal("0.0045"))
    assert (totals.cost_usd, totals.partial) == (Decimal("0.5045"), False)


def test_an_unpriced_model_is_named_and_never_free(configure):
    session = Session("s", [request("a"), request("b", model="acme-large")])
    report = host_with(session).report("model")
    assert report.unpriced_models == ["acme-large"]
    assert [(row.cost_usd, row.partial) for row in report.rows] == [(Decimal("0.0045"), False), (None, True)]
    assert (report.totals.cost_usd, report.totals.output, report.totals.partial) == (Decimal("0.0045"), 200, True)
    configure("[prices.acme-large]\ninput = 1\noutput = 10")
    assert host_with().report().totals.cost_usd == Decimal("0.0065")


def test_an_unknown_count_stays_unknown():
    host = host_with(
        Session(
            "s", [request("a", output=None), request("b", input=None, output=None, cache_read=None, cache_write=None)]
        )
    )
    (session,) = host.sessions()
    assert {(r.input, r.output, r.cost_usd) for r in session.requests} == {
        (1000, None, Decimal("0.003")),
        (None, None, None),
    }
    assert (session.totals.incomplete_requests, session.totals.partial) == (2, True)
    assert host.report().totals == session.totals


def test_a_sum_is_not_priced_as_one_long_prompt():
    assert host_with(Session("s", [request(input=10**6, output=0, is_sum=True)])).report().totals.cost_usd == 3


def test_an_empty_history_costs_exactly_nothing():
    report = host_with().report()
    assert (report.rows, report.totals.cost_usd, report.totals.partial) == ([], 0, False)


@pytest.mark.parametrize(
    ("selection", "hours_ago"),
    [
        ({"since": "2026-12-15"}, [0, 1, 12]),
        ({"since": "20261215", "tz": "America/New_York"}, [0, 1]),
        ({"until": "2026-12-14"}, [13, 200]),
        ({"since": date(2026, 12, 14), "until": "yesterday"}, [13]),
        ({"since": "2026-12-15T11:00:00.001Z"}, [0]),
        ({"since": "2026-12-15 12:00", "tz": "Europe/Berlin"}, [0, 1]),
        ({"since": NOON - timedelta(hours=1), "until": NOON}, [1]),
        ({"since": "2026-12-15T11:59:59Z", "until": "2026-12-15T12:00:01Z"}, [0]),
        ({"since": "7d"}, [0, 1, 12, 13]),
        ({"since": "90m"}, [0, 1]),
        ({"since": "0001-01-01", "until": "9999-12-31"}, [0, 1, 12, 13, 200]),
    ],
)
def test_a_range_selects_requests_by_their_own_time(selection, hours_ago):
    requests = [request(f"{n}", NOON - timedelta(hours=n), output=2**i) for i, n in enumerate([0, 1, 12, 13, 200])]
    host = host_with(Session("s", requests), clock=lambda: NOON)
    assert host.report(**selection).totals.output == sum(r.output for r in requests if int(r.key) in hours_ago)


def test_weeks_begin_on_monday_and_days_follow_the_tz_variable(home):
    host = host_with(
        Session("s", [request(at=datetime(2026, 11, 30, 3, tzinfo=UTC))]), home=home, env={"TZ": "US/Pacific"}
    )
    (row,) = host.report("day,week,month").rows
    assert (row.day, row.week, row.month) == ("2026-11-29", "2026-11-23", "2026-11")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "colour"}, "cannot group by 'colour'; try day,model"),
        ({"since": "01/02/2026"}, "try 2027-01-31"),
        ({"until": "2026-02-30"}, "try 2027-01-31"),
        ({"since": "6M"}, "try 2027-01-31"),
        ({"tz": "../../etc/passwd"}, "try Europe/Berlin"),
        ({"tz": "Europe"}, "try Europe/Berlin"),
        ({"since": "2026-02-02", "until": "2026-02-01"}, "is empty"),
        ({"harness": "acmee"}, "there is no harness 'acmee'; try one of acme"),
    ],
)
def test_a_wrong_argument_is_refused_with_an_example(arguments, message):
    with pytest.raises(InputError, match=message):
        host_with().report(**arguments)


def test_filters_narrow_a_report_and_a_list_of_sessions():
    host = host_with(*spread([request(f"{n}", output=2**n, model=MODELS[n % 2]) for n in range(6)]))
    for selection, output, ids in [
        ({"agent": ["a1", "a2"]}, 54, {"s1", "s2"}),
        ({"project": "/srv/0/"}, 45, {"s0", "s2"}),
        ({"session": "s1", "model": MODELS[0]}, 16, {"s1"}),
        ({"agent": "a1", "session": "s2"}, 0, set()),
    ]:
        assert host.report(**selection).totals.output == output
        assert {session.id for session in host.sessions(**selection)} == ids


def test_a_sessions_row_has_the_quarter_hour_of_its_latest_request_in_the_range():
    minute = timedelta(minutes=1)
    host = host_with(
        Session("top", [request("a", NOON - 600 * minute), request("b", NOON + 20 * minute, model="gpt-5.5")]),
        Session("child", [request("c", NOON + 50 * minute)], parent="top"),
    )
    for selection, minutes in [
        ({}, 45),
        ({"until": NOON + 22 * minute}, 15),
        ({"until": NOON}, -600),
        ({"model": "gpt-5.5"}, 15),
    ]:
        assert [row.last_at for row in host.report("session", **selection).rows] == [NOON + minutes * minute]
    assert [row.last_at for row in host.report("harness").rows] == [None]


def test_sessions_come_whole_and_latest_first():
    day = timedelta(days=1)
    host = host_with(
        Session("long", [request("old", NOON - 9 * day)], last_at=NOON, channel="c", thread="t", title=" Hi\nthere"),
        Session("child", [request("new", NOON + day)], parent="long"),
        Session("idle", [request("idle", NOON - 5 * day)]),
        Session("silent", started_at=NOON, last_at=NOON),
    )
    long, silent = host.sessions(since=NOON)
    assert (long.id, long.title, long.channel, long.thread, silent.requests) == ("long", "Hi", "c", "t", [])
    assert (long.started_at, long.last_at) == (NOON - 9 * day, NOON + day)
    assert [made.session for made in long.requests] == ["long", "child"]


def test_a_revision_follows_usage_and_not_prices(configure):
    def revision(*requests):
        return host_with(Session("s", list(requests))).sessions()[0].revision

    first = revision(request("a"))
    assert re.fullmatch("[0-9a-f]{64}", first)
    configure("[prices.claude-sonnet-4-5]\ninput = 99")
    assert revision() == first != revision(request("b"))


def test_sessions_that_name_each_other_as_parent_hang_nothing():
    host = host_with(Session("a", [request("a")], parent="b"), Session("b", [request("b")], parent="a"))
    assert sum(row.requests for row in host.report("session").rows) == 2


@pytest.mark.skipif(not GIT, reason="needs git")
def test_worktrees_and_subfolders_count_into_their_repository_also_once_removed(home):
    shop, worktree = home / "shop", home / "trees/fix"
    (shop / "src").mkdir(parents=True)
    (home / ".git").mkdir()
    for command in (["init"], ["commit", "--allow-empty", "-m", "Start"], ["worktree", "add", worktree]):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run([GIT, *identity, "-C", shop, *command], check=True, capture_output=True)
    folders = [shop, shop / "src", worktree, home / "notes"]
    sessions = [Session(f"s{n}", [request(f"{n}")], directory=str(folder)) for n, folder in enumerate(folders)]
    for _ in range(2):
        host = host_with(*sessions)
        assert {row.project: row.requests for row in host.report("project").rows} == {str(shop): 3, str(folders[3]): 1}
        assert host.sessions(session="s2")[0].directory == str(worktree)
        shutil.rmtree(worktree, ignore_errors=True)


def test_the_async_twins_give_the_same():
    host = host_with(Session("s", [request()]))

    async def both():
        return await asyncio.gather(host.areport("model"), host.asessions(), asyncio.to_thread(host.report, "model"))

    report, sessions, threaded = asyncio.run(both())
    assert report == threaded == host.report("model")
    assert sessions == host.sessions() != []
