"""Whose request it is. docs/budgets.md states these rules for users."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

from msgspec import Struct

from agentcode_usage.budgets.agents import Binding, Member
from agentcode_usage.budgets.targets import SessionTargets, session_target

ROUNDING_MS = 999
"""Some harnesses log whole seconds, and a worker starts within a second of being added."""


class Holder(Struct, frozen=True, array_like=True):
    """The agent that last had a request of a session by its directory or, failing that, by its name."""

    agent: str
    by_directory: bool


class Ownership(Struct, frozen=True, array_like=True):
    agent: str | None = None
    holder: Holder | None = None
    """As it is after this request."""
    disputed: tuple[str, ...] = ()
    """The agents whose budgets it does not count against, though it may be their spending."""
    suspects: tuple[str, ...] = ()
    """Where it is nobody's, the unlinked agents of its harness that were live."""
    session: str = ""
    """In either case, the session that the owner has to link to settle it."""


class Rules:
    """Decides for one session on one machine."""

    def __init__(
        self,
        session: SessionTargets,
        machine: str,
        bindings: Sequence[Binding],
        member: Callable[[str], Member],
        holder_above: Callable[[int], Holder | None],
    ) -> None:
        """`holder_above` gives the holder that a subagent's parent had at a time."""
        self._session = session
        self._machine = machine
        self._member = member
        self._holder_above = holder_above
        self._depths = {target: depth for depth, targets in enumerate(session.folders) for target in targets}
        self._levels = {target: level for level, target in enumerate(session.of_sessions())}
        self._bindings = [binding for binding in bindings if self._holds_here(binding)]
        self._has_token_claim = any(binding.kind == "claim" and binding.by_token for binding in self._bindings)
        self.changes = sorted({at for binding in self._bindings for at in (binding.since, binding.until)})
        """The times at which a binding begins or ends."""
        self._decided: dict[object, Ownership] = {}

    def ownership(self, at: int, holder: Holder | None) -> Ownership:
        """Of a request at this time, given the session's holder before it."""
        latest = at if at % 1000 else at + ROUNDING_MS
        key = bisect_right(self.changes, at), bisect_right(self.changes, latest), holder
        if key not in self._decided or self._has_token_claim:  # such a claim also depends on when budgets end
            active = [binding for binding in self._bindings if binding.since <= latest and at < binding.until]
            self._decided[key] = self._decide(at, active, holder or self._holder_above(at))
        return self._decided[key]

    def _holds_here(self, binding: Binding) -> bool:
        """A session's whole id means the same everywhere, but its short form is reused on other machines."""
        if binding.machine in (None, self._machine):
            return True
        whole_ids = (session_target(self._session.harness, id) for id in self._session.ids)
        return binding.kind == "claim" and binding.target in whole_ids

    def _decide(self, at: int, active: list[Binding], holder: Holder | None) -> Ownership:
        candidates = self._by_directory(active)
        named = [binding.agent for binding in active if binding.kind == "name"]
        if candidates:
            new_holder: Holder | None = Holder(candidates[0], by_directory=True)
        elif named and not (holder and holder.by_directory):
            new_holder = Holder(max(named, key=lambda id: self._member(id).position), by_directory=False)
        else:
            new_holder = holder
        owner, rivals = new_holder.agent if new_holder else None, candidates[1:]

        for binding in self._by_session(active):
            # A claim is only for later requests, which matter to no budget that has ended.
            at_stake = self._budgets(owner, live_at=at if binding.kind == "claim" else 0)
            if not binding.by_token or (binding.kind == "claim" and binding.agent in candidates):
                owner, rivals = binding.agent, []
            elif at_stake <= self._budgets(binding.agent):
                owner = binding.agent
            else:  # only the owner of the host can take a session out from under a budget
                rivals.append(binding.agent)
        if new_holder and owner == new_holder.agent:
            holder = new_holder

        disputed = sorted(set().union(*map(self._budgets, rivals)) - self._budgets(owner))
        is_nobodys = not owner and not self._session.label
        suspects = sorted(binding.agent for binding in active if binding.kind == "unlinked" and is_nobodys)
        session = self._session_to_link(active) if disputed or suspects else ""
        return Ownership(owner, holder, tuple(disputed), tuple(suspects), session)

    def _by_directory(self, active: list[Binding]) -> list[str]:
        """The agents with the deepest link, of the session's harness if there are any. The one linked last is first."""

        def rank(link: Binding) -> tuple[int, bool]:
            return -self._depths[link.target], link.harness == self._session.harness

        links = [binding for binding in active if binding.kind == "directory"]
        links.sort(key=lambda link: (rank(link), link.made_at, self._member(link.agent).position))
        best: list[Binding] = []
        for link in links:
            # When a token makes a link, access checks it only against the links of its own harness.
            is_unchecked = link.by_token and any(other.harness != link.harness for other in best)
            if not is_unchecked or self._budgets(best[0].agent) <= self._budgets(link.agent):
                best = [link, *(other for other in best if rank(other) == rank(link))]
        return [link.agent for link in best]

    def _by_session(self, active: list[Binding]) -> list[Binding]:
        """Claims and then links, each from the topmost session down, so that the strongest comes last."""

        def strength(each: Binding) -> tuple[object, ...]:
            if each.kind == "claim":
                return 0, each.machine == self._machine, each.since, self._levels[each.target]
            return 1, self._levels[each.target], each.made_at

        return sorted((binding for binding in active if binding.kind in ("claim", "link")), key=strength)

    def _session_to_link(self, active: list[Binding]) -> str:
        """The topmost, unless a link to a subagent would override that."""
        linked = {binding.session for binding in active if binding.kind == "link"}
        named = (id for id in reversed(self._session.ids) if linked & {id, id.partition("@")[0]})
        return next(named, self._session.ids[0])

    def _budgets(self, agent: str | None, live_at: int = 0) -> set[str]:
        line = map(self._member, self._member(agent).line) if agent else ()
        return {each.id for each in line if each.budget_usd is not None and live_at < each.ends}
