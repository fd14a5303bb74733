"""What all commands share: the host, who is calling, `--demo`, `--json` and one-line errors."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from agentcode_usage import AgentcodeError, InputError
from agentcode_usage.base.environment import TOKEN_VARIABLE as TOKEN_VARIABLE
from agentcode_usage.base.errors import describe
from agentcode_usage.base.labels import split_pairs
from agentcode_usage.base.results import encode_json
from agentcode_usage.base.text import printable

if TYPE_CHECKING:
    from agentcode_usage import Agents, Host, Verdict

T = TypeVar("T")

SWITCH = {"on": True, "off": False, "default": None}

_DEMO = "agentcode_usage.demo"


def _remember_demo(context: click.Context, _parameter: click.Parameter, on: bool) -> None:
    context.meta[_DEMO] = on or context.meta.get(_DEMO, False)


demo_option = click.option(
    "--demo",
    is_flag=True,
    expose_value=False,
    callback=_remember_demo,
    help="Use a generated sample home and leave your data alone.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")


def is_demo() -> bool:
    return bool(click.get_current_context().meta.get(_DEMO))


def pass_host(command: Callable[..., T]) -> Callable[..., T]:
    """Hand a command its `Host`, give it `--demo`, and turn our errors into one line and an exit status."""

    @functools.wraps(command)
    def run(**options: Any) -> T:
        try:
            return command(_open_host(), **options)
        except AgentcodeError as error:
            failure = click.ClickException(printable(str(error)))
            failure.exit_code = 2 if isinstance(error, InputError) else 1  # type: ignore[misc]
            raise failure from error
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            raise click.ClickException(printable(describe(error))) from error

    return demo_option(run)


def _open_host() -> Host:
    context = click.get_current_context()
    if is_demo():
        from agentcode_usage.demo.home import demo_host

        return context.with_resource(demo_host())
    from agentcode_usage import Host

    return context.with_resource(Host())


def print_json(value: object) -> None:
    """The JSON is indented on a terminal, and one line in a pipe."""
    encoded = encode_json(value.to_dict() if hasattr(value, "to_dict") else value)
    click.echo(msgspec.json.format(encoded) if sys.stdout.isatty() else encoded)


def is_owner(host: Host) -> bool:
    """False under any token, an empty one too: a launcher's unset variable must not make an agent the owner."""
    return TOKEN_VARIABLE not in host.environment.variables


def require_owner(host: Host) -> None:
    if not is_owner(host):
        raise InputError(f"this command is the owner's, and is refused while {TOKEN_VARIABLE} is set")


def acting_agents(host: Host) -> Agents:
    """The agents within this command's reach. Their `holder` is the token's agent, or None for the owner."""
    token = host.environment.variables.get(TOKEN_VARIABLE)
    try:
        return host.access.agents if token is None else host.access.agents.acting_as(token)
    except InputError as error:
        raise InputError(f"{TOKEN_VARIABLE}: {error}") from None


def ask_verdict(host: Host, name: str, **options: Any) -> Verdict:
    """The verdict on an agent within this command's reach."""
    try:
        return host.verdict(name, token=host.environment.variables.get(TOKEN_VARIABLE), **options)
    except InputError:
        acting_agents(host)  # it names the variable, if the token is the cause
        raise


def comma_list(_context: click.Context, _parameter: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()


def key_values(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]]:
    try:
        return split_pairs(pairs)
    except InputError as error:
        raise click.BadParameter(str(error), context, parameter) from None
