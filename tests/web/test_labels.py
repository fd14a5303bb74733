"""The pages take any label."""

from datetime import timedelta

from agentcode_usage import Session
from agentcode_usage.demo.histories import ClaudeSession, History, Shape
from tests.history.logs import plugin, request
from tests.web.sample import NOW


def test_a_plugins_label_is_offered_grouped_and_filtered_by(pages):
    at = NOW - timedelta(hours=1)
    requests = [request("a", at, output=1, labels={"ticket": "<b>&=1"}), request("b", at, output=2)]
    client = pages({"acme": plugin(lambda: [Session("s", requests)])})
    assert 'href="report?days=30&amp;by=ticket"' in client.get("/").text
    table = client.get("/report?by=ticket").text
    assert '<a href="./?days=all&amp;where=ticket%3D%3Cb%3E%26%3D1">&lt;b&gt;&amp;=1</a>' in table
    assert client.get("/usage.json?where=ticket%3D%3Cb%3E%26%3D1").json()["totals"]["output"] == 1
    assert '<option value="ticket=" selected>None' in client.get("/?where=ticket=").text
    assert "By ticket Table CSV Ticket" in client.words("/?group=ticket")
    assert client.get("/report.csv?by=ticket&where=ticket=").text.splitlines()[1].startswith(",1,1000,2,")
    assert "did you mean 'ticket'?" in client.words("/report?by=tickets", 400)


def test_a_plan_whose_use_has_no_price_says_so_in_words(pages, home, configure):
    History(home).add(Shape(writers={ClaudeSession: 1}, requests=1, subagents=0, forks=0, instructions=10))
    for log in home.glob(".claude/projects/*/*.jsonl"):
        log.write_text(log.read_text().replace('"claude-', '"mystery-'))
    configure("[accounts.work]\nharness = 'claude'\npath = '~/.claude'\nmonthly_usd = 200\n")
    assert "would have cost an unknown amount at" in pages({}, entry_points=True).words("/?days=all")
