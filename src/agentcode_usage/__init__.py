"""What coding agents spent, what quota is left, and who may do what.

Every public name is here. Each is imported when it is first used, so a report never pays for pydantic or mcp.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcode_usage.environment import Environment as Environment
    from agentcode_usage.errors import AgentcodeError as AgentcodeError
    from agentcode_usage.errors import Cancelled as Cancelled
    from agentcode_usage.errors import ConfigError as ConfigError
    from agentcode_usage.errors import InputError as InputError
    from agentcode_usage.errors import StoreError as StoreError
    from agentcode_usage.history.records import Count as Count
    from agentcode_usage.history.records import Instant as Instant
    from agentcode_usage.history.records import Request as Request
    from agentcode_usage.history.records import Session as Session
    from agentcode_usage.history.reports.query import Selection as Selection
    from agentcode_usage.history.reports.results import Report as Report
    from agentcode_usage.history.reports.results import RequestUsage as RequestUsage
    from agentcode_usage.history.reports.results import Row as Row
    from agentcode_usage.history.reports.results import SessionUsage as SessionUsage
    from agentcode_usage.history.reports.results import Subagent as Subagent
    from agentcode_usage.history.reports.results import Sums as Sums
    from agentcode_usage.history.sources import DatabaseParser as DatabaseParser
    from agentcode_usage.history.sources import Files as Files
    from agentcode_usage.history.sources import JsonLines as JsonLines
    from agentcode_usage.history.sources import Lines as Lines
    from agentcode_usage.history.sources import LogParser as LogParser
    from agentcode_usage.history.sources import Source as Source
    from agentcode_usage.history.sources import Sqlite as Sqlite
    from agentcode_usage.history.sources import decode_json as decode_json
    from agentcode_usage.hookspecs import hookimpl as hookimpl
    from agentcode_usage.host import Host as Host
    from agentcode_usage.spending import AgentSpending as AgentSpending
    from agentcode_usage.times import from_ms as from_ms

_MODULES = {
    "environment": ["Environment"],
    "errors": ["AgentcodeError", "Cancelled", "ConfigError", "InputError", "StoreError"],
    "history.records": ["Count", "Instant", "Request", "Session"],
    "history.reports.query": ["Selection"],
    "history.reports.results": ["Report", "RequestUsage", "Row", "SessionUsage", "Subagent", "Sums"],
    "history.sources": [
        "DatabaseParser",
        "Files",
        "JsonLines",
        "Lines",
        "LogParser",
        "Source",
        "Sqlite",
        "decode_json",
    ],
    "hookspecs": ["hookimpl"],
    "host": ["Host"],
    "spending": ["AgentSpending"],
    "times": ["from_ms"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:  # hidden from type checkers, which would otherwise accept any name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
