"""Reads the trees from an index that is up to date, for the gate and for all that shows a budget."""

from collections.abc import Callable
from typing import TypeVar

from agentcode_usage.access.budgets import Spending
from agentcode_usage.budgets.doubts import Readers
from agentcode_usage.budgets.index.index import Index
from agentcode_usage.budgets.trees import Trees
from agentcode_usage.history.ledger.coverage import load_last_scans
from agentcode_usage.history.ledgers import Ledgers
from agentcode_usage.loading.registry import Registry
from agentcode_usage.loading.switches import Switches

T = TypeVar("T")


class Meter:
    def __init__(self, index: Index, ledgers: Ledgers, registry: Registry, switches: Switches) -> None:
        self._index = index
        self._ledgers = ledgers
        self._registry = registry
        self._readers = Readers(switches, self._known_harnesses)

    def ask(self, question: Callable[[Trees], T]) -> T:
        """It covers all that has been stored, and reads no log."""
        return self._index.ask(lambda tables, gaps: question(Trees(tables, gaps, self._readers)))

    def spending(self, agent_id: str) -> Spending:
        return self.ask(lambda trees: trees.under(agent_id).spending())

    def _known_harnesses(self) -> set[str]:
        with self._ledgers.local.read() as db:
            return {*load_last_scans(db), *self._registry.implementing("usage"), *self._registry.failures()}
