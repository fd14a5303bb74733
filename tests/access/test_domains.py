import subprocess
import sys
import threading
import time

import pytest

from agentcode_usage import Domain, Host, InputError, Tool, hookimpl


def reasons(clamped):
    return {dropped.domain: dropped.reason for dropped in clamped.dropped}


def test_tools_and_instructions_come_only_with_their_domain(world):
    holder, other = world.add("holder", domains=["work"]), world.add("other", domains=["notes"])
    assert (world.tools(holder), world.access.instructions(holder.caller)) == (["work"], "Use work.")
    assert (world.tools(other), world.access.instructions(other.caller)) == (["notes"], "Use notes.")
    hidden = world.access.call(other.caller, "work", {"probe": 1})
    assert hidden == world.access.call(other.caller, "absent")
    assert (hidden.refusal, world.ran) == ("no_matching_grant", [])


def test_the_usage_domain_is_off_configurable_unconfirmed_and_brings_one_tool():
    access = Host().access
    [usage] = [domain for domain in access.domains.describe() if domain.id == "usage"]
    assert {"claude", "codex"} <= usage.defaults.keys()
    assert not any(default.on or default.locked for default in usage.defaults.values())
    assert (usage.parent_held_only, usage.needs_confirmation, usage.package) == (True, False, "agentcode-usage")
    holder = access.agents.add("holder", harness="claude", domains=["usage"])
    assert [tool.name for tool in access.tools(holder.caller)] == ["usage_read"]


def test_a_domain_is_off_and_parent_held_only_unless_it_says_otherwise():
    domain = Domain(id="plain", title="Plain")
    assert (domain.on_by_default, domain.parent_held_only) == (False, True)
    with pytest.raises(ValueError, match="neither on by default"):
        Domain(id="root", title="Root", needs_confirmation=True, on_by_default=True)


def test_a_child_loses_only_the_held_only_domains_that_its_parent_lacks_and_both_lists_are_audited(world):
    world.add("parent", domains=[])
    child = world.add("child", parent="parent", domains=["work", "browser"])
    assert (child.granted, reasons(child)) == (["browser"], {"work": "not_held_by_parent"})
    assert (world.call(child, "browser"), world.call(child, "work")) == (None, "no_matching_grant")
    added = world.sink.named("added")[-1]
    assert (added.granted, reasons(added)) == (("browser",), reasons(child))
    assert reasons(world.agents.get("child")) == reasons(child)


def test_a_holder_passes_a_domain_down_until_one_agent_lacks_it(world):
    world.add("a")
    world.add("b", parent="a")
    assert world.call(world.add("c", parent="b")) is None
    world.add("gap", parent="c", domains=[])
    assert world.add("d", parent="gap").granted == []


def test_nothing_is_inherited_and_a_list_is_complete(world):
    world.add("parent")
    assert world.add("unlisted", parent="parent", domains=None).granted == ["notes"]
    assert world.add("empty", parent="parent", domains=[]).granted == []


def test_held_means_what_the_parent_was_granted_whatever_settings_say_now(world):
    parent = world.add("parent", domains=None)
    world.domains.set_default("work", "claude", True)
    world.domains.set_choice("work", "parent", True)
    assert world.agents.acting_as(parent.token).add("child", harness="claude", domains=["work"]).granted == []


def test_defaults_and_choices_are_clamped_too(world):
    world.add("parent", domains=[])
    world.domains.set_default("work", "codex", True)
    world.domains.set_choice("own", "child", True)
    child = world.add("child", parent="parent", harness="codex", domains=None)
    assert (child.granted, set(reasons(child))) == (["notes"], {"work", "own"})


def test_an_unknown_domain_fails_a_request_but_is_ignored_in_settings(world):
    with pytest.raises(InputError, match="no domain 'wrok'; did you mean 'work'"):
        world.add(domains=["wrok"])
    world.store_settings("gone", harness="claude")
    assert world.add("a", domains=None).granted == ["notes"]
    assert world.add("b", domains=["work", "work"]).granted == ["work"]


def test_settings_change_only_configurable_domains_and_only_for_their_harness(world):
    world.store_settings("root", "debug", harness="mine", agent="worker")
    world.domains.set_default("notes", "mine", False)
    assert (world.domains.defaults("mine", "worker"), world.domains.defaults("other")) == ([], ["notes"])
    with pytest.raises(InputError, match="not configurable"):
        world.domains.set_default("root", "mine", True)


def test_a_default_in_the_config_file_wins_and_shows_as_locked(make, configure):
    configure("[domains.work]\nmine = true")
    domains = make().domains
    assert domains.describe()[0].defaults["mine"].model_dump() == {"on": True, "locked": True}
    with pytest.raises(InputError, match=r"config\.toml"):
        domains.set_default("work", "mine", False)


def test_a_choice_outlasts_a_new_default_and_applies_at_the_next_start(world):
    running = world.add(domains=None)
    world.domains.set_choice("notes", "worker", False)
    world.domains.set_choice("browser", "worker", False)
    world.domains.set_default("browser", "claude", True)
    assert world.tools(running) == ["notes"]
    world.agents.revoke("worker")
    assert world.add(domains=None).granted == []
    world.domains.set_choice("browser", "worker", None)
    assert world.domains.defaults("claude", "worker") == ["browser"]


def test_the_harness_filter_runs_at_the_clamp_and_again_at_use(world):
    assert reasons(world.add(domains=["flows"])) == {"flows": "unsupported_harness"}
    caller = world.access.caller(["flows"], harness="claude")
    assert (world.tools(caller), world.call(caller, "flows")) == ([], "no_matching_grant")
    assert world.call(world.access.caller(["flows"], harness="codex"), "flows") is None


def test_a_confirmed_domain_goes_to_neither_a_duplicate_nor_a_child(world):
    holder = world.add("holder", domains=["root"], confirm=["root"])
    assert holder.granted == ["root"]
    assert reasons(world.add("twin", domains=holder.granted)) == {"root": "needs_confirmation"}
    child = world.add("child", parent="holder", domains=["root"], confirm=["root"])
    assert reasons(child) == {"root": "needs_confirmation"}


@pytest.mark.parametrize(
    ("domain", "clash"),
    [
        (Domain(id="work", title="Again"), "domain 'work'"),
        (Domain(id="new", title="New", tools=[Tool(lambda: None, name="work")]), "tool 'work'"),
    ],
)
def test_a_duplicate_name_is_a_load_error_that_names_both_plugins(make, domain, clash):
    world = make(plugins={"second": [domain]})
    assert world.domains.errors() == {"second": f"the plugins offers and second both have a {clash}"}
    assert (world.call(world.add()), world.ran) == (None, ["work"])


def test_discovery_runs_again_only_when_a_plugin_is_switched(world):
    agent = world.add()
    assert (world.call(agent), world.call(agent), world.plugin.calls) == (None, None, 1)
    world.host.plugins.switch("offers", False)
    assert (world.tools(agent), world.call(agent)) == ([], "no_matching_grant")
    world.host.plugins.switch("offers", True)
    assert world.call(agent) is None


def test_narrowing_never_widens(world):
    for caller in (world.add(domains=["work", "notes"]).caller, world.access.caller(["work", "notes"])):
        narrow = world.access.narrow(caller, ["notes", "browser"])
        assert world.tools(narrow) == ["notes"]
        assert world.call(narrow, "work") == world.call(narrow, "browser") == "no_matching_grant"
        assert world.tools(world.access.narrow(narrow, ["work"])) == []


def test_a_host_with_its_own_agents_needs_neither_tokens_nor_mcp(home):
    script = """
import sys
from agentcode_usage import Host
access = Host().access
clamped = access.domains.clamp("mine", ["usage", "spend"], parent_holds=["usage"])
caller = access.caller(clamped.granted, name="theirs", harness="mine")
print(access.tools(caller), access.call(caller, "spend_read").refusal, "mcp" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["[Tool('usage_read')]", "no_matching_grant", "False"]
    assert not list(home.rglob("access.db"))


def test_a_plugin_that_hangs_costs_only_its_own_domains_and_only_until_it_answers(configure):
    go, calls = threading.Event(), []

    class Plugin:
        def __init__(self, id):
            self.id = id

        @hookimpl
        def mcp_domains(self):
            calls.append(self.id)
            if self.id == "slow":
                go.wait(20)
            return Domain(id=self.id, title=self.id)

    configure("plugin_timeout = 0.3")
    domains = Host(plugins={id: Plugin(id) for id in ("quick", "slow")}, entry_points=False).access.domains
    assert (list(domains.offered()), list(domains.errors())) == (["quick"], ["slow"])
    go.set()
    deadline = time.monotonic() + 20
    while domains.errors() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (set(domains.offered()), calls.count("quick")) == ({"quick", "slow"}, 1)
