"""What coding agents spent, what quota is left, and who may do what.

Every public name is here. Each is imported when it is first used, so a report never pays for pydantic or mcp.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcode_usage.environment import Environment as Environment
    from agentcode_usage.errors import AgentcodeError as AgentcodeError
    from agentcode_usage.errors import ConfigError as ConfigError
    from agentcode_usage.errors import InputError as InputError
    from agentcode_usage.errors import StoreError as StoreError
    from agentcode_usage.hookspecs import hookimpl as hookimpl
    from agentcode_usage.host import Host as Host
    from agentcode_usage.times import from_ms as from_ms

_MODULES = {
    "environment": ["Environment"],
    "errors": ["AgentcodeError", "ConfigError", "InputError", "StoreError"],
    "hookspecs": ["hookimpl"],
    "host": ["Host"],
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
