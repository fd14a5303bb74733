"""The real pydantic-ai and the providers' clients, against a provider on loopback.

They are imported inside the tests, since that takes seconds which collecting other tests should not cost.
"""

import asyncio
import socket
import sys
import threading
from datetime import timedelta
from decimal import Decimal

import anyio
import pytest

from agentcode_usage import Domain, Host, InputError, RefusedError, ToolError, hookimpl
from tests.frameworks.provider import USAGE, Provider

MODEL = "claude-sonnet-4-6"
# A million tokens cost $3 as input, $0.30 from the cache, $3.75 into it, $6 into it for an hour, and $15 as output.
PROMPT_COST = Decimal("0.00585")
COST = PROMPT_COST + Decimal("0.003")
WHOLE = (1, 1000, 200, 5000, 300)
NO_OUTPUT = (1, 1000, None, 5000, 300)
NO_COUNTS = (1, None, None, None, None)


def deploy(service: str) -> str:
    """Deploy a service."""
    if service == "billing":
        raise ToolError("Billing is frozen.")
    return f"{service} is up"


class Deploys:
    @hookimpl
    def mcp_domains(self):
        return Domain(id="deploys", title="Deploys", instructions="Deploy once tests pass.", tools=[deploy])


@pytest.fixture
def provider():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.005], daemon=True).start()
        yield provider
        provider.resume.set()
        provider.shutdown()


@pytest.fixture
def host():
    with Host(plugins={"deploys": Deploys()}, entry_points=False) as host:
        yield host


def model_at(url):
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(base_url=url, api_key="made-up", max_retries=0)
    return AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=client), settings={"max_tokens": 1000})


@pytest.fixture
def hire(host, provider):
    def hire(model=None, reserve_usd=None, **limits):
        from pydantic_ai import Agent

        from agentcode_usage.frameworks.pydantic_ai import DomainToolset, GatedModel

        limits = {"budget_usd": 100, "domains": ["deploys"]} | limits
        caller = host.access.agents.add("worker", harness="app", in_process=True, **limits).caller
        gated = GatedModel(model or model_at(provider.url), host, caller, reserve_usd=reserve_usd)
        return Agent(gated, toolsets=[DomainToolset(host, caller)])

    return hire


async def plain(agent):
    return (await agent.run("Fix the cart")).output


async def streamed(agent):
    async with agent.run_stream("Fix the cart") as result:
        return await result.get_output()


either_way = pytest.mark.parametrize("ask", [plain, streamed])


def recorded():
    """What another host finds stored."""
    with Host(entry_points=False) as other:
        own = other.spending()[0].own.to_dict()
    return tuple(own[name] for name in ("requests", "input", "output", "cache_read", "cache_write"))


@either_way
def test_a_request_is_recorded_with_its_cached_tokens_apart(hire, host, ask):
    assert asyncio.run(ask(hire())) == "Done."
    assert recorded() == WHOLE
    [row] = host.report(["agent", "model"]).to_dict()["rows"]
    assert (row["agent"], row["model"], row["cost_usd"]) == ("worker", MODEL, float(COST))


@pytest.mark.parametrize(
    ("ask", "step", "counts"),
    [
        (plain, {}, (1, 1000, 200, 5000, 0)),
        (streamed, {}, (1, 1000, 200, 5000, 0)),
        (streamed, {"drop": True}, NO_COUNTS),
    ],
)
def test_openais_counts_include_the_cache_and_come_last(hire, provider, ask, step, counts):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider.plan.append(step)
    asyncio.run(ask(hire(OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=provider.url, api_key="made-up")))))
    assert recorded() == counts


def test_a_region_and_web_searches_are_priced(hire, host, provider):
    provider.plan.append({"usage": USAGE | {"inference_geo": "us", "server_tool_use": {"web_search_requests": 2}}})
    asyncio.run(hire().run("Fix the cart", model_settings={"anthropic_inference_geo": "us"}))
    assert host.verdict("worker").spent_usd == COST * Decimal("1.1") + Decimal("0.02")


def test_the_model_gets_its_domains_and_sees_what_the_gate_answers(hire, provider):
    provider.plan += [{"tool": ("deploy", {"service": service})} for service in ("api", "billing", 3)]
    asyncio.run(plain(hire()))
    assert [tool["name"] for tool in provider.requests[0]["tools"]] == ["deploy"]
    assert "Deploy once tests pass." in str(provider.requests[0]["system"])
    results = [request["messages"][-1]["content"][0] for request in provider.requests[1:]]
    assert [result["is_error"] for result in results] == [False, True, True]
    for result, text in zip(results, ["api is up", "Billing is frozen.", "invalid_arguments"], strict=True):
        assert text in str(result["content"])
    assert recorded() == tuple(4 * count for count in WHOLE)  # although all four answers have one id


def test_an_agent_without_the_domain_gets_nothing_of_it(hire, provider):
    asyncio.run(plain(hire(domains=[])))
    assert "eploy" not in str(provider.requests)


@either_way
def test_a_looping_agent_makes_no_request_after_the_one_that_spent_its_budget(hire, host, provider, ask):
    provider.plan += [{"tool": ("deploy", {"service": "api"})}] * 10
    with pytest.raises(RefusedError) as refusal:
        asyncio.run(ask(hire(budget_usd="0.02")))
    assert (refusal.value.reason, len(provider.requests)) == ("budget_spent", 3)
    assert host.verdict("worker").overrun_usd == 3 * COST - Decimal("0.02")


@either_way
def test_a_running_request_holds_its_reservation_against_others(hire, host, provider, ask):
    agent = hire(budget_usd="0.03", reserve_usd="0.02")
    provider.plan.append({"stall": True})

    async def two_at_once():
        first = asyncio.create_task(ask(agent))
        assert await asyncio.to_thread(provider.stalled.wait, 30)
        with pytest.raises(RefusedError) as refusal:
            await ask(agent)
        provider.resume.set()
        return await first, refusal.value.reason, await ask(agent)

    assert asyncio.run(two_at_once()) == ("Done.", "budget_reserved", "Done.")
    verdict = host.verdict("worker")
    assert (len(provider.requests), verdict.spent_usd, verdict.reserved_usd) == (2, 2 * COST, 0)


async def leave(result):
    pass


async def cancel_stream(result):
    await result.cancel()


async def cancel_task(result):
    asyncio.current_task().cancel()
    await result.get_output()


@pytest.mark.parametrize("stop", [leave, cancel_stream, cancel_task])
def test_a_stream_that_is_given_up_is_recorded_once_with_its_output_unknown(hire, host, provider, stop):
    agent = hire(reserve_usd=1)
    provider.plan.append({"stall": True})

    async def give_up():
        async with agent.run_stream("Fix the cart") as result:
            await stop(result)

    async def main():
        await asyncio.wait([asyncio.create_task(give_up())])
        assert recorded() == NO_OUTPUT

    asyncio.run(main())
    verdict = host.verdict("worker")
    assert (verdict.ok, verdict.spent_usd, verdict.held_usd > 0) == (True, PROMPT_COST, True)


def test_a_request_that_is_cancelled_by_a_scope_is_recorded_as_unknown(hire, host, provider):
    agent = hire(reserve_usd=1)
    provider.plan.append({"stall": True})

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(plain, agent)
            assert await asyncio.to_thread(provider.stalled.wait, 30)
            group.cancel_scope.cancel()
        assert recorded() == NO_COUNTS

    asyncio.run(main())
    verdict = host.verdict("worker")
    assert (verdict.ok, verdict.held_usd > 0) == (True, True)


@pytest.mark.parametrize(
    ("ask", "step", "counts"),
    [
        (streamed, {"drop": True}, NO_OUTPUT),
        (plain, {"drop": True}, NO_COUNTS),
        (streamed, {"status": 429}, (0, 0, 0, 0, 0)),
        (plain, {"status": 500}, (0, 0, 0, 0, 0)),
    ],
)
def test_a_failed_request_is_recorded_unless_the_provider_refused_it(hire, host, provider, ask, step, counts):
    from pydantic_ai.exceptions import ModelAPIError

    provider.plan.append(step)
    with pytest.raises(ModelAPIError):
        asyncio.run(ask(hire(reserve_usd=1)))
    assert (recorded(), host.verdict("worker").reserved_usd) == (counts, 0)


def test_a_request_that_reached_no_provider_costs_nothing(hire):
    from pydantic_ai.exceptions import ModelAPIError

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        agent = hire(model_at(f"http://127.0.0.1:{closed.getsockname()[1]}"))
        with pytest.raises(ModelAPIError):
            asyncio.run(plain(agent))
    assert recorded()[0] == 0


@either_way
def test_a_gateways_zeros_are_unknown_counts(hire, provider, ask):
    provider.plan.append({"usage": {"input_tokens": 0, "output_tokens": 0}})
    asyncio.run(ask(hire()))
    assert recorded() == NO_COUNTS


@pytest.mark.parametrize("rejected", [1, 2])
def test_answers_that_a_fallback_passes_over_are_paid_for(hire, host, provider, rejected):
    from pydantic_ai.exceptions import FallbackExceptionGroup
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models.fallback import FallbackModel

    def is_poor(_: ModelResponse) -> bool:
        return len(provider.requests) <= rejected

    agent = hire(FallbackModel(model_at(provider.url), model_at(provider.url), fallback_on=is_poor))
    if rejected == 2:
        with pytest.raises(FallbackExceptionGroup):
            asyncio.run(plain(agent))
    else:
        asyncio.run(plain(agent))
    assert (recorded()[0], host.verdict("worker").spent_usd) == (2, 2 * COST)


def test_what_would_count_twice_or_not_at_all_is_refused(hire, host, provider):
    from pydantic_ai.capabilities import BatchModelRequests

    from agentcode_usage.frameworks.pydantic_ai import GatedModel

    agent = hire()
    with pytest.raises(InputError, match="gated already"):
        GatedModel(agent.model, host, host.access.agents.get("worker").caller)
    with pytest.raises(InputError, match="one by one"):
        asyncio.run(agent.run("Fix the cart", capabilities=[BatchModelRequests(max_wait=timedelta(milliseconds=1))]))
    assert provider.requests == []


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    monkeypatch.delitem(sys.modules, "agentcode_usage.frameworks.pydantic_ai", raising=False)
    with pytest.raises(ImportError, match="pip install 'pydantic-ai-slim"):
        import agentcode_usage.frameworks.pydantic_ai  # noqa: F401 (the import is the test)
