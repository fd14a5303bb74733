"""We read genai-prices' data in our own way, so its own code is the judge of the result."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from genai_prices import Usage, calc_price
from genai_prices.data import providers

from agentcode_usage.history.prices.schedule import Tariff

MODELS = [(provider.id, model) for provider in providers for model in provider.models]
MODE_KEYS = ("speed", "service_tier", "processing")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NOW = datetime(2026, 12, 15, 12, tzinfo=UTC)


def ms(instant):
    return (instant - EPOCH) // timedelta(milliseconds=1)


def library(tariff, at, context=None, *, input=0, output=0, read=0, write=0, hour=0, searches=0):
    usage = Usage(
        input_tokens=input + read + write,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=write,
        cache_write_1h_tokens=hour,
        web_searches=searches,
    )
    return calc_price(
        usage, tariff.model, provider_id=tariff.provider, genai_request_timestamp=at, price_context=context
    )


def whole_cost(rate, *counts):
    pico, is_whole = rate.cost(1, *counts)
    return pico if is_whole else None


def assert_same(ours, theirs, tokens, case):
    """Exactly, unless a rate is finer than the pico-dollar that we round it to."""
    stated = [price for price in vars(theirs.model_price).values() if price is not None]
    amounts = [getattr(price, "base", price) for price in stated]
    amounts += [tier.price for price in stated for tier in getattr(price, "tiers", ())]
    slack = Decimal(tokens) / 2 if any(amount * 10**6 % 1 for amount in amounts) else 0
    assert ours is not None, case
    assert abs(ours - theirs.total_price * 10**12) <= slack, case


def names_in(clause):
    for child in getattr(clause, "or_", ()):
        yield from names_in(child)
    if hasattr(clause, "equals"):
        yield clause.equals


def test_every_name_in_the_data_gets_the_librarys_rates(open_book):
    tariffs = {Tariff(name, provider) for provider, model in MODELS for name in (model.id, *names_in(model.match))}
    compared = 0
    for tariff, schedule in open_book().schedules(tariffs).items():
        try:
            theirs = library(tariff, NOW, input=1000, output=100, read=10, write=3, hour=1)
        except LookupError:
            continue
        assert schedule.basis == (f"{tariff.provider}/{theirs.model.id}",), tariff
        if theirs.model_price.input_mtok is not None and theirs.model_price.output_mtok is not None:
            assert_same(whole_cost(schedule.rate(ms(NOW), 1013), 1000, 100, 10, 3, 1, 0), theirs, 1113, tariff)
            compared += 1
    assert compared > 2500


def test_our_arithmetic_equals_the_librarys_on_random_requests(open_book):
    rng = random.Random(4)
    contexts = {}
    for provider, model in MODELS:
        if model.is_match(model.id) and (
            isinstance(model.prices, list) or model.price_variants or "+tiers" in str(model.prices)
        ):
            contexts[Tariff(model.id, provider)] = None
            for variant in model.price_variants or ():
                for key in variant.when.keys() & MODE_KEYS:
                    contexts[Tariff(model.id, provider, variant.when[key])] = variant.when
    schedules = open_book().schedules(contexts)
    tariffs = list(contexts)
    seen = set()
    for _ in range(6000):
        tariff = rng.choice(tariffs)
        schedule, context = schedules[tariff], contexts[tariff]
        day = rng.choice([*schedule.changes, ms(NOW) // 86_400_000 * 86_400_000 + rng.randint(-700, 200) * 86_400_000])
        at_ms = day + rng.choice([0, *schedule.daily, rng.randrange(86_400_000)]) - rng.randint(0, 1)
        at = EPOCH + timedelta(milliseconds=at_ms)
        prompt = rng.choice([*schedule.thresholds, rng.randrange(600_000)]) + rng.randint(0, 1)
        hour, write, cached = sorted(rng.randint(0, prompt) for _ in range(3))
        counts = {"input": prompt - cached, "output": rng.randrange(9000), "read": cached - write, "write": write}
        counts |= {"hour": hour, "searches": rng.choice([0, 0, 3])}

        theirs = library(tariff, at, context, **counts)
        rate = schedule.rate(at_ms, prompt)
        ours = rate and whole_cost(rate, *counts.values())

        prices = theirs.model_price
        variants = [each for each in theirs.model.price_variants or () if each.when == context]
        in_force = tariff.mode in (None, "default") or any(
            not v.constraint or v.constraint.active(at) for v in variants
        )
        needed = [prices.input_mtok, prices.output_mtok, prices.web_searches_kcount if counts["searches"] else 0]
        if in_force and None not in needed:
            assert_same(ours, theirs, prompt + counts["output"], (tariff, at, counts))
            seen |= {tariff.mode, *(name for name in ("thresholds", "changes", "daily") if getattr(schedule, name))}
        elif not theirs.model.id.endswith(":free"):
            assert ours is None, (tariff, at, counts)  # where the library assumes $0, or the standard rate
        assert all(moment % 900_000 == 0 for moment in schedule.changes + schedule.daily)
    assert seen >= {None, "fast", "priority", "flex", "batch", "ultrafast", "thresholds", "changes", "daily"}
