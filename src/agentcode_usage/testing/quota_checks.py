"""The contract of the `quota` hook. Sources are handed a probe that sends and launches nothing."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Unpack

import msgspec

from agentcode_usage import Environment, Host, Json, Probe, QuotaError, QuotaProvider, QuotaSource, Reading
from agentcode_usage.base.errors import describe
from agentcode_usage.quota.cache import digest
from agentcode_usage.testing.contract import ContractError, require, require_hook
from agentcode_usage.testing.isolation import Plugins, Setup, isolated_host


def check_quota(plugins: Plugins, *, reply: object = None, **setup: Unpack[Setup]) -> Reading:
    """Check providers with a login, without one, and with odd replies. Returns the first reading of the sample.

    `reply` is the decoded JSON with which `probe.get` and `probe.ask` answer.
    """
    with isolated_host(plugins) as bare:
        require_hook(bare, "quota")
        for provider in _providers(bare):
            _login(provider)
            for source in provider.sources:
                _read(source, _Probe.of(bare.environment, None), "Without a login")
    with isolated_host(plugins, **setup) as host:
        providers = _providers(host)
        require(providers, "The hook gave no provider.", "Return a `QuotaProvider`, also where there is no login.")
        readings = [_check_provider(provider, host.environment, reply) for provider in providers]
        _check_logins(plugins, reply, setup, host.environment)
    return readings[0]


class _Probe(Probe, frozen=True):
    reply: object
    sent: list[object] = []

    @classmethod
    def of(cls, environment: Environment, reply: object) -> "_Probe":
        return cls(environment, environment.now(), None, time.monotonic() + 10, reply)

    def get(self, url: str, headers: Mapping[str, str]) -> Json:
        self.sent.append(dict(headers))
        if self.reply is None:
            raise QuotaError("network")
        return Json(self.reply)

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


def _providers(host: Host) -> list[QuotaProvider]:
    answers = host._registry.call_each("quota", QuotaProvider)
    for answer in answers:
        require(
            not answer.error,
            f"The plugin {answer.plugin} gave no provider: {answer.error}.",
            "Only describe the provider in the hook. Look for the login in a source, and raise `QuotaError` there.",
        )
    return [provider for answer in answers for provider in answer.results]


def _check_provider(provider: QuotaProvider, environment: Environment, reply: object) -> Reading:
    require(
        _login(provider) == _login(provider),
        f"The `login` of {provider.name} changes from call to call, so nothing would be cached or backed off.",
        "Return only what tells one account from another, such as the key.",
    )
    outcomes = {each.label: _read(each, _Probe.of(environment, reply), "With the sample") for each in provider.sources}
    for source in provider.sources:
        for change, odd in _spoiled(reply, "reply"):
            _read(source, _Probe.of(environment, odd), f"With {change}")
        probe = _Probe.of(environment, {})
        guess = _read(source, probe, "With an empty reply")
        require(
            not (probe.sent and isinstance(guess, Reading) and any(w.percent is not None for w in guess.windows)),
            f"From an empty reply, the source {source.label!r} made up a percentage. Agents would take it for room.",
            "Unknown is never zero: leave `percent` None, as `percent_of` does, or raise `QuotaError('bad_reply')`.",
        )
    for outcome in outcomes.values():
        if isinstance(outcome, Reading) and any(window.percent is not None for window in outcome.windows):
            return outcome
    raise ContractError(
        f"No source of {provider.name} gave a window with a percentage: {outcomes}.",
        "Give the login in `env` or `sample` and a good answer as `reply`, and fetch with `probe.get` or `probe.ask`.",
    )


def _check_logins(plugins: Plugins, reply: object, setup: Setup, environment: Environment) -> None:
    """A variable that changes what is sent must change the login too. The home stays, as a login may name it."""

    def observe(changed: dict[str, str]) -> tuple[list[str], list[object]]:
        with Host(
            home=environment.home,
            env={**environment.variables, **changed},
            clock=environment.now,
            plugins=plugins,
            entry_points=False,
        ) as host:
            providers, probe = _providers(host), _Probe.of(host.environment, reply)
            for source in (source for provider in providers for source in provider.sources):
                _read(source, probe, "With another login")
            return [_login(provider) for provider in providers], probe.sent

    logins, sent = observe({})
    for name, value in setup.get("env", {}).items():
        if not value.startswith("~"):
            other_logins, other_sent = observe({name: f"{value}2"})
            require(
                other_sent == sent or other_logins != logins,
                f"{name} changes what is sent, but not `login`: one account would be shown another's quota.",
                f"Make `login` return the value of {name}. Only its hash is kept.",
            )


def _login(provider: QuotaProvider) -> str:
    try:
        return digest(provider.login())
    except QuotaError as error:
        return error.kind
    except Exception as error:
        raise ContractError(
            f"The `login` of {provider.name} failed: {describe(error)}.",
            "Return strings, or None where there is no login.",
        ) from error


def _read(source: QuotaSource, probe: _Probe, how: str) -> Reading | str:
    """Its reading, or the kind of its error."""
    try:
        found = source.read(probe)
        return "not_configured" if found is None else msgspec.json.decode(msgspec.json.encode(found), type=Reading)
    except QuotaError as error:
        return error.kind
    except Exception as error:
        raise ContractError(
            f"{how}, the source {source.label!r} failed with {describe(error)}.",
            "Return a `Reading`, or raise a `QuotaError` that tells users what to do. `Json` gives None for a field "
            "that is absent or mistyped, and `percent_of` takes None.",
        ) from error


def _spoiled(value: object, path: str) -> Iterator[tuple[str, object]]:
    """Copies of `value`, each with one part of it made null, zero or text."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        where = f"{path}[{key!r}]"
        for change, odd in [*((f"{where} = {odd!r}", odd) for odd in (None, 0, "odd")), *_spoiled(child, where)]:
            copy = value.copy()  # type: ignore[attr-defined]
            copy[key] = odd
            yield change, copy
