"""Who may do what: domains, agents, the clamp, grants, the gate and the audit trail."""

from agentcode_usage.access.agents import Agents
from agentcode_usage.access.audit import AuditEvent, AuditSink, MemoryAudit
from agentcode_usage.access.budgets import Spending, SpendingMeter
from agentcode_usage.access.domains import Domain, DomainInfo
from agentcode_usage.access.gate import Call, Gate
from agentcode_usage.access.model import Agent, AgentRecord, Caller, Clamped, Dropped, Grant, Link, NewAgent
from agentcode_usage.access.refusals import RefusedError
from agentcode_usage.access.service import Access
from agentcode_usage.access.store import AccessStore, GrantStore, MemoryStore
from agentcode_usage.access.tools import Tool, ToolContext, ToolError, ToolResult

__all__ = [
    "Access",
    "AccessStore",
    "Agent",
    "AgentRecord",
    "Agents",
    "AuditEvent",
    "AuditSink",
    "Call",
    "Caller",
    "Clamped",
    "Domain",
    "DomainInfo",
    "Dropped",
    "Gate",
    "Grant",
    "GrantStore",
    "Link",
    "MemoryAudit",
    "MemoryStore",
    "NewAgent",
    "RefusedError",
    "Spending",
    "SpendingMeter",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolResult",
]
