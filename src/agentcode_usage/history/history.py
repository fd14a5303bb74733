"""`History`: fills this machine's ledger, and moves its content between machines."""

import threading
from collections.abc import Iterator
from typing import BinaryIO

from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.history.ledger.schema import StoredGap
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.history.scan.discovery import Place
from agentcode_usage.history.scan.scanner import Progress, Scanner
from agentcode_usage.loading.registry import Registry


class History:
    def __init__(self, environment: Environment, config: Config, registry: Registry, ledgers: Ledgers) -> None:
        self._setting = environment, config, registry
        self._ledgers = ledgers
        self.places: list[Place] = []
        """Where the latest scan looked."""

    def scan(self, progress: Progress | None = None, cancel: threading.Event | None = None) -> None:
        """Read what is new. A scan that is cancelled or killed keeps what it stored, and the next one goes on."""
        scanner = Scanner(*self._setting, progress, cancel)

        def scan_into(ledger: SqliteDatabase) -> list[StoredGap]:
            found = scanner.scan(ledger, ledger.path.with_name("scan.lock"))
            self.places = found.places
            return found.gaps

        self._ledgers.update(scan_into)
        self._ledgers.try_to_contribute(cancel)

    def export(self) -> Iterator[bytes]:
        """This machine's whole ledger as lines of JSON."""
        from agentcode_usage.history.transfer import export_ledger

        with self._ledgers.local.read() as db:
            yield from export_ledger(db)

    def import_(self, *files: BinaryIO) -> int:
        """Merge exports, all or nothing. Returns how many requests and sums were new."""
        from agentcode_usage.history.transfer import import_ledger

        with self._ledgers.own.write() as db:
            new = sum(import_ledger(db, file) for file in files)
        self._ledgers.try_to_contribute()
        return new

    def retire(self, machine: str) -> int:
        """Drop the gaps of a machine that has left the fleet, and keep its requests. Returns how many were dropped."""
        if not self._ledgers.fleet:
            raise InputError("only a fleet has machines to retire, and no `store` is set")
        return self._ledgers.fleet.retire(machine)
