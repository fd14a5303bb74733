"""Reads the running total that Claude Code appends when it exits. It includes calls that have no line of their own."""

from datetime import datetime

from msgspec import Struct, field

from agentcode_usage import Count, ModelTotal, RunningTotal, decode_json


class _Counts(Struct, rename="camel"):
    input_tokens: Count
    output_tokens: Count
    cache_read_input_tokens: Count
    cache_creation_input_tokens: Count
    one_hour_tokens: Count = field(default=0, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: Count = 0


class _CostState(Struct, rename="camel"):
    start_time: int
    model_usage: dict[str, _Counts]
    cost_usd: float | None = field(default=None, name="totalCostUSD")
    has_unknown_model_cost: bool = False


def read_running_total(line: bytes, last_copy_at: datetime | None) -> RunningTotal | None:
    """A resume and a fork keep the total's `startTime`, and a fork's copies were made after that time."""
    try:
        state = decode_json(line, _CostState)
    except ValueError:  # no request is lost with it
        return None
    models: dict[str, ModelTotal] = {}
    for name, counts in state.model_usage.items():
        total = models.setdefault(name.removesuffix("[1m]"), ModelTotal())
        total.input += counts.input_tokens
        total.output += counts.output_tokens
        total.cache_read += counts.cache_read_input_tokens
        total.cache_write += counts.cache_creation_input_tokens
        total.cache_write_1h += counts.one_hour_tokens
        total.web_searches += counts.web_search_requests
    is_inherited = bool(last_copy_at and last_copy_at.timestamp() * 1000 >= state.start_time)
    cost = None if state.has_unknown_model_cost else state.cost_usd
    return RunningTotal(str(state.start_time), models, cost, is_inherited)
