"""Settings: domains against harnesses, quota providers and plugins."""

from agentcode_usage import InputError
from agentcode_usage.web.visit import Content, Visit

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
        content["plugins"] = host.plugins.describe()
    return content


def change(visit: Visit) -> str:
    host, on = visit.host, _STATES.get(visit.query.get("state", ""))
    if on is None:
        raise InputError("state must be on or off")
    match dict(visit.query):
        case {"domain": domain, "harness": harness}:
            host.access.domains.set_default(domain, harness, on)
            return f"domain-{domain}-{harness}"
        case {"provider": name}:
            host.quota.switch(name, on)
            return f"provider-{name}"
        case {"plugin": name}:
            host.plugins.switch(name, on)
            return f"plugin-{name}"
    raise InputError("name a domain and a harness, a provider or a plugin")
