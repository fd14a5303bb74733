"""`QuotaReader`: the one reader behind Python, the command, the page and the agents' tool."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from agentcode_usage.base.config import Config, QuotaSettings
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.times import MILLISECOND
from agentcode_usage.loading.registry import Registry
from agentcode_usage.loading.switches import Switches
from agentcode_usage.quota.cache import TTL, Cache, Entry, Outcome, digest
from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.json_value import Json
from agentcode_usage.quota.pace import Observation
from agentcode_usage.quota.probe import LAUNCHED, Probe
from agentcode_usage.quota.provider import QuotaProvider
from agentcode_usage.quota.readings import Window
from agentcode_usage.quota.settings import check_settings

if TYPE_CHECKING:
    from agentcode_usage.quota.snapshot import ProviderInfo, Snapshot

DEADLINE_SECONDS = 10.0

_WAITERS_EXTRA_SECONDS = 1.0  # for the one who fetches to write down that it timed out


class _Offer(Struct, frozen=True):
    """A plugin's provider or, with an `error`, the stand-in for what the plugin failed to give."""

    plugin: str
    provider: QuotaProvider
    error: str | None = None


class _Job(Struct, frozen=True):
    provider: QuotaProvider
    settings: QuotaSettings
    received: Observation | None
    key: str
    basis: str


class QuotaReader:
    def __init__(self, environment: Environment, config: Config, switches: Switches, registry: Registry) -> None:
        self._environment = environment
        self._config = config
        self._switches = switches
        self._registry = registry
        self._cache = Cache(environment.cache_folder)
        self._recent: tuple[object, Snapshot] | None = None

    def read(self, provider: str | None = None, *, deadline: float = DEADLINE_SECONDS) -> Snapshot:
        """Every provider that is switched on, or only the one named. Each gets `deadline` seconds, all at once."""
        from agentcode_usage.quota.rows import provider_row
        from agentcode_usage.quota.snapshot import CacheUse, Snapshot

        switches = {name: on for name, on in self._switches.all().items() if name.startswith("quota.")}
        offers = [offer for offer in self._offers(provider) if _is_on(offer, switches)]
        found = [self._look_up(offer, switches) for offer in offers]
        answers = self._refresh(found, deadline)
        now = self._environment.now()
        return Snapshot(
            fetched_at=min((outcome.at for outcome, _ in answers), default=now),
            cache=CacheUse(hit=bool(answers) and all(hit for _, hit in answers), ttl_ms=TTL // MILLISECOND),
            providers=[
                provider_row(offer.provider, outcome, now) for offer, (outcome, _) in zip(offers, answers, strict=True)
            ],
        )

    def read_recent(self) -> Snapshot:
        """`read` for a server: the calls of one second share a cached snapshot, and look at no login's files."""
        moment = (int(time.monotonic()), self._environment.now().replace(microsecond=0), self._switches.all())
        if (recent := self._recent) and recent[0] == moment:
            return recent[1]
        snapshot = self.read()
        self._recent = (moment, snapshot) if snapshot.cache.hit else None
        return snapshot

    async def aread(self, provider: str | None = None, *, deadline: float = DEADLINE_SECONDS) -> Snapshot:
        """`read` for an event loop. If it is cancelled, the fetch goes on for the other readers."""
        from agentcode_usage.base.threads import to_thread

        return await to_thread(lambda: self.read(provider, deadline=deadline))

    def providers(self) -> list[ProviderInfo]:
        """Every provider, on or off. None is asked."""
        from agentcode_usage.quota.snapshot import ProviderInfo

        switches = self._switches.all()
        return [
            ProviderInfo(
                name=offer.provider.name,
                label=offer.provider.label,
                package=self._registry.package_of(offer.plugin),
                enabled=_is_on(offer, switches),
                locked=self._switches.is_locked(f"quota.{offer.provider.name}"),
                error=offer.error,
            )
            for offer in self._offers()
        ]

    def switch(self, name: str, on: bool) -> None:
        """Switch a provider on or off, for every host that shares this store."""
        if name not in (names := {offer.provider.name for offer in self._offers()}):
            raise InputError(f"there is no provider {name!r}; there are {', '.join(sorted(names))}")
        self._switches.set(f"quota.{name}", on)

    def receive(self, message: object) -> list[Window]:
        """Save the reading in a harness's decoded JSON message, and give its current windows. Nothing is asked."""
        switches, now = self._switches.all(), self._environment.now()
        for offer in self._offers():
            provider = offer.provider
            with suppress(Exception):  # one plugin's fault must not keep the message from the next
                if provider.receive and _is_on(offer, switches) and (reading := provider.receive(Json(message))):
                    key = _login_key(provider)
                    newest = Observation(reading, f"{provider.label} session", reading.observed_at or now, stored=True)
                    saved = self._cache.get(key, Observation)
                    if saved is None or newest.is_ahead_of(saved):
                        self._cache.put(key, newest)
                    elif not saved.is_stale(now):
                        newest = saved
                    return newest.windows(now)
        return []

    def _offers(self, only: str | None = None) -> list[_Offer]:
        offers = self._discover()
        names = {offer.provider.name for offer in offers}
        check_settings(self._config, self._environment.config_file, names | self._excused(names))
        chosen = [offer for offer in offers if only is None or only in (offer.provider.name, offer.provider.id)]
        if only is not None and not chosen and only not in self._idle_plugins():
            raise InputError(f"there is no provider {only!r}; there are {', '.join(sorted(names))}")
        return chosen

    def _discover(self) -> list[_Offer]:
        """A provider that the host was handed replaces an installed one of its name; any other clash is an error."""
        is_installed = self._registry.is_installed
        answers = self._registry.call_each("quota", QuotaProvider)
        offers: list[_Offer] = []
        for answer in sorted(answers, key=lambda answer: is_installed(answer.plugin)):
            if answer.error:
                offers.append(_failed(answer.plugin, answer.error))
            for provider in answer.results:
                rival = next((offer.plugin for offer in offers if offer.provider.name == provider.name), None)
                if rival is None:
                    offers.append(_Offer(answer.plugin, provider))
                elif is_installed(rival) or not is_installed(answer.plugin):
                    offers.append(_failed(answer.plugin, f"{rival} already has a provider {provider.name!r}"))
        return offers

    def _idle_plugins(self) -> set[str]:
        return {plugin.name for plugin in self._registry.describe() if plugin.error or not plugin.enabled}

    def _excused(self, names: set[str]) -> set[str]:
        """The tables in `config.toml` that may be for a provider whose plugin this host has not loaded."""
        unknown = self._config.quota.keys() - names
        if unknown and any(plugin.package for plugin in self._registry.describe()):
            return unknown & self._idle_plugins()
        return unknown

    def _look_up(self, offer: _Offer, switches: dict[str, bool]) -> _Job | Outcome:
        """The answer, if it takes no fetch."""
        try:
            if offer.error:
                raise QuotaError("provider_error")
            login = _login_key(offer.provider)
        except (Exception, SystemExit) as error:
            kind = error.kind if isinstance(error, QuotaError) else "provider_error"
            return Outcome(self._environment.now(), error=kind)
        settings = self._config.quota.get(offer.provider.name, QuotaSettings())
        received = self._cache.get(login, Observation) if offer.provider.receive else None
        key = digest(login, settings.direct, settings.base_url)
        job = _Job(offer.provider, settings, received, key, basis=digest(received, sorted(switches.items())))
        entry = self._cache.get(key, Entry)
        return entry.shown if entry and entry.is_current(job.basis, self._environment.now()) else job

    def _refresh(self, found: list[_Job | Outcome], seconds: float) -> list[tuple[Outcome, bool]]:
        """Each provider's outcome, and whether it came without a fetch of ours."""
        answers = {index: (each, True) for index, each in enumerate(found) if isinstance(each, Outcome)}
        if jobs := {index: each for index, each in enumerate(found) if isinstance(each, _Job)}:
            from agentcode_usage.base.threads import start_thread

            began, give_up = self._environment.now(), time.monotonic() + seconds + _WAITERS_EXTRA_SECONDS
            running = {index: start_thread(partial(self._fetch, job, seconds)) for index, job in jobs.items()}
            for index, future in running.items():
                try:
                    answers[index] = future.result(give_up - time.monotonic())
                except Exception as error:
                    is_late = isinstance(error, TimeoutError)
                    answers[index] = Outcome(began, error="network" if is_late else "provider_error"), False
        return [answers[index] for index in range(len(found))]

    def _fetch(self, job: _Job, seconds: float) -> tuple[Outcome, bool]:
        if LAUNCHED in self._environment.variables:  # whoever launched us holds the lock, and is waiting for us
            return self._new_entry(job, None, seconds, kinds={"stored"}).shown, False
        direct = job.provider.direct if job.settings.direct is None else job.settings.direct
        kinds = {"stored", "program", "direct"} if direct else {"stored", "program"}
        with self._cache.fetching(job.key, seconds + _WAITERS_EXTRA_SECONDS):
            entry = self._cache.get(job.key, Entry)
            if entry and entry.is_current(job.basis, self._environment.now()):
                return entry.shown, True
            entry = self._new_entry(job, entry.asked if entry else None, seconds, kinds)
            self._cache.put(job.key, entry)
            return entry.shown, False

    def _new_entry(self, job: _Job, asked: Outcome | None, seconds: float, kinds: set[str]) -> Entry:
        from agentcode_usage.quota.fetch import fetch, stored_since

        base_url = job.settings.base_url and job.settings.base_url.rstrip("/")
        probe = Probe(self._environment, self._environment.now(), base_url, time.monotonic() + seconds)
        sources = [source for source in job.provider.sources if source.kind in kinds]
        if job.provider.account:
            folder, account = job.provider.account()
            if since := self._cache.changed_hands_at(digest(job.provider.name, "account", folder), account, probe.now):
                sources = [stored_since(since, source) if source.kind == "stored" else source for source in sources]
        return Entry(*fetch(sources, probe, job.received, asked, job.provider.min_interval), job.basis)


def _is_on(offer: _Offer, switches: dict[str, bool]) -> bool:
    return switches.get(f"quota.{offer.provider.name}", True)


def _login_key(provider: QuotaProvider) -> str:
    return digest(provider.name, provider.login())


def _failed(plugin: str, error: str) -> _Offer:
    name = "".join(letter if (letter.isascii() and letter.isalnum()) or letter == "-" else "_" for letter in plugin)
    return _Offer(plugin, QuotaProvider(name=name, label=name, sources=[], login=str), error)
