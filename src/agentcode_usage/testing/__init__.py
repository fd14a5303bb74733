"""The kit for plugin authors. Our own tests, the demo and the benchmark use it too.

It works with any test runner. Each name is imported when it is first used, so `--demo` pays for none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcode_usage.testing.client import mcp_client as mcp_client
    from agentcode_usage.testing.contract import ContractError as ContractError
    from agentcode_usage.testing.domain_checks import check_domains as check_domains
    from agentcode_usage.testing.isolation import ManualClock as ManualClock, isolated_host as isolated_host
    from agentcode_usage.testing.quota_checks import check_quota as check_quota
    from agentcode_usage.testing.store_checks import check_sink as check_sink, check_store as check_store
    from agentcode_usage.testing.usage_checks import check_appends as check_appends, check_usage as check_usage

_HOMES = {
    "ContractError": "contract",
    "ManualClock": "isolation",
    "check_appends": "usage_checks",
    "check_domains": "domain_checks",
    "check_quota": "quota_checks",
    "check_sink": "store_checks",
    "check_store": "store_checks",
    "check_usage": "usage_checks",
    "isolated_host": "isolation",
    "mcp_client": "client",
}

if not TYPE_CHECKING:  # hidden from type checkers, which would otherwise accept any name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
