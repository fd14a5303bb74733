"""Finds the lines of `config.toml` that are valid but have no effect, which are mostly typos.

They are not errors, because the file may be shared with an application that has other plugins.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

from agentcode_usage import Host, PluginInfo, StoreError
from agentcode_usage.base.config import Config, load_config, toml_key
from agentcode_usage.base.spelling import near_match, suggest

_WORDS_FOR_ENABLED = ("enabled", "disabled", "active", "on", "off")
_WORDS_FOR_EVERY_HARNESS = (*_WORDS_FOR_ENABLED, "default", "on_by_default", "all", "*")


def config_problems(host: Host, plugins: list[PluginInfo]) -> list[str]:
    path = host.environment.config_file
    if not path.exists():
        misnamed = [each for each in path.parent.glob("*") if near_match(each.name, [path.name])]
        return [
            f"{each} is not read; rename it to {path.name}"
            for each in misnamed
            if each.suffix.lower() in ("", ".toml", ".tml", ".txt", ".yaml", ".yml", ".json")
        ]
    config = load_config(path)
    problems = [
        *_in_plugins(config, plugins),
        *_in_quota(config, host, plugins),
        *_in_domains(config, host, plugins),
    ]
    return [f"config.toml: {problem}" for problem in problems]


def _in_plugins(config: Config, plugins: list[PluginInfo]) -> Iterator[str]:
    for plugin in plugins:
        is_loaded, table = bool(plugin.hooks), config.plugins.get(plugin.name, {})
        for key, value in table.items():
            line = f"`{toml_key('plugins', plugin.name, key)}`"
            if "enabled" not in table and isinstance(value, bool | int | str) and near_match(key, _WORDS_FOR_ENABLED):
                own = " If it is the plugin's own setting, add `enabled = true`." if plugin.takes_settings else ""
                yield f"{line} does not switch the plugin on or off; did you mean 'enabled'?{own}"
            elif key != "enabled" and is_loaded and not plugin.takes_settings:
                yield f"{line} has no effect, since this plugin has no settings but `enabled`; remove it"
        if plugin.name in config.locations and is_loaded and not plugin.takes_locations:
            line = f"`{toml_key('locations', plugin.name)}`"
            yield f"{line} has no effect, since this plugin searches no locations; remove it"


def _in_quota(config: Config, host: Host, plugins: list[PluginInfo]) -> Iterator[str]:
    providers = [provider.name for provider in host.quota.providers()] if config.quota else []
    for name in config.quota:
        if _is_unknown(name, providers, plugins):
            yield f"[{toml_key('quota', name)}] names no provider; {suggest(name, providers)}"


def _in_domains(config: Config, host: Host, plugins: list[PluginInfo]) -> Iterator[str]:
    if not config.domains:
        return
    domains = {domain.id: domain for domain in host.access.domains.describe(())}
    harnesses = {
        *(plugin.name for plugin in plugins if "usage" in plugin.hooks or not plugin.hooks),
        *(harness for domain in domains.values() for harness in domain.harnesses or ()),
    }
    with suppress(StoreError):  # `doctor` says by itself that a store is away
        harnesses |= {agent.harness for agent in host.access.agents.list()}
    for id, table in config.domains.items():
        if not (domain := domains.get(id)):
            if _is_unknown(id, domains, plugins):
                yield f"[{toml_key('domains', id)}] names no domain; {suggest(id, domains)}"
            continue
        for harness in table:
            line = f"`{toml_key('domains', id, harness)}`"
            if not domain.configurable:
                yield f"{line} has no effect, since this domain's default cannot be changed; remove it"
            elif domain.harnesses is not None and harness not in domain.harnesses:
                yield f"{line} names no harness that this domain works with; {suggest(harness, domain.harnesses)}"
            elif harness in harnesses:
                continue
            elif near_match(harness, harnesses):  # any other name may be an application's own harness
                yield f"{line} names no known harness; {suggest(harness, harnesses)}"
            elif near_match(harness, _WORDS_FOR_EVERY_HARNESS):
                yield f"{line} has no effect; write a line `HARNESS = true` or `HARNESS = false` for each harness"


def _is_unknown(name: str, known: Collection[str], plugins: list[PluginInfo]) -> bool:
    """A plugin that is off or broken may own the name, so then only a near miss counts."""
    inactive = [plugin.name for plugin in plugins if plugin.error or not plugin.enabled]
    return name not in known and name not in inactive and (not inactive or near_match(name, known) is not None)
