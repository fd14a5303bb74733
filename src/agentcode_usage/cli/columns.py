"""Figures in columns, one line per row. A report can have 100,000 rows, which rich's tables take minutes to draw."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len, set_cell_size

from agentcode_usage.text import printable

GUTTER = "  "
NARROWEST = 8


def screen_width() -> int:
    return shutil.get_terminal_size((80, 24)).columns


def show(lines: Iterable[str], *, stderr: bool = False) -> None:
    """Print lines whose styles are dropped in a pipe, or under NO_COLOR."""
    stream = sys.stderr if stderr else sys.stdout
    if text := "".join(f"{line}\n" for line in lines):
        click.echo(text, stream, nl=False, color=stream.isatty() and not os.environ.get("NO_COLOR"))


def columns(headings: Sequence[str], rows: Iterable[Sequence[str]], labels: int, width: int) -> list[str]:
    """The first `labels` columns are text, and are cut to fit `width`. The rest are figures."""
    table = [headings, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    widths[:labels] = [min(each, width) for each in widths[:labels]]
    for _ in range(sum(widths) + len(GUTTER) * (len(widths) - 1) - width):
        widest = max(range(labels), key=widths.__getitem__)
        widths[widest] = max(widths[widest] - 1, min(widths[widest], NARROWEST))

    def line(row: Sequence[str]) -> str:
        cells = (_fit(cell, widths[i]) if i < labels else cell.rjust(widths[i]) for i, cell in enumerate(row))
        return GUTTER.join(cells).rstrip()

    return [click.style(line(headings), dim=True), *map(line, table[1:])]


def _fit(text: str, width: int) -> str:
    if cell_len(text.rstrip()) <= width:
        return set_cell_size(text, width)
    if text.startswith(("/", "~")):  # paths differ at their ends
        return f"…{set_cell_size(text[::-1], width - 1)[::-1]}"
    return f"{set_cell_size(text, width - 1)}…"
