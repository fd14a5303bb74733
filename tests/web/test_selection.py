"""One selection, which the form and every link carry along."""

import html
import re

import pytest
from markupsafe import escape

from agentcode_usage import Session
from tests.web.sample import MARKUP, Harness, spent


def link(client, url, text):
    pattern = rf'<a [^>]*href="([^"]*)"[^>]*>(?:(?!</a>).)*{re.escape(text)}(?:</span>)?</a>'
    return "/" + html.unescape(re.search(pattern, client.get(url).text)[1]).removeprefix("./")


@pytest.mark.parametrize(
    ("sent", "tidy"),
    [
        ("/?apply=1&days=7&since=&until=&harness=beta&tz=", "/?days=7&harness=beta"),
        ("/?apply=1&days=7&since=2027-01-10&until=&harness=beta", "/?since=2027-01-10&harness=beta"),
        ("/report?apply=1&by=model&by=day&by=", "/report?by=model%2Cday"),
    ],
)
def test_the_form_leads_to_a_tidy_address(pages, sent, tidy):
    response = pages().get(sent)
    assert (response.status_code, str(response.url)) == (200, f"http://localhost:8000{tidy}")


def test_a_range_that_ends_before_it_begins_keeps_the_form(pages):
    client = pages()
    client.get("/")
    page = client.get("/?since=2027-01-19&until=2027-01-02&harness=beta&tz=Asia/Tokyo")
    kept = ('value="2027-01-19"', 'value="2027-01-02"', '"beta" selected', 'value="alpha"', 'value="Asia/Tokyo" place')
    assert (page.status_code, [text for text in kept if text not in page.text]) == (400, [])


def test_a_session_shows_the_selected_part_and_leads_back(pages):
    client, start = pages(), "/?days=7&model=model-a&tz=UTC"
    session = link(client, start, f"</span>{escape(MARKUP)}")
    assert "$4.00 of its $9.50, in 1 request, is in your selection: the last 7 days, with" in client.words(session)
    assert link(client, session, "← Usage") == start


@pytest.mark.parametrize("by", ["hour", "day", "week", "month", "agent", "project,model", "provider,branch"])
def test_every_row_leads_to_its_own_figures(pages, by):
    client, url = pages(), f"/report?by={by}&since=2027-01-12&until=2027-01-20T13:00&tz=Asia/Kolkata"
    rows = client.get(url.replace("report", "report.json")).json()["rows"]
    links = re.findall(r'<tr>\s*<td class="(?:key|period)">\s*<a href="[^?]*([^"]*)"', client.get(url).text)
    behind = [client.get(f"/usage.json{html.unescape(each)}").json()["totals"] for each in links]
    assert rows
    assert [(each["requests"], each["cost_usd"]) for each in behind] == [(r["requests"], r["cost_usd"]) for r in rows]


def test_sessions_are_searched_and_sorted(pages):
    client = pages()

    def ids(query):
        return [each["session"][:4] for each in client.get(f"/sessions.json?{query}").json()["sessions"]]

    assert [ids(""), ids("sort=-cost"), ids("q=SHOP+beta&sort=last"), ids("days=1")] == [
        ["two", "bots", "old"],
        ["old", "bots", "two"],
        ["old", "two"],
        ["two"],
    ]
    assert "1 of 3 sessions" in client.words("/sessions?q=old")
    assert "Sort must be one of" in client.words("/sessions?sort=colour", 400)


def test_a_session_shows_the_start_of_its_id_and_its_last_day(pages):
    client = pages()
    for url in ("/sessions", "/report?by=session"):
        assert '<span class="id">bots/tri</span>' in client.get(url).text
    days = [each["last_day"] for each in client.get("/sessions.json?tz=UTC").json()["sessions"]]
    assert days == ["2027-01-20", "2027-01-19", "2026-12-31"]


def test_an_agent_that_spent_nothing_itself_is_no_choice(pages):
    client = pages()
    client.host.access.agents.add("lead", harness="beta")
    client.host.access.agents.add("worker", harness="beta", parent="lead", session="two")
    assert client.get("/usage.json?agent=worker").json()["choices"]["agent"] == ["Ada", "worker"]


def test_the_biggest_consumer_stays_in_the_lists_without_a_price(pages):
    priced = [Session(f"s{n}", [spent(f"r{n}", 0, 1, f"model-{n}")]) for n in range(12)]
    giant = Session("giant", [spent("g", 0, model="mystery", input=10**8)], "The giant")
    words = pages({"alpha": Harness(*priced, giant)}).words("/")
    assert all(text in words for text in ("mystery 1 100.0M — —", "giant The giant"))
    assert "USD: agentcode-usage prices set mystery --input USD --output USD" in words
