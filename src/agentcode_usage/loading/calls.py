"""Imports one plugin, calls its hooks, and checks what they return."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from inspect import getargs
from types import AsyncGeneratorType, CoroutineType, FunctionType
from typing import Any, TypeVar

import pluggy
from msgspec import Struct

from agentcode_usage import hookspecs
from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import APP, Environment
from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.loading.installed import Installed
from agentcode_usage.loading.watchdog import NoAnswerError

T = TypeVar("T")

HOOKS = ("usage", "quota", "mcp_domains", "launch")


class Implementation(Struct):
    function: Callable[..., object]
    arguments: tuple[str, ...]
    order: tuple[bool, bool] = (True, False)
    """It sorts `tryfirst` first and `trylast` last."""


Hooks = dict[str, list[Implementation]]


def load_hooks(name: str, plugin: object) -> Hooks:
    """A plugin's implementations by hook. It has a manager to itself, so a refused plugin leaves nothing behind."""
    if isinstance(plugin, Installed) and plugin.package == APP:
        return _own_hooks(plugin.load())
    plugin = plugin.load() if isinstance(plugin, Installed) else plugin
    if isinstance(plugin, type):
        raise AgentcodeError(f"{plugin.__name__} is a class; a plugin is a module or an instance")
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    manager.register(plugin, name)
    hooks = {caller.name: caller.get_hookimpls() for caller in manager.get_hookcallers(plugin) or ()}
    if not hooks:
        raise AgentcodeError("it implements no hook; mark one with @agentcode_usage.hookimpl")
    for hook, impls in hooks.items():
        if hook not in HOOKS and not all(impl.optionalhook for impl in impls):
            raise AgentcodeError(f"there is no hook {hook!r}; the hooks are {', '.join(HOOKS)}")
        if any(impl.wrapper or impl.hookwrapper for impl in impls):
            raise AgentcodeError("hook wrappers are not supported, as each plugin is called alone; use a plain hook")
    return {hook: list(map(_implementation, impls)) for hook, impls in hooks.items()}


def _implementation(impl: pluggy.HookImpl) -> Implementation:
    return Implementation(impl.function, (*impl.argnames, *impl.kwargnames), (not impl.tryfirst, impl.trylast))


def _own_hooks(module: object) -> Hooks:
    """Our own plugins are plain functions that the tests check, so each start is spared pluggy's inspection."""
    functions = {hook: getattr(module, hook) for hook in HOOKS if isinstance(getattr(module, hook, None), FunctionType)}
    return {hook: [Implementation(each, tuple(getargs(each.__code__).args))] for hook, each in functions.items()}


def hook_arguments(plugin: str, environment: Environment, config: Config) -> dict[str, Any]:
    """All that a plugin's hooks may ask for."""
    settings = {key: value for key, value in config.plugins.get(plugin, {}).items() if key != "enabled"}
    deadline = environment.now() + timedelta(seconds=config.plugin_timeout)
    for_usage = {"locations": config.locations_of(plugin, environment), "since": None, "deadline": deadline}
    return {"environment": environment, "settings": settings, **for_usage}


def asks_for(hooks: Hooks, argument: str) -> bool:
    return any(argument in impl.arguments for impls in hooks.values() for impl in impls)


def call_hook(
    hooks: Hooks, hook: str, arguments: Mapping[str, object], expected: tuple[type[T], ...], seconds: float
) -> list[T]:
    """The results as one list, whether an implementation returned one or several, or yielded them."""
    items: list[T] = []
    give_up = time.monotonic() + seconds
    for impl in sorted(hooks.get(hook, ()), key=lambda impl: impl.order):
        wanted = {key: arguments[key] for key in impl.arguments if key in arguments}
        result = impl.function(**wanted)
        if isinstance(result, CoroutineType | AsyncGeneratorType):
            result = _awaited(result, seconds)
        if isinstance(result, (*expected, str, bytes, dict)) or not isinstance(result, Iterable):
            result = [] if result is None else [result]
        for item in result:
            if not isinstance(item, expected):
                names = " or ".join(kind.__name__ for kind in expected)
                raise AgentcodeError(f"it gave a {type(item).__name__} instead of a {names}")
            if isinstance(result, Iterator) and time.monotonic() > give_up:  # an endless one would fill the memory
                raise NoAnswerError(seconds)
            items.append(item)
    return items


def _awaited(result: Any, seconds: float) -> object:
    import asyncio

    from agentcode_usage.base.threads import start_coroutine

    async def finish() -> object:
        async with asyncio.timeout(seconds):
            if not isinstance(result, AsyncGeneratorType):
                return await result
            items = []
            async for item in result:
                items.append(item)
                await asyncio.sleep(0)  # a generator that never awaits could not be cancelled
            return items

    give_up = time.monotonic() + seconds
    try:
        return start_coroutine(finish()).result()
    except TimeoutError:
        if time.monotonic() < give_up:
            raise  # the plugin's own error
        raise NoAnswerError(seconds) from None
    except asyncio.CancelledError:
        raise AgentcodeError("it cancelled itself") from None
