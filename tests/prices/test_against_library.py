"""We read genai-prices' data in our own way, so its own code is the judge of the result."""

import random
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

from genai_prices import Usage, calc_price
from genai_prices.data import providers

from tests.prices.spending import NOW, request, spend

MODELS = [(provider.id, model) for provider in providers for model in provider.models]
MODE_KEYS = ("speed", "service_tier", "processing")
DAY_MS = 86_400_000


def library(made, context=None):
    usage = Usage(
        input_tokens=made.input + made.cache_read + made.cache_write,
        output_tokens=made.output,
        cache_read_tokens=made.cache_read,
        cache_write_tokens=made.cache_write,
        cache_write_1h_tokens=made.cache_write_1h,
        web_searches=made.web_searches,
    )
    return calc_price(
        usage, made.model, provider_id=made.provider, genai_request_timestamp=made.at, price_context=context
    )


def one_hour_surcharge(made, theirs):
    """Where a seller of Claude lists no rate for one-hour writes, the library takes that of five-minute ones."""
    prices = theirs.model_price
    if "claude" not in theirs.model.id or prices.cache_write_mtok is None or prices.cache_write_1h_mtok is not None:
        return 0
    prompt = made.input + made.cache_read + made.cache_write

    def rate(price):
        entered = [tier.price for tier in getattr(price, "tiers", ()) if prompt > tier.start]
        return entered[-1] if entered else getattr(price, "base", price)

    return (2 * rate(prices.input_mtok) - rate(prices.cache_write_mtok)) * made.cache_write_1h / 10**6


def assert_same(row, theirs, case):
    """Exactly, unless a rate is finer than the pico-dollar that we round it to."""
    stated = [price for price in vars(theirs.model_price).values() if price is not None]
    amounts = [getattr(price, "base", price) for price in stated]
    amounts += [tier.price for price in stated for tier in getattr(price, "tiers", ())]
    slack = Decimal(row.tokens) / 2 if any(amount * 10**6 % 1 for amount in amounts) else 0
    assert not row.unpriced, case
    assert abs(row.cost_usd - theirs.total_price - one_hour_surcharge(case, theirs)) * 10**12 <= slack, case


def names_in(clause):
    for child in getattr(clause, "or_", ()):
        yield from names_in(child)
    if hasattr(clause, "equals"):
        yield clause.equals


def boundaries(model):
    """The days, the milliseconds of each day and the prompt sizes at which a model's rates change."""
    entries = [*(model.prices if isinstance(model.prices, list) else [model]), *(model.price_variants or ())]
    constraints = [entry.constraint for entry in entries if getattr(entry, "constraint", None)]
    days = {each.start_date for each in constraints if hasattr(each, "start_date")}
    clocks = {limit for each in constraints for limit in vars(each).values() if isinstance(limit, time)}
    moments = {datetime.combine(NOW, clock).timestamp() * 1000 % DAY_MS for clock in clocks}
    tiers = [tier for entry in entries for price in vars(entry.prices).values() for tier in getattr(price, "tiers", ())]
    return sorted(days), sorted(moments), sorted({tier.start for tier in tiers})


def test_every_name_in_the_data_gets_the_librarys_rates(open_prices):
    names = {(name, provider) for provider, model in MODELS for name in (model.id, *names_in(model.match))}
    requests = [request(*each, cache_read=10, cache_write=3, cache_write_1h=1) for each in names]
    rows, prices = spend(requests), open_prices()
    compared = 0
    for made, row in zip(requests, rows, strict=True):
        try:
            theirs = library(made)
        except LookupError:
            continue
        if not vars(theirs.model_price) and made.provider in ("github-copilot", "google"):
            continue  # it lists these without rates, and we know more
        assert prices.of(made.model, provider=made.provider).basis == [f"{made.provider}/{theirs.model.id}"], made
        if theirs.model_price.input_mtok is not None and theirs.model_price.output_mtok is not None:
            assert_same(row, theirs, made)
            compared += 1
    assert compared > 2500


def test_our_arithmetic_equals_the_librarys_on_random_requests():
    rng = random.Random(4)
    choices = {}
    for provider, model in MODELS:
        if model.is_match(model.id) and (
            isinstance(model.prices, list) or model.price_variants or "+tiers" in str(model.prices)
        ):
            choices[model.id, provider, None] = None, boundaries(model)
            for variant in model.price_variants or ():
                for key in variant.when.keys() & MODE_KEYS:
                    choices[model.id, provider, variant.when[key]] = variant.when, boundaries(model)
    requests = []
    for names in rng.choices(list(choices), k=6000):
        days, moments, sizes = choices[names][1]
        day = rng.choice([*days, NOW.date() + timedelta(rng.randint(-700, 200))])
        moment = rng.choice([0, *moments, rng.randrange(DAY_MS)]) - rng.randint(0, 1)
        prompt = rng.choice([*sizes, rng.randrange(600_000)]) + rng.randint(0, 1)
        hour, write, cached = sorted(rng.randint(0, prompt) for _ in range(3))
        counts = {"input": prompt - cached, "output": rng.randrange(9000), "cache_read": cached - write}
        counts |= {"cache_write": write, "cache_write_1h": hour, "web_searches": rng.choice([0, 0, 3])}
        requests.append(
            request(*names, at=datetime.combine(day, time(), UTC) + timedelta(milliseconds=moment), **counts)
        )

    seen = set()
    for made, row in zip(requests, spend(requests, clock=lambda: NOW + timedelta(999)), strict=True):
        context, changes = choices[made.model, made.provider, made.mode]
        theirs = library(made, context)
        prices = theirs.model_price
        variants = [each for each in theirs.model.price_variants or () if each.when == context]
        in_force = made.mode in (None, "default") or any(
            not v.constraint or v.constraint.active(made.at) for v in variants
        )
        needed = [prices.input_mtok, prices.output_mtok, prices.web_searches_kcount if made.web_searches else 0]
        if in_force and None not in needed:
            assert_same(row, theirs, made)
            seen |= {
                made.mode,
                *(name for name, found in zip(("days", "hours", "tiers"), changes, strict=True) if found),
            }
        elif not theirs.model.id.endswith(":free"):
            assert row.unpriced, made  # where the library assumes $0, or the standard rate
        assert all(moment % 900_000 == 0 for moment in changes[1])
    assert seen >= {None, "fast", "priority", "flex", "batch", "ultrafast", "days", "hours", "tiers"}
