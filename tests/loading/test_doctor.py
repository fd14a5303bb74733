"""`doctor` finds the lines of `config.toml` that have no effect, and says what to do about each problem."""

import json

import pytest
from click.testing import CliRunner

from agentcode_usage import Host
from agentcode_usage.cli.doctor import doctor
from tests.history.logs import Log

HOOK = "import agentcode_usage as a\n@a.hookimpl\n"


def problems():
    done = CliRunner().invoke(doctor, ["--json"], catch_exceptions=False)
    return json.loads(done.stdout)["problems"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[domains.usgae]\nclaude = true", "[domains.usgae] names no domain; did you mean 'usage'?"),
        ("[domains.usage]\nClaude = true", "`domains.usage.Claude` names no known harness; did you mean 'claude'?"),
        ("[domains.usage]\ngemini-cli = true", "did you mean 'gemini'?"),
        ("[domains.usage]\nenabled = true", "write a line `HARNESS = true`"),
        ("[plugins.claude]\nenable = false", "`plugins.claude.enable` does not switch the plugin on or off; did you"),
        ("[plugins.codex]\ndisabled = true", "did you mean 'enabled'?"),
        ("[plugins.codex]\ndirect = false", "`plugins.codex.direct` has no effect"),
        ("[locations]\nzai = '~'", "`locations.zai` has no effect"),
        ("[quota.codx]\nenabled = false", "did you mean 'codex'?"),
    ],
    ids=lambda value: value[:30],
)
def test_a_line_without_effect_is_a_problem_that_names_the_fix(configure, text, problem):
    configure(text)
    (found,) = problems()
    assert problem in found


def test_free_settings_own_harnesses_and_the_tables_of_plugins_that_are_off_are_no_problem(configure, install):
    install("acme_usage", HOOK + "def usage(settings): assert settings == {'team': 'core', 'enable': True}")
    Host().access.agents.add("worker", harness="claude-work")
    configure("""
        plugins.acme = { enabled = true, team = "core", enable = true }
        plugins.spend_domain.enabled = false
        domains.spend.claude = true
        domains.usage = { crew = true, claude-work = true, codex = false }
    """)
    assert problems() == []


def test_a_config_under_another_name_is_pointed_out(configure):
    path = configure("")
    path.rename(path.with_name("config.toml.txt"))
    assert problems() == [f"{path}.txt is not read; rename it to config.toml"]


def test_a_failing_hook_and_a_wrong_quota_setting_each_say_what_to_do(configure, install):
    install("acme_usage", HOOK + "def mcp_domains(): print('chatter'); 1 / 0")
    (found,) = problems()
    assert "ZeroDivisionError" in found
    assert "upgrade acme_usage, or run `agentcode-usage plugins --disable acme`" in found
    configure("plugins.acme.enabled = false\nquota.codex.base_url = 'http://proxy.example'")
    (found,) = problems()
    assert "must be an https URL" in found


def test_a_gap_comes_with_its_remedy(home):
    log = Log(home, "claude")
    log.write(log.answer(1), b"torn\n")
    (found,), (gap,) = problems(), Host().report().gaps
    assert found == f"{gap}. {gap.remedy}"
    assert f"gaps accept {gap.id}" in found


def test_a_price_for_a_model_never_seen_and_a_model_without_a_price_point_at_each_other(configure, install):
    install(
        "acme_usage", HOOK + "def usage(): return a.Session('s', [a.Request('r', a.from_ms(1e12), 'acme-1', 1, 7)])"
    )
    configure("[prices.acme1]\ninput = 1\noutput = 2")
    unpriced, unused = problems()
    assert "no price for acme-1" in unpriced
    assert "prices set acme-1 --input USD --output USD" in unpriced
    assert "acme1" in unused
    assert "acme-1" in unused


def test_each_failing_hook_of_one_plugin_is_named(install):
    install("acme_usage", HOOK + "def mcp_domains(): 1 / 0\n@a.hookimpl\ndef quota(): raise KeyError('boom')")
    (found,) = problems()
    assert "mcp_domains hook failed: ZeroDivisionError" in found
    assert "quota hook failed: KeyError" in found
