"""What a plugin's tool is handed besides its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from agentcode_usage.access.model import Caller
from agentcode_usage.access.tools import CallContext

if TYPE_CHECKING:
    from agentcode_usage.budgets.spending import AgentSpending
    from agentcode_usage.budgets.verdict import Verdict
    from agentcode_usage.history.reports.results import Report
    from agentcode_usage.quota.reader import QuotaReader


class ToolContext(CallContext):
    """A tool gets one in each parameter of this type. Such a parameter is not in the tool's schema."""

    def __init__(
        self,
        agent: Caller,
        report: Callable[..., Report],
        spending: Callable[..., list[AgentSpending]],
        verdict: Callable[..., Verdict],
        quota: Callable[[], QuotaReader],
    ) -> None:
        super().__init__(agent)
        self.report = report
        """`Host.report`. It covers all agents, so the tool chooses what its caller may see."""
        self.spending = spending
        """`Host.spending`, which covers all agents too."""
        self.verdict = verdict
        """`Host.verdict`. Its `advice` is for the owner, and must not reach an agent."""
        self._quota = quota

    @property
    def quota(self) -> QuotaReader:
        return self._quota()
