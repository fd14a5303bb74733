"""What `--help` prints."""

import click

from agentcode_usage.cli import cli


def summaries(context):
    """The lines under "Commands", of this group and of all below it."""
    yield from context.get_help().partition("Commands:\n")[2].splitlines()
    for name in context.command.list_commands(context):
        if isinstance(command := context.command.get_command(context, name), click.Group):
            yield from summaries(click.Context(command, context))


def test_every_summary_is_whole_at_80_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")  # click's test runner would allow two columns more than a terminal does
    lines = list(summaries(click.Context(cli)))
    assert {"watch", "link", "show"} <= {line.split()[0] for line in lines}
    assert [line for line in lines if line.endswith("...") or not line.endswith(".")] == []
