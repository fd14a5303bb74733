import pytest

from agentcode_usage import ConfigError
from tests.prices.spending import host_that_spent, request

M = 10**6


def test_an_alias_brings_tiers_dates_and_modes(configure, usd):
    configure('[prices.work]\nalias = "team"\n[prices.team]\nalias = "gpt-5.6-sol"')
    assert usd("Work") == 5
    assert usd("work", prompt=272_001) == 10
    assert usd("work", at="2026-09-01T00:00Z") == 4
    assert usd("work", mode="priority") == 10


def test_some_rates_on_a_known_model_change_just_those(configure, usd):
    configure("[prices.claude-opus-4-8]\ninput = 0.1")
    assert usd("anthropic/claude-opus-4-8-20260528[1m]") == 0.1
    assert usd("claude-opus-4-8", output=M, cache_read=M) == 25.5
    assert usd("claude-opus-4-8", mode="fast") == 10


def test_rates_beside_an_alias_win_and_leave_its_target_alone(configure, usd):
    configure('[prices.work]\nalias = "claude-opus-4-8"\noutput = 1')
    assert usd("work", input=M, output=M) == 6
    assert usd("claude-opus-4-8", output=M) == 25


def test_a_rate_left_out_for_an_unknown_model_is_not_zero(configure, usd):
    configure("[prices.acme]\ninput = 2\noutput = 0\nweb_searches = 5")
    assert usd("acme", input=M, output=M, web_searches=2) == 2.01
    assert usd("acme", input=M, cache_read=1) is None
    assert usd("acme", mode="fast") is None


def test_an_unpriced_label_is_the_key_that_prices_it(configure, usd):
    configure("""
        [prices]
        "claude-opus-4-5 (fast)" = { input = 30 }
        "claude-opus-4-5 (region mars)" = { alias = "claude-opus-4-5" }
        "ollama/gpt-5.4" = { input = 0 }
    """)
    assert usd("claude-opus-4-5", mode="fast") == 30
    assert usd("claude-opus-4-5", mode="fast", output=M) is None
    assert usd("claude-opus-4-5", region="mars") == usd("claude-opus-4-5") == 5
    assert usd("gpt-5.4", "ollama") == 0
    assert usd("gpt-5.4", "ollama", output=M) is None
    assert usd("gpt-5.4") == 2.5


def test_an_alias_can_choose_the_seller_of_the_same_model(configure, usd):
    configure('[prices.claude-opus-4-6]\nalias = "bedrock/claude-opus-4-6"')
    assert usd("claude-opus-4-6") == 5.5


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ('a.alias = "b"\nb.alias = "a"', "loop: a -> b -> a"),
        ('a.alias = "A"', "loop: a -> A"),
        ('a.alias = "claude-opus-4-10"', 'alias of "claude-opus-4-10", which has no prices'),
        ('a.alias = "b"\nb = {}', 'alias of "b", which has no prices'),
        ('a.alias = ""', 'alias of "", which has no prices'),
        ("a.input = 1\nA.input = 2", "name the same model"),
        ("\n".join(f'm{n}.alias = "m{n + 1}"' for n in range(2000)), "more than 32 aliases"),
    ],
    ids=["loop", "itself", "unknown", "empty table", "empty name", "twice", "endless"],
)
def test_a_wrong_override_is_named_even_before_its_model_is_used(configure, usd, tables, message):
    configure(f"[prices]\n{tables}")
    with pytest.raises(ConfigError, match=message):
        usd("gpt-5.4")


@pytest.mark.parametrize(
    "names",
    [
        (None,),
        (" ", "ollama"),
        (None, None, "fast"),
        ("Acme 3 (High)",),
        ("acme(high)", None, "fast"),
        ('C:\\m\\"a".gguf',),
    ],
    ids=str,
)
def test_the_name_that_a_report_asks_a_price_for_can_be_given_one(configure, usd, names):
    host, _ = host_that_spent([request(*names)])
    (label,) = host.report().unpriced_models
    configure(f"{host.prices.of(label).table}\ninput = 2\noutput = 3")
    assert usd(*names) == 2


def test_an_override_of_zero_makes_a_model_free_with_its_cache_and_modes(configure, usd):
    configure("[prices.claude-opus-4-8]\ninput = 0\noutput = 0\n[prices.acme]\ninput = 0\noutput = 0\ncache_write = 1")
    assert usd("claude-opus-4-8", mode="fast", input=M, cache_read=M, cache_write=M) == 0
    assert usd("acme", cache_read=M, cache_write=M) == 1


def test_overrides_that_apply_to_no_request_are_named(configure):
    configure("""
        [prices]
        work = { alias = "team" }
        team = { input = 1 }
        Claude-Opus-4-8 = { input = 1 }
        "ollama/acme" = { input = 0 }
        "unknown model" = { input = 1 }
        recorded = { input = 1 }
        acme-lrage = { input = 1 }
        "claude-opus-4-8 (batch)" = { input = 1 }
        "vllm/other" = { input = 0 }
    """)
    spent = [request("work"), request("claude-opus-4-8[1m]"), request("acme", "ollama"), request(None)]
    host, _ = host_that_spent([*spent, request("recorded", cost_usd=1), request("acme-large")])
    host.history.scan()
    unused = host.prices.unused_overrides()
    assert [each.split('"')[1] for each in unused] == ["acme-lrage", "claude-opus-4-8 (batch)", "vllm/other"]
    assert 'did you mean "acme-large"' in unused[0]
