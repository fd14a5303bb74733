"""A grant together with every grant above it: the one place where limits are combined."""

from collections.abc import Callable
from datetime import datetime
from typing import Self

from agentcode_usage.access.model import Grant
from agentcode_usage.access.refusals import RefusedError, failing_closed
from agentcode_usage.access.store import GrantReader

MAX_GENERATIONS = 32


class Chain:
    def __init__(self, grants: list[Grant]) -> None:
        self.grants = grants
        self.own = grants[0]
        self.limits = {grant.id: grant.max_uses for grant in grants if grant.max_uses is not None}

    @classmethod
    def load(cls, own: Grant, store: GrantReader) -> Self:
        grants = [own]
        while (parent_id := grants[-1].parent_id) is not None:
            if len(grants) >= MAX_GENERATIONS:
                raise RefusedError("delegation_chain_invalid", grant_id=own.id, detail="a cycle, or too long")
            with failing_closed("delegation_chain_unverified"):
                parent = store.grant(parent_id)
            if parent is None:
                raise RefusedError("delegation_chain_unverified", grant_id=parent_id, detail="missing")
            grants.append(parent)
        return cls(grants)

    @property
    def expires_at(self) -> datetime | None:
        return min((grant.expires_at for grant in self.grants if grant.expires_at), default=None)

    @property
    def revoked_at(self) -> datetime | None:
        return min((grant.revoked_at for grant in self.grants if grant.revoked_at), default=None)

    @property
    def depth(self) -> int | None:
        """How many more generations the grants allow."""
        left = (grant.depth - distance for distance, grant in enumerate(self.grants) if grant.depth is not None)
        return min(left, default=None)

    @property
    def allows_children(self) -> bool:
        return self.depth != 0 and len(self.grants) < MAX_GENERATIONS

    def uses_left(self, store: GrantReader) -> int | None:
        return min((limit - store.used(id) for id, limit in self.limits.items()), default=None)

    def check(self, now: Callable[[], datetime]) -> None:
        """Refuse unless every grant is live. The time is asked for only if one of them can expire."""
        time = now() if self.expires_at else None
        for distance, grant in enumerate(self.grants):
            if grant.revoked_at:
                detail = "revoked"
            elif time and grant.expires_at and grant.expires_at <= time:
                detail = "expired"
            elif grant.depth is not None and grant.depth < distance:
                detail = "too deep"
            else:
                continue
            raise RefusedError(
                "delegation_chain_invalid" if distance else "no_matching_grant", grant_id=grant.id, detail=detail
            )
