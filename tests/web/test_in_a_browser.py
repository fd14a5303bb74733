"""Real browsers on a real `serve`. One module, since Playwright occupies this thread's event loop while it lives."""

import os
import re
import shutil
import socket
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

from agentcode_usage.base.text import dollars
from agentcode_usage.demo.histories import ClaudeSession, CodexSession, History, Shape
from agentcode_usage.web import PagesApp
from tests.server.fleet import LIST_TOOLS, Fleet, bearer
from tests.web.firefox import eventually, launched

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")  # now, while there is a PATH
FIREFOX = shutil.which("firefox-esr")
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


def require(program, name):
    if not program:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"the browser tests need `{name}` on the PATH")


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    return {"HOME": str(tmp_path_factory.mktemp("browser")), "PATH": os.defpath}


@pytest.fixture(scope="module")
def browser(variables):
    require(CHROMIUM, "chromium")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET + FRUGAL, env=variables)


@pytest.fixture
def firefox(variables, tmp_path):
    require(FIREFOX, "firefox-esr")
    with launched(FIREFOX, tmp_path, variables) as firefox:
        yield firefox


@pytest.fixture(scope="module")
def fleet(browser, tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("fleet"))
    history = History(fleet.home, end=datetime.now(UTC), span=timedelta(days=5))
    for writer in (ClaudeSession, CodexSession):
        history.add(Shape(writers={writer: 1}, requests=6, subagents=1, forks=0, instructions=10, tool_output=10))
    with fleet.host, fleet.launch("serve") as server:
        fleet.history = history
        fleet.link = server.stdout.readline().strip()
        fleet.address = fleet.link.partition("?")[0]
        yield fleet


@pytest.fixture(scope="module")
def second_server(fleet):
    """An application that has the pages under a prefix, and also behind a proxy that removes its prefix."""
    pages = PagesApp(fleet.host, key=MOUNTED_KEY)

    async def proxy(scope, receive, send):
        await pages(scope | {"path": scope["path"].removeprefix("/proxied"), "root_path": ""}, receive, send)

    def show_secrets(request):
        return PlainTextResponse(f"Got: {request.headers.get('cookie', '')}{request.headers.get('referer', '')}")

    app = Starlette(routes=[Mount("/admin/costs", pages), Mount("/proxied", proxy), Route("/", show_secrets)])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with closing(pages), socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def mounted(second_server):
    return f"{second_server}/admin/costs/?key={MOUNTED_KEY}"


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
    tab.goto("about:blank")  # or this test's page would go on asking its server during the next test
    assert not faults


@pytest.fixture
def without_scripts(page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Emulation.setScriptExecutionDisabled", {"value": True})
    yield
    devtools.send("Emulation.setScriptExecutionDisabled", {"value": False})


def cost(fleet, **selection):
    return dollars(fleet.host.report((), **selection).totals.cost_usd)


def log_more(fleet):
    fleet.history.add(Shape(writers={CodexSession: 1}, requests=3, forks=0), end=datetime.now(UTC))


def enter(page, link):
    page.goto(link)
    expect(page.locator("#total-cost")).to_be_visible()


def test_filtering_and_opening_a_session(page, fleet):
    enter(page, fleet.link)
    folder = page.url
    assert re.fullmatch(f"{fleet.address}[0-9a-f]{{24}}/", folder)
    page.get_by_role("link", name="7 days").click()
    page.wait_for_url("**/?days=7")
    harness = page.get_by_role("combobox", name="Harness")
    harness.dispatch_event("pointerdown")  # picked with the pointer, it needs no button
    harness.select_option("claude")
    expect(page).to_have_url(f"{folder}?days=7&harness=claude")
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

    page.evaluate("sent = 0; addEventListener('submit', () => sent++)")
    switch.dblclick()
    expect(switch).not_to_be_checked()
    assert page.evaluate("sent") == 1


def test_revoking_by_keyboard_and_without_scripts_refuses_the_next_call(page, without_scripts, fleet):
    lead = fleet.add(["workshop"])
    child = fleet.add(["workshop"], under=lead)

    def status_of_a_call():
        headers = bearer(child) | {"Accept": "application/json, text/event-stream"}
        return httpx2.post(f"{fleet.address}mcp", json=LIST_TOOLS, headers=headers, verify=False).status_code

    page.goto(fleet.link.replace("?", "agents?"))
    page.get_by_role("button", name=f"Revoke {lead.name}…").press("Enter")
    assert status_of_a_call() == 200
    expect(page.locator(":popover-open")).to_contain_text(f"its 1 live descendant: {child.name}.")
    for key in ("Space", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#outcome")).to_have_text(f"Revoked {lead.name} and 1 descendant.")
    expect(page.get_by_role("rowheader", name=child.name)).to_contain_text("Revoked")
    assert status_of_a_call() == 401


def test_the_link_works_from_another_site_and_beside_a_second_server(page, fleet, mounted):
    page.goto(mounted.replace("127.0.0.1", "localhost").partition("/admin")[0])
    page.set_content(f'<a href="{fleet.link}">Open</a>')
    page.get_by_role("link").click()
    expect(page.locator("#total-cost")).to_be_visible()
    folder = page.url
    assert ("key" in folder, page.evaluate("document.cookie")) == (False, "")

    enter(page, mounted)
    assert page.goto(folder).status == 200


def test_under_a_prefix_every_page_loads_whole_and_fits_a_phone(page, fleet, mounted):
    fleet.add(["workshop"], name="a-long-name-" * 8, budget_usd=5, directory="/" + "deep/" * 30)
    page.set_viewport_size({"width": 400, "height": 800})
    answers = []
    page.on("response", lambda response: answers.append((response.status, response.url)))
    enter(page, mounted)
    for name in ("Table by session", "Sessions", "Quota", "Agents", "Settings", "Usage"):
        page.get_by_role("link", name=name, exact=True).first.click()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, name
    # The browser may fetch the icon of an earlier test's page late, from that test's server.
    own = [(status, url) for status, url in answers if not url.startswith(fleet.address)]
    assert own
    assert not [url for status, url in own if status >= 400 or "/admin/costs/" not in url]


def test_behind_a_proxy_a_double_click_revokes_nothing_and_a_stale_page_says_so(page, fleet, second_server):
    agent = fleet.add(budget_usd=1, in_process=True)
    page.goto(f"{second_server}/proxied/agents?key={MOUNTED_KEY}")
    page.evaluate("const wait = setTimeout; window.setTimeout = (run, ms) => wait(run, ms === 2000 ? 200 : ms); 0")
    page.route("**/version", lambda route: route.abort())
    expect(page.locator("#out-of-date")).to_contain_text("This page is out of date")
    page.get_by_role("button", name=f"Revoke {agent.name}…").click()
    confirm = page.locator(":popover-open .danger")
    confirm.dblclick()
    assert fleet.agents.get(agent.name).state == "live"

    fleet.agents.revoke(agent.name)
    page.get_by_role("checkbox").check()
    confirm.click()
    expect(page.locator("#outcome")).to_contain_text("had already ended")
    page.unroute("**/version")
    expect(page.locator("#out-of-date")).to_be_hidden()


def test_ordinary_browsing_while_requests_arrive(page, fleet, second_server):
    total, harness = page.locator("#total-cost"), page.get_by_role("combobox", name="Harness")

    enter(page, fleet.link)
    since = str(fleet.host.calendar().today - timedelta(20))
    page.locator("#since").fill(since)
    harness.dispatch_event("pointerdown")
    harness.select_option("codex")
    expect(total).to_have_text(cost(fleet, harness="codex"))
    assert page.url.endswith(f"/?since={since}&harness=codex")
    page.reload()
    expect(harness).to_have_value("codex")
    page.evaluate("history.back()")
    expect(total).to_have_text(cost(fleet))
    expect(harness).to_have_value("")
    expect(page.locator("#since")).to_have_value("")

    zone = page.locator("#tz")
    zone.fill("Asia/Tok")
    page.evaluate("window.isSamePage = true; scrollTo(0, 120)")
    before = cost(fleet)
    log_more(fleet)
    expect(total).not_to_have_text(before)
    expect(total).to_have_text(cost(fleet))
    assert page.evaluate("[isSamePage, scrollY, document.activeElement.value]") == [True, 120, "Asia/Tok"]

    agent = fleet.add(budget_usd=0, in_process=True)
    page.get_by_role("link", name="Agents").click()
    row = page.locator(f"#agent-{agent.caller.id}")
    expect(row).to_contain_text("Blocked")
    row.get_by_role("button", name="Change it here").click()
    row.get_by_role("textbox", name="Session id").fill("mistyped")
    row.get_by_role("button", name="Link", exact=True).click()
    expect(page.locator("#outcome:popover-open")).to_contain_text("There is no session 'mistyped'")
    row.get_by_role("spinbutton").fill("7.5")
    late = fleet.add()
    expect(page.get_by_role("rowheader", name=late.name)).to_be_visible()
    row.get_by_role("button", name="Set budget").click()
    expect(row).to_contain_text("$7.50 left")

    page.evaluate("address => { location.href = address }", second_server)
    expect(page.locator("body")).to_have_text("Got:")


def test_ordinary_browsing_in_firefox(firefox, fleet, second_server):
    firefox.send("Navigate", url=fleet.link)
    firefox.wait_for_text("#total-cost", before := cost(fleet))
    firefox.act("ElementSendKeys", "[name=harness]", text="codex")
    firefox.act("ElementClick", "#selection button")
    firefox.wait_for_text("#total-cost", cost(fleet, harness="codex"))
    firefox.send("Back")
    firefox.wait_for_text("#total-cost", before)
    assert firefox.evaluate("$('[name=harness]').value") == ""
    firefox.act("ElementSendKeys", "[name=harness]", text="codex")
    firefox.send("Refresh")
    assert firefox.evaluate("$('[name=harness]').value") == ""

    firefox.act("ElementSendKeys", "#tz", text="Asia/Tok")
    log_more(fleet)
    eventually(lambda: firefox.evaluate("$('#total-cost').textContent") != before)
    assert firefox.evaluate("document.activeElement.value") == "Asia/Tok"

    agent = fleet.add()
    firefox.act("ElementClick", "nav [href=agents]")
    for css in ("[aria-label^=Revoke]", "[type=checkbox][required]", ".danger"):
        firefox.act("ElementClick", f"#agent-{agent.caller.id} {css}")
    firefox.wait_for_text("#outcome", f"Revoked {agent.name}.")
    firefox.send("Navigate", url=second_server)
    assert firefox.evaluate("document.body.textContent").strip() == "Got:"
