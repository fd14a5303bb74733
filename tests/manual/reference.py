"""Writes the generated parts of docs/reference.md: `python -m tests.manual.reference`."""

import inspect
from importlib import import_module
from pathlib import Path

import click

from agentcode_usage import hookspecs
from agentcode_usage.cli import cli

PAGE = Path(__file__).parents[2] / "docs/reference.md"
PUBLIC_MODULES = ("agentcode_usage", "agentcode_usage.server", "agentcode_usage.web", "agentcode_usage.testing")


def commands(command=cli, path=()):
    """Every command, by the words that lead to it."""
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


def hooks_part():
    specs = [function for function in vars(hookspecs).values() if hasattr(function, "agentcode_spec")]
    return "```text\n" + "\n\n".join(map(_declared, specs)) + "\n```"


def _declared(spec):
    *arguments, (_, result) = spec.__annotations__.items()
    return "\n".join([f"{spec.__name__}(", *(f"    {name}: {kind}," for name, kind in arguments), f") -> {result}"])


def commands_part():
    sections = []
    for path, command in list(commands())[1:]:
        if command.hidden or (isinstance(command, click.Group) and not command.invoke_without_command):
            continue
        context = click.Context(command)
        arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
        arguments = [each.replace("[[", "[").replace("]]", "]") for each in arguments]  # older clicks double them
        summary = " ".join(inspect.cleandoc(command.help).split("\n\n")[0].split())
        sections.append(f"### `{' '.join([*path, *arguments])}`\n\n{summary}")
        records = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
        if rows := [_row(f"`{record[0]}`", record[1]) for record in records if record and record[0] != "--demo"]:
            sections.append("\n".join(["| Option | Meaning |", "|---|---|", *rows]))
    return "\n\n".join(sections)


def names_part():
    rows = [_row(f"`{m}`", ", ".join(f"`{name}`" for name in import_module(m).__all__)) for m in PUBLIC_MODULES]
    return "\n".join(["| Module | Names |", "|---|---|", *rows])


def _row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def regenerated(text):
    for name, part in {"hooks": hooks_part(), "commands": commands_part(), "names": names_part()}.items():
        before, rest = text.split(start := f"<!-- generated: {name} -->\n")
        text = f"{before}{start}{part}\n{rest[rest.index('<!-- end -->') :]}"
    return text


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text("utf-8")), "utf-8")
