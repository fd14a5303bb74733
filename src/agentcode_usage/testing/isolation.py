"""Runs plugins on a host that sees nothing of the machine, with a clock to set and an MCP client in memory."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypedDict, TypeVar, Unpack

from agentcode_usage import Environment, Host, InputError
from agentcode_usage.base.config import load_config
from agentcode_usage.base.environment import Clock
from agentcode_usage.loading.calls import call_hook, hook_arguments, load_hooks
from agentcode_usage.loading.watchdog import Watchdog
from agentcode_usage.testing.contract import ContractError, require

if TYPE_CHECKING:
    from mcp import Client

    from agentcode_usage import AccessStore, AuditSink, Caller, NewAgent

T = TypeVar("T")
Plugins = Mapping[str, object]


class ManualClock:
    """A clock that stands still until `now` is set or `advance` is called."""

    def __init__(self, now: datetime = datetime(2027, 1, 1, tzinfo=UTC)) -> None:
        self.now = now

    def __call__(self) -> datetime:
        return self.now

    def advance(self, **span: float) -> None:
        """Takes `timedelta`'s keywords."""
        self.now += timedelta(**span)


class Setup(TypedDict, total=False):
    """What a plugin finds on the made-up machine."""

    sample: str | os.PathLike[str]
    """A folder that the home starts as a copy of. It is only read."""
    env: Mapping[str, str]
    """All its variables. A leading `~` in a value stands for the home."""
    config: str
    """The text of `config.toml`."""
    platform: str
    """The system whose folders are used, as `sys.platform` names it."""


@contextmanager
def isolated_host(
    plugins: Plugins,
    *,
    clock: Clock | None = None,
    access_store: AccessStore | None = None,
    audit_sink: AuditSink | None = None,
    **setup: Unpack[Setup],
) -> Iterator[Host]:
    """A host with only these plugins, by name, in a temporary home, in UTC, and with a clock that stands still."""
    if not isinstance(plugins, Mapping):
        raise TypeError('give plugins by name, as in {"acme": plugin}')
    if unknown := setup.keys() - Setup.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    with TemporaryDirectory(prefix="agentcode-test-") as folder:
        environment = _prepare_home(Path(folder).resolve(), setup)
        with Host(
            home=environment.home,
            env=environment.variables,
            clock=clock or ManualClock(),
            platform=environment.platform,
            plugins=plugins,
            entry_points=False,
            access_store=access_store,
            audit_sink=audit_sink,
        ) as host:
            yield host


def mcp_client(host: Host, agent: NewAgent | Caller) -> Client:
    """The MCP SDK's client for this agent, to be used with `async with`. It needs no socket."""
    from mcp import Client

    from agentcode_usage import NewAgent
    from agentcode_usage.server import server_for

    return Client(server_for(host, agent.caller if isinstance(agent, NewAgent) else agent))


def require_hook(host: Host, hook: str) -> None:
    fix = "Give a module or an instance whose hooks have the names and arguments of `agentcode_usage.hookspecs`."
    for name, error in host.plugins.failures().items():
        raise ContractError(f"The plugin {name} did not load: {error}.", fix)
    has_hook = any(hook in plugin.hooks for plugin in host.plugins.describe())
    require(has_hook, f"No plugin has a `{hook}` hook.", f"Mark `{hook}` with `@hookimpl`.")


def hook_results(plugins: Plugins, environment: Environment, hook: str, *expected: type[T]) -> Iterator[tuple[str, T]]:
    """Each result of a hook with its plugin's name, before a host has merged or cached anything."""
    config = load_config(environment.config_file)

    def call(name: str) -> list[T]:
        arguments = hook_arguments(name, environment, config)
        return call_hook(load_hooks(name, plugins[name]), hook, arguments, expected, config.plugin_timeout)

    outcomes = Watchdog(environment, config.plugin_timeout).run_each(
        hook, {name: partial(call, name) for name in plugins}
    )
    for name, outcome in outcomes.items():
        if isinstance(outcome, BaseException):
            raise outcome
        yield from ((name, result) for result in outcome)


def _prepare_home(home: Path, setup: Setup) -> Environment:
    expand = Environment(home, {}).expand
    given = {name: str(expand(text)) if text.startswith("~") else text for name, text in setup.get("env", {}).items()}
    environment = Environment(home, {"TZ": "UTC"} | given, platform=setup.get("platform", sys.platform))
    for own in (environment.config_file, environment.data_folder, environment.cache_folder):
        if not own.resolve().is_relative_to(home):
            raise InputError(f"`env` would make the test write to {own}; start its folders with ~")
    if "sample" in setup:
        shutil.copytree(setup["sample"], home, dirs_exist_ok=True, copy_function=shutil.copyfile)
    if "config" in setup:
        environment.config_file.parent.mkdir(parents=True, exist_ok=True)
        environment.config_file.write_text(setup["config"], "utf-8")
    return environment
