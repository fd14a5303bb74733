"""Loads and calls plugins so that a broken one costs only its own results."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint, distributions
from inspect import getmembers_static
from types import SimpleNamespace
from typing import Generic, TypeVar

import pluggy
from msgspec import Struct

from agentcode_usage import hookspecs
from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import ConfigError, InputError, describe
from agentcode_usage.base.results import Result
from agentcode_usage.loading.calls import (
    ASYNC_SECONDS as ASYNC_SECONDS,
    HOOKS,
    Hooks,
    call_hook,
    hook_arguments,
    load_hooks,
)
from agentcode_usage.loading.switches import Switches

T = TypeVar("T")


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


class Plugins:
    """A host's plugins: those installed under the entry-point group `agentcode`, and those passed to the host."""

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
        self._loading = threading.RLock()
        self._hooks: dict[str, Hooks] = {}
        self._errors: dict[str, str] = {}
        given = dict(_parts_with_our_hooks(extra) if isinstance(extra, pluggy.PluginManager) else extra)
        self._plugins: dict[str, object] = {**(self._installed() if entry_points else {}), **given}
        if entry_points:
            self._refuse_unknown_names()

    def describe(self) -> list[PluginInfo]:
        """Every plugin, whether it is on, off or broken."""
        enabled = self._load()
        return [
            PluginInfo(
                name=name,
                package=_package(plugin),
                version=plugin.dist.version if isinstance(plugin, EntryPoint) and plugin.dist else None,
                enabled=name in enabled,
                locked=self._switches.is_locked(f"plugins.{name}"),
                hooks=[hook for hook in HOOKS if hook in self._hooks.get(name, ())],
                error=self._errors.get(name),
            )
            for name, plugin in self._plugins.items()
        ]

    def switch(self, name: str, on: bool) -> None:
        """Switch a plugin on or off, for every host that shares this store."""
        if name not in self._plugins:
            raise InputError(f"there is no plugin {name!r}; try one of {', '.join(sorted(self._plugins))}")
        self._switches.set(f"plugins.{name}", on)

    def failures(self) -> dict[str, str]:
        """Why each plugin that is switched on could not be loaded."""
        enabled = self._load()
        return {name: error for name, error in self._errors.items() if name in enabled}

    def _load(self) -> set[str]:
        """Import the plugins that are switched on and not loaded yet. Returns the names of all that are on."""
        switches = self._switches.all()
        enabled = {name for name in self._plugins if switches.get(f"plugins.{name}", True)}
        with self._loading:
            for name in sorted(enabled - self._hooks.keys() - self._errors.keys()):
                try:
                    self._hooks[name] = load_hooks(name, self._plugins[name])
                except (Exception, SystemExit) as error:
                    self._errors[name] = describe(error)
        return enabled

    def _installed(self) -> dict[str, object]:
        """The entry points by name. One that cannot be used is listed with its error."""
        found: dict[tuple[str, str], EntryPoint] = {}
        for distribution in distributions():
            # `entry_points(group=...)` fails altogether when any one package's metadata is corrupt.
            try:
                if hookspecs.PROJECT in (distribution.read_text("entry_points.txt") or ""):
                    for entry in distribution.entry_points.select(group=hookspecs.PROJECT):
                        found.setdefault((entry.name, entry.value), entry)
            except Exception as error:
                self._errors[distribution.name] = f"its entry points cannot be read: {describe(error)}"
        installed: dict[str, object] = {}
        for (name, _), entry in sorted(found.items()):
            if installed.setdefault(name, entry) is not entry:
                owners = f"{_package(installed[name])} and {_package(entry)}"
                self._errors[f"{name} (duplicate)"] = f"{owners} both have a plugin {name!r}; only the first is loaded"
        return dict.fromkeys(self._errors) | installed

    def _refuse_unknown_names(self) -> None:
        for table, names in (("plugins", self._config.plugins), ("locations", self._config.locations)):
            for name in names:
                if name not in self._plugins:
                    raise ConfigError(
                        f"{self._environment.config_file}: `{table}.{name}` names no installed plugin; "
                        f"there are {', '.join(sorted(self._plugins))}"
                    )


class Registry(Plugins):
    """Calls the plugins' hooks for the other parts of the host."""

    def is_installed(self, name: str) -> bool:
        return isinstance(self._plugins.get(name), EntryPoint)

    def package_of(self, name: str) -> str | None:
        return _package(self._plugins.get(name))

    def implementing(self, hook: str) -> list[str]:
        """The names of the working plugins that implement `hook`, ordered by `tryfirst`, `trylast` and name."""
        impls = [impl for name in self._load() for impl in self._hooks.get(name, {}).get(hook, ())]
        impls.sort(key=lambda impl: (not impl.tryfirst, impl.trylast, impl.plugin_name))
        return list(dict.fromkeys(impl.plugin_name for impl in impls))

    def call_each(self, hook: str, expected: type[T]) -> list[HookResult[T]]:
        return [self.call(name, hook, expected) for name in self.implementing(hook)]

    def call(self, name: str, hook: str, expected: type[T] | tuple[type[T], ...], **extra: object) -> HookResult[T]:
        """Call one plugin, run whatever it returns to its end, and check the results' type."""
        arguments = hook_arguments(name, self._environment, self._config) | extra
        kinds = expected if isinstance(expected, tuple) else (expected,)
        try:
            return HookResult(name, call_hook(self._hooks[name], hook, arguments, *kinds))
        except (Exception, SystemExit) as error:
            return HookResult(name, [], f"its {hook} hook failed: {describe(error)}")


def _parts_with_our_hooks(manager: pluggy.PluginManager) -> Iterator[tuple[str, object]]:
    """The parts of an application's own plugins that implement our hooks. Their other hooks are left alone."""
    for name, plugin in manager.list_name_plugin():
        if ours := [member for member, value in getmembers_static(plugin) if _hook_of(member, value) in HOOKS]:
            yield name, SimpleNamespace(**{member: getattr(plugin, member) for member in ours})


def _hook_of(name: str, method: object) -> str | None:
    options = getattr(getattr(method, "__func__", method), f"{hookspecs.PROJECT}_impl", None)
    return options.get("specname") or name if isinstance(options, dict) else None


def _package(plugin: object) -> str | None:
    return plugin.dist.name if isinstance(plugin, EntryPoint) and plugin.dist else None
