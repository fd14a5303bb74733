import base64
import hashlib
import json
import os
from datetime import timedelta

import pytest

from agentcode_usage import Environment

EXPIRED = "e30." + base64.urlsafe_b64encode(b'{"exp": 1700000000}').decode().rstrip("=") + ".x"
USAGE = {"five_hour": {"utilization": 40}}


def token_count(at, percent, **limit):
    limits = {"primary": {"used_percent": percent, "resets_in_seconds": 3600}, **limit}
    return {"timestamp": at.isoformat(), "type": "event_msg", "payload": {"type": "token_count", "rate_limits": limits}}


@pytest.mark.parametrize(
    ("provider", "path", "login", "kind"),
    [
        (
            "claude",
            ".claude/.credentials.json",
            {"claudeAiOauth": {"accessToken": "t", "expiresAt": 1}},
            "login_expired",
        ),
        ("claude", ".claude/.credentials.json", {"claudeAiOauth": {"accessToken": "t", "scopes": []}}, "missing_scope"),
        ("claude", ".claude/.credentials.json", {"mcpOAuth": {}}, "not_configured"),
        ("codex", ".codex/auth.json", {"tokens": {"access_token": EXPIRED}}, "login_expired"),
        ("codex", ".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": "k"}, "no_quota"),
        ("codex", ".codex/auth.json", {"tokens": {"access_token": "a\nb"}}, "credentials_unreadable"),
        ("grok", ".grok/auth.json", {"https://auth.x.ai::c": {"key": EXPIRED}}, "login_expired"),
        ("grok", ".grok/auth.json", {"https://auth.x.ai::c": {"key": "t", "principal_type": "Team"}}, "no_quota"),
        ("grok", ".grok/auth.json", {"padding": "x" * (2 << 20)}, "credentials_unreadable"),
        ("zai", ".local/share/opencode/auth.json", "no object", "credentials_unreadable"),
    ],
)
def test_nothing_is_sent_for_a_login_that_cannot_work(machine, provider, path, login, kind):
    machine.write(path, login)
    assert (machine.read(provider).kind, machine.requests) == (kind, [])


def test_claudes_token_is_not_sent_unless_the_user_asks_for_it(machine, configure):
    configure(f'[quota.claude]\nbase_url = "{machine.url}"')
    machine.log_in("claude")
    assert (machine.read("claude").kind, machine.requests) == ("no_data", [])


@pytest.mark.parametrize(
    ("body", "status", "kind"), [({}, 302, "provider_error"), ({"config": {"x": "x" * (1 << 20)}}, 200, "bad_reply")]
)
def test_neither_a_redirect_nor_a_huge_body_is_followed(machine, body, status, kind):
    machine.log_in("grok")
    machine.serve(body, status, {"Location": f"{machine.url}/elsewhere"})
    assert (machine.read("grok").kind, len(machine.requests)) == (kind, 1)


def test_zai_gets_the_bare_key_and_then_a_bearer_token_once(machine):
    machine.variables["ZAI_API_KEY"] = "k"
    machine.serve({"code": 1001, "success": False})
    assert machine.read("zai").kind == "auth_rejected"
    assert [headers["Authorization"] for _, headers in machine.requests] == ["k", "Bearer k"]


def test_on_macos_the_login_comes_from_the_keychain_item_of_its_folder(machine):
    folder = machine.variables["CLAUDE_CONFIG_DIR"] = str(machine.home / "work")
    service = f"Claude Code-credentials-{hashlib.sha256(folder.encode()).hexdigest()[:8]}"
    item = json.dumps({"claudeAiOauth": {"accessToken": "from-keychain"}})
    machine.install("security", f"print({item!r}) if {service!r} in sys.argv else sys.exit(44)")
    machine.serve(USAGE)
    config = Environment(machine.home, {}, platform="darwin").config_file
    config.parent.mkdir(parents=True)
    config.write_text(machine.host().environment.config_file.read_text())

    assert machine.host(platform="darwin").quota.read("claude").providers[0].has_room
    assert machine.requests[0][1]["Authorization"] == "Bearer from-keychain"


def test_an_old_stored_reading_gives_way_or_else_leaves_the_room_unknown(machine):
    machine.write(".codex/sessions/rollout.jsonl", token_count(machine.now, 20))
    assert machine.read("codex", after=900).has_room

    old = machine.read("codex", after=31)
    assert (old.age_seconds, old.stale, old.has_room, old.rows[0].percent) == (931, True, None, 20)
    assert machine.read("codex", after=3600).rows[0].percent is None

    machine.log_in("codex")
    machine.serve({"rate_limit": {"primary_window": {"used_percent": 70}}})
    assert machine.read("codex").remaining_percent == 30


def test_the_newest_rollout_reading_is_found_in_an_old_folder_behind_long_output(machine):
    side = token_count(machine.now, 0, limit_id="spark")
    earlier = machine.write(".codex/sessions/2027/a.jsonl", side, token_count(machine.now - timedelta(minutes=1), 20))
    os.utime(earlier, (1, 1))
    machine.write(".codex/sessions/2025/a.jsonl", token_count(machine.now, 55), {"output": "x" * (2 << 20)})
    assert [(row.name, row.percent) for row in machine.read("codex").rows] == [(None, 55), ("spark", 0)]


def test_a_program_runs_in_an_empty_folder_without_our_token_and_cannot_launch_itself_again(machine):
    machine.variables["AGENTCODE_TOKEN"] = "ours"
    log = machine.home / "launches"
    record = "json.dumps([sys.argv, dict(os.environ), os.listdir()])"
    machine.install("claude", f"print({record}, file=open({str(log)!r}, 'a'), flush=True)")
    machine.read("claude")

    arguments, variables, files = json.loads(log.read_text())
    assert {"--strict-mcp-config", '{"disableAllHooks": true}'} <= set(arguments)
    assert (files, "AGENTCODE_TOKEN" in variables) == ([], False)
    machine.variables = variables
    machine.read("claude", after=3600)
    assert len(log.read_text().splitlines()) == 1


def test_a_program_that_hangs_is_ended(machine):
    pid_file = machine.home / "pid"
    machine.install("codex", f"print(os.getpid(), file=open({str(pid_file)!r}, 'w'), flush=True); time.sleep(60)")
    assert machine.read("codex", deadline=1).kind == "network"
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid_file.read_text()), 0)


def test_an_idle_session_neither_lowers_nor_freshens_the_saved_reading(machine):
    def hand_over(percent):
        window = {"used_percentage": percent, "resets_at": 1_900_000_000}
        machine.host().quota.receive({"rate_limits": {"five_hour": window}})

    for percent, shown in ((50, 50), (30, 50), (60, 60)):
        hand_over(percent)
        assert machine.read("claude").rows[0].percent == shown
    machine.now += timedelta(minutes=20)
    hand_over(60)
    assert machine.read("claude").stale


@pytest.mark.parametrize(("reached", "room"), [(None, True), ("workspace_member_credits_depleted", False)])
def test_a_rollout_line_without_windows_counts_only_if_it_reports_a_block(machine, reached, room):
    earlier = token_count(machine.now - timedelta(minutes=1), 20)
    last = token_count(machine.now, None, primary=None, rate_limit_reached_type=reached)
    machine.write(".codex/sessions/a.jsonl", earlier, last)
    assert machine.read("codex").has_room is room


@pytest.mark.parametrize("provider", ["codex", "grok"])
def test_a_new_account_in_the_same_folder_never_sees_the_former_ones_log(machine, provider):
    def log_in(who, token):
        machine.write(".codex/auth.json", {"tokens": {"access_token": token, "account_id": who}})
        machine.write(".grok/auth.json", {"https://auth.x.ai::client": {"key": token, "email": who}})

    def log(percent, **limit):
        machine.write(f".codex/sessions/{percent}.jsonl", token_count(machine.now, percent, **limit))
        billing = {"msg": "billing: fetched credits config", "ctx": {"config": {"creditUsagePercent": percent}}}
        machine.write(".grok/logs/unified.jsonl", {"ts": machine.now.isoformat(), **billing})

    def shown():
        return [row.percent for row in machine.read(provider, after=31).rows]

    machine.serve({"rate_limit": {"primary_window": {"used_percent": 90}}, "config": {"creditUsagePercent": 90}})
    log_in("ann", "first")
    log(10)
    assert shown() == [10]
    log_in("ann", "renewed")
    assert shown() == [10]
    log(11, limit_id="spark")
    log_in("bob", "other")
    assert shown() == shown() == [90]
    log(91)
    assert shown() == [91]


def test_a_rejection_without_figures_leaves_no_room_until_its_reset(machine):
    resets_at = machine.now.timestamp() + 600
    idle = {"rate_limits": {"five_hour": {"used_percentage": 90, "resets_at": resets_at}}}
    info = {"status": "rejected", "rateLimitType": "five_hour", "resetsAt": resets_at}
    for message in (idle, {"type": "rate_limit_event", "rate_limit_info": info}, idle):
        machine.host().quota.receive(message)
    assert (machine.read("claude").has_room, machine.read("claude", after=601).has_room) == (False, None)


def test_a_grok_period_without_dates_or_a_percent_is_unknown_and_not_unmetered(machine):
    machine.log_in("grok")
    period = {"currentPeriod": {"type": "USAGE_PERIOD_TYPE_WEEKLY"}, "billingPeriodEnd": "2027-01-09T00:00:00Z"}
    machine.serve({"config": period})
    assert [(row.percent, row.resets_at.day) for row in machine.read("grok").rows] == [(None, 9)]
