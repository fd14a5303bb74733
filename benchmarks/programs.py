"""A program that reports on a home."""

import json
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from click import ClickException

from agentcode_usage.demo.histories import Totals
from benchmarks.homes import Home
from benchmarks.measure import run

COMMAND = Path(sys.executable).with_name("agentcode-usage")


@dataclass(frozen=True)
class Program:
    name: str
    commands: Sequence[Sequence[str | Path]]
    read_totals: Callable[[dict], Totals]
    """From the JSON that the last command prints."""
    stores: Sequence[str] = ()
    """What it keeps in the home between runs."""
    is_ours: bool = False

    def forget(self, home: Home) -> None:
        for store in self.stores:
            if (home.path / store).exists():
                shutil.rmtree(home.path / store)

    def report(self, home: Home) -> float:
        """The seconds that one report takes. A wrong total is noted in `home.miscounts` or, if ours, is an error."""
        finished = [run(command, home.path) for command in self.commands]
        counted, truth = self.read_totals(json.loads(finished[-1].output)), home.history.totals
        counts = [name for name in Totals.__struct_fields__ if self.is_ours or name != "requests"]
        errors = {name: getattr(counted, name) - getattr(truth, name) for name in counts}
        if any(errors.values()):
            if self.is_ours:
                raise ClickException(f"{self.name} counted {counted} in {home.path}, which holds {truth}")
            home.miscounts[self.name] = ", ".join(f"{name} {error:+,}" for name, error in errors.items() if error)
        return sum(step.seconds for step in finished)

    def first_report(self, home: Home) -> float:
        self.forget(home)
        return self.report(home)

    def report_after_append(self, home: Home) -> float:
        self.report(home)  # catch up with what was appended for the others
        home.append()
        return self.report(home)


def ours(name: str, *command: str | Path) -> Program:
    """A command of ours that prints a report's JSON."""
    stores = (".local/share/agentcode-usage", ".cache/agentcode-usage")
    return Program(name, [command], lambda report: msgspec.convert(report["totals"], Totals), stores, is_ours=True)


OURS = ours("agentcode-usage", COMMAND, "report", "--json")
