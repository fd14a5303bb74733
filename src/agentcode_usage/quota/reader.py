"""`QuotaReader`: the one reader behind Python, the command, the page and the agents' tool."""

from __future__ import annotations

import logging
import re
import time
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct

from agentcode_usage.base.config import Config, QuotaSettings
from agentcode_usage.base.environment import APP, Environment
from agentcode_usage.base.errors import ConfigError, InputError
from agentcode_usage.base.spelling import suggest
from agentcode_usage.base.threads import start_thread, to_thread
from agentcode_usage.base.times import MILLISECOND
from agentcode_usage.loading.registry import Registry
from agentcode_usage.loading.switches import Switches
from agentcode_usage.loading.watchdog import Watchdog
from agentcode_usage.quota.cache import TTL, Cache, Outcome
from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.fetch import EXTRA_SECONDS, Fetcher
from agentcode_usage.quota.json_value import Json
from agentcode_usage.quota.probe import is_loopback
from agentcode_usage.quota.provider import QuotaProvider
from agentcode_usage.quota.readings import Window

if TYPE_CHECKING:
    from agentcode_usage.quota.snapshot import ProviderInfo, Snapshot

DEADLINE_SECONDS = 10.0

_HOOK_FAILED = "The plugin failed to give its provider. `agentcode-usage doctor` says why; fix it or switch it off."


class _Registered(Struct, frozen=True):
    """A plugin's provider or, with an `error`, a placeholder for the one that the plugin failed to return."""

    plugin: str
    provider: QuotaProvider
    error: str | None = None

    def is_on(self, switches: dict[str, bool]) -> bool:
        return switches.get(f"quota.{self.provider.name}", True)


class QuotaReader:
    """`host.quota`: reads what each provider has left, and switches providers on and off."""

    def __init__(self, environment: Environment, config: Config, switches: Switches, registry: Registry) -> None:
        self._environment = environment
        self._config = config
        self._switches = switches
        self._registry = registry
        self._cache = Cache(environment.cache_folder)
        self._watchdog = lru_cache(8)(lambda seconds: Watchdog(environment, min(seconds, config.plugin_timeout)))
        self._recent: tuple[object, Snapshot] | None = None

    def read(self, provider: str | None = None, *, deadline: float = DEADLINE_SECONDS) -> Snapshot:
        """Read the provider named, or all that are switched on. They are read at once, for `deadline` seconds."""
        from agentcode_usage.quota.snapshot import CacheUse, Snapshot, provider_row

        switches = {name: on for name, on in self._switches.all().items() if name.startswith("quota.")}
        chosen = [each for each in self._registered(provider) if each.is_on(switches)]
        began, give_up = self._environment.now(), time.monotonic() + deadline + EXTRA_SECONDS
        outcomes, is_hit = [], bool(chosen)
        for running in [start_thread(partial(self._read_one, each, switches, deadline)) for each in chosen]:
            try:
                outcome, is_cached = running.result(give_up - time.monotonic())
            except Exception as error:
                is_late = isinstance(error, TimeoutError)
                outcome, is_cached = Outcome(began, error="network" if is_late else "provider_error"), False
            outcomes.append(outcome)
            is_hit &= is_cached
        now = self._environment.now()
        return Snapshot(
            fetched_at=min((outcome.at for outcome in outcomes), default=now),
            cache=CacheUse(hit=is_hit, ttl_ms=TTL // MILLISECOND),
            providers=[provider_row(each.provider, found, now) for each, found in zip(chosen, outcomes, strict=True)],
        )

    def read_recent(self) -> Snapshot:
        """`read` for a busy server. The calls of one second share a cached snapshot, and open no login's files."""
        moment = (int(time.monotonic()), self._environment.now().replace(microsecond=0), self._switches.all())
        if (recent := self._recent) and recent[0] == moment:
            return recent[1]
        snapshot = self.read()
        self._recent = (moment, snapshot) if snapshot.cache.hit else None
        return snapshot

    async def aread(self, provider: str | None = None, *, deadline: float = DEADLINE_SECONDS) -> Snapshot:
        """`read` for an event loop. If it is cancelled, the fetch goes on for the other readers."""
        return await to_thread(lambda: self.read(provider, deadline=deadline))

    def providers(self) -> list[ProviderInfo]:
        """List every provider, on or off, without asking any of them."""
        from agentcode_usage.quota.snapshot import ProviderInfo

        switches = self._switches.all()
        return [
            ProviderInfo(
                name=each.provider.name,
                label=each.provider.label,
                package=self._registry.package_of(each.plugin),
                enabled=each.is_on(switches),
                locked=self._switches.is_locked(f"quota.{each.provider.name}"),
                error=each.error or self._fetcher(each).recent_hang(),
            )
            for each in self._registered()
        ]

    def switch(self, name: str, on: bool) -> None:
        """Switch a provider on or off, for every host that shares this store."""
        if name not in (names := {each.provider.name for each in self._registered()}):
            raise InputError(f"there is no provider {name!r}; {suggest(name, names)}")
        self._switches.set(f"quota.{name}", on)

    def receive(self, message: object) -> list[Window]:
        """Save the reading in a harness's decoded JSON message, and return its current windows. Nothing is asked."""
        switches = self._switches.all()
        for each in (each for each in self._registered() if each.is_on(switches)):
            try:
                if (windows := self._fetcher(each).receive(Json(message))) is not None:
                    return windows
            except (Exception, SystemExit) as error:  # one plugin's fault must not keep the message from the next
                why = error.fixed_text if isinstance(error, QuotaError) else type(error).__name__
                logging.getLogger(__name__).warning("The provider %s took no message: %s", each.provider.name, why)
        return []

    def _read_one(self, each: _Registered, switches: dict[str, bool], seconds: float) -> tuple[Outcome, bool]:
        if each.error:
            return Outcome(self._environment.now(), error="provider_error", message=_HOOK_FAILED), True
        return self._fetcher(each).read(switches, seconds)

    def _fetcher(self, each: _Registered) -> Fetcher:
        settings = self._config.quota.get(each.provider.name, QuotaSettings())
        return Fetcher(each.provider, settings, self._environment, self._cache, self._watchdog)

    def _registered(self, only: str | None = None) -> list[_Registered]:
        found = self._discover()
        names = sorted({each.provider.name for each in found})
        for name, settings in self._config.quota.items():
            table = f"{self._environment.config_file}: `quota.{name}"
            # A host without the installed plugins shares `config.toml` with the command, which has them.
            is_known = name in names or not any(plugin.package for plugin in self._registry.describe())
            if not (is_known or self._may_be_unloaded(name, found)):
                raise ConfigError(f"{table}` names no provider; {suggest(name, names)}")
            if settings.base_url is not None and not _is_safe_for_secrets(settings.base_url):
                raise ConfigError(f"{table}.base_url` must be an https URL, or an http URL on loopback")
        chosen = [each for each in found if only is None or only in (each.provider.name, each.provider.id)]
        if only is not None and not chosen and not self._may_be_unloaded(only, found):
            raise InputError(f"there is no provider {only!r}; {suggest(only, names)}")
        return chosen

    def _discover(self) -> list[_Registered]:
        """A provider that the host was handed replaces an installed one of its name; any other clash is an error.

        Among the installed ones, ours come first, so that another package cannot take a name from us.
        """
        is_installed, package_of = self._registry.is_installed, self._registry.package_of
        answers = self._registry.call_each("quota", QuotaProvider)
        found: list[_Registered] = []
        for answer in sorted(answers, key=lambda each: (is_installed(each.plugin), package_of(each.plugin) != APP)):
            if answer.error:
                found.append(_failed(answer.plugin, answer.error))
            for provider in answer.results:
                first = next((each.plugin for each in found if each.provider.name == provider.name), None)
                if first is None:
                    found.append(_Registered(answer.plugin, provider))
                elif is_installed(first) or not is_installed(answer.plugin):
                    found.append(_failed(answer.plugin, f"{first} already has a provider {provider.name!r}"))
        return found

    def _may_be_unloaded(self, name: str, found: list[_Registered]) -> bool:
        """Whether a provider of this name may belong to a plugin that is switched off or broken.

        Our own providers have their plugins' names. What another package's plugin would have named its own is unknown.
        """
        failed = {each.plugin for each in found if each.error}
        inactive = (each for each in self._registry.describe() if each.error or not each.enabled or each.name in failed)
        return any(plugin.name == name or plugin.package != APP for plugin in inactive)


def _failed(plugin: str, error: str) -> _Registered:
    name = re.sub(r"[^A-Za-z0-9-]", "_", plugin)
    return _Registered(plugin, QuotaProvider(name=name, label=name, sources=[], login=str), error)


def _is_safe_for_secrets(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(url))
        return is_private and bool(parts.hostname) and parts.port != 0
    return False
