"""The contract of the `quota` hook. Sources get a probe that sends and launches nothing."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar, Unpack

import msgspec

from agentcode_usage import Environment, Json, Probe, QuotaError, QuotaProvider, QuotaSource, Reading, Route
from agentcode_usage.base.errors import describe
from agentcode_usage.testing.contract import ContractError, require
from agentcode_usage.testing.isolation import Plugins, Setup, hook_results, isolated_host, require_hook

T = TypeVar("T")


def check_quota(plugins: Plugins, *, reply: object = None, **setup: Unpack[Setup]) -> Reading:
    """Check providers with a login, without one, and with odd replies. Returns the first reading of the sample.

    `reply` is the decoded JSON with which `probe.get`, `probe.post` and `probe.ask` answer.
    """
    with isolated_host(plugins) as bare:
        require_hook(bare, "quota")
        for provider in _providers(plugins, bare.environment):
            _login(provider)
            for source in provider.sources:
                _read(source, bare.environment, None, "Without a login")
    with isolated_host(plugins, **setup) as host:
        providers = _providers(plugins, host.environment)
        require(providers, "The hook gave no provider.", "Return a `QuotaProvider`, also where there is no login.")
        readings = [_check_provider(provider, host.environment, reply) for provider in providers]
        _check_logins(plugins, reply, setup, host.environment)
        _check_folders(plugins, reply, host.environment)
    return readings[0]


class _Probe(Probe, frozen=True):
    reply: object = None
    sent: list[object] = []

    def get(self, url: str, headers: Mapping[str, str]) -> Json:
        self.sent.append(dict(headers))
        if self.reply is None:
            raise QuotaError("network")
        return Json(self.reply)

    def post(self, url: str, headers: Mapping[str, str], body: object) -> Json:
        self.sent.append(body)
        return self.get(url, headers)

    def ask(
        self,
        command: Sequence[str],
        messages: Sequence[object],
        is_answer: Callable[[Json], bool],
        variables: Mapping[str, str | None] | None = None,
    ) -> Json | None:
        self.sent.append(list(command))
        return Json(self.reply) if self.reply is not None and is_answer(Json(self.reply)) else None

    def keychain(self, service: str, account: str) -> None:
        return None


def _providers(plugins: Plugins, environment: Environment) -> list[QuotaProvider]:
    try:
        return [provider for _, provider in hook_results(plugins, environment, "quota", QuotaProvider)]
    except Exception as error:
        raise ContractError(
            f"The hook gave no provider: it failed with {describe(error)}.",
            "Only describe the provider in the hook. Look for the login in a source, and raise `QuotaError` there.",
        ) from error


def _check_provider(provider: QuotaProvider, environment: Environment, reply: object) -> Reading:
    require(
        _login(provider) == _login(provider),
        f"The `login` of {provider.name} changes from call to call, so nothing would be cached or backed off.",
        "Return only what identifies the account, such as the key.",
    )
    if pays_for := provider.pays_for:
        fix = "Return True or False for any `Route`, whose names may be empty."
        _outcome(lambda: pays_for(Route("", "", "")), f"The `pays_for` of {provider.name}", fix)
    outcomes = {each.label: _read(each, environment, reply, "With the sample")[0] for each in provider.sources}
    for source in provider.sources:
        for change, odd in _odd_copies(reply, "reply"):
            _read(source, environment, odd, f"With {change}")
        guess, sent = _read(source, environment, {}, "With an empty reply")
        require(
            not (sent and _has_figure(guess)),
            f"From an empty reply, the source {source.label!r} made up a percentage or a balance.",
            "Unknown is never zero: leave the figure None, as `percent_of` does, or raise `QuotaError('bad_reply')`.",
        )
    for outcome in outcomes.values():
        if isinstance(outcome, Reading) and _has_figure(outcome):
            return outcome
    raise ContractError(
        f"No source of {provider.name} gave a window with a percentage, or a balance: {outcomes}.",
        "Give the login in `env` or `sample` and a good answer as `reply`, and fetch with `probe.get` or `probe.ask`.",
    )


def _has_figure(found: Reading | str) -> bool:
    if isinstance(found, str):
        return False
    return found.has_credit is not None or any(window.percent is not None for window in found.windows)


def _check_logins(plugins: Plugins, reply: object, setup: Setup, environment: Environment) -> None:
    """A variable that changes what is sent must change the login too. The home stays, as a login may name it."""

    def observe(changed: dict[str, str]) -> tuple[list[str], list[object]]:
        other = msgspec.structs.replace(environment, variables={**environment.variables, **changed})
        providers, sent = _providers(plugins, other), []
        for source in (source for provider in providers for source in provider.sources):
            sent += _read(source, other, reply, "With another login")[1]
        return [_login(provider) for provider in providers], sent

    logins, sent = observe({})
    for name, value in setup.get("env", {}).items():
        if not value.startswith("~"):
            other_logins, other_sent = observe({name: f"{value}2"})
            require(
                other_sent == sent or other_logins != logins,
                f"{name} changes what is sent, but not `login`: one account would be shown another's quota.",
                f"Make `login` return the value of {name}. Only its hash is kept.",
            )


def _check_folders(plugins: Plugins, reply: object, environment: Environment) -> None:
    """An account whose folder is empty must not be read with the sample's login."""
    for provider in _providers(plugins, environment):
        if not (folder := provider.login_folder):
            continue
        other = folder.select(environment.home / "another-account", environment)
        for each in (each for each in _providers(plugins, other) if each.name == provider.name):
            for source in (source for source in each.sources if source.kind == "direct"):
                require(
                    not _read(source, other, reply, "With an account's empty folder")[1],
                    f"With {folder.variable} set to an empty folder, the source {source.label!r} still found a login: "
                    "one account would be shown another's quota.",
                    "Look for the login in that folder, and name the variables that replace it in `overrides`.",
                )


def _login(provider: QuotaProvider) -> str:
    fix = "Return strings, or None where there is no login."
    return _outcome(lambda: repr(provider.login()), f"The `login` of {provider.name}", fix)


def _read(source: QuotaSource, environment: Environment, reply: object, how: str) -> tuple[Reading | str, list[object]]:
    """The source's reading or the kind of its error, and what it tried to send."""
    probe = _Probe(environment, environment.now(), None, time.monotonic() + 10, reply=reply)
    found: Reading | str | None = _outcome(
        lambda: msgspec.json.decode(msgspec.json.encode(source.read(probe)), type=Reading | None),
        f"{how}, the source {source.label!r}",
        "Return a `Reading`, or raise a `QuotaError` that tells users what to do. `Json` gives None for a field "
        "that is absent or mistyped, and `percent_of` takes None.",
    )
    return found or "not_configured", probe.sent


def _outcome(work: Callable[[], T], what: str, fix: str) -> T | str:
    """The result of a provider's code, or the kind of its `QuotaError`. Any other error fails the check."""
    try:
        return work()
    except QuotaError as error:
        return error.kind
    except Exception as error:
        raise ContractError(f"{what} failed with {describe(error)}.", fix) from error


def _odd_copies(value: object, path: str) -> Iterator[tuple[str, object]]:
    """Copies of `value`, each with one part of it made null, zero or text."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        where = f"{path}[{key!r}]"
        for change, odd in [*((f"{where} = {odd!r}", odd) for odd in (None, 0, "odd")), *_odd_copies(child, where)]:
            copy = value.copy()  # type: ignore[attr-defined]
            copy[key] = odd
            yield change, copy
