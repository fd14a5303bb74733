"""The settings that start a harness as an agent. The token goes in a file, never on a command line."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from agentcode_usage import InputError
from agentcode_usage.base.environment import DATA_VARIABLE, OWN_COMMAND, STORE_VARIABLE, TOKEN_VARIABLE

if TYPE_CHECKING:
    from agentcode_usage import Environment, Host, NewAgent

T = TypeVar("T")


def config_writers(
    host: Host, harness: str, *, mcp_config: bool, budget_hook: bool
) -> dict[str, Callable[[NewAgent], str]]:
    """What to print for an agent, by its key in the JSON. Call it first: a later failure would lose the token."""
    from agentcode_usage import Command

    environment, (python, *arguments) = host.environment, OWN_COMMAND
    writers: dict[str, Callable[[NewAgent], str]] = {}
    if mcp_config:
        configs = {name: launcher.mcp_config for name, launcher in host.launchers().items()}
        write_config = _chosen(configs, "MCP configuration", harness)
        homes = ("HOME", "USERPROFILE") if environment.platform == "win32" else ("HOME",)
        variables = dict.fromkeys(homes, str(environment.home)) | _own_folders(environment)
        log_variables = host.history.variables
        writers["mcp_config"] = lambda new: write_config(
            Command(python, [*arguments, "mcp"], {TOKEN_VARIABLE: new.token, **variables}, log_variables)
        )
    if budget_hook:
        hooks = {name: launcher.budget_hook for name, launcher in host.launchers().items()}
        write_hook = _chosen(hooks, "budget hook", harness)
        # HOME stays the worker's, since its logs are there. The id is needed because a name can be used again.
        writers["budget_hook"] = lambda new: write_hook(
            Command(python, [*arguments, "hook", f"--agent={new.reference}"], _own_folders(environment))
        )
    return writers


def _chosen(writers: dict[str, T | None], what: str, harness: str) -> T:
    if (writer := writers.get(harness)) is None:
        others = ", ".join(name for name, each in writers.items() if each) or "none"
        raise InputError(f"there is no {what} for {harness!r}, only for {others}; try `agentcode-usage run`")
    return writer


def _own_folders(environment: Environment) -> dict[str, str]:
    """The variables that locate this command's store. An empty one counts as unset, and overrides the harness's."""
    own = {name: value for name in (DATA_VARIABLE, STORE_VARIABLE) if (value := environment.variables.get(name))}
    if environment.platform == "win32":
        return own | {"LOCALAPPDATA": str(environment.local_app_data)}
    names = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
    return own | {name: environment.variables.get(name, "") for name in names}
