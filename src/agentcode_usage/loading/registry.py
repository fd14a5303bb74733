"""Loads and calls plugins so that a broken one costs only its own results."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import EntryPoint, distributions
from inspect import getmembers_static
from types import AsyncGeneratorType, CoroutineType, SimpleNamespace
from typing import Any, Generic, Protocol, TypeVar

import pluggy
from msgspec import Struct

from agentcode_usage import hookspecs
from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import AgentcodeError, ConfigError, InputError, describe
from agentcode_usage.base.results import Result
from agentcode_usage.loading.switches import Switches

T = TypeVar("T")

HOOKS = ("usage", "quota", "mcp_domains")
ASYNC_SECONDS = 10.0


class PluginInfo(Result):
    name: str
    package: str | None
    version: str | None
    enabled: bool
    locked: bool
    hooks: list[str]
    error: str | None


class HookResult(Struct, Generic[T]):
    """What one plugin returned from one hook. If there is an `error`, there are no results."""

    plugin: str
    results: list[T]
    error: str | None = None


class Plugins(Protocol):
    """A host's plugins: those installed under the entry-point group `agentcode`, and those it was handed."""

    def describe(self) -> list[PluginInfo]:
        """Every plugin, whether it is on, off or broken."""

    def switch(self, name: str, on: bool) -> None:
        """Switch a plugin on or off, for every host that shares this store."""

    def failures(self) -> dict[str, str]:
        """Why each plugin that is switched on could not be loaded."""


class Registry:
    """Implements `Plugins`, and calls their hooks for the other parts of the host."""

    def __init__(
        self,
        environment: Environment,
        config: Config,
        switches: Switches,
        extra: Mapping[str, object] | pluggy.PluginManager,
        *,
        entry_points: bool = True,
    ) -> None:
        self._environment = environment
        self._config = config
        self._switches = switches
        self._manager = pluggy.PluginManager(hookspecs.PROJECT)
        self._manager.add_hookspecs(hookspecs)
        self._loading = threading.RLock()
        self._errors: dict[str, str] = {}
        self._clashes: dict[str, str] = {}
        handed = dict(_ours_among(extra) if isinstance(extra, pluggy.PluginManager) else extra)
        self._plugins: dict[str, object] = {**(self._installed() if entry_points else {}), **handed}
        if entry_points:
            self._refuse_unknown_names()

    def describe(self) -> list[PluginInfo]:
        enabled = self._load()
        known = [
            PluginInfo(
                name=name,
                package=_package(plugin),
                version=plugin.dist.version if isinstance(plugin, EntryPoint) and plugin.dist else None,
                enabled=name in enabled,
                locked=self._switches.is_locked(f"plugins.{name}"),
                hooks=[hook for hook in HOOKS if any(impl.plugin_name == name for impl in self._impls(hook))],
                error=self._errors.get(name),
            )
            for name, plugin in self._plugins.items()
        ]
        return known + [PluginInfo(name, None, None, True, False, [], error) for name, error in self._clashes.items()]

    def switch(self, name: str, on: bool) -> None:
        if name not in self._plugins:
            raise InputError(f"there is no plugin {name!r}; try one of {', '.join(sorted(self._plugins))}")
        self._switches.set(f"plugins.{name}", on)

    def failures(self) -> dict[str, str]:
        enabled = self._load()
        return {name: error for name, error in self._errors.items() if name in enabled} | self._clashes

    def is_installed(self, name: str) -> bool:
        return isinstance(self._plugins.get(name), EntryPoint)

    def package_of(self, name: str) -> str | None:
        return _package(self._plugins.get(name))

    def implementing(self, hook: str) -> list[str]:
        """The names of the working plugins that implement `hook`, ordered by `tryfirst`, `trylast` and name."""
        enabled = self._load()
        return list(dict.fromkeys(impl.plugin_name for impl in self._impls(hook) if impl.plugin_name in enabled))

    def call_each(self, hook: str, expected: type[T]) -> list[HookResult[T]]:
        return [self.call(name, hook, expected) for name in self.implementing(hook)]

    def call(self, name: str, hook: str, expected: type[T] | tuple[type[T], ...], **extra: object) -> HookResult[T]:
        """Call one plugin, run whatever it returns to its end, and check the results' type."""
        settings = {key: value for key, value in self._config.plugins.get(name, {}).items() if key != "enabled"}
        offered = {"environment": self._environment, "settings": settings, **extra}
        results: list[T] = []
        try:
            for impl in self._impls(hook):
                if impl.plugin_name == name:
                    wanted = {key: offered[key] for key in (*impl.argnames, *impl.kwargnames) if key in offered}
                    results += _checked(_finished(impl.function(**wanted)), expected)
        except (Exception, SystemExit) as error:
            return HookResult(name, [], f"its {hook} hook failed: {describe(error)}")
        return HookResult(name, results)

    def _impls(self, hook: str) -> list[pluggy.HookImpl]:
        caller: pluggy.HookCaller = getattr(self._manager.hook, hook)
        return sorted(caller.get_hookimpls(), key=lambda impl: (not impl.tryfirst, impl.trylast, impl.plugin_name))

    def _load(self) -> set[str]:
        """Import what is switched on and not loaded yet, and name all that is switched on."""
        switches = self._switches.all()
        enabled = {name for name in self._plugins if switches.get(f"plugins.{name}", True)}
        with self._loading:
            for name in sorted(enabled):
                if not self._manager.has_plugin(name) and name not in self._errors:
                    try:
                        self._register(name, self._plugins[name])
                    except (Exception, SystemExit) as error:
                        self._errors[name] = describe(error)
        return enabled

    def _register(self, name: str, plugin: object) -> None:
        plugin = plugin.load() if isinstance(plugin, EntryPoint) else plugin
        if isinstance(plugin, type):
            raise AgentcodeError(f"{plugin.__name__} is a class; a plugin is a module or an instance")
        self._manager.register(plugin, name)
        callers = self._manager.get_hookcallers(plugin) or []
        impls = [impl for caller in callers for impl in caller.get_hookimpls() if impl.plugin is plugin]
        misspelt = [
            caller.name
            for caller in callers
            if not caller.has_spec() and any(impl in impls and not impl.optionalhook for impl in caller.get_hookimpls())
        ]
        if misspelt:
            problem = f"there is no hook {misspelt[0]!r}; the hooks are {', '.join(HOOKS)}"
        elif not impls:
            problem = "it implements no hook; mark one with @agentcode_usage.hookimpl"
        elif any(impl.wrapper or impl.hookwrapper for impl in impls):
            problem = "hook wrappers are not supported: each plugin is called alone"
        else:
            return
        self._manager.unregister(plugin)
        raise AgentcodeError(problem)

    def _installed(self) -> dict[str, EntryPoint]:
        found: dict[tuple[str, str], EntryPoint] = {}
        for distribution in distributions():
            # `entry_points(group=...)` fails altogether when any one package's metadata is corrupt.
            try:
                if hookspecs.PROJECT in (distribution.read_text("entry_points.txt") or ""):
                    for entry in distribution.entry_points.select(group=hookspecs.PROJECT):
                        found.setdefault((entry.name, entry.value), entry)
            except Exception as error:
                self._clashes[distribution.name] = f"its entry points cannot be read: {describe(error)}"
        installed: dict[str, EntryPoint] = {}
        for (name, _), entry in sorted(found.items()):
            if installed.setdefault(name, entry) is not entry:
                owners = f"{_package(installed[name])} and {_package(entry)}"
                self._clashes[f"{name} (duplicate)"] = f"{owners} both have a plugin {name!r}; only the first is loaded"
        return installed

    def _refuse_unknown_names(self) -> None:
        for table, names in (("plugins", self._config.plugins), ("locations", self._config.locations)):
            for name in names:
                if name not in self._plugins:
                    raise ConfigError(
                        f"{self._environment.config_file}: `{table}.{name}` names no installed plugin; "
                        f"there are {', '.join(sorted(self._plugins))}"
                    )


def _ours_among(manager: pluggy.PluginManager) -> Iterator[tuple[str, object]]:
    """The parts of an application's own plugins that implement our hooks. Their other hooks are left alone."""
    for name, plugin in manager.list_name_plugin():
        if ours := [member for member, value in getmembers_static(plugin) if _hook_of(member, value) in HOOKS]:
            yield name, SimpleNamespace(**{member: getattr(plugin, member) for member in ours})


def _hook_of(name: str, method: object) -> str | None:
    options = getattr(getattr(method, "__func__", method), f"{hookspecs.PROJECT}_impl", None)
    return options.get("specname") or name if isinstance(options, dict) else None


def _package(plugin: object) -> str | None:
    return plugin.dist.name if isinstance(plugin, EntryPoint) and plugin.dist else None


def _finished(result: Any) -> Any:
    """The result of a hook, awaited if the hook is async."""
    if not isinstance(result, CoroutineType | AsyncGeneratorType):
        return result
    import asyncio

    from agentcode_usage.base.threads import start_coroutine

    async def finish() -> Any:
        async with asyncio.timeout(ASYNC_SECONDS):
            return [item async for item in result] if isinstance(result, AsyncGeneratorType) else await result

    try:
        return start_coroutine(finish()).result(ASYNC_SECONDS + 1)
    except TimeoutError:
        raise AgentcodeError(f"no answer within {ASYNC_SECONDS:g} seconds") from None
    except asyncio.CancelledError:
        raise AgentcodeError("it cancelled itself") from None


def _checked(result: object, expected: type[T] | tuple[type[T], ...]) -> list[T]:
    if result is None:
        return []
    is_many = isinstance(result, Iterable) and not isinstance(result, (expected, str, bytes, dict))
    items: list[Any] = list(result) if is_many else [result]  # type: ignore[call-overload]
    for item in items:
        if not isinstance(item, expected):
            names = " or ".join(kind.__name__ for kind in (expected if isinstance(expected, tuple) else (expected,)))
            raise AgentcodeError(f"it gave a {type(item).__name__} instead of a {names}")
    return items
