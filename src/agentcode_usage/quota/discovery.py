"""Finds the providers that the plugins give, checks their settings, and lists their logins."""

import re
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from agentcode_usage.base.config import Config
from agentcode_usage.base.environment import APP, Environment
from agentcode_usage.base.errors import ConfigError, InputError
from agentcode_usage.base.spelling import suggest
from agentcode_usage.loading.registry import Registry
from agentcode_usage.quota.errors import LocalError
from agentcode_usage.quota.logins import Login, list_logins
from agentcode_usage.quota.probe import is_loopback
from agentcode_usage.quota.provider import QuotaProvider

_HOOK_FAILED = "The plugin failed to give its provider. `agentcode-usage doctor` says why; fix it or switch it off."
_ACCOUNT_FAILED = "The plugin failed to give its provider for this account. Check the account's `path` in config.toml."


class Registered(Struct, frozen=True):
    """A plugin's provider or, with an `error`, a placeholder for the one that the plugin failed to return."""

    plugin: str
    provider: QuotaProvider
    error: str | None = None

    def is_on(self, switches: dict[str, bool]) -> bool:
        return switches.get(f"quota.{self.provider.name}", True)


class Discovery:
    def __init__(self, environment: Environment, config: Config, registry: Registry) -> None:
        self._environment = environment
        self._config = config
        self._registry = registry

    def logins(self, each: Registered) -> list[Login]:
        """The current login comes first."""
        if each.error:
            return [replace(self.current_login(each), error=LocalError("provider_error", _HOOK_FAILED))]
        accounts = self._config.accounts_of(each.plugin, self._environment)
        return list_logins(self.current_login(each), accounts, partial(self._describe_in, each))

    def current_login(self, each: Registered) -> Login:
        """The environment's login, without finding out whose account it is."""
        return Login(plugin=each.plugin, provider=each.provider, environment=self._environment)

    def _describe_in(self, each: Registered, environment: Environment) -> QuotaProvider | LocalError:
        given = self._registry.call(each.plugin, "quota", QuotaProvider, environment=environment).results
        same = (provider for provider in given if provider.name == each.provider.name)
        return next(same, None) or LocalError("provider_error", _ACCOUNT_FAILED)

    def providers(self, only: str | None = None) -> list[Registered]:
        found = self._discover()
        names = sorted({each.provider.name for each in found})
        for name, settings in self._config.quota.items():
            table = f"{self._environment.config_file}: `quota.{name}"
            # A host without the installed plugins shares `config.toml` with the command, which has them.
            is_known = name in names or not any(plugin.package for plugin in self._registry.describe())
            if not (is_known or self._may_be_unloaded(name, found)):
                raise ConfigError(f"{table}` names no provider; {suggest(name, names)}")
            if settings.base_url is not None and not _is_safe_for_secrets(settings.base_url):
                raise ConfigError(f"{table}.base_url` must be an https URL, or an http URL on loopback")
        chosen = [each for each in found if only is None or only == each.provider.name]
        if only is not None and not chosen and not self._may_be_unloaded(only, found):
            raise InputError(f"there is no provider {only!r}; {suggest(only, names)}")
        return chosen

    def _discover(self) -> list[Registered]:
        """A provider that the host was handed replaces an installed one of its name; any other clash is an error.

        Among the installed ones, ours come first, so that another package cannot take a name from us.
        """
        is_installed, package_of = self._registry.is_installed, self._registry.package_of
        answers = self._registry.call_each("quota", QuotaProvider)
        found: list[Registered] = []
        for answer in sorted(answers, key=lambda each: (is_installed(each.plugin), package_of(each.plugin) != APP)):
            if answer.error:
                found.append(_failed(answer.plugin, answer.error))
            for provider in answer.results:
                first = next((each.plugin for each in found if each.provider.name == provider.name), None)
                if first is None:
                    found.append(Registered(answer.plugin, provider))
                elif is_installed(first) or not is_installed(answer.plugin):
                    found.append(_failed(answer.plugin, f"{first} already has a provider {provider.name!r}"))
        return found

    def _may_be_unloaded(self, name: str, found: list[Registered]) -> bool:
        """Whether a provider of this name may belong to a plugin that is switched off or broken.

        Our own providers have their plugins' names. What another package's plugin would have named its own is unknown.
        """
        failed = {each.plugin for each in found if each.error}
        inactive = (each for each in self._registry.describe() if each.error or not each.enabled or each.name in failed)
        return any(plugin.name == name or plugin.package != APP for plugin in inactive)


def _failed(plugin: str, error: str) -> Registered:
    name = re.sub(r"[^A-Za-z0-9-]", "_", plugin)
    return Registered(plugin, QuotaProvider(name=name, label=name, sources=[], login=str), error)


def _is_safe_for_secrets(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(url))
        return is_private and bool(parts.hostname) and parts.port != 0
    return False
