"""`spend_read`. Its answer is built from named fields: no title, path or session reaches an agent."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from agentcode_usage import AgentSpending, Sums, ToolContext, ToolError


class Spent(BaseModel):
    requests: int
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    cost_usd: float | None
    partial: bool


class Statement(BaseModel):
    name: str
    parent: str | None
    state: str
    own: Spent
    subtree: Spent
    budget_usd: float | None
    remaining_usd: float | None
    remaining_partial: bool
    overrun_usd: float | None


class Answer(BaseModel):
    ok: Literal[True] = True
    refusal: str | None
    agents: list[Statement]


def spend_read(context: ToolContext) -> Answer:
    """Read the tokens, cost and remaining budget of this agent and of each of its descendants."""
    if context.agent.id is None:
        raise ToolError("Spending is kept only for agents that have a token.")
    accounts = context.spending(under=context.agent.id)
    names = {account.agent.id: account.agent.name for account in accounts}
    return Answer(
        refusal=context.verdict(context.agent, scan=False, under_way=True).message or None,
        agents=[_statement(account, names.get(account.agent.parent_id or "")) for account in accounts],
    )


def _statement(account: AgentSpending, parent: str | None) -> Statement:
    return Statement(
        name=account.agent.name,
        parent=parent,
        state=account.agent.state,
        own=_spent(account.own),
        subtree=_spent(account.subtree),
        budget_usd=_number(account.agent.budget_usd),
        remaining_usd=_number(account.remaining_usd),
        remaining_partial=account.remaining_partial,
        overrun_usd=_number(account.overrun_usd if account.limited_by else None),
    )


def _spent(sums: Sums) -> Spent:
    counts = {name: getattr(sums, name) for name in ("requests", "input", "output", "cache_read", "cache_write")}
    return Spent(**counts, cost_usd=_number(sums.cost_usd), partial=sums.partial)


def _number(usd: Decimal | None) -> float | None:
    return None if usd is None else float(round(usd, 6))
