"""Fills a home with sessions on made-up topics."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import Struct, field

from agentcode_usage.demo.histories.claude import ClaudeSession
from agentcode_usage.demo.histories.codex import CodexSession, LegacyCodexSession
from agentcode_usage.demo.histories.dice import Dice
from agentcode_usage.demo.histories.pi import PiSession
from agentcode_usage.demo.histories.session import PACE, Plan, Session, Totals

_MIXED: dict[type[Session], float] = {ClaudeSession: 55, CodexSession: 25, LegacyCodexSession: 12, PiSession: 8}
_TITLES = {
    "storefront": (
        "Fix rounding in the cart total",
        "Add saved addresses to checkout",
        "Find why product search is slow",
        "Make the size picker work by keyboard",
        "Move product images to the CDN",
        "Track down the flaky checkout test",
        "Show delivery dates on the product page",
        "Translate the order emails",
        "Upgrade the router and fix what breaks",
        "Cut the bundle size of the home page",
        "Let guests track an order",
        "Stack coupons in the right order",
        "Filter search results by price",
        "Stop the header jumping on scroll",
        "Add structured data to product pages",
        "Warn when an item sells out in the cart",
    ),
    "billing-api": (
        "Retry failed webhooks with back-off",
        "Prorate plan changes in mid-month",
        "Make refunds idempotent",
        "Add VAT numbers to invoices",
        "Split the invoices table by year",
        "Review the rate limiter",
        "Explain the deadlock in the payout job",
        "Page through the payments endpoint",
        "Store amounts as integer cents",
        "Send a reminder before a card expires",
        "Reconcile payouts with the bank file",
        "Generate the client from the API schema",
    ),
    "data-pipeline": (
        "Backfill last quarter's events",
        "Drop duplicate orders in the nightly load",
        "Port the revenue report to SQL",
        "Alert when a source goes stale",
        "Halve the memory of the export job",
        "Handle late events across midnight",
        "Mask addresses in the analytics copy",
        "Load only the rows that changed",
        "Find why Monday's totals differ",
    ),
    "mobile-app": (
        "Keep the basket when offline",
        "Fix the crash on rotating the camera",
        "Add dark mode to the settings screen",
        "Open order links inside the app",
        "Shorten the cold start",
        "Sign in with a passkey",
        "Group notifications by order",
    ),
    "infra": (
        "Cache dependencies in CI",
        "Rehearse restoring the database",
        "Roll out deploys one zone at a time",
        "Renew certificates automatically",
        "Shrink the production image",
        "Give each pull request a preview site",
        "Quieten the disk space alert",
    ),
    "docs": ("Rewrite the getting started guide", "Draft the release notes", "Check every example in the API guide"),
}
_TOPICS = tuple((f"/home/dev/{project}", title) for project, titles in _TITLES.items() for title in titles)


class Shape(Struct, frozen=True, kw_only=True):
    """How a history's sessions look. With the defaults, 1 GiB is about 2,600 files and 100,000 requests."""

    writers: Mapping[type[Session], float] = field(default_factory=_MIXED.copy)
    """Each writer's share of the sessions."""
    requests: int = 46
    """In a session, on average. A subagent or a fork makes a third as many."""
    subagents: float = 0.3
    forks: float = 0.04
    """These two are for each session, on average."""
    instructions: int = 24_000
    tool_output: int = 2900


class History:
    """Writes sessions under `home`, between `end - span` and `end`, and knows what they truly spent."""

    def __init__(
        self,
        home: Path,
        *,
        seed: int = 0,
        end: datetime = datetime(2026, 12, 1, tzinfo=UTC),
        span: timedelta = timedelta(days=180),
    ) -> None:
        self.home = home
        self.sessions: list[Session] = []
        self._dice = Dice(seed)
        self._end, self._span = end, span
        self._topics = self._dice.sample(_TOPICS, len(_TOPICS))
        self._added = 0

    @property
    def totals(self) -> Totals:
        return sum((session.totals for session in self.sessions), Totals())

    def add(self, shape: Shape, *, end: datetime | None = None) -> list[Session]:
        """Write one session and then its subagents and forks, to finish by `end` or at a random time in the span."""
        dice = self._dice
        [writer] = dice.choices(list(shape.writers), list(shape.writers.values()))
        project, title = self._topics[self._added % len(_TOPICS)]
        self._added += 1
        plan = Plan(project=project, title=title, instructions=shape.instructions, tool_output=shape.tool_output)
        subagents, forks = (int(mean + dice.random()) for mean in (shape.subagents, shape.forks))
        requests = dice.about(shape.requests)
        branches = [dice.about(shape.requests / 3) for _ in range(subagents + forks)]
        end = end or self._end - self._span * dice.random()
        start = int(end.timestamp() * 1000) - (requests + max(branches, default=0) + 2) * PACE

        main = writer(self.home, plan, seed=dice.getrandbits(64), start=start)
        main.append(requests)
        added = [main]
        for index, branch_requests in enumerate(branches):
            link = {"parent" if index < subagents else "origin": main}
            added.append(writer(self.home, plan, seed=dice.getrandbits(64), start=main.now + PACE, **link))
            added[-1].append(branch_requests)
        self.sessions += added
        return added
