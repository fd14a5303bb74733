"""Why a call is refused, in fixed sentences that are safe to show an agent."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from agentcode_usage.base.errors import AgentcodeError

Reason = Literal[
    "audit_unavailable",
    "usage_store_unavailable",
    "delegation_chain_unverified",
    "delegation_chain_invalid",
    "host_policy_denied",
    "budget_spent",
    "spending_unlinked",
    "spending_disputed",
    "spending_unpriced",
    "spending_unknown",
    "grant_exhausted",
    "no_matching_grant",
    "invalid_arguments",
    "depth_exceeded",
]

# In order of precedence: when an agent's grants fail for several reasons, it gets the first.
SENTENCES: dict[Reason, str] = {
    "audit_unavailable": "The decision could not be recorded, so nothing ran. Try again later.",
    "invalid_arguments": "The arguments do not fit the tool's schema.",
    "usage_store_unavailable": "Access could not be checked, so nothing ran. Try again later.",
    "delegation_chain_unverified": "The grants above this agent's could not be verified.",
    "delegation_chain_invalid": "A grant above this agent's has ended or does not allow it.",
    "host_policy_denied": "The host does not allow this call.",
    "budget_spent": "The budget of this agent, or of one above it, is spent.",
    "spending_unlinked": "The budget cannot be checked: an agent under it is linked to no session or directory.",
    "spending_disputed": "The budget cannot be checked: an agent outside it is linked to the same sessions.",
    "spending_unpriced": "The budget cannot be checked: some requests under it have no price.",
    "spending_unknown": "The budget cannot be checked: spending could not be read.",
    "grant_exhausted": "This agent has no uses left.",
    "no_matching_grant": "This agent holds no live grant for this call.",
    "depth_exceeded": "This agent may not have children.",
}
# These details of `no_matching_grant` share a sentence, so that an agent cannot tell which tools exist.
NO_DOMAIN, NO_TOOL = "domain not held", "no such tool"
_NOT_OFFERED = "None of this agent's domains offers this. Use a tool that it has, or ask the owner for the domain."
OUTAGES: frozenset[Reason] = frozenset({"usage_store_unavailable", "delegation_chain_unverified", "spending_unknown"})


class RefusedError(AgentcodeError):
    """Nothing ran. The text is safe to show an agent; `grant_id` and `detail` are for the audit trail alone."""

    def __init__(
        self, reason: Reason, hint: str = "", *, grant_id: str | None = None, detail: str | None = None
    ) -> None:
        super().__init__(reason, hint)
        self.reason = reason
        self.grant_id = grant_id
        self.detail = detail

    @property
    def is_uncertain(self) -> bool:
        """It was refused because something could not be checked, not because a limit is reached."""
        return self.reason in OUTAGES or self.reason == "audit_unavailable" or self.reason.startswith("spending_")

    def __str__(self) -> str:
        sentence = _NOT_OFFERED if self.detail in (NO_DOMAIN, NO_TOOL) else SENTENCES[self.reason]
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
