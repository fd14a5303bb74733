"""Where logins are found, on each system."""

import json
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from agentcode_usage import Environment, Json, Probe
from agentcode_usage.plugins import zai

from .test_reader import REPLY

OPENCODE, PI = ".local/share/opencode/auth.json", ".pi/agent/auth.json"


def store_credentials(machine, *rows, name="opencode.db", id="zai-coding-plan"):
    """OpenCode 2's table, with rows of `active` and `value`, oldest first."""
    path = machine.home / ".local/share/opencode" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE credential (id, integration_id, value, active, time_created)")
        for order, (active, value) in enumerate(rows):
            row = (order, id, json.dumps(value), active, order)
            db.execute("INSERT INTO credential VALUES (?, ?, ?, ?, ?)", row)
    return path


def key_sent(machine):
    machine.serve(REPLY)
    machine.read("zai")
    return machine.requests[0][1]["Authorization"] if machine.requests else None


def key(text):
    return {"type": "key", "key": text}


@pytest.mark.parametrize(
    ("rows", "sent"),
    [
        ([(1, key("active")), (0, key("unselected"))], "active"),
        ([(None, key("older")), (None, key("newer"))], "newer"),
        ([(0, key("former")), (1, {"type": "external"})], None),
        ([], "version-1"),
    ],
)
def test_opencode_2s_selected_login_comes_before_version_1s(machine, rows, sent):
    machine.log_in("zai", token="version-1")
    store_credentials(machine, *rows)
    assert key_sent(machine) == sent


@pytest.mark.parametrize(("name", "variables"), [("opencode-dev.db", {}), ("a #?%.db", {"OPENCODE_DB": "a #?%.db"})])
def test_opencodes_database_may_have_another_name(machine, name, variables):
    machine.variables |= variables
    store_credentials(machine, (1, key("found")), name=name)
    assert key_sent(machine) == "found"


def test_a_damaged_store_is_named_only_if_no_other_has_a_login(machine):
    store_credentials(machine).write_text("no database" * 100)
    assert machine.read("zai").kind == "credentials_unreadable"
    machine.write(PI, {"zai": {"type": "api_key", "key": "from-pi"}})
    assert key_sent(machine) == "from-pi"


@pytest.mark.parametrize(("stored", "sent"), [("$MINE", "named"), ("MINE", "named"), ("!pass", None), ("$NO", None)])
def test_pis_key_may_name_a_variable_but_no_command_is_run(machine, stored, sent):
    machine.variables["MINE"] = "named"
    machine.write(PI, {"zai-coding-cn": {"type": "api_key", "key": stored}})
    assert key_sent(machine) == sent


@pytest.mark.parametrize(
    ("file", "name", "host"),
    [
        (PI, "zai", "api.z.ai"),
        (PI, "zai-coding-cn", "open.bigmodel.cn"),
        (OPENCODE, "zhipuai-coding-plan", "open.bigmodel.cn"),
        (None, "ZAI_CODING_CN_API_KEY", "open.bigmodel.cn"),
    ],
)
def test_a_key_goes_only_to_its_own_region(machine, file, name, host):
    hosts = []

    class Recorder(Probe, frozen=True):
        def get(self, url, headers):
            hosts.append(urlsplit(url).hostname)
            return Json(REPLY)

    if file:
        machine.write(file, {name: {"key": "k"}})
    else:
        machine.variables[name] = "k"
    environment = machine.host().environment
    [provider] = zai.quota(environment, {})
    provider.sources[0].read(Recorder(environment, machine.now, None, 0))
    assert hosts == [host]


def test_groks_login_may_lie_elsewhere_and_its_reply_may_have_the_older_form(machine):
    machine.variables["GROK_AUTH_PATH"] = str(machine.write("keys/grok.json", {"https://auth.x.ai::c": {"key": "t"}}))
    config = {"used": {"val": 750}, "monthlyLimit": {"val": 1000}, "billingPeriodEnd": "2027-02-01T00:00:00Z"}
    machine.serve({"config": config})
    found = machine.read("grok")
    assert (found.remaining_percent, found.tightest.resets_at.month) == (25, 2)


def test_claude_is_asked_not_to_read_its_transcripts(machine):
    asked = machine.home / "asked"
    machine.install("claude", f"print(input(), file=open({str(asked)!r}, 'w'), flush=True)")
    machine.read("claude")
    assert json.loads(asked.read_text())["request"] == {"subtype": "get_usage", "skip_behaviors": True}


@pytest.mark.parametrize(("platform", "cache"), [("win32", "AppData/Local"), ("darwin", "Library/Caches")])
def test_every_login_is_found_on_windows_and_macos(machine, platform, cache):
    config = Environment(machine.home, {}, platform=platform).config_file
    config.parent.mkdir(parents=True)
    config.write_text(machine.config)
    machine.install("security", "sys.exit(44)")
    machine.log_in("claude", "codex", "grok")
    store_credentials(machine, (1, key("k")))
    machine.serve(REPLY)

    assert [each.has_room for each in machine.host(platform=platform).quota.read().without_absent().providers] == [
        True
    ] * 4
    assert list((machine.home / cache).rglob("quota-v1/*.json"))
