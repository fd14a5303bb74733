"""Why a call is refused, in fixed sentences that are safe to show an agent."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from agentcode_usage.base.errors import AgentcodeError

Reason = Literal[
    "audit_unavailable",
    "usage_store_unavailable",
    "delegation_chain_unverified",
    "delegation_chain_invalid",
    "host_policy_denied",
    "budget_spent",
    "budget_reserved",
    "spending_unlinked",
    "spending_disputed",
    "spending_unpriced",
    "spending_unknown",
    "grant_exhausted",
    "no_matching_grant",
    "invalid_arguments",
    "depth_exceeded",
]


class Explanation(NamedTuple):
    sentence: str
    kind: Literal["limit", "doubt", "outage"] = "limit"
    """A limit or rule forbids the call, some spending cannot be seen, or a check could not be made."""


# In order of precedence: when an agent's grants fail for several reasons, it gets the first.
REASONS: dict[Reason, Explanation] = {
    "audit_unavailable": Explanation("The decision could not be recorded, so nothing ran. Try again later.", "outage"),
    "invalid_arguments": Explanation("The arguments do not fit the tool's schema."),
    "usage_store_unavailable": Explanation("Access could not be checked, so nothing ran. Try again later.", "outage"),
    "delegation_chain_unverified": Explanation("The grants above this agent's could not be verified.", "outage"),
    "delegation_chain_invalid": Explanation("A grant above this agent's has ended or does not allow it."),
    "host_policy_denied": Explanation("The host does not allow this call."),
    "budget_spent": Explanation("The budget of this agent, or of one above it, is spent."),
    "spending_unlinked": Explanation(
        "The budget cannot be checked: an agent under it is linked to no session or directory.", "doubt"
    ),
    "spending_disputed": Explanation(
        "The budget cannot be checked: an agent outside it is linked to the same sessions.", "doubt"
    ),
    "spending_unpriced": Explanation("The budget cannot be checked: some requests under it have no price.", "doubt"),
    "spending_unknown": Explanation("The budget cannot be checked: spending could not be read.", "outage"),
    "budget_reserved": Explanation("Turns under way have reserved the rest of the budget. Try again when one ends."),
    "grant_exhausted": Explanation("This agent has no uses left."),
    "no_matching_grant": Explanation("This agent holds no live grant for this call."),
    "depth_exceeded": Explanation("This agent may not have children."),
}
NO_DOMAIN, NO_TOOL, TOO_LITTLE = "domain not held", "no such tool", "more than is left"
_NOT_OFFERED = "None of this agent's domains offers this. Use a tool that it has, or ask the owner for the domain."
_SENTENCE_BY_DETAIL: dict[str | None, str] = {
    NO_DOMAIN: _NOT_OFFERED,
    NO_TOOL: _NOT_OFFERED,  # the same sentence, so that an agent cannot tell which tools exist
    TOO_LITTLE: "Less is left of the budget than this turn would reserve. Reserve less, or ask the owner for more.",
}


class Advice(NamedTuple):
    """For the owner: what causes a refusal, and what to do."""

    text: str
    command: str | None = None
    """The command in the text that clears it."""


class RefusedError(AgentcodeError):
    """Nothing ran. The text is safe to show an agent; `grant_id` and `detail` are for the audit trail alone.

    Where a turn is refused, `advice` tells the owner of the agent, file or model, and `command` clears the refusal.
    """

    def __init__(
        self,
        reason: Reason,
        hint: str = "",
        *,
        grant_id: str | None = None,
        detail: str | None = None,
        advice: Advice | None = None,
    ) -> None:
        super().__init__(reason, hint)
        self.reason = reason
        self.grant_id = grant_id
        self.detail = detail
        self.advice, self.command = advice or Advice("")

    @property
    def is_uncertain(self) -> bool:
        """It was refused because something could not be checked, not because a limit is reached."""
        return REASONS[self.reason].kind != "limit"

    def __str__(self) -> str:
        sentence = _SENTENCE_BY_DETAIL.get(self.detail) or REASONS[self.reason].sentence
        return f"{sentence} {self.args[1]}".rstrip()


@contextmanager
def failing_closed(reason: Reason = "usage_store_unavailable") -> Iterator[None]:
    """Turn a failure of a store, a policy or a meter into a refusal, which keeps it as its `__cause__`."""
    try:
        yield
    except RefusedError:
        raise
    except Exception as error:
        raise RefusedError(reason) from error
