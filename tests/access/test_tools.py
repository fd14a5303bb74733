import asyncio
import sys
import threading
from datetime import date
from typing import Annotated

import jsonschema
import pytest
from pydantic import AfterValidator, BaseModel, Field

from agentcode_usage import InputError, Tool, ToolContext, ToolError


class Page(BaseModel):
    size: int


def leak(value):
    raise ValueError("/secret/path")


def find(
    context: ToolContext,
    day: date,
    schema: int = Field(2, ge=1),
    page: Page | None = None,
    checked: Annotated[str, AfterValidator(leak)] = "",
) -> list[str]:
    """Find things."""
    return [context.agent.name, f"{day:%d}", str(schema)]


@pytest.fixture(params=["sync", "async"])
def call(make, request):
    def call(function, arguments=None):
        call.world = world = make(tools=[Tool(function, name="it")])
        caller = world.add(max_uses=9).caller
        if request.param == "sync":
            return world.access.call(caller, "it", arguments)
        return asyncio.run(world.access.acall(caller, "it", arguments))

    return call


def test_a_function_gives_its_schemas_and_the_context_is_in_neither(call):
    tool = Tool(find, read_only=True)
    assert (tool.description, tool.destructive, tool.idempotent) == ("Find things.", False, True)
    assert list(tool.input_schema["properties"]) == ["day", "schema", "page", "checked"]
    assert (tool.input_schema["required"], tool.input_schema["additionalProperties"]) == (["day"], False)
    result = call(find, {"day": "2027-01-05"})
    assert result.content == {"result": ["worker", "05", "2"]}
    jsonschema.validate(result.content, tool.output_schema)


@pytest.mark.parametrize(
    "wrong",
    [{"force": True}, {"context": {}}, {"schema": "3"}, {"schema": 0}, {"page": {"size": 1, "x": 1}}, {"checked": "x"}],
)
def test_wrong_arguments_are_refused_by_name_before_a_use_is_spent(call, wrong):
    result = call(find, {"day": "2027-01-05", **wrong})
    assert (result.refusal, call.world.uses()) == ("invalid_arguments", 0)
    assert next(iter(wrong)) in result.text
    assert "secret" not in result.text


def test_a_parameter_without_a_type_is_refused():
    with pytest.raises(InputError, match="'x' of the tool 'it'"):
        Tool(lambda x: x, name="it")


def test_a_tool_can_answer_with_an_error_of_its_own(call):
    async def it() -> Page:
        raise ToolError("Usage is unavailable.")

    result = call(it)
    assert (result.is_error, result.content) == (True, {"ok": False, "message": "Usage is unavailable."})


def crashes() -> None:
    raise OSError("/secret/path")


async def exits() -> None:
    sys.exit("/secret/path")


async def cancels_itself() -> None:
    raise asyncio.CancelledError


def breaks_its_schema() -> Page:
    return {"size": "/secret/path"}


def returns_broken_text() -> str:
    return "\ud800"


@pytest.mark.parametrize("function", [crashes, exits, cancels_itself, breaks_its_schema, returns_broken_text])
def test_any_other_failure_is_one_fixed_sentence_and_keeps_its_use(call, function):
    result = call(function)
    assert (result.is_error, result.content) == (True, {"ok": False, "message": "The tool failed."})
    assert (call.world.uses(), call.world.sink.of_calls, len(call.world.errors)) == (1, ["allowed", "failed"], 1)


def test_two_hundred_blocked_calls_hold_up_nobody_and_see_no_error(make):
    all_calls = threading.Barrier(200)

    def meet() -> None:
        all_calls.wait(20)

    world = make(tools=[meet], real_audit=True)
    caller = world.add(max_uses=200).caller

    async def main():
        return await asyncio.gather(*(world.access.acall(caller, "meet") for _ in range(200)))

    assert not any(result.is_error for result in asyncio.run(main()))
    assert len(list(world.access.trail.events(event="succeeded"))) == world.uses() == 200
