"""The contract of the `mcp_domains` hook."""

from collections.abc import Mapping
from typing import Any, Unpack

from agentcode_usage import Access, Caller
from agentcode_usage.base.errors import describe
from agentcode_usage.testing.contract import ContractError, require
from agentcode_usage.testing.isolation import Plugins, Setup, isolated_host, require_hook


def check_domains(
    plugins: Plugins, *, calls: Mapping[str, Mapping[str, Any]] | None = None, **setup: Unpack[Setup]
) -> dict[str, dict[str, Any]]:
    """Check domains and their tools. `calls` has arguments by tool: those run, and their results are returned."""
    with isolated_host(plugins, **setup) as first, isolated_host(plugins, **setup) as host:
        require_hook(first, "mcp_domains")
        names, names_again = _checked_names(first.access), _checked_names(host.access)
        require(
            names == names_again,
            f"One host got {names}, and the next {names_again}. Grants and settings would lose their domains.",
            "Give the same ids and tools on every call: keep no state, and no iterator, between calls.",
        )
        domains = {tool.name: domain for domain in host.access.domains.describe(()) for tool in domain.tools}
        results = {}
        for index, (tool, arguments) in enumerate((calls or {}).items()):
            require(tool in domains, f"There is no tool {tool!r}.", f"Call one of: {', '.join(domains)}.")
            domain = domains[tool]
            harness = next(iter(domain.harnesses or ()), "test")
            agent = host.access.agents.add(f"test-{index}", harness=harness, domains=[domain.id], confirm=[domain.id])
            results[tool] = _call(host.access, agent.caller, tool, arguments)
        return results


def _checked_names(access: Access) -> dict[str, list[str]]:
    for plugin, error in access.domains.errors().items():
        raise ContractError(
            f"The plugin {plugin} gave no domains: {error}.",
            "Return `Domain`s whose ids and tool names are unique, and give each of a tool's parameters a type.",
        )
    domains = access.domains.describe(())
    for tool in (tool for domain in domains for tool in domain.tools):
        require(
            tool.description,
            f"The tool {tool.name} has no description that a model could choose it by.",
            "Add a docstring.",
        )
    require(domains, "The hook gave no domain.", "Return a `Domain` on every call.")
    return {domain.id: [tool.name for tool in domain.tools] for domain in domains}


def _call(access: Access, caller: Caller, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    errors: list[BaseException] = []
    access.gate.on_error = lambda _, error: errors.append(error)
    result = access.call(caller, tool, arguments)
    for error in errors:
        raise ContractError(
            f"The tool {tool} failed with {describe(error)}.",
            "Return what its annotation promises, and raise `ToolError` for what the agent should be told.",
        ) from error
    require(not result.is_error, f"The tool {tool} answered {result.text}.", "Give arguments with which it succeeds.")
    return result.content
