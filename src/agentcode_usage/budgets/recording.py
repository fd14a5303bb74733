"""Stores the requests that a host makes itself. They are ledger records like any other, and need no plugin."""

from __future__ import annotations

from decimal import Decimal

from msgspec.structs import replace

from agentcode_usage.access.model import Caller
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import AgentcodeError, InputError
from agentcode_usage.base.labels import check_labels
from agentcode_usage.base.sqlite import SqliteDatabase
from agentcode_usage.budgets.targets import RECORDED_PREFIX
from agentcode_usage.history.ledger.batch import Batch, BatchBuilder
from agentcode_usage.history.ledger.merge import merge
from agentcode_usage.history.ledger.schema import AT, LEDGER
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.records import Request, Session
from agentcode_usage.history.reports.pricing import price_of, schedules_of, usd

_NO_HARNESS = "host"


class Recorder:
    def __init__(self, environment: Environment, ledgers: Ledgers, prices: PriceBook) -> None:
        self._environment = environment
        self._ledgers = ledgers
        self._prices = prices
        # A scan's commits may be lost in a power cut, because the logs can be read again. These cannot.
        self._ledger = SqliteDatabase(ledgers.own.path, replace(LEDGER, durable=True, checkpoint_seconds=1))

    def record(self, caller: Caller, request: Request) -> Decimal:
        """Returns the request's cost, or 0 if its key was there before."""
        batch = self._batch_of(caller, request)
        with self._ledger.write() as db:
            is_new = merge(db, batch)
        self._ledgers.try_to_contribute()
        return self._cost(batch) if is_new else Decimal(0)

    def close(self) -> None:
        self._ledger.close()

    def _batch_of(self, caller: Caller, request: Request) -> Batch:
        if not isinstance(caller, Caller):
            raise InputError(f"nothing was recorded: give the agent's `caller`, not a {type(caller).__name__}")
        if not isinstance(request, Request):
            raise InputError(f"give a `Request` to record, not a {type(request).__name__}")
        if not isinstance(request.key, str | tuple) or not request.key:
            raise InputError("a request needs a key, such as the id of the provider's answer")
        if request.cost_usd is not None and not _is_cost(request.cost_usd):  # a scan would take it for no cost
            raise InputError(
                f"nothing was recorded: {request.cost_usd!r} is no cost; give a number, or None if it is unknown"
            )
        id = f"{RECORDED_PREFIX}{caller.id or caller.name}"
        own = replace(request, key=(id, request.key), is_copy=False, also_logged_by=None)
        own.labels = check_labels(request.labels)
        builder = BatchBuilder(self._environment.home, self._environment.platform)
        try:
            _, faults = builder.add(caller.harness or _NO_HARNESS, Session(id, [own], agent=caller.name))
        except (AgentcodeError, TypeError) as error:
            faults = [str(error)]
        if faults:
            raise InputError(f"nothing was recorded: {faults[0]}")
        return builder.take()

    def _cost(self, batch: Batch) -> Decimal:
        (record,), ((id, profile),) = batch.records, batch.profiles.items()
        amounts = _, input, _, read, write, *_ = 1, *record[AT + 1 :]
        schedule = schedules_of(self._prices, batch.profiles).get(id)
        return usd(price_of(profile, schedule, record[AT], input + read + write, amounts)[0])


def _is_cost(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and Decimal(value).is_finite() and value >= 0
