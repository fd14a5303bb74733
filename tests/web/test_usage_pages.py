import csv
import html
import json
import re
import threading
from datetime import timedelta

import pytest

from agentcode_usage import Files, MemoryStore, Session, StoreError, hookimpl
from agentcode_usage.demo.histories import History, Shape
from tests.web.sample import AWKWARD_ID, MARKUP, Harness, harnesses, spent


@pytest.mark.parametrize(
    "filters",
    [
        {"since": "2026-06-01"},
        {"since": "2026-11-03", "until": "2026-11-25", "tz": "Asia/Kolkata", "harness": "claude"},
    ],
)
def test_every_figure_equals_the_commands_for_the_same_filters(pages, home, run, filters):
    history = History(home, span=timedelta(days=40))
    for _ in range(25):
        history.add(Shape(requests=5, instructions=10, tool_output=10))
    client = pages(entry_points=True)
    page = client.get("/usage.json", params=filters).json()
    options = [f"--{name}={value}" for name, value in filters.items()]
    printed = json.loads(run("report", "--json", "--by=model", *options).stdout)

    assert printed["totals"]["requests"]
    assert page["totals"] == printed["totals"]
    assert page["by"]["model"] == printed["rows"]
    assert client.get("/report.json", params=filters | {"by": "model"}).json().items() >= printed.items()
    assert f'id="total-cost">${printed["totals"]["cost_usd"]:,.2f}' in client.get("/", params=filters).text
    for by, rows in [(f"{page['period']},harness", page["timeline"]), ("project", page["by"]["project"])]:
        assert rows == client.get("/report.json", params=filters | {"by": by}).json()["rows"]


def test_a_week_is_compared_with_the_week_before(pages):
    words = pages().words("/?days=7")
    assert "Cost $7.50 up 50% $1.07 a day $5.00 before" in words
    assert "Ada alpha · model-a" in words


def test_an_unpriced_model_is_named_and_what_it_touches_is_marked(pages):
    words = pages().words("/")
    assert "No price for mystery" in words
    assert "Cost $12.50+ $0.42+ a day Tokens" in words
    assert "mystery 1 1.1K — —" in words


def test_a_failed_plugin_is_named_beside_the_rest(pages):
    class Broken:
        @hookimpl
        def usage(self):
            raise ValueError(MARKUP)

    client = pages(harnesses() | {"broken": Broken()})
    words = client.words("/?days=7")
    assert f"broken: its usage hook failed: ValueError: {MARKUP}" in words
    assert "Cost $7.50+" in words
    assert "Nothing was found in this selection" in client.words("/?since=2026-01-01&until=2026-01-02")


def test_a_count_that_is_unknown_is_never_shown_as_zero(pages):
    unknown = dict.fromkeys(("input", "output", "cache_read", "cache_write"))
    blank = Session("blank", [spent("a", 0, model="claude-sonnet-4-5", **unknown)])
    half = Session("half", [spent("b", 0, model="claude-haiku-4-5", output=None)])
    client = pages({"alpha": Harness(blank, half)})
    usage, table = client.words("/"), client.words("/report?by=model")
    assert "claude-haiku-4-5 1 1.0K + 100% <$0.01 + claude-sonnet-4-5 1 — — —" in usage
    assert "claude-sonnet-4-5 1 — — — — —" in table
    assert "may be higher. The logs lack final counts for 2 requests" in table

    session = client.words("/session?harness=alpha&id=blank")
    assert "Tokens — — input — output Cache hit rate — — read — written" in session
    assert "No price" not in session
    assert "1,000 — 0 0 $0.0010 +" in client.words("/session?harness=alpha&id=half")


def test_a_session_names_its_unpriced_model_and_its_links_reach_back_to_it(pages):
    client = pages({"alpha": Harness(Session("s", [spent("r", 90, model="mystery")], project="/work/shop"))})
    page = client.get("/session?harness=alpha&id=s&tz=Asia/Tokyo").text
    assert "No price for mystery" in page
    link = html.unescape(re.search(r'href="([^"]*)">/work/shop', page)[1])
    assert "tz=Asia%2FTokyo" in link
    assert "Sessions 1 1 request" in client.words(link)


def test_a_filter_offers_a_name_as_it_is_though_it_shows_it_harmless(pages):
    name = f"/work/\u202e{MARKUP}"
    client = pages({"alpha": Harness(Session("s", [spent("r", 0, 1)], project=name)), "beta": harnesses()["beta"]})
    options = re.findall(r'<option value="([^"]*)">([^<]*)', client.get("/").text)
    assert (name, f"/work/\ufffd{MARKUP}") in [tuple(map(html.unescape, option)) for option in options]


def test_an_older_history_of_costs_without_tokens_is_not_taken_for_none(pages):
    client = pages({"alpha": Harness(Session("s", [spent("r", 90, 5, input=None, output=None)]))})
    assert "Show all history" in client.words("/")


def test_harnesses_beyond_the_colours_are_drawn_as_other(pages):
    five = {f"h{usd}": Harness(Session("s", [spent("r", 0, usd)])) for usd in range(1, 6)}
    assert "Cost per day h3 h4 h5 Other Table" in pages(five).words("/")


@pytest.mark.parametrize(
    ("query", "period"), [("days=1", "day"), ("days=400", "week"), ("since=1970-01-01&until=9999-12-31", "month")]
)
def test_a_long_period_gets_wider_bars(pages, query, period):
    assert f"Cost per {period}" in pages().words(f"/?{query}")


def test_a_filter_keeps_the_other_choices_and_may_be_repeated(pages):
    client = pages()
    page = client.get("/usage.json?days=7&model=model-b&harness=").json()
    assert (page["totals"]["cost_usd"], page["choices"]["model"]) == (0.5, ["model-a", "model-b"])
    assert client.get("/?model=model-a&model=model-b").text.count(" selected>") == 2


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("/?since=soon", "'soon' is not a date"),
        ("/?days=0", "Days must be a number"),
        ("/?days=7&since=2027-01-01", "either days, or since and until"),
        ("/?tz=Mars", "not a time zone"),
        ("/?harnes=alpha", "no parameter 'harnes'"),
        ("/?harness=gamma", "no harness 'gamma'"),
        ("/report.csv?by=colour", "Cannot group by 'colour'"),
        ("/session?harness=beta&id=none", "no session 'none' of beta"),
    ],
)
def test_a_wrong_address_names_its_fault(pages, url, cause):
    assert cause in pages().words(url, 400)


def test_a_session_with_an_awkward_id_opens_from_its_link_and_its_text_stays_text(pages):
    client = pages()
    usage = client.get("/").text
    link = re.search(r'href="(session\?[^"]*)"', usage)[1].replace("&amp;", "&")
    words = client.words(f"/{link}")
    assert all(text in words for text in (AWKWARD_ID, MARKUP, "#1 Look it up", "model-b subagent #1", "$9.50"))
    assert "<img src=x" not in usage + client.get(f"/{link}").text + client.get("/report?by=session,project").text


def test_a_long_table_is_paged(pages):
    client = pages({"alpha": Harness(Session("s", [spent(f"r{n}", n / 1000, 1) for n in range(201)]))})
    assert client.words("/session?harness=alpha&id=s").rpartition("Requests Time")[2].count("$1.0000") == 200
    assert client.words("/session?harness=alpha&id=s&page=2").rpartition("Requests Time")[2].count("$1.0000") == 1


def test_csv_holds_the_selection_and_no_formula(pages):
    response = pages().get("/report.csv?by=session&days=7&harness=beta")
    [row] = csv.DictReader(response.content.decode("utf-8-sig").splitlines())
    assert (row["session"], row["title"], float(row["cost_usd"])) == ("two", "'=1+1", 3)
    assert response.headers["content-disposition"].endswith('"usage-session-beta-from-2027-01-14-to-2027-01-20.csv"')


def test_empty_pages_say_what_to_do(pages):
    assert "Where it looked Harness Place Found claude" in pages({}, entry_points=True).words("/")
    assert "Nothing was spent in this selection" in pages().words("/?since=2030-01-01")


def test_usage_is_shown_while_the_agents_store_is_down(pages):
    class Down(MemoryStore):
        def agents(self, name=None):
            raise StoreError("the store is down")

    words = pages(access_store=Down()).words("/?days=7")
    assert "Agents: the store is down" in words
    assert "Cost $7.50" in words


def test_a_slow_scan_runs_once_and_shows_its_progress_and_then_its_result(pages, home):
    reached, go_on, surveys = threading.Event(), threading.Event(), []

    def parse(path):
        if path.name == "small.log":
            reached.set()
            go_on.wait(20)
        yield Session(path.name, [spent(path.name, 0, 2)])

    class Slow:
        @hookimpl
        def usage(self):
            surveys.append(1)
            return Files(places=[home], names=["*.log"], parse=parse)

    (home / "large.log").write_bytes(bytes(6_000_000))
    (home / "small.log").write_bytes(bytes(2_000_000))
    client = pages({"slow": Slow()})
    del client.headers["Prefer"]
    assert "Reading logs" in client.words("/")
    assert reached.wait(20)
    assert "Reading logs: 75% of 8.0 MB" in client.words("/")
    go_on.set()
    while "Reading logs" in (words := client.words("/")):
        pass
    assert ("Cost $4.00" in words, len(surveys)) == (True, 1)
