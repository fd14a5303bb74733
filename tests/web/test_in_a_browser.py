"""Real Chromium on a real `serve`. One module, since Playwright occupies this thread's event loop while it lives."""

import os
import shutil
import socket
import threading
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from agentcode_usage.base.text import dollars
from agentcode_usage.demo.histories import ClaudeSession, CodexSession, History, Shape
from agentcode_usage.web import PagesApp
from tests.server.fleet import LIST_TOOLS, Fleet, bearer

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")  # now, while there is a PATH
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
# These only save time. The features replace Playwright's own list, so nothing but loopback may be looked up.
FRUGAL = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument,"
    "PaintHolding,MediaRouter,OptimizationHints,Translate,BackForwardCache",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
MOUNTED_KEY = "m" * 43


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        (pytest.fail if "CI" in os.environ else pytest.skip)("the browser tests need `chromium` on the PATH")
    expect.set_options(timeout=20_000)
    variables = {"HOME": str(tmp_path_factory.mktemp("browser")), "PATH": os.defpath}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET + FRUGAL, env=variables)


@pytest.fixture(scope="module")
def fleet(browser, tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("fleet"))
    history = History(fleet.home, end=datetime.now(UTC), span=timedelta(days=5))
    for writer in (ClaudeSession, CodexSession):
        history.add(Shape(writers={writer: 1}, requests=6, subagents=1, forks=0, instructions=10, tool_output=10))
    with fleet.host, fleet.launch("serve") as server:
        fleet.link = server.stdout.readline().strip()
        fleet.address = fleet.link.partition("?")[0]
        yield fleet


@pytest.fixture(scope="module")
def mounted(fleet):
    """The link to a second server, in which an application has the pages under a prefix."""
    app = Starlette(routes=[Mount("/admin/costs", PagesApp(fleet.host, key=MOUNTED_KEY))])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/admin/costs/?key={MOUNTED_KEY}"
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def tab(browser):
    """Opening one costs more than most tests do."""
    return browser.new_page()


@pytest.fixture
def page(tab):
    """The tab, logged out. Fails the test if a script throws, or the policy blocks something."""
    tab.context.clear_cookies()
    tab.set_viewport_size({"width": 1000, "height": 600})
    faults = []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    yield tab
    assert not faults


@pytest.fixture
def without_scripts(page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Emulation.setScriptExecutionDisabled", {"value": True})
    yield
    devtools.send("Emulation.setScriptExecutionDisabled", {"value": False})


def enter(page, link):
    page.goto(link)
    expect(page.locator("#total-cost")).to_be_visible()


def test_filtering_and_opening_a_session(page, fleet):
    enter(page, fleet.link)
    assert page.url == fleet.address
    page.get_by_role("link", name="7 days").click()
    page.wait_for_url("**/?days=7")
    harness = page.get_by_role("combobox", name="Harness")
    harness.dispatch_event("pointerdown")  # picked with the pointer, it needs no button
    harness.select_option("claude")
    expect(page).to_have_url(f"{fleet.address}?days=7&harness=claude")
    [session] = fleet.host.sessions(harness="claude")
    expect(page.locator("#total-cost")).to_have_text(dollars(session.totals.cost_usd))

    page.get_by_role("link", name=session.title).click()
    expect(page.locator("#requests tbody tr")).to_have_count(len(session.requests))
    expect(page.locator("#subagents tbody tr")).to_have_count(1)


def test_a_newly_installed_domain_is_switched_on_by_keyboard_and_the_next_agent_gets_it(page, fleet):
    earlier = fleet.add(harness="goose")
    page.goto(fleet.link.replace("?", "settings?"))
    switch = page.get_by_role("switch", name="Workshop for goose")
    switch.press("Space")
    expect(switch).to_be_checked()
    expect(switch).to_be_focused()
    assert set(fleet.add(harness="goose").granted) - set(fleet.agents.get(earlier.name).domains) == {"workshop"}
    assert "workshop" not in fleet.add(harness="codex").granted


def test_revoking_by_keyboard_and_without_scripts_refuses_the_next_call(page, without_scripts, fleet):
    lead = fleet.add(["workshop"])
    child = fleet.add(["workshop"], under=lead)

    def status_of_a_call():
        headers = bearer(child) | {"Accept": "application/json, text/event-stream"}
        return httpx2.post(f"{fleet.address}mcp", json=LIST_TOOLS, headers=headers, verify=False).status_code

    page.goto(fleet.link.replace("?", "agents?"))
    page.get_by_role("button", name=f"Revoke {lead.name}…").press("Enter")
    assert status_of_a_call() == 200
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("rowheader", name=child.name)).to_contain_text("Revoked")
    assert status_of_a_call() == 401


def test_the_link_works_from_another_site_and_beside_a_second_server(page, fleet, mounted):
    page.goto(mounted.replace("127.0.0.1", "localhost").partition("/admin")[0])
    page.set_content(f'<a href="{fleet.link}">Open</a>')
    page.get_by_role("link").click()
    expect(page.locator("#total-cost")).to_be_visible()
    assert (page.url, page.evaluate("document.cookie")) == (fleet.address, "")

    enter(page, mounted)
    assert page.goto(fleet.address).status == 200


def test_under_a_prefix_every_page_loads_whole_and_fits_a_phone(page, fleet, mounted):
    fleet.add(["workshop"], name="a-long-name-" * 8, budget_usd=5, directory="/" + "deep/" * 30)
    page.set_viewport_size({"width": 400, "height": 800})
    answers = []
    page.on("response", lambda response: answers.append((response.status, response.url)))
    enter(page, mounted)
    for name in ("Table by session", "Quota", "Agents", "Settings", "Usage"):
        page.get_by_role("link", name=name, exact=True).first.click()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, name
    assert not [url for status, url in answers if status >= 400 or "/admin/costs/" not in url]


def test_an_open_tab_keeps_itself_current(page, fleet):
    page.clock.install()
    page.goto(fleet.link.replace("?", "agents?"))
    late = fleet.add()
    page.clock.fast_forward("01:05")
    expect(page.get_by_role("rowheader", name=late.name)).to_be_visible()
