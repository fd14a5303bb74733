"""`Access`: what a server or a host asks on behalf of an agent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from agentcode_usage.access.agents import Agents
from agentcode_usage.access.audit import AuditSink, AuditTrail
from agentcode_usage.access.budgets import Budgets
from agentcode_usage.access.domain_types import Domain, tools_of
from agentcode_usage.access.domains import Domains
from agentcode_usage.access.gate import Gate
from agentcode_usage.access.gatekeeper import Gatekeeper
from agentcode_usage.access.link_maker import ThisMachine
from agentcode_usage.access.model import Caller
from agentcode_usage.access.refusals import failing_closed
from agentcode_usage.access.reservations import Reserver
from agentcode_usage.access.store import AccessStore
from agentcode_usage.access.tools import CallContext, Tool, ToolResult
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError

if TYPE_CHECKING:
    from agentcode_usage.access.tool_call import ToolCall


class Access:
    """`authenticate`, `tools` and `instructions` raise `RefusedError` when the store cannot be read."""

    def __init__(
        self,
        environment: Environment,
        domains: Domains,
        store: AccessStore,
        audit: AuditSink,
        this_machine: ThisMachine,
        context_for: Callable[[Caller], CallContext],
        budgets: Budgets,
    ) -> None:
        self.domains = domains
        self.budgets = budgets
        reserver = Reserver(store, budgets)
        self.reservations = reserver.reservations
        self._keeper = Gatekeeper(store, audit, budgets, reserver, environment.now)
        self.gate = Gate(self._keeper)
        self.agents = Agents(store, self._keeper, domains, self.budgets, environment, this_machine)
        self._audit = audit
        self._context_for = context_for

    @property
    def trail(self) -> AuditTrail:
        """The audit trail, to be read with `events`."""
        if not isinstance(self._audit, AuditTrail):
            raise InputError("this host sends its audit events to a sink of its own; read them there")
        return self._audit

    def authenticate(self, token: str) -> Caller | None:
        """Whose token this is. None if it is unknown, or its agent or one above it has ended."""
        with suppress(InputError):
            return self.agents.acting_as(token).holder
        return None

    def caller(self, domains: Iterable[str], *, name: str = "(owner)", harness: str | None = None) -> Caller:
        """A caller that the host vouches for, without a token or limits: the owner, or an agent that the host keeps."""
        return Caller(name=name, harness=harness, domains=frozenset(self.domains.offered(domains)))

    def narrow(self, caller: Caller, domains: Iterable[str]) -> Caller:
        """The same caller with only those of its domains that are among `domains`."""
        return caller.model_copy(update={"domains": frozenset(filter(caller.may_use, self.domains.offered(domains)))})

    def tools(self, caller: Caller) -> list[Tool]:
        """The tools that the caller could call now. Listing spends nothing."""
        return [tool for domain in self._usable(caller) for tool in tools_of(domain)]

    def instructions(self, caller: Caller) -> str:
        """The instructions of the domains that the caller could use now."""
        return "\n\n".join(filter(None, (domain.instructions.strip() for domain in self._usable(caller))))

    def call(self, caller: Caller, tool: str, arguments: Mapping[str, Any] | None = None) -> ToolResult:
        """Call a tool through the gate. A refusal or a failure is a result too, safe to hand to the agent."""
        return self._tool_call(caller, tool, arguments).run()

    async def acall(
        self, caller: Caller, tool: str, arguments: Mapping[str, Any] | None = None, *, own_loop: bool = False
    ) -> ToolResult:
        """`call` for an event loop. The gate and a sync tool get a thread of their own.

        An async tool runs on the present loop or, with `own_loop`, on a new one where blocking holds up nothing else.
        """
        return await self._tool_call(caller, tool, arguments).run_async(own_loop)

    def _tool_call(self, caller: Caller, tool: str, arguments: Mapping[str, Any] | None) -> ToolCall:
        from agentcode_usage.access.tool_call import ToolCall  # it imports asyncio, which `run` and `agent` do not need

        return ToolCall(self._keeper, self.domains, self._context_for(caller), tool, arguments or {})

    def _usable(self, caller: Caller) -> list[Domain]:
        with failing_closed():
            offered = [domain for domain in self.domains.offered().values() if domain.supports(caller.harness)]
            live, _ = self._keeper.chains(caller)
            held = {id for chain in live if chain.has_uses() for id in chain.own.domains}
        return [domain for domain in offered if domain.id in held and caller.may_use(domain.id)]
