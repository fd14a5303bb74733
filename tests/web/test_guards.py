import pytest

from agentcode_usage import InputError
from tests.web.sample import has_settings

KEY = "k" * 43
PAGES = ["/", "/usage.json", "/report", "/report.csv", "/session", "/quota", "/agents.json", "/settings", "/other"]


def test_no_page_opens_without_the_key_nor_with_an_agents_token(pages):
    client = pages(key=KEY)
    token = client.host.access.agents.add("worker", harness="alpha").token
    attempts = [
        {},
        {"headers": {"Authorization": f"Bearer {token}"}},
        {"headers": {"Cookie": f"agentcode-usage-8000={token}"}},
        *({"params": {"key": key}} for key in (token, "", "ü", KEY[:-1])),
    ]
    assert {client.get(page, **attempt).status_code for page in PAGES for attempt in attempts} == {401}
    assert client.post("/settings?plugin=alpha&state=off").status_code == 401


def test_the_key_becomes_a_cookie_and_leaves_the_address(pages):
    response = pages(key=KEY).get(f"/usage.json?days=7&key={KEY}")
    assert (str(response.url), response.status_code) == ("http://localhost:8000/usage.json?days=7", 200)
    assert response.history[0].headers["set-cookie"].endswith("HttpOnly; Path=/; SameSite=strict")


@pytest.mark.parametrize("key", ["", "secret"])
def test_a_weak_key_is_refused(pages, key):
    with pytest.raises(InputError, match="22 or more"):
        pages(key=key)


@pytest.mark.parametrize(
    "origin", [None, "null", "https://elsewhere.example", "http://localhost:3000", "http://127.0.0.1:8000"]
)
def test_a_change_from_any_other_origin_is_refused_also_behind_a_hosts_own_login(pages, origin):
    client = pages()
    del client.headers["Origin"]
    response = client.post("/settings?plugin=alpha&state=off", headers={"Origin": origin} if origin else {})
    assert (response.status_code, has_settings(client.host)) == (403, False)


def test_reading_changes_nothing(pages):
    client = pages()
    assert (client.get("/settings?plugin=alpha&state=off").status_code, has_settings(client.host)) == (400, False)


def test_a_foreign_host_name_is_refused(pages):
    assert pages().get("/", headers={"Host": "rebound.example:8000"}).status_code == 421


def test_a_file_that_is_not_there_is_no_server_error(pages):
    client = pages(key=KEY)
    assert [client.get(path).status_code for path in ("/static/none.css", "/static/%2e%2e/app.py")] == [404, 404]
    assert client.post("/static/icon.svg").status_code == 405


def test_every_answer_carries_the_policy(pages):
    client = pages()
    policies = {client.get(page).headers["content-security-policy"] for page in [*PAGES, "/static/icon.svg"]}
    [policy] = policies
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
