"""pydantic-ai: an agent gets its domains as tools, and each of its model requests is admitted and recorded."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from decimal import Decimal
from typing import Any

import anyio
import httpx2
from pydantic_core import SchemaValidator, core_schema

from agentcode_usage import Admission, Caller, Host, InputError, Request
from agentcode_usage.base.threads import start_thread, to_thread

try:
    from pydantic_ai import RunContext
    from pydantic_ai.exceptions import FallbackExceptionGroup, ModelHTTPError, ToolFailed, UserError
    from pydantic_ai.messages import ModelMessage, ModelRequestAttempt, ModelResponse
    from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, StreamedResponse
    from pydantic_ai.models.batch import Batch, EncodedBatchRequest
    from pydantic_ai.models.fallback import ResponseRejected
    from pydantic_ai.models.wrapper import WrapperModel
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.tools import ToolDefinition
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
    from pydantic_ai.usage import RequestUsage
except ImportError as error:
    raise ImportError(
        "this module needs the extra [pydantic-ai], which is: pip install 'pydantic-ai-slim>=2.85,<3'"
    ) from error

__all__ = ["DomainToolset", "GatedModel"]

_UNCHECKED = SchemaValidator(core_schema.any_schema())  # the gate checks arguments, and records their refusal
_UNBILLED = (ModelHTTPError, UserError, httpx2.ConnectError, httpx2.ConnectTimeout)


class DomainToolset(AbstractToolset[Any]):
    """The tools and instructions of the caller's domains. They are read afresh before each request."""

    def __init__(self, host: Host, caller: Caller) -> None:
        self._access = host.access
        self._caller = caller

    @property
    def id(self) -> str:
        return "agentcode"

    async def get_instructions(self, ctx: RunContext[Any]) -> str | None:
        return await to_thread(lambda: self._access.instructions(self._caller)) or None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            tool.name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=tool.name, description=tool.description, parameters_json_schema=tool.input_schema
                ),
                max_retries=ctx.max_retries,
                args_validator=_UNCHECKED,
            )
            for tool in await to_thread(lambda: self._access.tools(self._caller))
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> dict[str, Any]:
        result = await self._access.acall(self._caller, name, tool_args)
        if result.is_error:
            raise ToolFailed(result.text)
        return result.content


class GatedModel(WrapperModel):
    """A model whose every request is a turn of the caller. A refused request raises `RefusedError` and is not sent."""

    def __init__(
        self, wrapped: Model | str, host: Host, caller: Caller, *, reserve_usd: Decimal | float | str | None = None
    ) -> None:
        """`reserve_usd` is how much of the budget each request holds while it runs."""
        if isinstance(wrapped, GatedModel):
            raise InputError("this model is gated already, and its requests would count twice; pass its `wrapped`")
        super().__init__(wrapped)
        self._host = host
        self._caller = caller
        self._reserve_usd = reserve_usd

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async with self._turn() as answers:
            answers.append(response := await self.wrapped.request(messages, model_settings, model_request_parameters))
        return response

    async def compact_messages(
        self, request_context: ModelRequestContext, *, instructions: str | None = None
    ) -> ModelResponse:
        async with self._turn() as answers:
            answers.append(response := await self.wrapped.compact_messages(request_context, instructions=instructions))
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        async with (
            self._turn() as answers,
            self.wrapped.request_stream(messages, model_settings, model_request_parameters, run_context) as stream,
        ):
            try:
                yield stream
            finally:
                answers.append(stream.get())

    async def batch_create(self, requests: Sequence[EncodedBatchRequest]) -> Batch:
        raise InputError("a batch cannot be admitted or recorded request by request; send the requests one by one")

    @asynccontextmanager
    async def _turn(self) -> AsyncGenerator[list[ModelResponse]]:
        """Admit one request. The body adds its answer, whole or not, to the list, which is recorded at the end."""
        gate, answers = self._host.access.gate, list[ModelResponse]()
        async with gate.enter(self._caller, "turn", self.model_name, reserve_usd=self._reserve_usd) as turn:
            try:
                yield answers
            except BaseException as error:
                if not answers:
                    answers.extend(self._answers_behind(error))
                raise
            finally:
                now = self._host.environment.now()
                await _record(turn, [request for answer in answers for request in _requests(answer, now)])

    def _answers_behind(self, error: BaseException) -> list[ModelResponse]:
        """What a request that gave no answer may have been billed for."""
        answers = _rejected(error.attempts) if isinstance(error, FallbackExceptionGroup) else []
        if _may_be_billed(error):
            answers.append(ModelResponse([], model_name=self.model_name, provider_name=self.system))
        return answers


def _may_be_billed(error: BaseException | None) -> bool:
    """A provider goes on with a request that we abandon. It bills none that it refused or never got."""
    if isinstance(error, FallbackExceptionGroup):
        return any(_may_be_billed(each) for each in error.exceptions if not isinstance(each, ResponseRejected))
    return error is None or (not isinstance(error, _UNBILLED) and _may_be_billed(error.__cause__))


async def _record(turn: Admission, requests: Sequence[Request]) -> None:
    """Store the requests before the turn ends and frees its reservation, even in a task that is being cancelled."""
    recording = start_thread(lambda: [turn.record(request) for request in requests])
    try:
        with anyio.CancelScope(shield=True):
            await asyncio.wrap_future(recording)
    finally:
        recording.result()  # the shield does not stop asyncio's own cancellation


def _rejected(attempts: Sequence[ModelRequestAttempt] | None) -> list[ModelResponse]:
    """The answers that a `FallbackModel` paid for and passed over."""
    return [
        ModelResponse([], usage=attempt.usage, model_name=attempt.model_name, provider_name=attempt.provider_name)
        for attempt in attempts or ()
        if attempt.usage
    ]


def _requests(answer: ModelResponse, at: datetime) -> Iterator[Request]:
    for each in (*_rejected(answer.failed_attempts), answer):
        if each.state != "suspended" or _has_counts(each.usage):  # a job in the background gives them at its end
            yield _request(each, at)


def _has_counts(usage: RequestUsage) -> bool:
    """No request is without a prompt, so a count of zero means that the provider gave none."""
    return usage.input_tokens > 0


def _request(answer: ModelResponse, at: datetime) -> Request:
    usage, details = answer.usage, answer.provider_details or {}
    request = Request(
        uuid.uuid4().hex,  # a gateway may give many answers the same id
        at,
        answer.model_name,
        input=None,
        output=None,
        cache_read=None,
        cache_write=None,
        web_searches=usage.details.get("web_search_requests", 0),
        provider=answer.pricing_provider or answer.provider_name,
        mode=details.get("speed") or details.get("service_tier"),
        region=details.get("inference_geo"),
    )
    if _has_counts(usage):
        request.cache_read, request.cache_write = usage.cache_read_tokens, usage.cache_write_tokens
        request.cache_write_1h = usage.cache_write_1h_tokens
        # pydantic-ai counts cached tokens as input too, and the ledger does not.
        request.input = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        if answer.state in ("complete", "suspended") or answer.finish_reason:
            request.output = usage.output_tokens  # until the answer's end, the count is only a placeholder
    return request
