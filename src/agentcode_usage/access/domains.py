"""The domains that plugins offer, their settings, and the clamp that decides which of them an agent gets."""

import threading
from collections.abc import Collection, Iterable

from agentcode_usage.access.domain_types import Domain, DomainInfo, HarnessDefault, ToolInfo, tools_of
from agentcode_usage.access.model import Clamped, Dropped, DropReason
from agentcode_usage.access.names import check_name
from agentcode_usage.base.environment import APP
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.spelling import suggest
from agentcode_usage.loading.registry import HookResult, Registry
from agentcode_usage.loading.switches import Switches


class _Discovered:
    """The domains of one set of plugins. A plugin that uses a name that is taken contributes nothing."""

    def __init__(self, registry: Registry, answers: list[HookResult[Domain]]) -> None:
        self.answers = answers
        self.settings = registry.settings
        self.domains: dict[str, Domain] = {}
        self.owners: dict[tuple[str, str], str] = {}
        self.errors: dict[str, str] = {}
        for answer in sorted(answers, key=lambda each: registry.package_of(each.plugin) != APP):  # built-in ones first
            if error := answer.error or self._claim_names(answer.plugin, answer.results):
                self.errors[answer.plugin] = error
            else:
                self.domains |= {domain.id: domain for domain in answer.results}

    def _claim_names(self, plugin: str, domains: list[Domain]) -> str | None:
        owners = dict(self.owners)
        for domain in domains:
            for what, name in [("domain", domain.id), *(("tool", tool.name) for tool in tools_of(domain))]:
                if (what, name) in owners:
                    return f"the plugins {owners[what, name]} and {plugin} both have a {what} {name!r}"
                owners[what, name] = plugin
        self.owners = owners
        return None


class Domains:
    def __init__(self, registry: Registry, switches: Switches) -> None:
        self._registry = registry
        self._switches = switches
        self._discovering = threading.Lock()
        self._discovered = _Discovered(registry, [])

    def offered(self, ids: Iterable[str] | None = None) -> dict[str, Domain]:
        """The plugins' domains by id: all of them, or those in `ids`. An unknown id is an `InputError`."""
        if isinstance(ids, str):
            raise InputError("domains must be a list of ids, not one string")
        domains = self._discover().domains
        try:
            return {id: domains[id] for id in (domains if ids is None else ids)}
        except KeyError as unknown:
            raise InputError(f"there is no domain {unknown}; {suggest(str(unknown.args[0]), domains)}") from None

    def errors(self) -> dict[str, str]:
        """Why each plugin whose hook failed, or whose names were taken, gives no domains."""
        return dict(self._discover().errors)

    def harnesses(self) -> list[str]:
        """The harnesses with a `usage` plugin, and any other that a domain or a setting names."""
        named = {name for domain in self.offered().values() for name in domain.harnesses or ()}
        configured = {name.split(".", 2)[-1] for name in self._switches.all() if name.startswith("domains.")}
        return sorted({*self._registry.implementing("usage"), *named, *configured})

    def describe(self, harnesses: Iterable[str] | None = None) -> list[DomainInfo]:
        found = self._discover()
        defaults = {name: self.defaults(name) for name in (self.harnesses() if harnesses is None else harnesses)}
        return [
            DomainInfo(
                **domain.model_dump(exclude={"tools"}),
                plugin=found.owners["domain", id],
                package=self._registry.package_of(found.owners["domain", id]),
                tools=[
                    ToolInfo(name=t.name, description=t.description, read_only=t.read_only, destructive=t.destructive)
                    for t in tools_of(domain)
                ],
                defaults={
                    harness: HarnessDefault(
                        on=id in on,
                        locked=not domain.configurable or self._switches.is_locked(f"domains.{id}.{harness}"),
                    )
                    for harness, on in defaults.items()
                    if domain.supports(harness)
                },
            )
            for id, domain in found.domains.items()
        ]

    def defaults(self, harness: str, agent: str | None = None) -> list[str]:
        """What an agent gets when no list is given: the choices made for its name, else its harness's defaults."""
        switches = self._switches.all()
        choices = self.choices(agent) if agent else {}

        def is_on(domain: Domain) -> bool:
            default = switches.get(f"domains.{domain.id}.{harness}", domain.on_by_default)
            return choices.get(domain.id, default) if domain.configurable else domain.on_by_default

        return [id for id, domain in self.offered().items() if domain.supports(harness) and is_on(domain)]

    def set_default(self, domain: str, harness: str, on: bool | None) -> None:
        """Switch a domain on or off for a harness's new agents. None returns it to what the plugin ships."""
        if not self._configurable(domain).supports(check_name(harness, "a harness")) and on is not None:
            raise InputError(f"the domain {domain!r} does not work with {harness}")
        self._switches.set(f"domains.{domain}.{harness}", on)

    def choices(self, agent: str) -> dict[str, bool]:
        switches = self._switches.all()
        names = {id: f"agents.{agent}.{id}" for id, domain in self.offered().items() if domain.configurable}
        return {id: switches[name] for id, name in names.items() if name in switches}

    def set_choice(self, domain: str, agent: str, on: bool | None) -> None:
        """Override the default for agents of this name, from the next one added. None follows the default again."""
        self._switches.set(f"agents.{check_name(agent, 'an agent')}.{self._configurable(domain).id}", on)

    def clamp(
        self,
        harness: str,
        requested: Iterable[str] | None = None,
        *,
        parent_holds: Collection[str] | None = None,
        confirmed: Collection[str] = (),
        agent: str | None = None,
    ) -> Clamped:
        """What a new agent gets of `requested`, or of its defaults. `parent_holds` is None when it has no parent."""

        def why_dropped(domain: Domain) -> DropReason | None:
            if domain.needs_confirmation and (parent_holds is not None or domain.id not in confirmed):
                return "needs_confirmation"
            if domain.parent_held_only and parent_holds is not None and domain.id not in parent_holds:
                return "not_held_by_parent"
            return None if domain.supports(harness) else "unsupported_harness"

        wanted = self.offered(self.defaults(harness, agent) if requested is None else requested)
        reasons = {id: why_dropped(domain) for id, domain in wanted.items()}
        return Clamped(
            granted=[id for id, reason in reasons.items() if reason is None],
            dropped=[Dropped(domain=id, reason=reason) for id, reason in reasons.items() if reason],
        )

    def _discover(self) -> _Discovered:
        """The hooks are called again when a plugin's switch or settings have changed. So is one that gave no answer."""
        with self._discovering:
            registry, answers = self._registry, self._discovered.answers
            known = ([answer.plugin for answer in answers], self._discovered.settings)
            if (registry.implementing("mcp_domains"), registry.settings) != known:
                self._discovered = _Discovered(registry, registry.call_each("mcp_domains", Domain))
            elif any(answer.timed_out for answer in answers):
                again = [registry.call(old.plugin, "mcp_domains", Domain) if old.timed_out else old for old in answers]
                self._discovered = _Discovered(registry, again)
            return self._discovered

    def _configurable(self, id: str) -> Domain:
        domain = self.offered([id])[id]
        if not domain.configurable:
            raise InputError(f"the domain {id!r} is not configurable")
        return domain
