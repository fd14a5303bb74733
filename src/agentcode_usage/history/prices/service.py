"""`Prices`: which rates apply to a model, and newer data on request."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from itertools import pairwise

import msgspec

from agentcode_usage.base.config import PriceOverride
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import AgentcodeError, InputError, StoreError, describe
from agentcode_usage.base.files import write_atomically
from agentcode_usage.base.results import Result
from agentcode_usage.base.times import EPOCH, from_ms
from agentcode_usage.history.ledger.schema import Profile
from agentcode_usage.history.ledger.tables import load_bodies
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.history.prices.book import PriceBook
from agentcode_usage.history.prices.schedule import DAY_MS, Rate, RateKey, Schedule, table_of

_NO_MODEL = "unknown model"
_SHOWN_COMMANDS = 3


class Rates(Result):
    """USD per million tokens, per thousand searches, and per request. None is unknown."""

    from_utc: time | None
    """The time of day from which they apply, for a model whose rates change during the day."""
    over_tokens: int | None
    """The size that a prompt must exceed, for a higher tier."""
    request: Decimal | None = None
    input: Decimal | None = None
    output: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_1h: Decimal | None = None
    web_searches: Decimal | None = None


class ModelPrice(Result):
    name: str
    """The model's key under `[prices]`, which is also its name among a report's unpriced models."""
    day: date
    rates: list[Rates]
    """Empty where the model has no price on that day."""
    basis: list[str]
    """The overrides and the entry of the data that the rates come from."""
    changes_on: list[date]

    @property
    def table(self) -> str:
        """The header of the table in `config.toml` that sets these rates."""
        return table_of(self.name)


class Prices:
    def __init__(
        self,
        environment: Environment,
        book: PriceBook,
        ledgers: Callable[[], Ledgers],
    ) -> None:
        self._ledgers = ledgers
        self._environment = environment
        self._book = book
        self.file = book.downloaded
        """Where `update` saves its download."""

    @property
    def source(self) -> str:
        """Which data the rates come from, with its version or date."""
        return self._book.source

    def of(
        self,
        model: str,
        *,
        provider: str | None = None,
        mode: str | None = None,
        region: str | None = None,
        day: date | None = None,
    ) -> ModelPrice:
        """The rates of a model on a day in UTC, which is today unless one is given."""
        (schedule,) = self._book.schedules([RateKey(model, provider, mode, region)]).values()
        day = day or self._environment.now().astimezone(EPOCH.tzinfo).date()
        rates = list(_rates_of_day(schedule, (day - EPOCH.date()).days * DAY_MS))
        is_priced = any(each.request is not None for each in rates)
        changes = [from_ms(change).date() for change in schedule.changes]
        return ModelPrice(schedule.label, day, rates if is_priced else [], list(schedule.basis), changes)

    def remedy(self, models: Sequence[str]) -> list[str]:
        """What to do about a report's `unpriced_models`: a sentence, and then the commands to run."""
        # Newer prices cannot help where the log names no model.
        run = "Try `agentcode-usage prices update`, or run" if set(models) - {_NO_MODEL} else "Run"
        sentence = f"No price for {', '.join(models)}. {run} this with the rates per million tokens in place of USD:"
        names = map(shlex.quote, models[:_SHOWN_COMMANDS])
        return [sentence, *(f"agentcode-usage prices set {name} --input USD --output USD" for name in names)]

    def set(self, model: str, **rates: Decimal | float | str) -> None:
        """Write rates into the model's table in `config.toml`, such as `input=3, output=15`. Open hosts follow it."""
        if not rates or not rates.keys() <= {*PriceOverride.__struct_fields__} - {"alias"}:
            raise InputError("give one or more of input, output, cache_read, cache_write, cache_write_1h, web_searches")
        try:
            exact = {name: Decimal(str(rate)) for name, rate in rates.items()}
            PriceOverride(None, **exact)
        except (ArithmeticError, ValueError):
            raise InputError("a rate is a number of USD from 0 to 1000000, such as 3 or 0.25") from None
        self._book.overrides.set(model, exact)

    def unused_overrides(self) -> list[str]:
        """A sentence about each `[prices]` table that applies to no stored request, as happens after a typo."""
        from difflib import get_close_matches

        if not (overrides := self._book.overrides.current()):
            return []
        try:
            with self._ledgers().whole.read() as db:
                profiles = load_bodies(db, "profiles", Profile).values()
        except StoreError:
            return []  # the report names this error, and the models that were used are unknown
        seen = self._book.schedules(RateKey(p.model, p.provider, p.mode, p.region) for p in profiles).values()
        used, labels = {step for each in seen for step in each.basis}, {each.label for each in seen}
        return [
            f"{table_of(key)} in config.toml applies to no model that was used; correct its name or remove it"
            + "".join(f' (did you mean "{near}"?)' for near in get_close_matches(key, labels, n=1))
            for key in overrides
            if table_of(key) not in used
        ]

    def update(self, url: str | None = None) -> int:
        """Download the newest data, or a copy at `url`. Returns how many models it prices."""
        from agentcode_usage.history.prices.data import DEFAULT_URL, Download, fetch
        from agentcode_usage.history.prices.resolver import Resolver

        providers = fetch(DEFAULT_URL if url is None else url)
        Resolver(providers, self._book.overrides.current())  # data that breaks an alias would stop every report
        download = Download(providers, 1, self._environment.now().date(), self._book.installed)
        try:
            write_atomically(self.file, msgspec.json.encode(download))
        except OSError as error:
            raise AgentcodeError(f"cannot write {self.file}: {describe(error)}") from None
        return sum(len(provider.models) for provider in providers)


def _rates_of_day(schedule: Schedule, midnight: int) -> Iterator[Rates]:
    """A rate that is the same as the one before it is left out."""
    last = None
    for moment in (0, *schedule.daily):
        tiers = {size: schedule.rate(midnight + moment, size + 1) for size in (-1, *schedule.thresholds)}
        if tiers != last:
            start = from_ms(moment).time() if schedule.daily else None
            yield _in_usd(tiers[-1], start, None)
            yield from (_in_usd(tiers[b], start, b) for a, b in pairwise(tiers) if tiers[a] != tiers[b])
        last = tiers


def _in_usd(rate: Rate | None, from_utc: time | None, over_tokens: int | None) -> Rates:
    powers = {"request": -12, "web_searches": -9}
    known = {name: pico for name, pico in (msgspec.structs.asdict(rate) if rate else {}).items() if pico is not None}
    return Rates(from_utc, over_tokens, **{k: Decimal(v).scaleb(powers.get(k, -6)) for k, v in known.items()})
