"""The `agentcode-usage` command. Each subcommand's module is imported only when it is called."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import click

from agentcode_usage.cli.common import demo_option

_COMMANDS = {
    "report": "report:report",
    "session": "session:session",
    "watch": "watch:watch",
    "export": "ledger:export",
    "import": "ledger:import_",
    "retire": "ledger:retire",
    "gaps": "ledger:gaps",
    "forget": "ledger:forget",
    **{name: f"{name}:{name}" for name in ("prices", "plugins", "doctor", "quota", "guard", "statusline")},
    **{name: f"{name}:{name}" for name in ("domains", "agent", "audit", "mcp", "serve", "run", "hook")},
    "read-logs": "statusline:read_logs",
    "end-run": "run:end_run",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(_COMMANDS[cmd_name]) if cmd_name in _COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            from agentcode_usage.cli.ccusage import refuse_command

            refuse_command(args)
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _explaining_options():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _explaining_options():
            return super().invoke(ctx)


@contextmanager
def _explaining_options() -> Iterator[None]:
    try:
        yield
    except click.NoSuchOption as error:
        from agentcode_usage.cli.ccusage import refuse_option

        refuse_option(error)
        raise


def _load(target: str) -> click.Command:
    module, name = target.split(":")
    command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
    return command


@click.group(cls=_LazyGroup, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agentcode-usage")
@demo_option
@click.pass_context
def cli(context: click.Context) -> None:
    """What coding agents spent, what quota is left, and who may do what.

    With no command, shows the last 30 days at a glance.
    """
    if context.invoked_subcommand is None:
        context.invoke(_load("overview:overview"))


def main() -> None:
    gc.set_threshold(200_000)  # imports and scans allocate much and leave few cycles
    # One that the caller closed is None.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a title may hold what the terminal's encoding lacks
    atexit.register(gc.freeze)  # or the interpreter spends a tenth of a report collecting on its way out
    cli(prog_name="agentcode-usage")
