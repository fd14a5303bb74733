"""`Access`: what a server or a host asks on behalf of an agent."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentcode_usage.access.agents import Agents
from agentcode_usage.access.audit import AuditSink, SqlAudit
from agentcode_usage.access.budgets import Budgets, SpendingMeter
from agentcode_usage.access.domains import Discovered, Domains
from agentcode_usage.access.gate import Gate
from agentcode_usage.access.model import Caller
from agentcode_usage.access.refusals import failing_closed
from agentcode_usage.access.store import AccessStore
from agentcode_usage.access.tool_call import ToolCall
from agentcode_usage.access.tools import CallContext, Tool, ToolResult
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError


class Access:
    """`authenticate`, `tools` and `instructions` raise `RefusedError` when the store cannot be read."""

    def __init__(
        self,
        environment: Environment,
        domains: Domains,
        store: AccessStore,
        audit: AuditSink,
        context_for: Callable[[Caller], CallContext],
        meter: SpendingMeter | None = None,
    ) -> None:
        self.domains = domains
        self.budgets = Budgets(meter)
        self.gate = Gate(store, audit, self.budgets, environment.now)
        self.agents = Agents(store, self.gate, domains, self.budgets, environment)
        self._audit = audit
        self._context_for = context_for

    @property
    def trail(self) -> SqlAudit:
        """The audit trail, to be read with `events`."""
        if not isinstance(self._audit, SqlAudit):
            raise InputError("this host sends its audit events to a sink of its own; read them there")
        return self._audit

    def authenticate(self, token: str) -> Caller | None:
        """Whose token this is. None if it is unknown, or its agent or one above it has ended."""
        return self.agents.authenticate(token)

    def caller(self, domains: Iterable[str], *, name: str = "(owner)", harness: str | None = None) -> Caller:
        """A caller without a token or limits, on the host's word: the owner, or an agent that the host keeps."""
        return Caller(name=name, harness=harness, domains=self._ids(domains))

    def narrow(self, caller: Caller, domains: Iterable[str]) -> Caller:
        """The same caller with only those of its domains that are among `domains`."""
        return caller.model_copy(update={"domains": frozenset(filter(caller.may_use, self._ids(domains)))})

    def tools(self, caller: Caller) -> list[Tool]:
        """The tools that the caller could call now. Listing spends nothing."""
        found, held = self._held(caller)
        return [tool for domain, tool in found.tools.values() if domain.id in held]

    def instructions(self, caller: Caller) -> str:
        found, held = self._held(caller)
        return "\n\n".join(filter(None, (found.domains[id].instructions.strip() for id in held)))

    def call(self, caller: Caller, tool: str, arguments: Mapping[str, Any] | None = None) -> ToolResult:
        """Call a tool through the gate. A refusal or a failure is a result too, safe to hand to the agent."""
        return self._tool_call(caller, tool, arguments).run()

    async def acall(self, caller: Caller, tool: str, arguments: Mapping[str, Any] | None = None) -> ToolResult:
        """`call` for an event loop. The gate and a sync tool get a thread of their own; an async tool runs here."""
        return await self._tool_call(caller, tool, arguments).run_async()

    def _tool_call(self, caller: Caller, tool: str, arguments: Mapping[str, Any] | None) -> ToolCall:
        return ToolCall(self.gate, self.domains, self._context_for(caller), tool, arguments or {})

    def _held(self, caller: Caller) -> tuple[Discovered, list[str]]:
        with failing_closed():
            found = self.domains.discovered()
        usable = self.gate.usable_domains(caller)
        return found, [id for id, domain in found.domains.items() if id in usable and domain.supports(caller.harness)]

    def _ids(self, domains: Iterable[str]) -> frozenset[str]:
        return frozenset(domain.id for domain in self.domains.known(domains))
