"""What a case is given: homes, a stopwatch and a place for its results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import click

from benchmarks.homes import Home, open_home
from benchmarks.measure import medians
from benchmarks.programs import OURS, Program


@dataclass
class Bench:
    size: int
    """Of the main history, in MiB."""
    runs: int
    peers: Sequence[Program]
    """Those to race and weigh."""
    goals: list[Sequence[str]] = field(default_factory=list)

    @property
    def small_size(self) -> int:
        return min(self.size, 20)

    def home(self, recipe: str = "mixed", size: int | None = None) -> Home:
        """A home in which we have not run yet."""
        home = open_home(recipe, size or self.size)
        OURS.forget(home)
        return home

    def time(self, contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
        return medians(contenders, self.runs)

    def goal(self, work: str, against: str, ratio: float, at_most: float) -> None:
        self.goals.append([work, against, f"{ratio:.2f}", f"{at_most:g}", "met" if ratio <= at_most else "**missed**"])

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
        """Print a Markdown table. A bare number is a time in seconds."""
        click.echo(f"## {title}\n")
        for row in (header, ["---"] * len(header), *rows):
            cells = (cell if isinstance(cell, str) else f"{cell * 1000:,.1f} ms" for cell in row)
            click.echo(f"| {' | '.join(cells)} |")
        click.echo()
