"""The slow work that all visits share, and the version by which an open page learns that it is out of date."""

import hashlib
import threading
import time
from contextlib import suppress
from functools import cached_property

from agentcode_usage import AgentcodeError, Host, Snapshot, Watch
from agentcode_usage.base.files import version_of
from agentcode_usage.web.background import Background

_RENEW_SECONDS = 15
"""Ages, quota and switches change without a sign, so the version also changes this often."""
_FLEET_SECONDS = 1
"""The same in a fleet, where no watch sees the other machines' requests."""


class Live:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._closed = threading.Event()
        self.scans = Background(lambda progress: host.history.scan(progress, self._closed))
        self._readings: dict[str, Background[Snapshot]] = {}
        self._following = Background(lambda _: self._look())
        self._watch: Watch | None = None
        self._watched_history: object = None
        self._arrivals = 0

    def reading_of(self, provider: str) -> Background[Snapshot]:
        """Each provider is asked apart, so that one that hangs holds up no other."""
        return self._readings.setdefault(provider, Background(lambda _: self._host.quota.read(provider)))

    def follow_logs(self) -> None:
        """Only an open page calls this, so the logs cost nothing while there is none."""
        if self.scans.has_finished_once:  # until then a page shows the progress of a scan of its own
            self._following.join(must_wait=False)

    def version(self) -> str:
        """Text that changes when a page may have."""
        latest_event = None
        with suppress(AgentcodeError):  # the Agents page says why the trail cannot be read
            latest_event = list(self._host.access.trail.events(last=1)) if not self._is_fleet else None
        tick = time.time() // (_FLEET_SECONDS if self._is_fleet else _RENEW_SECONDS)
        parts = (self._arrivals, latest_event, version_of(self._host.environment.config_file), tick)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def close(self) -> None:
        self._closed.set()
        self._stop_watching()
        self.scans.wait_for_stop()
        self._following.wait_for_stop()
        self._stop_watching()  # one may have been starting

    @cached_property
    def _is_fleet(self) -> bool:
        return self._host.store_status() != "local"

    def _look(self) -> None:
        """After a failure, which a page's own scan reports, the next look starts a new watch."""
        if self._closed.is_set():
            return
        watched, self._watched_history = self._watched_history, None
        history = self._host.history  # `reload` makes a new one, which may look in other places
        if not self._watch or watched is not history:
            self._stop_watching()
            self._watch = self._host.watch(growth=True)
            self._arrivals += 1  # for what was logged between the page's scan and now
        self._arrivals += len(self._watch.poll(0))
        self._watched_history = history

    def _stop_watching(self) -> None:
        if self._watch:
            self._watch.close()
