"""Tables for the terminal. A report can have 100,000 rows, which rich's own tables take minutes to draw."""

import os
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

import click
from rich.cells import cell_len, set_cell_size

from agentcode_usage.base.text import printable

GUTTER = "  "
NARROWEST = 8
UNLIMITED = 10_000


def screen_width() -> int:
    return shutil.get_terminal_size((80, 24)).columns


def is_unicode() -> bool:
    return sys.stdout.encoding.lower().startswith("utf")


def table_width() -> int:
    return screen_width() if sys.stdout.isatty() else UNLIMITED  # what goes to a file is neither cut nor wrapped


def show(lines: Iterable[str], *, stderr: bool = False) -> None:
    """Print lines whose styles are dropped in a pipe, or under NO_COLOR."""
    stream = sys.stderr if stderr else sys.stdout
    if text := "".join(f"{line}\n" for line in lines):
        click.echo(text, stream, nl=False, color=stream.isatty() and not os.environ.get("NO_COLOR"))


def paragraph(text: str, indent: str = "") -> list[str]:
    """`text` in lines that fit the screen. All but the first have the `indent`."""
    return textwrap.wrap(
        printable(text), screen_width(), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def columns(
    headings: Sequence[str], rows: Iterable[Sequence[str]], labels: int, width: int, *, whole: Collection[int] = ()
) -> list[str]:
    """One line for each row. The first `labels` columns are text, and the rest are figures.

    Text is cut to fit `width`, except in the columns that must stay `whole`.
    """
    table = _printable(headings, rows)
    widths = _widths(table, width, [UNLIMITED if index in whole else NARROWEST for index in range(labels)])
    heading, *lines = (_line(row, widths, labels) for row in table)
    return [click.style(heading, dim=True), *lines]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, labels: int | None = None) -> None:
    """A table that cuts nothing and breaks no word. Where its columns cannot fit, each row becomes a list."""
    table, width, labels = _printable(headings, rows), table_width(), len(headings) if labels is None else labels
    longest_words = [max(map(cell_len, " ".join(column).split()), default=0) for column in zip(*table, strict=True)]
    widths = _widths(table, width, longest_words[:labels])
    if _total(widths) > width:
        show(["\n\n".join(_as_list(headings, row, width) for row in table[1:])])
        return
    heading, *lines = (_wrapped(row, widths, labels) for row in table)
    show(
        [click.style(heading, dim=True), click.style(("─" if is_unicode() else "-") * _total(widths), dim=True), *lines]
    )


def _printable(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Sequence[str]]:
    return [headings, *([printable(cell) for cell in row] for row in rows)]


def _widths(table: list[Sequence[str]], width: int, narrowest: Sequence[int]) -> list[int]:
    """Narrows the widest of the first columns, down to `narrowest`, until the table fits."""
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    widths[: len(narrowest)] = [min(each, max(width, least)) for each, least in zip(widths, narrowest, strict=False)]
    for _ in range(_total(widths) - width):
        if spare := [index for index, least in enumerate(narrowest) if widths[index] > least]:
            widths[max(spare, key=widths.__getitem__)] -= 1
    return widths


def _total(widths: list[int]) -> int:
    return sum(widths) + len(GUTTER) * (len(widths) - 1)


def _line(row: Sequence[str], widths: list[int], labels: int) -> str:
    cells = (_fit(cell, widths[i]) if i < labels else cell.rjust(widths[i]) for i, cell in enumerate(row))
    return GUTTER.join(cells).rstrip()


def _wrapped(row: Sequence[str], widths: list[int], labels: int) -> str:
    return "\n".join(_line(part, widths, labels) for part in zip_longest(*map(_wrap, row, widths), fillvalue=""))


def _as_list(headings: Sequence[str], row: Sequence[str], width: int) -> str:
    margin = max(map(len, headings)) + len(GUTTER)
    return "\n".join(
        click.style(heading.ljust(margin), dim=True) + f"\n{' ' * margin}".join(_wrap(cell, width - margin))
        for heading, cell in zip(headings, row, strict=True)
        if cell.strip()
    )


def _wrap(text: str, width: int) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and cell_len(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


def _fit(text: str, width: int) -> str:
    if cell_len(text.rstrip()) <= width:
        return set_cell_size(text, width)
    if text.startswith(("/", "~")):  # paths differ at their ends
        return f"…{set_cell_size(text[::-1], width - 1)[::-1]}"
    if " " not in (name := text.rstrip()):  # names of branches and models differ at either end
        tail = set_cell_size(name[::-1], width // 2)[::-1]
        return f"{set_cell_size(name, width - width // 2 - 1)}…{tail}"
    return f"{set_cell_size(text, width - 1)}…"
