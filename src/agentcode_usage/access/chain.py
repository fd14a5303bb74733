"""A grant together with every grant above it: the one place where limits are combined."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from agentcode_usage.access.refusals import RefusedError, failing_closed

if TYPE_CHECKING:
    from agentcode_usage.access.model import Grant

MAX_GENERATIONS = 32


class Chain:
    def __init__(self, own: Grant, find: Callable[[str], Grant | None], used: Callable[[str], int]) -> None:
        """Given a grant's id, `find` returns the grant and `used` its count of uses."""
        self.own = own
        self.grants = grants = [own]
        while (parent_id := grants[-1].parent_id) is not None:
            if len(grants) >= MAX_GENERATIONS:
                raise RefusedError("delegation_chain_invalid", grant_id=own.id, detail="a cycle, or too long")
            with failing_closed("delegation_chain_unverified"):
                parent = find(parent_id)
            if parent is None:
                raise RefusedError("delegation_chain_unverified", grant_id=parent_id, detail="missing")
            grants.append(parent)
        self.agent_ids = [grant.agent_id for grant in grants]
        self.limits = {grant.id: grant.max_uses for grant in grants if grant.max_uses is not None}
        self.budgets = {grant.id for grant in grants if grant.budget_usd is not None}
        self.expires_at = min((grant.expires_at for grant in grants if grant.expires_at), default=None)
        ends = (end for grant in grants for end in (grant.revoked_at, grant.expires_at) if end)
        self.ends_at = min(ends, default=None)
        depths = (grant.depth - distance for distance, grant in enumerate(grants) if grant.depth is not None)
        self.depth = min(depths, default=None)
        """How many more generations the grants allow."""
        self.allows_children = self.depth != 0 and len(grants) < MAX_GENERATIONS
        self._used = used

    def uses(self) -> int:
        return self._used(self.own.id)

    def uses_left(self) -> int | None:
        return min((max(limit - self._used(id), 0) for id, limit in self.limits.items()), default=None)

    def has_uses(self) -> bool:
        return all(self._used(id) < limit for id, limit in self.limits.items())

    def check(self, now: datetime | None) -> None:
        """Refuse unless every grant is live. `now` is needed only if one of them can expire."""
        for distance, grant in enumerate(self.grants):
            if grant.revoked_at:
                detail = "revoked"
            elif now and grant.expires_at and grant.expires_at <= now:
                detail = "expired"
            elif grant.depth is not None and grant.depth < distance:
                detail = "too deep"
            else:
                continue
            raise RefusedError(
                "delegation_chain_invalid" if distance else "no_matching_grant", grant_id=grant.id, detail=detail
            )
