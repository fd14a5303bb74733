"""Loads and calls plugins so that a broken one costs only its own results."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from inspect import getmembers_static
from pathlib import Path
from types import SimpleNamespace
from typing import Generic, TypeVar

import pluggy
from msgspec import Struct

from agentcode_usage import hookspecs
from agentcode_usage.base.config import Config, toml_key
from agentcode_usage.base.environment import APP, Environment
from agentcode_usage.base.errors import ConfigError, InputError, describe
from agentcode_usage.base.files import version_of
from agentcode_usage.base.results import Result
from agentcode_usage.base.spelling import suggest
from agentcode_usage.loading.calls import HOOKS, Hooks, asks_for, call_hook, hook_arguments, load_hooks
from agentcode_usage.loading.installed import Installed, find_installed
from agentcode_usage.loading.switches import Switches
from agentcode_usage.loading.watchdog import NoAnswerError, Watchdog

T = TypeVar("T")


class PluginInfo(Result):
    name: str
    package: str | None
    version: str | None
    enabled: bool
    locked: bool
    hooks: list[str]
    error: str | None
    takes_settings: bool = False
    takes_locations: bool = False
    """These two say whether a hook asks for the plugin's part of `[plugins]` or of `[locations]`."""


class HookResult(Struct, Generic[T]):
    """What one plugin returned from one hook. If there is an `error`, there are no results."""

    plugin: str
    results: list[T]
    error: str | None = None
    timed_out: bool = False
    """The error is that the hook did not answer, so a later call may succeed."""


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
        self._slow_imports: set[str] = set()
        self._watchdog = Watchdog(environment, config.plugin_timeout)
        given = dict(_parts_with_our_hooks(extra) if isinstance(extra, pluggy.PluginManager) else extra)
        self._uses_entry_points = entry_points
        self._plugins: dict[str, object] = {**(self._installed() if entry_points else {}), **given}
        self._refuse_unknown_names(config)
        self._added: tuple[object, list[str]] = (None, [])

    def describe(self) -> list[PluginInfo]:
        """Every plugin, whether it is on, off or broken."""
        enabled = self._load()
        return [
            PluginInfo(
                name=name,
                package=_package(plugin),
                version=plugin.version() if isinstance(plugin, Installed) else None,
                enabled=name in enabled,
                locked=self._switches.is_locked(f"plugins.{name}"),
                hooks=[hook for hook in HOOKS if hook in self._hooks.get(name, ())],
                error=self._errors.get(name),
                takes_settings=asks_for(self._hooks.get(name, {}), "settings"),
                takes_locations=asks_for(self._hooks.get(name, {}), "locations"),
            )
            for name, plugin in self._plugins.items()
        ]

    def switch(self, name: str, on: bool) -> None:
        """Switch a plugin on or off, for every host that shares this store."""
        if name not in self._plugins:
            raise InputError(f"there is no plugin {name!r}; {suggest(name, self._plugins)}")
        self._switches.set(f"plugins.{name}", on)

    def failures(self) -> dict[str, str]:
        """Why each plugin that is switched on could not be loaded."""
        enabled = self._load()
        return {name: error for name, error in self._errors.copy().items() if name in enabled}

    def newly_installed(self) -> list[str]:
        """The plugins that were installed after this host was made. Only a new host loads them."""
        folders = [version_of(Path(folder)) for folder in sys.path]
        if self._uses_entry_points and folders != self._added[0]:
            self._added = (folders, sorted({entry.name for entry in find_installed()[0]} - self._plugins.keys()))
        return self._added[1]

    def _load(self) -> set[str]:
        """Import the plugins that are switched on and not loaded yet. Returns the names of all that are on."""
        switches = self._switches.all()
        enabled = {name for name in self._plugins if switches.get(f"plugins.{name}", True)}
        with self._loading:
            wanted = sorted(enabled - self._hooks.keys() - (self._errors.keys() - self._slow_imports))
            loads = {name: partial(load_hooks, name, self._plugins[name]) for name in wanted}
            for name, outcome in self._run_each("import", loads).items():
                self._slow_imports.discard(name)
                if isinstance(outcome, NoAnswerError):
                    self._slow_imports.add(name)
                    self._errors[name] = f"importing it gave {outcome}"
                elif isinstance(outcome, BaseException):
                    self._errors[name] = describe(outcome)
                else:
                    self._hooks[name] = outcome
                    self._errors.pop(name, None)
        return enabled

    def _run_each(self, step: str, work: Mapping[str, Callable[[], T]]) -> dict[str, T | BaseException]:
        """The built-in plugins wait for nothing, so they are spared the cost of a thread."""
        outcomes: dict[str, T | BaseException] = {}
        for name, each in work.items():
            if _package(self._plugins[name]) == APP:
                try:
                    outcomes[name] = each()
                except Exception as error:
                    outcomes[name] = error
        return outcomes | self._watchdog.run_each(step, {name: work[name] for name in work if name not in outcomes})

    def _installed(self) -> dict[str, object]:
        """The entry points by name. One whose name is taken is listed as `NAME@PACKAGE`, with that as its error."""
        found, unreadable = find_installed()
        for package, why in unreadable.items():
            self._errors[f"unknown@{package}"] = f"its entry points cannot be read: {why}; reinstall {package}"
        installed: dict[str, Installed] = {}
        for entry in sorted(found, key=lambda each: (each.package != APP, each.name, each.target)):
            package = entry.package
            if (first := installed.setdefault(entry.name, entry)).target != entry.target:
                installed[name := f"{entry.name}@{package}"] = entry
                self._errors[name] = (
                    f"{_package(first)} and {package} both have a plugin {entry.name!r}, and only the first is loaded; "
                    f"uninstall {package}, or run `agentcode-usage plugins --disable {name}`"
                )
        return dict(sorted({**dict.fromkeys(self._errors), **installed}.items()))

    def _refuse_unknown_names(self, config: Config) -> None:
        named: list[tuple[tuple[str, ...], str]] = [(("plugins", name), name) for name in config.plugins]
        named += [(("locations", name), name) for name in config.locations]
        named += [(("accounts", name, "harness"), account.harness) for name, account in config.accounts.items()]
        for key, name in named:
            if self._uses_entry_points and name not in self._plugins:
                raise ConfigError(
                    f"{self._environment.config_file}: `{toml_key(*key)}` names no installed plugin; "
                    + suggest(name, self._plugins)
                )


class Registry(Plugins):
    """Calls the plugins' hooks for the other parts of the host."""

    @property
    def settings(self) -> object:
        """Whoever keeps what a hook gave asks again when this has changed."""
        return self._config.plugins, self._config.locations

    def configure(self, config: Config) -> None:
        """Call the hooks with this configuration from now on. If it is refused, nothing changes."""
        self._refuse_unknown_names(config)
        self._config, self._watchdog = config, Watchdog(self._environment, config.plugin_timeout)

    def is_installed(self, name: str) -> bool:
        return isinstance(self._plugins.get(name), Installed)

    def package_of(self, name: str) -> str | None:
        return _package(self._plugins.get(name))

    def implementing(self, hook: str) -> list[str]:
        """The names of the working plugins that implement `hook`, ordered by `tryfirst`, `trylast` and name."""
        found = [(impl.order, name) for name in self._load() for impl in self._hooks.get(name, {}).get(hook, ())]
        return list(dict.fromkeys(name for _, name in sorted(found)))

    def call_each(self, hook: str, expected: type[T]) -> list[HookResult[T]]:
        """Call every plugin that implements `hook`. Those that hang are waited for together."""
        return self._call(self.implementing(hook), hook, (expected,), {})

    def call(self, name: str, hook: str, expected: type[T] | tuple[type[T], ...], **extra: object) -> HookResult[T]:
        """Call one plugin, run whatever it returns to its end, and check the results' type."""
        return self._call([name], hook, expected if isinstance(expected, tuple) else (expected,), extra)[0]

    def _call(
        self, names: list[str], hook: str, expected: tuple[type[T], ...], extra: dict[str, object]
    ) -> list[HookResult[T]]:
        def call(name: str) -> list[T]:
            arguments = hook_arguments(name, self._environment, self._config) | extra
            return call_hook(self._hooks[name], hook, arguments, expected, self._config.plugin_timeout)

        outcomes = self._run_each(hook, {name: partial(call, name) for name in names})
        return [
            HookResult(name, [], f"its {hook} hook failed: {describe(outcome)}", isinstance(outcome, NoAnswerError))
            if isinstance(outcome := outcomes[name], BaseException)
            else HookResult(name, outcome)
            for name in names
        ]


def _parts_with_our_hooks(manager: pluggy.PluginManager) -> Iterator[tuple[str, object]]:
    """The parts of an application's own plugins that implement our hooks. Their other hooks are left alone."""
    for name, plugin in manager.list_name_plugin():
        if ours := [member for member, value in getmembers_static(plugin) if _hook_of(member, value) in HOOKS]:
            yield name, SimpleNamespace(**{member: getattr(plugin, member) for member in ours})


def _hook_of(name: str, method: object) -> str | None:
    options = getattr(getattr(method, "__func__", method), f"{hookspecs.PROJECT}_impl", None)
    return options.get("specname") or name if isinstance(options, dict) else None


def _package(plugin: object) -> str | None:
    return plugin.package if isinstance(plugin, Installed) else None
