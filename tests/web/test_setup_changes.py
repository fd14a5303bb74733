"""What the owner changes while the pages are being served."""

from contextlib import closing

from starlette.testclient import TestClient

from agentcode_usage import Domain, Host, Tool, hookimpl
from agentcode_usage.demo.histories import ClaudeSession, History, Shape
from agentcode_usage.demo.home import _DemoQuota
from agentcode_usage.web import PagesApp
from tests.web.conftest import OWN
from tests.web.firefox import eventually
from tests.web.sample import harnesses


class Tools:
    @hookimpl
    def mcp_domains(self, settings):
        def wipe() -> dict:
            """Delete every note."""
            return {}

        return Domain(id="notes", title=settings.get("title", "Notes"), tools=[Tool(wipe, destructive=True)])


def test_a_changed_configuration_applies_at_the_next_request(pages, configure):
    client = pages(harnesses() | {"demo": _DemoQuota(), "tools": Tools()})
    assert ("No price" in client.words("/"), "Grok" in client.words("/quota")) == (True, True)
    assert "wipe Destructive Delete every note." in client.words("/settings")
    version = client.get("/version").text
    configure(
        "[prices.mystery]\ninput = 1000\noutput = 0\n[quota.grok]\nenabled = false\n[plugins.tools]\ntitle = 'Memos'\n"
    )
    assert client.get("/version").text != version
    assert ("Cost $13.50 " in client.words("/"), "Grok" in client.words("/quota")) == (True, False)
    assert all(text in client.words("/settings") for text in ("Grok Off Locked", "Memos"))

    configure("[quota.grok\n")
    words = client.words("/quota")
    assert ("config.toml: The earlier settings still apply." in words, "Grok" in words) == (True, False)
    configure('machine = "renamed"\n')
    words = client.words("/quota")
    assert ("Restart the server to apply the change of machine" in words, "Grok" in words) == (True, True)


def test_a_new_plugin_asks_for_a_restart(pages, tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    client = pages({}, entry_points=True)
    assert "Restart" not in client.words("/agents")
    (metadata := site / "late-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: late\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[agentcode]\nlate = late\n")
    assert "Restart the server to load late." in client.words("/agents")


def test_a_plugin_whose_hook_fails_is_marked_in_its_own_row(pages):
    def fail():
        raise ValueError("boom")

    hooks = {
        hook: type("Broken", (), {hook: staticmethod(hookimpl(fail))})() for hook in ("usage", "quota", "mcp_domains")
    }
    rows = pages(harnesses() | hooks).get("/settings.json").json()["plugins"]
    assert {row["name"] for row in rows if "boom" in (row["error"] or "")} == hooks.keys()


def test_sample_data_says_so(home):
    with Host(entry_points=False) as host, closing(PagesApp(host, key=None, is_sample=True)) as app:
        assert "Sample data." in TestClient(app, base_url=OWN).get("/agents").text


def test_a_new_location_is_read_and_followed(pages, configure, tmp_path):
    def log():
        history.add(
            Shape(writers={ClaudeSession: 1}, requests=2, subagents=0, forks=0, instructions=10, tool_output=10)
        )

    def requests():
        return client.get("/report.json").json()["totals"]["requests"]

    history, client = History(tmp_path / "laptop"), pages({}, entry_points=True)
    log()
    assert (requests(), client.get("/version").status_code) == (0, 200)
    configure(f"[locations]\nclaude = '{tmp_path / 'laptop/.claude'}'\n")
    before = requests()
    assert before > 0
    client.get("/version")
    log()
    # Nothing here scans, so only the watch can store the new requests.
    eventually(lambda: client.get("/version") and client.host.report((), scan=False).totals.requests > before)
