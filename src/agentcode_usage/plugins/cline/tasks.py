"""Reads `tasks/`, the store of CLI 2 and of the older extension: each task's events, and a list of the tasks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from msgspec import Raw, Struct

from agentcode_usage import Count, Request, Retraction, Session, decode_json, from_ms, holds_usage, unknown_format
from agentcode_usage.plugins.cline.common import decode_document, make_request, start_in

_REQUESTS = ("api_req_started", "api_req_finished")  # The earliest versions put the counts into the second.
_SUMS = ("subagent_usage", "deleted_api_reqs")
_ANSWERS = ("text", "reasoning", "tool", "command", "completion_result")

_INPUT_HOLDS_CACHE = ("openai", "litellm", "xai", "zai", "qwen", "doubao", "fireworks", "hicap")
_USUAL_NAMES = {"openai": "openai-compatible", "openai-native": "openai"}


class Task(Struct, rename="camel", gc=False):
    id: str
    task: str | None = None
    cwd_on_task_initialization: str | None = None


class Model(Struct, rename="camel", gc=False):
    model_id: str | None = None
    provider_id: str | None = None


class Event(Struct, rename="camel", gc=False):
    ts: int
    say: str | None = None
    ask: str | None = None
    text: str | None = None
    model_info: Model | None = None


class Usage(Struct, rename="camel", gc=False):
    tokens_in: Count | None = None
    tokens_out: Count | None = None
    cache_reads: Count | None = None
    cache_writes: Count | None = None
    cost: float | None = None

    @property
    def counts(self) -> tuple[int, int, int, int]:
        return self.tokens_in or 0, self.tokens_out or 0, self.cache_reads or 0, self.cache_writes or 0


class ModelChange(Struct, gc=False):
    ts: int
    model_id: str | None = None
    model_provider_id: str | None = None


class Metadata(Struct):
    model_usage: list[ModelChange] = []


def read_file(path: Path) -> Iterator[Session]:
    if path.name == "taskHistory.json":
        for task in decode_document(path.read_bytes(), list[Task]):
            directory = task.cwd_on_task_initialization
            yield Session(task.id, title=task.task, title_rank=1, directory=directory, started_at=start_in(task.id))
    else:
        yield _TaskReader(path).read()


class _TaskReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._session = Session(path.parent.name, started_at=start_in(path.parent.name), may_lack_requests=True)
        self._model_changes = cache(partial(_read_model_changes, path.with_name("task_metadata.json")))
        self._previous_event = self._last_request = 0
        self._uncounted: Request | None = None

    def read(self) -> Session:
        for number, raw in enumerate(decode_document(self._path.read_bytes(), list[Raw]), 1):
            try:
                event = decode_json(bytes(raw), Event)
                self._take(event)
                self._previous_event = event.ts
            except (ValueError, OverflowError) as error:
                self._session.gaps.append(unknown_format(f"event {number} cannot be read: {error}"))
        return self._session

    def _take(self, event: Event) -> None:
        session, text = self._session, event.text or "{}"
        if event.say in (*_REQUESTS, *_SUMS):
            self._take_usage(event, text)
        elif self._uncounted and (event.say or event.ask) in _ANSWERS:
            session.requests.append(self._uncounted)
            self._uncounted = None
        elif event.say == "task" or (event.say == "text" and not self._previous_event):
            session.title = event.text
        elif text.startswith("{") and '"tokensIn"' in text and (event.say or event.ask) not in _ANSWERS:
            with suppress(ValueError):
                if any(decode_json(text, Usage).counts):
                    session.gaps.append(unknown_format(f"an event of the unknown type {event.say!r} holds usage"))

    def _take_usage(self, event: Event, text: str) -> None:
        usage, session = decode_json(text, Usage), self._session
        if event.say == "api_req_started":
            self._last_request, self._uncounted = event.ts, None
        ms = (event.say in _REQUESTS and self._last_request) or event.ts
        model = event.model_info or self._model_at(ms)
        provider = _USUAL_NAMES.get(model.provider_id or "", model.provider_id)
        holds_cache = model.provider_id in _INPUT_HOLDS_CACHE
        key = (session.id, ms) if event.say in _REQUESTS else (session.id, ms, event.say)
        request = make_request(
            key, ms, model.model_id, provider, usage.counts, usage.cost, input_holds_cache=holds_cache
        )
        if not any(usage.counts):
            if holds_usage(text):
                raise ValueError("it has token counts under unknown names")
            if event.say in _REQUESTS and usage.tokens_in == 0:
                self._uncounted = request  # It was made only if an answer follows.
            return
        request.is_sum = event.say in _SUMS
        if event.say == "subagent_usage":
            request.labels = {"subagent": "subagent"}
        elif event.say == "deleted_api_reqs":  # An earlier scan may have seen the requests that a restore cut off.
            since, until = from_ms(self._previous_event + 1), from_ms(event.ts - 1)
            session.retractions.append(Retraction(since=since, until=until))
        session.requests.append(request)

    def _model_at(self, ms: int) -> Model:
        """Early versions name the model only when it changes, in another file."""
        earlier = [change for change in self._model_changes() if change.ts <= ms]
        return Model(earlier[-1].model_id, earlier[-1].model_provider_id) if earlier else Model()


def _read_model_changes(path: Path) -> list[ModelChange]:
    with suppress(OSError, ValueError):  # The model is then unknown, which the report says.
        return decode_json(path.read_bytes(), Metadata).model_usage if path.is_file() else []
    return []
