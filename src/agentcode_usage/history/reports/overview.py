"""What the first screen of the terminal and of the pages both work out."""

from decimal import Decimal

from agentcode_usage.history.reports.results import Sums


def change(now: Sums, before: Sums) -> Decimal | None:
    """How cost changed, as a share of what it was. None where either figure is too uncertain to compare."""
    if now.partial or before.partial or now.cost_usd is None or not before.cost_usd:
        return None
    return now.cost_usd / before.cost_usd - 1
