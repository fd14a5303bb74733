"""Settings: domains against harnesses, quota providers and plugins."""

from agentcode_usage import InputError, PluginInfo
from agentcode_usage.web.visit import Content, Outcome, Visit

_STATES = {"on": True, "off": False}


def view(visit: Visit) -> Content:
    visit.accept()
    host = visit.host
    content: Content = dict.fromkeys(("harnesses", "domains", "providers", "plugins"))
    with visit.part("Domains"):
        domains = host.access.domains
        content |= {"harnesses": domains.harnesses(), "domains": domains.describe()}
        visit.errors |= {f"Plugin {name}": error for name, error in domains.errors().items()}
    with visit.part("Quota providers"):
        content["providers"] = host.quota.providers()
    with visit.part("Plugins"):
        content["plugins"] = host.plugins.describe()  # so that they can be switched off even if the rest fails
        content["plugins"] = host.examine_plugins()
        _add_failed_scans(visit, content["plugins"])
    return content


def change(visit: Visit) -> Outcome:
    host, state = visit.host, visit.query.get("state", "")
    if (on := _STATES.get(state)) is None:
        raise InputError("state must be on or off")
    match dict(visit.query):
        case {"domain": domain, "harness": harness}:
            host.access.domains.set_default(domain, harness, on)
            return Outcome(f"{domain} is {state} for new {harness} agents.", f"domain-{domain}-{harness}")
        case {"provider": name}:
            host.quota.switch(name, on)
            return Outcome(f"The provider {name} is {state}.", f"provider-{name}")
        case {"plugin": name}:
            host.plugins.switch(name, on)
            return Outcome(f"The plugin {name} is {state}.", f"plugin-{name}")
    raise InputError("name a domain and a harness, a provider or a plugin")


def _add_failed_scans(visit: Visit, plugins: list[PluginInfo]) -> None:
    """A `usage` hook shows its failure only in a scan, as a gap that belongs to no file and no session."""
    visit.live.scans.join(must_wait=visit.must_wait)
    gaps = [gap for gap in visit.host.history.gaps(scan=False) if not gap.path and not gap.sessions]
    for plugin in plugins:
        own = [gap for gap in gaps if gap.harness == plugin.name and gap.machine in (None, visit.host.machine)]
        plugin.error = plugin.error or " ".join(f"{'; '.join(gap.reasons)}. {gap.remedy}" for gap in own) or None
