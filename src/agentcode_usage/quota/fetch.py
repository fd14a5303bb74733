"""Goes through one provider's sources, and decides what to show and when to ask again."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from agentcode_usage.base.threads import start_thread
from agentcode_usage.quota.cache import Outcome
from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.pace import Observation
from agentcode_usage.quota.probe import Probe
from agentcode_usage.quota.provider import QuotaSource
from agentcode_usage.quota.readings import Reading

DEFAULT_WAIT_SECONDS = 300

_MAX_WAIT_SECONDS = 7 * 86400
_MAX_WINDOWS = 64
_NOTHING_TO_READ = ("not_configured", "no_data")
_SETTLES_IT = (None, "no_quota", "no_data", "rate_limited")  # another source would only ask the same again
_NOTHING_WAS_SENT = ("not_configured", "credentials_unreadable", "login_expired")


def fetch(
    sources: Sequence[QuotaSource],
    probe: Probe,
    received: Observation | None,
    asked: Outcome | None,
    min_interval: float,
) -> tuple[Outcome, Outcome | None]:
    """What to show, and what came of asking the provider last, be it now or earlier."""
    now = probe.now
    stored = [_try(source, probe) for source in sources if source.kind == "stored"]
    if received:
        stored.append(Outcome(now, received) if received.reading.windows else Outcome(now, error="no_data"))
    newest = _newest(stored, now)
    if newest and newest.has_room(now) is not None:
        return Outcome(now, _newest([*stored, asked], now)), asked

    if not (asked and asked.next_at and asked.at <= now < asked.next_at):
        latest = _ask([source for source in sources if source.kind != "stored"], probe, min_interval)
        asked = replace(latest, observation=_newest([latest, asked], now))
    if asked.error is None:
        return Outcome(now, asked.observation), asked
    if newest and asked.error in _NOTHING_TO_READ:
        return Outcome(now, _newest([*stored, asked], now)), asked
    return replace(_most_telling([*stored, asked]), at=now, observation=_newest([*stored, asked], now)), asked


def stored_since(since: datetime, source: QuotaSource) -> QuotaSource:
    """The source without the windows that were read before `since`."""

    def read(probe: Probe) -> Reading | None:
        reading = source.read(probe)
        if reading is None:
            return None
        at = reading.observed_at or probe.now
        return replace(reading, windows=[each for each in reading.windows if min(each.observed_at or at, at) >= since])

    return replace(source, read=read)


def _ask(sources: Sequence[QuotaSource], probe: Probe, min_interval: float) -> Outcome:
    outcomes = [Outcome(probe.now, error="not_configured")]
    for source in sources:
        outcomes.append(_try(source, probe))
        if outcomes[-1].error in _SETTLES_IT:
            break
    outcome = _most_telling(outcomes)
    if all(each.error in _NOTHING_WAS_SENT for each in outcomes):
        return outcome
    return replace(outcome, next_at=max(outcome.next_at or probe.now, probe.now + timedelta(seconds=min_interval)))


def _try(source: QuotaSource, probe: Probe) -> Outcome:
    try:
        if not probe.seconds_left:
            raise TimeoutError
        return Outcome(probe.now, start_thread(lambda: _observe(source, probe)).result(probe.seconds_left))
    except QuotaError as error:
        next_at = probe.now + _wait(error.retry_after) if error.kind == "rate_limited" else None
        return Outcome(probe.now, error=error.kind, source=source.label, next_at=next_at)
    except TimeoutError:
        return Outcome(probe.now, error="network", source=source.label)
    except (Exception, SystemExit):
        logging.getLogger(__name__).debug("The quota source %r failed", source.label, exc_info=True)
        return Outcome(probe.now, error="provider_error", source=source.label)


def _observe(source: QuotaSource, probe: Probe) -> Observation:
    found = source.read(probe)
    if found is None:
        raise QuotaError("not_configured")
    # By way of JSON, as from the cache: this checks a plugin's types, and whatever it changed after building them.
    reading = msgspec.json.decode(msgspec.json.encode(found), type=Reading)
    is_stored = source.kind == "stored"
    if not reading.windows:
        raise QuotaError("no_data" if is_stored else "no_quota")
    if len(reading.windows) > _MAX_WINDOWS:
        raise QuotaError("bad_reply")
    return Observation(reading, source.label, reading.observed_at or probe.now, is_stored)


def _wait(retry_after: float | None) -> timedelta:
    seconds = retry_after if retry_after and retry_after > 0 else DEFAULT_WAIT_SECONDS
    return timedelta(seconds=min(seconds, _MAX_WAIT_SECONDS))


def _newest(outcomes: Sequence[Outcome | None], now: datetime) -> Observation | None:
    observations = (outcome.observation for outcome in outcomes if outcome and outcome.observation)
    return max(observations, key=lambda observation: (not observation.is_stale(now), observation.at), default=None)


def _most_telling(outcomes: Sequence[Outcome]) -> Outcome:
    """The last outcome that says more than that its source is missing."""
    return next((outcome for outcome in reversed(outcomes) if outcome.error != "not_configured"), outcomes[-1])
