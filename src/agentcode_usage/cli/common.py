"""What all commands share: the host, `--demo`, `--json` and one-line errors."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from agentcode_usage.errors import AgentcodeError, InputError, describe
from agentcode_usage.text import printable

if TYPE_CHECKING:
    from agentcode_usage.host import Host

T = TypeVar("T")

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
        from agentcode_usage.testing.demo import demo_host

        return context.with_resource(demo_host())
    from agentcode_usage.host import Host

    return context.with_resource(Host())


def print_json(value: object) -> None:
    """Print structs, lists and dicts as JSON: indented on a terminal, one line in a pipe."""
    encoded = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode(value)
    click.echo(msgspec.json.format(encoded) if sys.stdout.isatty() else encoded)
