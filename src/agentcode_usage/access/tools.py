"""A typed Python function as a tool: its schemas, its arguments and its result."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic_core import from_json, to_json

from agentcode_usage.access.model import Caller
from agentcode_usage.access.refusals import Reason, RefusedError
from agentcode_usage.base.errors import AgentcodeError, InputError
from agentcode_usage.base.models import Model
from agentcode_usage.base.text import printable


class CallContext:
    """All that access knows of a tool's context. Tools get a `ToolContext`, which adds history and quota."""

    def __init__(self, agent: Caller) -> None:
        self.agent = agent


class ToolError(AgentcodeError):
    """Raised by a tool to answer `{"ok": false, "message": ..., **fields}` as an error. The agent sees all of it."""

    def __init__(self, message: str, **fields: object) -> None:
        super().__init__(message)
        self.content: dict[str, Any] = from_json(
            to_json({"ok": False, "message": message, **fields}, inf_nan_mode="null")
        )


class ToolResult(Model):
    """The answer for the agent. With a `refusal`, the tool did not run."""

    content: dict[str, Any]
    is_error: bool = False
    refusal: Reason | None = None

    @property
    def text(self) -> str:
        return to_json(self.content).decode()


class Tool:
    """A function, sync or async, named and described by its own name and docstring. The flags are MCP's hints."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        destructive: bool | None = None,
        idempotent: bool | None = None,
        open_world: bool = True,
    ) -> None:
        self.function = function
        self.name: str = name or getattr(function, "__name__", None) or ""
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise InputError(f"{self.name!r} cannot name a tool: use 1 to 64 letters, digits, _ and -")
        self.title = title
        self.description = description or inspect.getdoc(function) or ""
        self.read_only = read_only
        self.destructive = not read_only if destructive is None else destructive
        self.idempotent = read_only if idempotent is None else idempotent
        self.open_world = open_world

        hints = get_type_hints(function, localns={"ToolContext": CallContext}, include_extras=True)
        self._context_names = [key for key, hint in hints.items() if _is_context(hint)]
        self._input = self._input_model(hints)
        self.input_schema: dict[str, Any] = self._input.model_json_schema()

        returned = hints.get("return", Any)
        self._is_wrapped = returned is not Any and _schema(TypeAdapter(returned)).get("type") != "object"
        self._output: TypeAdapter[Any] = TypeAdapter(
            create_model("Result", result=(returned, ...)) if self._is_wrapped else returned
        )
        self.output_schema = None if returned is Any else _schema(self._output)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def to_dict(self) -> dict[str, Any]:
        """Its name, description, schemas and hints, in types that `json.dumps` takes."""
        return {key: value for key, value in vars(self).items() if key != "function" and not key.startswith("_")}

    def _input_model(self, hints: Mapping[str, Any]) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            if name not in hints or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise InputError(f"the parameter {name!r} of the tool {self.name!r} must be a named one, with a type")
            if name not in self._context_names:
                default = ... if parameter.default is parameter.empty else parameter.default
                # The alias frees the names that a pydantic model keeps for itself, such as `json` and `schema`.
                fields[f"argument {name}"] = (Annotated[hints[name], Field(alias=name)], default)
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)


def checked_arguments(tool: Tool, arguments: Mapping[str, Any], context: CallContext) -> dict[str, Any]:
    """The function's keyword arguments. Nothing is coerced, and an unknown argument is refused."""
    try:
        checked = tool._input.model_validate_json(to_json(dict(arguments)), strict=True, extra="forbid")
    except ValidationError as error:
        raise RefusedError("invalid_arguments", _problems(error)) from None
    except (Exception, SystemExit):
        raise RefusedError("invalid_arguments") from None
    given = {str(field.alias): getattr(checked, key) for key, field in tool._input.model_fields.items()}
    return given | dict.fromkeys(tool._context_names, context)


def checked_result(tool: Tool, returned: object) -> ToolResult:
    """What the function returned, checked against its annotation. MCP wants an object, so others are wrapped."""
    checked = tool._output.validate_python({"result": returned} if tool._is_wrapped else returned)
    content = from_json(tool._output.dump_json(checked, by_alias=True))
    return ToolResult(content=content if isinstance(content, dict) else {"result": content})


def _is_context(hint: object) -> bool:
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return any(CallContext in getattr(choice, "__mro__", ()) for choice in choices)


def _schema(output: TypeAdapter[Any]) -> dict[str, Any]:
    return output.json_schema(mode="serialization")


def _problems(error: ValidationError) -> str:
    """The first few faults by name, in pydantic's own words only: a validator's could hold anything."""
    problems = []
    for problem in error.errors()[:5]:
        is_builtin = "url" in problem and "error" not in problem.get("ctx", {})
        where = ".".join(map(str, problem["loc"]))[:80] or "arguments"
        problems.append(f"{where}: {problem['msg'][:200] if is_builtin else 'Not accepted'}.")
    return printable(" ".join(problems))
