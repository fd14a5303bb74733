"""`QuotaReader`: the one reader behind Python, the command, the page and the agents' tool."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from agentcode_usage.base.config import Config, QuotaSettings
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.spelling import suggest
from agentcode_usage.base.threads import start_thread, to_thread
from agentcode_usage.base.times import MILLISECOND
from agentcode_usage.loading.registry import Registry
from agentcode_usage.loading.switches import Switches
from agentcode_usage.loading.watchdog import Watchdog
from agentcode_usage.quota.cache import TTL, Cache, Outcome
from agentcode_usage.quota.discovery import Discovery, Registered
from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.fetch import EXTRA_SECONDS, Fetcher
from agentcode_usage.quota.json_value import Json
from agentcode_usage.quota.logins import Login, login_of_log
from agentcode_usage.quota.readings import Reading, Window

if TYPE_CHECKING:
    from agentcode_usage.quota.snapshot import ProviderFailure, ProviderInfo, ProviderQuota, Snapshot
    from agentcode_usage.quota.spending import SpendingSource

DEADLINE_SECONDS = 10.0


class QuotaReader:
    """`host.quota`: reads what each provider has left, and switches providers on and off."""

    def __init__(
        self, environment: Environment, config: Config, switches: Switches, registry: Registry, spending: SpendingSource
    ) -> None:
        self._environment = environment
        self._config = config
        self._switches = switches
        self._registry = registry
        self._spending = spending
        self._discovery = Discovery(environment, config, registry)
        self._cache = Cache(environment.cache_folder)
        self._watchdog = lru_cache(8)(lambda seconds: Watchdog(environment, min(seconds, config.plugin_timeout)))
        self._recent: tuple[object, Snapshot] | None = None

    def read(
        self, provider: str | None = None, *, account: str | None = None, deadline: float = DEADLINE_SECONDS
    ) -> Snapshot:
        """Read every login of the providers that are switched on, or only the provider or account named.

        They are read at once, for `deadline` seconds.
        """
        return self._read(self._logins(provider, account), deadline)

    def read_one(
        self, provider: str, *, account: str | None = None, deadline: float = DEADLINE_SECONDS
    ) -> ProviderQuota | ProviderFailure | None:
        """Read that account's login, or else the one that this environment uses. None if the provider is off."""
        return next(iter(self._read(self._logins(provider, account)[:1], deadline).providers), None)

    def read_recent(self) -> Snapshot:
        """`read` for a busy server. The calls of one second share a cached snapshot, and open no login's files."""
        moment = (int(time.monotonic()), self._environment.now().replace(microsecond=0), self._switches.all())
        if (recent := self._recent) and recent[0] == moment:
            return recent[1]
        snapshot = self.read()
        self._recent = (moment, snapshot) if snapshot.cache.hit else None
        return snapshot

    async def aread(
        self, provider: str | None = None, *, account: str | None = None, deadline: float = DEADLINE_SECONDS
    ) -> Snapshot:
        """`read` for an event loop. If it is cancelled, the fetch goes on for the other readers."""
        return await to_thread(lambda: self.read(provider, account=account, deadline=deadline))

    def with_spending(self, snapshot: Snapshot, *, scan: bool = True) -> Snapshot:
        """`snapshot` with the dollars spent in each window. It reads what is new first, unless `scan` is false."""
        from agentcode_usage.quota.spending import WindowSpending

        spending, rows = WindowSpending(self._spending, self._environment.now(), scan), []
        logins = {each.provider.name: self._discovery.logins(each) for each in self._switched_on() if not each.error}
        for row in snapshot.providers:
            siblings = logins.get(row.provider, [])
            login = next((each for each in siblings if each.account == row.account), None)
            if login and row.status == "ok":
                row = spending.add_to(row, login, siblings, self._fetcher(login).changed_account_at())
            rows.append(row)
        return snapshot.model_copy(update={"providers": rows})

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
                error=each.error or self._fetcher(self._discovery.current_login(each)).recent_hang(),
            )
            for each in self._discovery.providers()
        ]

    def switch(self, name: str, on: bool) -> None:
        """Switch a provider on or off, for every host that shares this store."""
        if name not in (names := {each.provider.name for each in self._discovery.providers()}):
            raise InputError(f"there is no provider {name!r}; {suggest(name, names)}")
        self._switches.set(f"quota.{name}", on)

    def receive(self, message: object, *, account: str | None = None) -> list[Window]:
        """Save the reading in a harness's decoded JSON message, and return its current windows. Nothing is asked.

        It is saved for `account`, or else for the login that `account_of` finds.
        """
        for logins, reading in self._readings_in(message, self._switched_on()):
            login = login_of_log(logins, reading.log) if account is None else self._named(logins, account)[0]
            with _logging_faults(login):
                return self._fetcher(login).receive(reading)
        return []

    def account_of(self, message: object) -> str | None:
        """The account whose session sent a message: by the folder of its log, or else by this environment."""
        harnesses = {account.harness for account in self._config.accounts.values()}
        providers = [each for each in self._discovery.providers() if each.plugin in harnesses] if harnesses else []
        for logins, reading in self._readings_in(message, providers):
            return login_of_log(logins, reading.log).logs_account
        return next((self._discovery.logins(each)[0].logs_account for each in providers if each.provider.receive), None)

    def _readings_in(self, message: object, providers: list[Registered]) -> Iterator[tuple[list[Login], Reading]]:
        """The logins of each provider that understands the message, and what it found there."""
        for each in providers:
            reading = None
            with _logging_faults(login := self._discovery.current_login(each)):
                reading = self._fetcher(login).parse(Json(message))
            if reading:
                yield self._discovery.logins(each), reading

    def _read(self, logins: Sequence[Login], deadline: float) -> Snapshot:
        from agentcode_usage.quota.rows import provider_row
        from agentcode_usage.quota.snapshot import CacheUse, Snapshot

        switches = {name: on for name, on in self._switches.all().items() if name.startswith("quota.")}
        began, give_up = self._environment.now(), time.monotonic() + deadline + EXTRA_SECONDS
        outcomes, is_hit = [], bool(logins)
        for running in [start_thread(partial(self._fetcher(login).read, switches, deadline)) for login in logins]:
            try:
                outcome, is_cached = running.result(give_up - time.monotonic())
            except Exception as error:
                is_late = isinstance(error, TimeoutError)
                outcome, is_cached = Outcome(began, error="network" if is_late else "provider_error"), False
            outcomes.append(outcome)
            is_hit &= is_cached
        now = self._environment.now()
        rows = [provider_row(login, outcome, now) for login, outcome in zip(logins, outcomes, strict=True)]
        present = {row.provider for row in rows if row.kind != "not_configured" or row.account or row.last_reading}
        return Snapshot(
            providers=sorted(rows, key=lambda row: row.provider not in present),
            not_configured=[row.provider for row in rows if row.provider not in present],
            fetched_at=min((outcome.at for outcome in outcomes), default=now),
            cache=CacheUse(hit=is_hit, ttl_ms=TTL // MILLISECOND),
        )

    def _switched_on(self, provider: str | None = None) -> list[Registered]:
        switches = self._switches.all()
        return [each for each in self._discovery.providers(provider) if each.is_on(switches)]

    def _logins(self, provider: str | None, account: str | None) -> list[Login]:
        logins = [login for each in self._switched_on(provider) for login in self._discovery.logins(each)]
        return logins if account is None else self._named(logins, account)

    def _named(self, logins: list[Login], account: str) -> list[Login]:
        """That account's logins. There are none if its provider is switched off, and a failed plugin has just one."""
        if account not in (accounts := self._config.accounts):
            raise InputError(f"there is no account {account!r} in config.toml; {suggest(account, accounts)}")
        harness = accounts[account].harness
        if (named := [login for login in logins if login.account == account]) or not logins:
            return named
        if failed := [login for login in logins if login.error and login.plugin == harness]:
            return failed
        raise InputError(
            f"the account {account!r} is for {harness}, and has no quota here; `agentcode-usage quota` lists what has"
        )

    def _fetcher(self, login: Login) -> Fetcher:
        settings = self._config.quota.get(login.provider.name, QuotaSettings())
        return Fetcher(login.provider, settings, login.environment, self._cache, self._watchdog, login.error)


@contextmanager
def _logging_faults(login: Login) -> Iterator[None]:
    """One plugin's fault must not keep a message from the next."""
    try:
        yield
    except (Exception, SystemExit) as error:
        why = error.fixed_text if isinstance(error, QuotaError) else type(error).__name__
        logging.getLogger(__name__).warning("The provider %s took no message: %s", login.provider.name, why)
