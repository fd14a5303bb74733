"""A broken plugin is reported by name and costs only its own results."""

import asyncio
import json
import pkgutil
import re
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pluggy
import pytest

from agentcode_usage import (
    ConfigError,
    Domain,
    Environment,
    Host,
    JsonLines,
    LogParser,
    QuotaProvider,
    Session,
    Source,
    hookimpl,
    hookspecs,
)
from tests.history.logs import NOON, Log, plugin, request

HOOK = "import agentcode_usage as a\n@a.hookimpl\n"
GOOD = HOOK + "def usage(): print('chatter'); return a.Session('s', [a.Request('r', a.from_ms(1e12), None, 1, 7)])"


def test_an_installed_plugin_is_found_and_what_it_prints_stays_out_of_json(install, run):
    install("acme_usage", GOOD)
    assert json.loads(run("report", "--by", "harness", "--json").stdout)["rows"][0]["harness"] == "acme"
    listed = {plugin["name"]: plugin for plugin in json.loads(run("plugins", "--json").stdout)}
    assert [listed["acme"][key] for key in ("package", "version", "hooks")] == ["acme_usage", "1.2", ["usage"]]
    assert (listed["pi"]["package"], listed["claude"]["hooks"]) == ("agentcode-usage", ["usage", "quota", "launch"])


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import missing_module", "No module named 'missing_module'"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def usage(): ...", "it implements no hook"),
        (HOOK + "def useage(): ...", "there is no hook 'useage'"),
        (HOOK + "def usage(colour): ...", "colour"),
        (HOOK + "def usage(): raise KeyError('boom')", "its usage hook failed: KeyError: 'boom'"),
        (HOOK + "def usage():\n    yield a.Session('s')\n    1 / 0", "ZeroDivisionError"),
        (HOOK + "async def usage(): raise OSError('offline')", "offline"),
        (HOOK + "def usage(): return {'tokens': 1}", "it gave a dict instead of a Source or Session"),
        (HOOK + "def usage(): return [1]", "instead of a Source or Session"),
        (HOOK + "def usage(): return a.Session('s', ['text'])", "cannot be stored"),
        (HOOK + "def usage(): return a.Session(5)", "5 should be text"),
        (HOOK + "def usage(): return a.Files(places=7, parse=print)", "could not be searched"),
        ("import agentcode_usage as a\n@a.hookimpl(wrapper=True)\ndef usage(): return (yield)", "wrappers"),
    ],
)
def test_a_broken_plugin_is_named_beside_the_others_results(home, install, source, reason):
    install("acme_usage", source)
    log = Log(home, "claude")
    log.write(log.answer(1))
    report = Host().report("harness")
    (gap,) = map(str, report.gaps)
    assert gap.startswith("acme: ")
    assert reason in gap
    assert [(row.harness, row.output, row.partial) for row in report.rows] == [("claude", 10, False)]
    assert report.totals.partial


def test_two_plugins_with_one_name_are_both_named(install):
    install("acme_one", GOOD)
    install("acme_two", GOOD)
    report = Host().report()
    assert report.totals.output == 7
    assert "acme_one and acme_two both have a plugin 'acme'" in str(report.gaps[0])


@pytest.mark.parametrize("package", ["aaa", "zzz"])
def test_a_third_party_cannot_take_a_built_in_name_and_its_plugin_can_be_switched_off(home, install, package):
    install(package, GOOD, f"[agentcode]\nclaude = {package}\n")
    log = Log(home, "claude")
    log.write(log.answer(1))
    host = Host()
    report = host.report()
    assert report.totals.output == 10
    assert f"plugins --disable claude@{package}" in str(report.gaps[0])
    host.plugins.switch(f"claude@{package}", False)
    report = Host().report()
    assert (report.totals.output, report.gaps, package in sys.modules) == (10, [], False)


def test_a_package_whose_entry_points_are_corrupt_can_be_switched_off_in_the_config(install, configure):
    install("claude", "", "[agentcode]\nno equals sign\n")
    assert list(Host().plugins.failures()) == ["unknown@claude"]
    configure('[plugins."unknown@claude"]\nenabled = false')
    assert Host().plugins.failures() == {}


def test_another_packages_corrupt_metadata_costs_nothing(install):
    install("acme_usage", GOOD)
    install("unrelated", "", "[console_scripts]\nno equals sign\n")
    report = Host().report()
    assert (report.totals.output, report.gaps) == (7, [])


def test_a_parser_that_raises_costs_only_that_file(home):
    class Picky(LogParser):
        def parse(self, lines):
            yield Session("s", [request(lines.path.name, output=100 // int(lines.path.name))])

    for name in "012":
        (home / name).write_text("{}\n")
    source = JsonLines(places=[home], names=["[0-9]"], parser=Picky)
    report = Host(plugins={"acme": plugin(lambda: source)}, entry_points=False).report()
    assert report.totals.output == 150
    assert str(report.gaps[0]).startswith(f"acme: {home / '0'}: ZeroDivisionError")


@pytest.mark.parametrize(
    "fault",
    [
        {"output": -1},
        {"input": 10**20},
        {"output": 1.5},
        {"at": datetime(2026, 1, 1)},
        {"cost_usd": 1e12},
        {"key": None},
        {"key": ("turn", object)},
    ],
    ids=str,
)
def test_an_impossible_request_is_a_gap_and_costs_only_itself(fault):
    acme = plugin(lambda: Session("s", [request("good"), request(**fault)]))
    report = Host(plugins={"acme": acme}, entry_points=False).report()
    assert (report.totals.requests, report.totals.output, len(report.gaps)) == (1, 100, 1)


def test_a_rejection_names_its_own_line_even_after_the_parser_has_looked_through_all(home):
    class Curious(LogParser):
        def parse(self, lines):
            for line in lines.decode(dict, skip=re.compile(b"chatter")):
                if line.get("look"):
                    yield Session("s", [request(output=len(list(lines.decode(dict))))])
                elif line.get("bad"):
                    lines.reject("bad")

    (home / "log").write_text('{"look":1}\n{"bad":1}\n{}\n')
    source = JsonLines(places=[home / "log"], parser=Curious)
    report = Host(plugins={"acme": plugin(lambda: source)}, entry_points=False).report()
    assert (report.totals.output, list(map(str, report.gaps))) == (3, [f"acme: {home / 'log'}: line 2 is bad"])


def test_a_key_may_be_a_tuple_and_its_instants_may_be_in_any_zone():
    keys = [("a", 1, NOON), ("a", 1, NOON.astimezone(timezone(timedelta(hours=2)))), ("a 1", NOON), ("a", "1", NOON)]
    acme = plugin(lambda: Session("s", [request(key) for key in keys]))
    assert Host(plugins={"acme": acme}, entry_points=False).report().totals.requests == 3


def test_a_plugin_that_is_switched_off_is_not_imported_and_its_history_stays(install, configure, run):
    install("acme_usage", GOOD)
    install("bomb", "raise SystemExit", "[agentcode]\nbomb = bomb\n")
    configure("[plugins.bomb]\nenabled = false")
    assert Host().report().gaps == []
    run("plugins", "--disable", "acme")
    assert "chatter" not in (done := run("report", "--json")).stderr
    assert json.loads(done.stdout)["totals"]["output"] == 7
    assert "set in config.toml" in run("plugins", "--enable", "bomb", status=2).stderr


def test_an_async_plugin_gets_its_settings_since_and_a_deadline_and_keeps_its_rows_when_it_fails(configure):
    calls = []

    async def usage(settings, since, deadline):
        calls.append((settings, since, deadline))
        await asyncio.sleep(0)
        if len(calls) == 2:
            raise ConnectionError("the API is down")
        yield Session("s", [request()])

    async def inside_a_loop():
        return [host.report() for _ in range(3)]

    configure('[plugins.acme]\nenabled = true\nteam = "core"')
    host = Host(plugins={"acme": plugin(usage)}, clock=lambda: NOON)
    reports = asyncio.run(inside_a_loop())
    assert [(report.totals.output, len(report.gaps)) for report in reports] == [(100, 0), (100, 1), (100, 0)]
    assert calls[0] == ({"team": "core"}, None, NOON + timedelta(seconds=10))
    assert calls[1][1] == calls[2][1] == NOON - timedelta(hours=1)


def test_an_async_plugin_that_hangs_is_cancelled_at_its_deadline(configure):
    async def usage():
        await asyncio.Event().wait()

    configure("plugin_timeout = 0.2")
    assert "no answer within" in str(Host(plugins={"acme": plugin(usage)}).report().gaps[0])


def test_the_hook_specs_work_on_a_bare_plugin_manager(home):
    manager = pluggy.PluginManager("agentcode")
    manager.add_hookspecs(hookspecs)
    manager.load_setuptools_entrypoints("agentcode", "codex")
    manager.register(SimpleNamespace(usage=hookimpl(lambda: [Session("mine")])), "mine")
    mine, codex = manager.hook.usage(
        environment=Environment(home, {}), settings={}, locations=[], since=None, deadline=NOON
    )
    assert mine == [Session("mine")]
    assert home / ".codex/sessions" in codex[0].places


def test_a_part_that_is_not_used_opens_no_file_and_imports_nothing(home):
    def imported_by(code):
        script = f"import sys, agentcode_usage; host = agentcode_usage.Host(); {code}; print(*sys.modules)"
        return set(
            subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
        )

    assert "agentcode_usage.history" not in imported_by("host.plugins.describe()")
    assert list(home.iterdir()) == []
    log = Log(home, "claude")
    log.write(log.answer(1))
    assert not {"pydantic", "mcp", "rich", "asyncio", "httpx2"} & imported_by(
        "assert host.report('agent').totals.cost_usd"
    )
    for_new_lines = {"agentcode_usage.history.ledger.merge", "agentcode_usage.history.scan.reading"}
    assert not for_new_lines & imported_by("assert host.report().totals.cost_usd")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colour = 1", "unknown field `colour`"),
        ("[quota.codex]\nenabeld = true", "unknown field `enabeld`"),
        ("[locations]\nclaud = ['~/x']", "`locations.claud` names no installed plugin"),
        ("[quotas.codex]\nenabled = true", "unknown field `quotas`; did you mean 'quota'"),
        ("[quota.codex]\nEnable = true", r"`Enable` in \[quota.codex\]; did you mean 'enabled'"),
        ("[prices.'gpt-5.4']\nouput = 1", r"""`ouput` in \[prices."gpt-5.4"\]; did you mean 'output'"""),
        ("[prices.gpt-5.4]\noutput = 1", r"""put the name in quotes: \[prices."gpt-5.4"\]"""),
        ("[audit]\nkeep-days = 1", "did you mean 'keep_days'"),
        ("[audit]\nmachine = 'desk'", r"`machine` is under \[audit\]; move it above"),
        ("[domains.usage]\nstore = 'postgresql://'", r"`store` is under \[domains.usage\]; move it above"),
        ("[domains.usage]\ncodex = 'on'", "`domains.usage.codex`: Expected true or false"),
        ("[domains]\nusage = true", "`domains.usage`: Expected a table"),
        ("[plugins.Claude-Code]\nenabled = false", "names no installed plugin; did you mean 'claude'"),
        ("plugin_timeout = '20'", "write it without quotes"),
        ("machine = \u201cdesk\u201d", "line 1.*retype its curly quotes"),
        ('[locations]\npi = "C:\\Users\\me"', "line 2.*single quotes"),
        ("plugins.pi.enabled = False", "write true or false"),
        ("machine = desk", "put text in quotes"),
        ("plugin_timeout = 0", "`plugin_timeout`: Expected `float` > 0"),
        ("[locations]\npi = 3", "Expected `str | array`|Expected `array | str`"),
        ("[plugins.pi]\nenabled = 'no'", "must be true or false"),
        ("[plugins.pi]\nstore = 'postgresql://'", "move it above the first table"),
        ("[prices.m]\ninput = -1", "must be a price"),
        ("\n\n[locations", "line 3|end of document"),
        ("a = " + "[" * 5000, "config.toml"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_config_is_refused_by_name(configure, text, message):
    configure(text)
    with pytest.raises(ConfigError, match=message):
        Host()


def test_a_config_saved_on_windows_is_read(home, configure):
    configure("").write_bytes("\ufeff[locations]\r\npi = ['~/büro']\r\n".encode())
    given = []
    Host(plugins={"pi": plugin(lambda locations: given.extend(locations))}, entry_points=False).history.scan()
    assert given == [home / "büro"]


@pytest.mark.parametrize(("platform", "dirs"), [("linux", "unix.Unix"), ("darwin", "macos.MacOS")])
@pytest.mark.parametrize("variables", [{}, {"XDG_DATA_HOME": "/d", "XDG_CONFIG_HOME": "/c", "XDG_CACHE_HOME": "/k"}])
def test_our_folders_are_those_of_platformdirs(home, monkeypatch, platform, dirs, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    ours, theirs = (
        Environment(home, variables, platform=platform),
        pkgutil.resolve_name(f"platformdirs.{dirs}")("agentcode-usage"),
    )
    assert (ours.config_file.parent, ours.data_folder, ours.cache_folder) == (
        theirs.user_config_path,
        theirs.user_data_path,
        theirs.user_cache_path,
    )


def test_the_list_of_plugins_names_both_owners_of_a_domain(install, run):
    install("acme_usage", HOOK + "def mcp_domains(): return a.Domain(id='usage', title='Mine')")
    (error,) = [plugin["error"] for plugin in json.loads(run("plugins", "--json").stdout) if plugin["error"]]
    assert "acme" in error
    assert "usage_domain" in error


def test_an_applications_own_manager_lends_what_implements_our_hooks():
    manager = pluggy.PluginManager("agentcode")
    manager.register(SimpleNamespace(theme=hookimpl(lambda: "dark")), "looks")
    both = SimpleNamespace(theme=hookimpl(lambda: "light"), usage=hookimpl(lambda: Session("s", [request()])))
    manager.register(both, "claude")
    report = Host(plugins=manager).report("harness")
    assert ([(row.harness, row.output) for row in report.rows], report.gaps) == ([("claude", 100)], [])


def test_an_application_can_keep_its_stores_apart(home, tmp_path):
    log = Log(home, "claude")
    log.write(log.answer(1))
    assert Host(data_folder=tmp_path / "app").report().totals.output == 10
    log.path.unlink()
    assert (Host().report().totals.output, Host(data_folder=tmp_path / "app").report().totals.output) == (0, 10)


def test_a_fix_to_a_hook_that_gives_sessions_reaches_the_idle_ones_too():
    def outputs(version, tokens):
        def usage(since):
            for id in ["busy"] if since else ["busy", "idle"]:
                yield Session(id, [request(f"{id} {version}", output=tokens)], version=version)

        report = Host(plugins={"acme": plugin(usage)}, entry_points=False).report("session")
        return {row.session: row.output for row in report.rows}

    assert outputs(1, 9) == {"busy": 9, "idle": 9}
    assert outputs(2, 2) == {"busy": 2, "idle": 9}
    assert outputs(2, 2) == {"busy": 2, "idle": 2}


@pytest.mark.parametrize(("hook", "kind"), [("usage", Source), ("quota", QuotaProvider), ("mcp_domains", Domain)])
def test_every_built_in_plugin_returns_a_list_on_a_bare_plugin_manager(home, hook, kind):
    manager = pluggy.PluginManager("agentcode")
    manager.add_hookspecs(hookspecs)
    manager.load_setuptools_entrypoints("agentcode")
    manager.check_pending()
    arguments = {"locations": [], "since": None, "deadline": NOON} if hook == "usage" else {}
    answers = getattr(manager.hook, hook)(environment=Environment(home, {}), settings={}, **arguments)
    assert len(answers) == sum(hook in each.hooks for each in Host().plugins.describe()) >= 2
    assert all(type(answer) is list and answer for answer in answers)
    assert all(isinstance(result, kind) for answer in answers for result in answer)


@pytest.fixture(params=["by name", "in an application's manager"])
def host_with(request):
    def host_with(**plugins):
        if request.param == "by name":
            return Host(plugins=plugins, entry_points=False)
        manager = pluggy.PluginManager("agentcode")
        for name, each in plugins.items():
            manager.register(each, name)
        return Host(plugins=manager, entry_points=False)

    return host_with


def providing(name, function="quota", **options):
    provider = QuotaProvider(name=name, label=name, sources=[], login=str)
    return SimpleNamespace(**{function: hookimpl(**options)(lambda: provider)})


def test_tryfirst_and_trylast_order_the_plugins_and_the_name_orders_the_rest(host_with):
    host = host_with(
        a=providing("a", trylast=True), c=providing("c"), b=providing("b"), d=providing("d", tryfirst=True)
    )
    assert [provider.name for provider in host.quota.providers()] == ["d", "b", "c", "a"]


def test_specname_lets_a_plugin_implement_one_hook_twice(host_with):
    both = vars(providing("one", "first", specname="quota")) | vars(providing("two", "second", specname="quota"))
    assert {provider.name for provider in host_with(acme=SimpleNamespace(**both)).quota.providers()} == {"one", "two"}


def test_optionalhook_allows_a_hook_that_this_version_lacks(host_with):
    acme = providing("acme")
    acme.of_the_future = hookimpl(optionalhook=True)(lambda: None)
    host = host_with(acme=acme)
    assert ([provider.name for provider in host.quota.providers()], host.plugins.failures()) == (["acme"], {})


@pytest.mark.parametrize("option", ["wrapper", "hookwrapper"])
def test_a_wrapper_is_refused_by_name(host_with, option):
    def quota():
        return (yield)

    host = host_with(acme=SimpleNamespace(quota=hookimpl(**{option: True})(quota)), sound=providing("sound"))
    assert "wrappers are not supported" in host.plugins.failures()["acme"]
    assert [provider.name for provider in host.quota.providers() if not provider.error] == ["sound"]
