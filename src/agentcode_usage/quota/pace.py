"""What a reading means now: whether it is still current, whether there is room, and whether the pace lasts."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.quota.readings import Reading, Window

MAX_AGE = timedelta(minutes=15)
FULL = 100

_CLOCK_SKEW = timedelta(minutes=2)
_BEHIND = -1  # percent: a smaller difference may come from rounding
_TOO_EARLY = 5  # percent, both of the time and of the limit: a single request does not show a pace


class Observation(Struct, frozen=True):
    """A reading, and where and when it was made."""

    reading: Reading
    source: str
    at: datetime
    stored: bool

    def is_stale(self, now: datetime) -> bool:
        return not -_CLOCK_SKEW <= now - self.at <= MAX_AGE

    def has_reset(self, window: Window, now: datetime) -> bool:
        # A provider's live answer is trusted, even if its clock is behind ours.
        return window.resets_at is not None and window.resets_at <= now and (self.stored or window.resets_at > self.at)

    def windows(self, now: datetime) -> list[Window]:
        """Nobody knows how much of a window is used once it has been reset."""
        return [replace(each, percent=None) if self.has_reset(each, now) else each for each in self.reading.windows]

    def is_blocked(self, now: datetime) -> bool:
        """A block is taken to last until the fullest window is reset."""
        binding = [window for window in self.reading.windows if window.binds]
        fullest = max(binding, key=lambda window: window.percent or 0, default=None)
        return self.reading.blocked and not (fullest and self.has_reset(fullest, now))

    def is_used_up(self, now: datetime) -> bool:
        """Use only grows until a reset, so a full window with a reset ahead shows this however old the reading is."""
        full = (window for window in self.reading.windows if window.binds and (window.percent or 0) >= FULL)
        return self.at - now <= _CLOCK_SKEW and any(window.resets_at and window.resets_at > now for window in full)

    def has_room(self, now: datetime) -> bool | None:
        if self.is_stale(now):
            return None
        if not self.reading.windows:
            return not self.reading.blocked and self.reading.has_credit
        percents = [window.percent for window in self.windows(now) if window.binds]
        return not self.is_blocked(now) and all_hold(None if used is None else used < FULL for used in percents)

    def updated_by(self, message: "Observation", now: datetime, *, is_trusted: bool = True) -> "Observation | None":
        """This reading with what a session's `message` adds to it. None if the message shows no later use.

        An idle session keeps sending the figures of its last request, so the time of a message proves nothing.
        A reading that `is_trusted` also rules out a window that began before its own has been reset.
        """
        before = {window.key: window for window in self.reading.windows}
        steps = [(self._step(before.pop(new.key, None), new, now, is_trusted), new) for new in message.reading.windows]
        is_ahead = any(step > 0 for step, _ in steps) or message.reading.blocked > self.reading.blocked
        is_ahead |= not steps and message.reading.credits not in (None, self.reading.credits)
        if not is_ahead or any(step <= _BEHIND for step, _ in steps):
            return None
        windows = [new if step >= 0 else replace(new, percent=(new.percent or 0) - step) for step, new in steps]
        for window in before.values():  # a message may leave out a limit that still holds
            read_at = window.observed_at or self.at
            is_used_up = window.resets_at is not None and (window.percent or 0) >= FULL
            if (is_used_up or now - read_at <= MAX_AGE) and not self.has_reset(window, now):
                windows.append(replace(window, observed_at=read_at))
        plan = message.reading.plan or self.reading.plan
        return replace(message, reading=replace(message.reading, windows=windows, plan=plan))

    def _step(self, old: Window | None, new: Window, now: datetime, is_trusted: bool) -> float:
        """Positive if `new` shows later use than `old`, and negative if it shows earlier use."""
        if old is None:
            return 1
        if not (old.resets_at and new.resets_at):
            if self.is_stale(now) or self.has_reset(old, now):
                return float((new.percent, new.resets_at) != (old.percent, old.resets_at))
        elif abs(new.resets_at - old.resets_at) > _CLOCK_SKEW:
            is_too_early = is_trusted and bool(old.percent) and old.resets_at > now + _CLOCK_SKEW
            return _BEHIND if new.resets_at < old.resets_at or is_too_early else 1
        return (new.percent or 0) - (old.percent or 0)


def all_hold(answers: Iterable[bool | None]) -> bool | None:
    """False if one is false, else unknown if one is unknown or there are none."""
    known = set(answers)
    return False if False in known else True if known == {True} else None


def forecast(window: Window, observed_at: datetime) -> tuple[bool | None, datetime | None]:
    """Whether the mean pace since the window began lasts until its reset and, if not, when it runs out."""
    if window.percent is None:
        return None, None
    if not 0 < window.percent < FULL:
        return window.percent == 0, None
    if not (window.seconds and window.resets_at):
        return None, None
    elapsed = window.seconds - (window.resets_at - observed_at).total_seconds()
    share_of_time = FULL * elapsed / window.seconds
    if window.percent <= share_of_time:
        return True, None
    if elapsed <= 0 or window.percent < _TOO_EARLY:
        return None, None
    return False, observed_at + timedelta(seconds=round(elapsed * (FULL - window.percent) / window.percent))
