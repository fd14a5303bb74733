"""A provider has room only by a reading that is current and is the present login's, and a refusal says why."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from agentcode_usage import Reading

from .test_commands import invoke
from .test_providers import token_count

HOUR = 3600


@pytest.fixture
def claude(machine):
    class Claude:
        """Claude Code's files and messages, with windows that are reset in two hours and in three days."""

        def __init__(self):
            machine.now = datetime.now(UTC).replace(microsecond=0)  # the commands use the real clock
            self.resets = {"five_hour": machine.now + timedelta(hours=2), "seven_day": machine.now + timedelta(3)}

        def usage(self, *percents):
            windows = zip(self.resets.items(), percents, strict=False)
            return {key: {"utilization": used, "resets_at": at.isoformat()} for (key, at), used in windows}

        def log_in(self, account, usage=None, age=0):
            cached = {"accountUuid": account, "fetchedAtMs": (machine.now.timestamp() - age) * 1000}
            state = {"cachedUsageUtilization": cached | {"utilization": usage}}
            machine.write(".claude.json", {"oauthAccount": {"accountUuid": account}, **state})

        def message(self, *percents, session="s1", shift=0, **more):
            windows = zip(self.resets.items(), percents, strict=False)
            limits = {key: {"used_percentage": n, "resets_at": at.timestamp() + shift} for (key, at), n in windows}
            return {"session_id": session, "model": {}, "rate_limits": limits, **more}

        def send(self, *percents, **options):
            machine.now += timedelta(seconds=1)
            return [window.percent for window in machine.host().quota.receive(self.message(*percents, **options))]

    return Claude()


@pytest.mark.parametrize("source", ["cache", "endpoint"])
def test_an_idle_session_does_not_bring_back_room_in_any_output(machine, claude, source):
    if source == "cache":
        claude.log_in("a", claude.usage(100, 20), age=60)
    else:
        machine.log_in("claude")
        machine.serve(claude.usage(100, 20))
        machine.read("claude")

    assert invoke("statusline", input=json.dumps(claude.message(50, 20))).stdout.startswith("5h 100%")
    assert "no room" in invoke("quota", "--provider", "claude").stdout
    assert invoke("guard", "--provider", "claude").exit_code == 1


@pytest.mark.parametrize(
    ("cached", "age", "given", "shift", "room", "percents"),
    [
        ((100, 20), 1200, (50, 20), 0, False, [100, 20]),  # an old reading is neither lowered nor freshened
        ((60, 20), 1200, (60, 20), 0, None, [60, 20]),
        ((60, 20), 60, (50, 21), 0, True, [60, 20]),
        ((60, 20.4), 60, (100, 20), 0, False, [100, 20.4]),  # the status line rounds
        ((60, 100), 1200, (70,), 0, False, [100, 70]),  # a full window that it leaves out still holds
        ((100, 20), 60, (5, 30), HOUR, False, [100, 20]),  # these windows are another account's
        ((60, 20), 1200, (70, 21), 0, True, [70, 21]),
    ],
)
def test_a_session_counts_only_where_it_shows_later_use(machine, claude, cached, age, given, shift, room, percents):
    claude.log_in("a", claude.usage(*cached), age)
    claude.send(*given, shift=shift)
    found = machine.read("claude")
    assert (found.has_room, [row.percent for row in found.rows]) == (room, percents)


def test_the_next_window_has_room_again(machine, claude):
    claude.log_in("a", claude.usage(100, 20))
    machine.now += timedelta(hours=3)
    claude.resets["five_hour"] += timedelta(hours=6)
    claude.send(1, 21)
    assert machine.read("claude").remaining_percent == 79


def test_a_new_sessions_figures_are_as_old_as_its_last_reply(machine, claude):
    replied = {"type": "assistant", "timestamp": (machine.now - timedelta(hours=1)).isoformat()}
    path = str(machine.write("transcript.jsonl", replied, {"type": "user", "text": "assistant"}))
    for _ in range(2):
        assert claude.send(50, transcript_path=path) == [50]
        assert machine.read("claude").has_room is None
    claude.send(51, transcript_path=path)
    assert machine.read("claude").has_room


@pytest.mark.parametrize(
    ("before", "after", "percent"), [("s1", "s1", 10), ("s1", "s1", 11), ("s1", "cleared", 10), (None, None, 11)]
)
def test_an_open_terminal_does_not_pass_for_the_next_account(machine, claude, before, after, percent):
    claude.log_in("a")
    claude.send(10, session=before)
    claude.log_in("b")
    claude.send(percent, session=after)
    assert machine.read("claude").kind == "no_data"

    claude.send(session=after)  # it is started again
    claude.send(70, session=after, shift=HOUR)
    assert machine.read("claude").remaining_percent == 30


def test_claudes_cache_serves_a_new_account_at_once_but_not_a_token_of_the_environment(machine, claude):
    claude.log_in("a", claude.usage(10))
    machine.read("claude")
    claude.log_in("b", claude.usage(70), age=60)
    assert machine.read("claude").remaining_percent == 30
    machine.variables["CLAUDE_CODE_OAUTH_TOKEN"] = "another"
    assert machine.read("claude").has_room is None


def test_claudes_cache_does_not_follow_a_user_into_another_organization(machine, claude):
    claude.log_in("a", claude.usage(10))
    assert machine.read("claude").has_room
    state = json.loads((machine.home / ".claude.json").read_text())
    machine.write(".claude.json", state | {"oauthAccount": {"accountUuid": "a", "organizationUuid": "work"}})
    assert machine.read("claude").kind == "no_data"


def test_a_renewed_token_keeps_what_was_received(machine, claude):
    claude.log_in("a")
    claude.send(100)
    machine.log_in("claude", token="renewed")
    assert claude.send(50, session="idle") == [100]


def log(machine, provider, *minutes_ago):
    """One session, which logs 10% used at each of these times."""
    times = [machine.now - timedelta(minutes=each) for each in minutes_ago]
    billing = {"msg": "billing: fetched credits config", "pid": 7, "ctx": {"config": {"creditUsagePercent": 10}}}
    if provider == "codex":
        machine.write(".codex/sessions/a.jsonl", *(token_count(at, 10) for at in times))
    else:
        machine.write(".grok/logs/unified.jsonl", *({"ts": at.isoformat(), **billing} for at in times))


@pytest.mark.parametrize("provider", ["codex", "grok"])
@pytest.mark.parametrize(("minutes_ago", "left"), [((7,), 1), ((7, 1), 1), ((3, 1), 90)])
def test_a_session_from_before_the_login_is_not_used_even_at_the_first_read(machine, provider, minutes_ago, left):
    machine.log_in(provider)
    logged_in_at = machine.now.timestamp() - 300
    os.utime(machine.home / f".{provider}/auth.json", (logged_in_at, logged_in_at))
    log(machine, provider, *minutes_ago)
    machine.serve({"rate_limit": {"primary_window": {"used_percent": 99}}, "config": {"creditUsagePercent": 99}})
    assert machine.read(provider).remaining_percent == left


@pytest.mark.parametrize("change", ["logout", "api key", "keyring"])
def test_codexs_logs_are_not_used_without_a_login_to_tie_them_to(machine, change):
    machine.log_in("codex")
    log(machine, "codex", 1)
    assert machine.read("codex").has_room
    if change == "logout":
        (machine.home / ".codex/auth.json").unlink()
    elif change == "api key":
        machine.write(".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": "k"})
    else:
        (machine.home / ".codex/config.toml").write_text('cli_auth_credentials_store = "keyring"')
    found = machine.read("codex", after=31)
    assert (found.status, found.last_reading) == ("error", None)


@pytest.mark.parametrize(("later_reset", "room"), [(0, False), (HOUR, True)])
def test_a_slow_codex_session_does_not_undo_a_full_window(machine, later_reset, room):
    for name, used, age, shift in (("a", 100, 60, 0), ("b", 98, 0, later_reset)):
        window = {"used_percent": used, "resets_at": machine.now.timestamp() + HOUR + shift}
        line = token_count(machine.now - timedelta(seconds=age), None, primary=window)
        machine.write(f".codex/sessions/{name}.jsonl", line)
    assert machine.read("codex").has_room is room


@pytest.mark.parametrize(("allowed", "status"), [(False, 1), (True, 0), (None, 0)])
def test_the_app_servers_verdict_counts(machine, allowed, status):
    limits = {"primary": {"usedPercent": 97}}
    machine.answer("codex", {"id": 2, "result": {"ordinaryUsageAllowed": allowed, "rateLimits": limits}})
    assert invoke("guard", "--provider", "codex").exit_code == status


def test_a_log_line_does_not_lift_the_providers_refusal(machine):
    machine.answer("codex", {"id": 2, "result": {"ordinaryUsageAllowed": False}})
    assert machine.read("codex").has_room is False
    log(machine, "codex", -1)
    assert machine.read("codex", after=90).has_room is False


def test_a_gateways_spending_limit_binds(machine):
    message = {"rate_limits": {"five_hour": {"used_percentage": 5}, "spend_limit": {"used_percentage": 104}}}
    assert "Spending limit 104%" in invoke("statusline", input=json.dumps(message)).stdout
    guard = invoke("guard", "--provider", "claude")
    assert (guard.exit_code, "spending limit is used up" in guard.stdout) == (1, True)


@pytest.mark.parametrize(("limit", "room"), [("overage", False), (None, False), ("seven_day_opus", True)])
def test_a_rejection_stops_all_work_unless_it_names_a_model(machine, claude, limit, room):
    claude.send(10)
    info = {"status": "rejected", "rateLimitType": limit}
    machine.host().quota.receive({"type": "rate_limit_event", "rate_limit_info": info})
    assert machine.read("claude").has_room is room


@pytest.mark.parametrize("windows", [{}, {"primary_window": {"used_percent": 5}}])
@pytest.mark.parametrize(
    ("limit", "account", "reason"),
    [
        ({"limit_reached": True}, {}, "a limit is reached"),
        ({}, {"spend_control": {"reached": True}}, "spending limit is reached"),
        ({}, {"rate_limit_reached_type": {"type": "workspace_owner_credits_depleted"}}, "credits are used up"),
    ],
)
def test_a_block_is_no_room_and_says_why_in_every_output(machine, windows, limit, account, reason):
    machine.log_in("codex")
    machine.serve({"rate_limit": limit | windows, **account})
    guard = invoke("guard", "--provider", "codex")
    [found] = json.loads(invoke("quota", "--provider", "codex", "--json").stdout)["providers"]

    assert (guard.exit_code, found["hasRoom"]) == (1, False)
    for text in (guard.stdout, found["reason"], invoke("quota", "--provider", "codex").stdout):
        assert reason in " ".join(text.split())


@pytest.mark.parametrize("source", ["endpoint", "program", "log"])
def test_unlimited_credits_need_no_subscription(machine, source):
    account = {"credits": {"unlimited": True}}
    if source == "endpoint":
        machine.log_in("codex")
        machine.serve(account)
    elif source == "program":
        machine.answer("codex", {"id": 2, "result": {"rateLimits": account}})
    else:
        machine.write(".codex/sessions/a.jsonl", token_count(machine.now, None, primary=None, **account))
    assert "unlimited credits" in machine.read("codex").message


@pytest.mark.parametrize("provider", ["claude", "codex", "grok", "zai"])
def test_a_plan_without_limits_is_not_told_to_get_a_subscription(machine, provider):
    machine.log_in(provider)
    machine.serve({"five_hour": None, "plan_type": "enterprise", "config": {}, "data": {}})
    found = machine.read(provider)
    assert (found.kind, "subscription" in found.message) == ("no_quota", False)


def test_a_plans_name_may_hold_a_year_a_size_or_a_word_that_ids_begin_with():
    names = ["Enterprise 2026", "Org Pro", "org_business", "edu_2027", "Team 2500", "Power User Plus", "Token Pack"]
    assert [Reading([], plan=name).plan for name in names] == names
    private = ["org-AbCdEf", "Org Pro org-abc", "user_2026", "key-process", "Pro 4821", "Pro 20261", "ab2026cd1"]
    assert [name for name in private if Reading([], plan=name).plan] == []
