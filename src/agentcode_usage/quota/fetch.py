"""Goes through one provider's sources, and decides what to show and when to ask again."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.base.config import QuotaSettings
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.threads import start_thread
from agentcode_usage.loading.watchdog import NoAnswerError, Watchdog
from agentcode_usage.quota.cache import Cache, Entry, Outcome, digest
from agentcode_usage.quota.errors import LocalError, QuotaError
from agentcode_usage.quota.identity import Identity
from agentcode_usage.quota.json_value import Json
from agentcode_usage.quota.pace import MAX_AGE, Observation
from agentcode_usage.quota.probe import LAUNCHED, Probe
from agentcode_usage.quota.provider import QuotaProvider, QuotaSource
from agentcode_usage.quota.readings import Reading, Window

T = TypeVar("T")

EXTRA_SECONDS = 1.0
"""Others wait this much longer than a fetch may take, so that it can record that it timed out."""

_RECEIVE_SECONDS = 2.0  # a status line is waiting
_HANGS = "The plugin's `{}` function did not return in time. Upgrade the plugin, or switch this provider off."
_DEFAULT_WAIT_SECONDS = 300
_MAX_WAIT_SECONDS = 7 * 86400
_MAX_WINDOWS = 64
_NOTHING_TO_READ = ("not_configured", "no_data")
_FINAL = (None, "no_quota", "no_data", "rate_limited")  # another source would only ask the same again
_NOTHING_WAS_SENT = ("not_configured", "credentials_unreadable", "login_expired")


class _Hang(Struct, frozen=True):
    function: str
    at: datetime


class Fetcher(Struct, frozen=True):
    provider: QuotaProvider
    settings: QuotaSettings
    environment: Environment
    cache: Cache
    watchdog: Callable[[float], Watchdog]
    """Gives the host's watchdog for a time limit."""
    error: LocalError | None = None
    """Why this login cannot be read at all."""

    def read(self, switches: dict[str, bool], seconds: float) -> tuple[Outcome, bool]:
        """The outcome to show, and whether it came without a fetch by this call."""
        try:
            key, account = self._identify(seconds)
        except (Exception, SystemExit) as error:
            return _failure(error, self.environment.now(), None), True
        basis = digest(account.received, sorted(switches.items()))
        if (entry := self.cache.get(key, Entry)) and entry.is_current(basis, self.environment.now()):
            return entry.shown, True
        if LAUNCHED in self.environment.variables:  # the process that launched us holds the lock, and waits for us
            return self._fetch([], account, None, seconds)[0], False
        direct = self.provider.direct if self.settings.direct is None else self.settings.direct
        live = [each for each in self.provider.sources if each.kind == "program" or (direct and each.kind == "direct")]
        with self.cache.fetch_lock(key, seconds + EXTRA_SECONDS):
            if (entry := self.cache.get(key, Entry)) and entry.is_current(basis, self.environment.now()):
                return entry.shown, True
            shown, asked = self._fetch(live, account, entry.asked if entry else None, seconds)
            if not shown.is_local:
                self.cache.put(key, Entry(shown, asked, basis))
            return shown, False

    def parse(self, message: Json) -> Reading | None:
        """The reading in a harness's message. None if it is another harness's."""
        receive = self.provider.receive
        found = self._call("receive", lambda: receive(message), _RECEIVE_SECONDS) if receive else None
        return None if found is None else _checked(found)

    def receive(self, reading: Reading) -> list[Window]:
        """Save a message's reading, and return the windows that hold now."""
        now, source = self.environment.now(), f"{self.provider.label} session"
        given = Observation(replace(reading, log=None), source, min(reading.observed_at or now, now), True)
        key, account = self._identify(_RECEIVE_SECONDS)
        if not account.receive(given, now):
            return given.windows(now)
        asked = entry.asked if (entry := self.cache.get(key, Entry)) else None
        stored = self._stored(self._probe(account, _RECEIVE_SECONDS), account, asked)
        known = _newest([*stored, asked], now)
        if known is None or known.is_stale(now):
            return given.windows(now)
        keys = {window.key for window in given.reading.windows}
        return [window for window in known.windows(now) if window.binds or window.key in keys]

    def changed_account_at(self) -> datetime | None:
        """When somebody else's login was last replaced by this one in its folder, if that was noticed."""
        with suppress(Exception, SystemExit):  # `read` reports a plugin's fault
            _, identity = self._identify(_RECEIVE_SECONDS)
            return identity.since if identity.former_key else None
        return None

    def recent_hang(self) -> str | None:
        """Which of the provider's functions has lately run out of time, in any process."""
        hang = self.cache.get(digest(self.provider.name, "hang"), _Hang)
        return _HANGS.format(hang.function) if hang and abs(self.environment.now() - hang.at) <= MAX_AGE else None

    def _identify(self, seconds: float) -> tuple[str, Identity]:
        """The key of this login's entry in the cache, and its account."""
        if self.error:
            raise self.error
        name, settings, login_folder = self.provider.name, self.settings, self.provider.login_folder
        place = login_folder and os.path.realpath(login_folder.path_in(self.environment))
        login = digest(name, place, self._call("login", self.provider.login, seconds))
        account = Identity(self.cache, login, login)
        if self.provider.account:
            folder, who, *written_at = self._call("account", self.provider.account, seconds)
            account = Identity.of_folder(self.cache, self.environment.now(), name, folder, who, *written_at)
        return digest(login, account.key, settings.direct, settings.base_url), account

    def _call(self, name: str, function: Callable[[], T], seconds: float) -> T:
        """Call one of the provider's functions, and give up on it after `seconds`."""
        [result] = self.watchdog(seconds).run_each(f"quota-{name}", {self.provider.name: function}).values()
        if isinstance(result, NoAnswerError):
            self.cache.put(digest(self.provider.name, "hang"), _Hang(name, self.environment.now()))
            raise LocalError("provider_error", _HANGS.format(name))
        if isinstance(result, BaseException):
            raise result
        return result

    def _probe(self, account: Identity, seconds: float) -> Probe:
        base_url = self.settings.base_url and self.settings.base_url.rstrip("/")
        return Probe(self.environment, self.environment.now(), base_url, time.monotonic() + seconds, account.since)

    def _stored(self, probe: Probe, account: Identity, asked: Outcome | None) -> list[Outcome]:
        """The outcomes that take no request. The received reading counts only if it shows later use than the rest."""
        stored, received = [], account.received
        for source in (source for source in self.provider.sources if source.kind == "stored"):
            outcome = _try(source, probe)
            is_foreign = source.checks_account and outcome.observation and not account.owns(outcome.observation)
            stored.append(Outcome(probe.now, error="no_data", source=source.label) if is_foreign else outcome)
        if received and received.reading.is_empty:
            return [*stored, Outcome(probe.now, error="no_data")]
        for other in (outcome.observation for outcome in (*stored, asked) if outcome and outcome.observation):
            if received and other.at <= received.at:
                received = other.updated_by(received, probe.now)
        return [Outcome(probe.now, received), *stored] if received else stored

    def _fetch(
        self, live: Sequence[QuotaSource], account: Identity, asked: Outcome | None, seconds: float
    ) -> tuple[Outcome, Outcome | None]:
        """The outcome to show, and that of the last time that the provider was asked, now or earlier."""
        probe = self._probe(account, seconds)
        now, stored = probe.now, self._stored(probe, account, asked)
        newest = _newest(stored, now)
        room = newest.has_room(now) if newest else None
        # A stored reading may lack the provider's verdict, so only the provider can lift its own recent refusal.
        was_refused = asked and asked.observation and asked.observation.has_room(now) is False
        if room is False or (room and not was_refused):
            return Outcome(now, _newest([*stored, asked], now)), asked

        if not (asked and asked.next_at and asked.at <= now < asked.next_at):
            latest = _ask(live, probe, self.provider.min_interval)
            asked = replace(latest, observation=_newest([latest, asked], now))
        if asked.error is None:
            return Outcome(now, asked.observation), asked
        if newest and asked.error in _NOTHING_TO_READ:
            return Outcome(now, _newest([*stored, asked], now)), asked
        failure = _last_informative([outcome for outcome in (*stored, asked) if outcome.error])
        return replace(failure, at=now, observation=_newest([*stored, asked], now)), asked


def _ask(sources: Sequence[QuotaSource], probe: Probe, min_interval: float) -> Outcome:
    outcomes = [Outcome(probe.now, error="not_configured")]
    for source in sources:
        outcomes.append(_try(source, probe))
        if outcomes[-1].error in _FINAL:
            break
    outcome = _last_informative(outcomes)
    if all(each.error in _NOTHING_WAS_SENT for each in outcomes):
        return outcome
    return replace(outcome, next_at=max(outcome.next_at or probe.now, probe.now + timedelta(seconds=min_interval)))


def _try(source: QuotaSource, probe: Probe) -> Outcome:
    try:
        if not probe.seconds_left:
            raise TimeoutError
        return Outcome(probe.now, start_thread(lambda: _observe(source, probe)).result(probe.seconds_left))
    except TimeoutError:
        return Outcome(probe.now, error="network", source=source.label)
    except (Exception, SystemExit) as error:
        return _failure(error, probe.now, source.label)


def _failure(error: BaseException, now: datetime, source: str | None) -> Outcome:
    if not isinstance(error, QuotaError):
        logging.getLogger(__name__).debug("The quota source %r failed", source, exc_info=error)
        return Outcome(now, error="provider_error", source=source)
    is_local = isinstance(error, LocalError)
    seconds = min(Json(error.retry_after).number or _DEFAULT_WAIT_SECONDS, _MAX_WAIT_SECONDS)
    next_at = now + timedelta(seconds=seconds) if error.kind == "rate_limited" else None
    return Outcome(now, error=error.kind, source=source, next_at=next_at, message=error.fixed_text, is_local=is_local)


def _observe(source: QuotaSource, probe: Probe) -> Observation:
    found = source.read(probe)
    if found is None:
        raise QuotaError("not_configured")
    reading, is_stored = _checked(found), source.kind == "stored"
    at = reading.observed_at or probe.now
    if is_stored and probe.logged_in_at and not source.checks_account:
        if at < probe.logged_in_at:
            raise QuotaError("no_data")
        reading.windows = [window for window in reading.windows if (window.observed_at or at) >= probe.logged_in_at]
    if reading.is_empty:
        raise QuotaError("no_data") if is_stored else QuotaError("no_quota", reason="unmetered")
    return Observation(reading, source.label, at, is_stored)


def _checked(found: Reading) -> Reading:
    """A round trip through JSON checks the plugin's types, and whatever it changed after it built the reading."""
    reading = msgspec.json.decode(msgspec.json.encode(found), type=Reading)
    if len(reading.windows) > _MAX_WINDOWS:
        raise QuotaError("bad_reply")
    return reading


def _newest(outcomes: Sequence[Outcome | None], now: datetime) -> Observation | None:
    observations = (outcome.observation for outcome in outcomes if outcome and outcome.observation)
    return max(observations, key=lambda observation: (not observation.is_stale(now), observation.at), default=None)


def _last_informative(outcomes: Sequence[Outcome]) -> Outcome:
    """The last outcome that says more than that its source is missing."""
    return next((outcome for outcome in reversed(outcomes) if outcome.error != "not_configured"), outcomes[-1])
