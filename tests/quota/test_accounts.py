"""Several logins of one provider, each in a folder that `[accounts.NAME]` names."""

import json
from types import SimpleNamespace

import pytest

from agentcode_usage import InputError, LoginFolder, QuotaProvider, QuotaSource, Reading, Window, hookimpl, read_json

from .conftest import LOGINS
from .test_commands import invoke

ACCOUNT = '[accounts.{}]\nharness = "{}"\npath = "{}"\n'


def reply(used):
    return {
        "five_hour": {"utilization": used},
        "rate_limit": {"primary_window": {"used_percent": used}},
        "config": {"creditUsagePercent": used},
    }


def add_account(machine, provider, name="work", folder=None):
    """Its token is its name."""
    folder, (path, content) = folder or f".{provider}-{name}", LOGINS[provider]
    machine.write(f"{folder}/{path.partition('/')[2]}", content(name))
    machine.configure(ACCOUNT.format(name, provider, f"~/{folder}"))
    return machine.home / folder


def rows(machine, provider):
    return [(row.account, row.current, row.remaining_percent) for row in machine.host().quota.read(provider).providers]


@pytest.mark.parametrize(
    ("provider", "variable"), [("claude", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME"), ("grok", "GROK_HOME")]
)
def test_each_account_has_a_row_and_the_environments_login_comes_first(machine, provider, variable):
    add_account(machine, provider, "own", f".{provider}")
    work = add_account(machine, provider)
    machine.serve(reply(10), token="own")
    machine.serve(reply(70), token="work")

    assert rows(machine, provider) == [("own", True, 90), ("work", False, 30)]
    machine.variables[variable] = f"{work}/"
    assert rows(machine, provider) == [("work", True, 30), ("own", False, 90)]
    assert len(machine.requests) == 2


def test_one_accounts_back_off_does_not_hold_up_another(machine):
    machine.log_in("codex")
    add_account(machine, "codex")
    machine.serve(reply(10))
    machine.serve({}, 429, token="work")
    machine.read("codex")
    machine.serve(reply(20))

    assert machine.read("codex", after=60).remaining_percent == 80
    assert machine.read("codex", account="work").retry_after_seconds == 240
    assert [headers["Authorization"] for _, headers in machine.requests].count("Bearer work") == 1


def test_a_token_in_the_environment_is_not_taken_for_an_accounts_login(machine):
    add_account(machine, "claude", "own", ".claude")
    machine.variables["CLAUDE_CODE_OAUTH_TOKEN"] = "handed"
    machine.serve(reply(10), token="own")
    machine.serve(reply(99), token="handed")
    assert rows(machine, "claude") == [(None, True, 1), ("own", False, 90)]


def test_the_program_is_started_with_the_accounts_folder_and_with_none_for_the_usual_one(machine):
    machine.variables["CLAUDE_CONFIG_DIR"] = str(machine.home / "unnamed")
    add_account(machine, "claude", "own", ".claude")
    used = {str(add_account(machine, "claude")): 70, None: 10, machine.variables["CLAUDE_CONFIG_DIR"]: 50}
    machine.install(
        "claude",
        f"input(); limits = {{'five_hour': {{'utilization': {used}[os.environ.get('CLAUDE_CONFIG_DIR')]}}}}\n"
        "print(json.dumps({'type': 'control_response', 'response': {'response': {'rate_limits': limits}}}))",
    )
    assert rows(machine, "claude") == [(None, True, 50), ("own", False, 90), ("work", False, 30)]


def test_no_program_is_started_in_a_folder_that_does_not_exist(machine):
    machine.install("claude", "os.mkdir(os.environ['CLAUDE_CONFIG_DIR'])")
    machine.configure(ACCOUNT.format("work", "claude", "~/mistyped"))
    assert "Correct its `path`" in machine.read("claude", account="work").message
    assert not (machine.home / "mistyped").exists()


def test_guard_judges_one_login_and_asks_for_no_other(machine, monkeypatch):
    machine.log_in("codex")
    work = add_account(machine, "codex")
    machine.serve(reply(10))
    machine.serve(reply(100), token="work")

    assert (invoke("guard", "--provider", "codex").exit_code, len(machine.requests)) == (0, 1)
    assert invoke("guard", "--provider", "codex", "--account", "work").stdout.startswith("codex (work): no room.")
    monkeypatch.setenv("CODEX_HOME", str(work))
    assert invoke("guard", "--provider", "codex").exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("guard --provider codex --account wrok", "did you mean 'work'"),
        ("guard --provider claude --account work", "is for codex"),
        ("guard --agent lead --account work", "needs --provider"),
        ("quota --account wrok", "did you mean 'work'"),
    ],
)
def test_a_wrong_account_is_refused(machine, arguments, message):
    add_account(machine, "codex")
    done = invoke(*arguments.split())
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_the_command_names_the_account(machine):
    add_account(machine, "codex")
    machine.serve(reply(10))
    assert invoke("quota", "--account", "work").stdout.startswith("Codex, work  has room")
    snapshot = json.loads(invoke("quota", "--json").stdout)
    assert snapshot["choice"] == {"provider": "codex", "account": "work"}


@pytest.mark.parametrize("known_by", ["log", "environment", "name"])
def test_a_message_is_saved_for_the_account_that_sent_it(machine, known_by):
    work = add_account(machine, "claude")
    message = {"session_id": "s", "rate_limits": {"five_hour": {"used_percentage": 40}}}
    if known_by == "log":
        message["transcript_path"] = str(work / "projects/shop/s.jsonl")
    elif known_by == "environment":
        machine.variables["CLAUDE_CONFIG_DIR"] = str(work)

    machine.host().quota.receive(message, account="work" if known_by == "name" else None)

    machine.variables.pop("CLAUDE_CONFIG_DIR", None)
    assert rows(machine, "claude") == [(None, True, None), ("work", False, 60)]


def acme(folder):
    def quota(environment):
        def read(probe):
            return Reading([Window(read_json(folder.path_in(environment) / "used.json")["used"].number)])

        sources = [QuotaSource("API", read if folder else lambda probe: Reading([Window(1)]))]
        return QuotaProvider(name="acme", label="Acme", sources=sources, login=lambda: "same", login_folder=folder)

    return {"acme": SimpleNamespace(quota=hookimpl(quota))}


def test_another_packages_provider_has_accounts_through_the_hook(machine):
    machine.configure(ACCOUNT.format("work", "acme", "~/work"))
    machine.write(".acme/used.json", {"used": 10})
    machine.write("work/used.json", {"used": 70})
    quota = machine.host(plugins=acme(LoginFolder("ACME_HOME", "~/.acme"))).quota
    assert [(row.account, row.remaining_percent) for row in quota.read("acme").providers] == [(None, 90), ("work", 30)]


def test_a_provider_that_knows_no_folders_does_not_pass_its_login_off_as_an_accounts(machine):
    machine.configure(ACCOUNT.format("work", "acme", "~/work") + ACCOUNT.format("second", "pi", "~/pi"))
    quota = machine.host(plugins=acme(None)).quota
    found = quota.read_one("acme", account="work")
    assert (found.account, found.has_room, "cannot read the login" in found.message) == ("work", None, True)
    with pytest.raises(InputError, match="is for pi, and has no quota"):
        quota.read(account="second")
