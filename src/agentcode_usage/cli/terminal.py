"""Tables for the terminal. A report can have 100,000 rows, which rich's own tables take minutes to draw."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import click
from rich.cells import cell_len, chop_cells, set_cell_size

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


def columns(
    headings: Sequence[str], rows: Iterable[Sequence[str]], labels: int, width: int, *, wrap: bool = False
) -> list[str]:
    """The first `labels` columns are text, which is cut or wrapped to fit `width`. The rest are figures."""
    table = [headings, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    widths[:labels] = [min(each, width) for each in widths[:labels]]
    for _ in range(sum(widths) + len(GUTTER) * (len(widths) - 1) - width):
        widest = max(range(labels), key=widths.__getitem__)
        widths[widest] = max(widths[widest] - 1, min(widths[widest], NARROWEST))

    def line(row: Sequence[str]) -> str:
        cells = (_fit(cell, widths[i]) if i < labels else cell.rjust(widths[i]) for i, cell in enumerate(row))
        return GUTTER.join(cells).rstrip()

    def wrapped(row: Sequence[str]) -> str:
        return "\n".join(map(line, zip_longest(*map(_wrapped, row, widths), fillvalue="")))

    heading, *lines = map(wrapped if wrap else line, table)
    return [click.style(heading, dim=True), *lines]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, labels: int | None = None) -> None:
    """A table of which no text is lost: a long cell goes on in the next line."""
    show(columns(headings, rows, len(headings) if labels is None else labels, table_width(), wrap=True))


def _wrapped(text: str, width: int) -> list[str]:
    return [
        part for line in textwrap.wrap(text, width or 1, break_on_hyphens=False) for part in chop_cells(line, width)
    ]


def _fit(text: str, width: int) -> str:
    if cell_len(text.rstrip()) <= width:
        return set_cell_size(text, width)
    if text.startswith(("/", "~")):  # paths differ at their ends
        return f"…{set_cell_size(text[::-1], width - 1)[::-1]}"
    return f"{set_cell_size(text, width - 1)}…"
