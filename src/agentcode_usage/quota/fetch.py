"""Goes through one provider's sources, and decides what to show and when to ask again."""

import logging
import time
from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.base.config import QuotaSettings
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.threads import start_thread
from agentcode_usage.quota.cache import Cache, Entry, Outcome, digest
from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.json_value import Json
from agentcode_usage.quota.pace import Observation
from agentcode_usage.quota.probe import LAUNCHED, Probe
from agentcode_usage.quota.provider import QuotaProvider, QuotaSource
from agentcode_usage.quota.readings import Reading

EXTRA_SECONDS = 1.0
"""Others wait this much longer than a fetch may take, so that it can record that it timed out."""

_DEFAULT_WAIT_SECONDS = 300
_MAX_WAIT_SECONDS = 7 * 86400
_MAX_WINDOWS = 64
_NOTHING_TO_READ = ("not_configured", "no_data")
_FINAL = (None, "no_quota", "no_data", "rate_limited")  # another source would only ask the same again
_NOTHING_WAS_SENT = ("not_configured", "credentials_unreadable", "login_expired")


class Fetcher(Struct, frozen=True):
    provider: QuotaProvider
    settings: QuotaSettings
    environment: Environment
    cache: Cache

    def read(self, switches: dict[str, bool], seconds: float) -> tuple[Outcome, bool]:
        """The outcome to show, and whether it came without a fetch by this call."""
        try:
            login = login_key(self.provider)
        except (Exception, SystemExit) as error:
            kind = error.kind if isinstance(error, QuotaError) else "provider_error"
            return Outcome(self.environment.now(), error=kind), True
        received = self.cache.get(login, Observation) if self.provider.receive else None
        key = digest(login, self.settings.direct, self.settings.base_url)
        basis = digest(received, sorted(switches.items()))
        if (entry := self.cache.get(key, Entry)) and entry.is_current(basis, self.environment.now()):
            return entry.shown, True
        if LAUNCHED in self.environment.variables:  # the process that launched us holds the lock, and waits for us
            return self._fetch({"stored"}, received, None, seconds)[0], False
        direct = self.provider.direct if self.settings.direct is None else self.settings.direct
        kinds = {"stored", "program", "direct"} if direct else {"stored", "program"}
        with self.cache.fetch_lock(key, seconds + EXTRA_SECONDS):
            if (entry := self.cache.get(key, Entry)) and entry.is_current(basis, self.environment.now()):
                return entry.shown, True
            shown, asked = self._fetch(kinds, received, entry.asked if entry else None, seconds)
            self.cache.put(key, Entry(shown, asked, basis))
            return shown, False

    def _fetch(
        self, kinds: set[str], received: Observation | None, asked: Outcome | None, seconds: float
    ) -> tuple[Outcome, Outcome | None]:
        """The outcome to show, and that of the last time that the provider was asked, now or earlier."""
        now, base_url = self.environment.now(), self.settings.base_url
        probe = Probe(self.environment, now, base_url and base_url.rstrip("/"), time.monotonic() + seconds)
        sources = [source for source in self.provider.sources if source.kind in kinds]
        since = None
        if self.provider.account:
            folder, account = self.provider.account()
            since = self.cache.account_changed_at(digest(self.provider.name, "account", folder), account, now)
        stored = [_try(source, probe, since) for source in sources if source.kind == "stored"]
        if received:
            stored.append(Outcome(now, received) if received.reading.windows else Outcome(now, error="no_data"))
        newest = _newest(stored, now)
        if newest and newest.has_room(now) is not None:
            return Outcome(now, _newest([*stored, asked], now)), asked

        if not (asked and asked.next_at and asked.at <= now < asked.next_at):
            latest = _ask([source for source in sources if source.kind != "stored"], probe, self.provider.min_interval)
            asked = replace(latest, observation=_newest([latest, asked], now))
        if asked.error is None:
            return Outcome(now, asked.observation), asked
        if newest and asked.error in _NOTHING_TO_READ:
            return Outcome(now, _newest([*stored, asked], now)), asked
        return replace(_last_informative([*stored, asked]), at=now, observation=_newest([*stored, asked], now)), asked


def login_key(provider: QuotaProvider) -> str:
    return digest(provider.name, provider.login())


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


def _try(source: QuotaSource, probe: Probe, since: datetime | None = None) -> Outcome:
    try:
        if not probe.seconds_left:
            raise TimeoutError
        return Outcome(probe.now, start_thread(lambda: _observe(source, probe, since)).result(probe.seconds_left))
    except QuotaError as error:
        wait = min(Json(error.retry_after).number or _DEFAULT_WAIT_SECONDS, _MAX_WAIT_SECONDS)
        next_at = probe.now + timedelta(seconds=wait) if error.kind == "rate_limited" else None
        return Outcome(probe.now, error=error.kind, source=source.label, next_at=next_at)
    except TimeoutError:
        return Outcome(probe.now, error="network", source=source.label)
    except (Exception, SystemExit):
        logging.getLogger(__name__).debug("The quota source %r failed", source.label, exc_info=True)
        return Outcome(probe.now, error="provider_error", source=source.label)


def _observe(source: QuotaSource, probe: Probe, since: datetime | None) -> Observation:
    """Read a source, and leave out the windows that were stored before `since`."""
    found = source.read(probe)
    if found is None:
        raise QuotaError("not_configured")
    # A round trip through JSON checks the plugin's types, and whatever it changed after it built the reading.
    reading = msgspec.json.decode(msgspec.json.encode(found), type=Reading)
    at, is_stored = reading.observed_at or probe.now, source.kind == "stored"
    if since:
        reading.windows = [window for window in reading.windows if min(window.observed_at or at, at) >= since]
    if not reading.windows:
        raise QuotaError("no_data" if is_stored else "no_quota")
    if len(reading.windows) > _MAX_WINDOWS:
        raise QuotaError("bad_reply")
    return Observation(reading, source.label, at, is_stored)


def _newest(outcomes: Sequence[Outcome | None], now: datetime) -> Observation | None:
    observations = (outcome.observation for outcome in outcomes if outcome and outcome.observation)
    return max(observations, key=lambda observation: (not observation.is_stale(now), observation.at), default=None)


def _last_informative(outcomes: Sequence[Outcome]) -> Outcome:
    """The last outcome that says more than that its source is missing."""
    return next((outcome for outcome in reversed(outcomes) if outcome.error != "not_configured"), outcomes[-1])
