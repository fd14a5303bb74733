"""What the providers share that are read by sending a key to one host."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from agentcode_usage import ConfigError, Environment, Json, Probe, QuotaError, QuotaSource, Reading, Route, Window

from .gateways import is_redirected, is_variable_redirected, names_other_address
from .logins import Login, find_login


class Key(NamedTuple):
    token: str
    host: str
    """The only one that it may be sent to."""
    expires_at: datetime | None = None
    is_for_gateway: bool = False
    """The user set it up for another address, so it may not be a key of `host` at all."""

    def base_url(self, probe: Probe) -> str:
        if self.is_for_gateway and not probe.base_url:
            raise QuotaError("no_quota", reason="gateway")
        return probe.base_url or f"https://{self.host}"


class Api(NamedTuple):
    """A key's host, or the `base_url` that the user put in its place."""

    probe: Probe
    key: Key

    def get(self, path: str) -> Json:
        return self.probe.get(self._url(path), self._headers)

    def post(self, path: str, body: object) -> Json:
        return self.probe.post(self._url(path), self._headers, body)

    def _url(self, path: str) -> str:
        return self.key.base_url(self.probe) + path

    @property
    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key.token}"}


def api_source(label: str, find: Callable[[Environment], Key | None], read: Callable[[Api], Reading]) -> QuotaSource:
    def call(probe: Probe) -> Reading | None:
        if (key := find(probe.environment)) is None:
            return None
        probe.check_expiry(key.expires_at)
        return read(Api(probe, key))

    return QuotaSource(label, call)


def find_key(
    environment: Environment,
    *,
    opencode: Mapping[str, str] | None = None,
    pi: Mapping[str, str] | None = None,
    variables: Mapping[str, str] | None = None,
    used_by: Collection[str] = (),
) -> Key | None:
    """As `find_login`, where each id or variable is given with the host that its key belongs to.

    `used_by` has more ids, under which OpenCode and Pi use the variables.
    """
    hosts = {**(opencode or {}), **(pi or {}), **(variables or {})}

    def is_own(login: Login) -> bool:
        return not is_for_gateway(environment, login, hosts[login.name], [*hosts, *used_by])

    login = find_login(environment, opencode=opencode or (), pi=pi or (), variables=variables or (), is_wanted=is_own)
    return Key(login.key, hosts[login.name], login.entry["expires"].epoch_ms, not is_own(login)) if login else None


def is_for_gateway(environment: Environment, login: Login, host: str, ids: Collection[str] = ()) -> bool:
    if login.harness is None:
        return is_variable_redirected(environment, login.name, ids, host)
    if login.entry["type"].text == "oauth":  # the provider itself issued it
        return False
    is_stored_with_address = names_other_address(environment, login.entry, host)
    return is_stored_with_address or is_redirected(environment, login.harness, login.name, host)


def best_key(
    environment: Environment, *places: Callable[[], Key | None], is_useful: Callable[[Key], bool] = bool
) -> Key | None:
    """The first key that is useful, is not for a gateway and has not expired or, failing that, the first of any kind.

    A place that cannot be read raises its error, but only if no other has a key.
    """
    fallback = failure = None
    for place in places:
        try:
            key = place()
        except QuotaError as error:
            key, failure = None, failure if error.kind == "not_configured" else error
        has_expired = key and key.expires_at and key.expires_at <= environment.now()
        if key and is_useful(key) and not (key.is_for_gateway or has_expired):
            return key
        fallback = fallback or key
    if failure and not fallback:
        raise failure
    return fallback


def key_in(token: Json, host: str, expires_at: datetime | None = None) -> Key | None:
    return Key(token.text, host, expires_at) if token.text else None


def fullest_of_each(windows: Iterable[tuple[object, Window]]) -> list[Window]:
    """Of the windows that are given with the same name, the one that is most used. Any figure beats none."""
    ordered = sorted(windows, key=lambda each: -1 if each[1].percent is None else each[1].percent)
    return list(dict(ordered).values())


def plan_routes(model_prefix: str, *, opencode: Collection[str], pi: Collection[str]) -> Callable[[Route], bool]:
    """The `pays_for` of a plan that is used from other makers' harnesses."""

    def pays_for(route: Route) -> bool:
        if route.harness == "claude":  # it logs no provider, but other sellers add a prefix or a tag to a model's name
            return route.model.startswith(model_prefix) and ":" not in route.model
        return route.provider in (pi if route.harness == "pi" else opencode)

    return pays_for


def check_settings(plugin: str, settings: Mapping[str, object], known: Collection[str]) -> None:
    if unknown := settings.keys() - set(known):
        raise ConfigError(f"`plugins.{plugin}` has no setting `{min(unknown)}`; there are {', '.join(known)}")


def host_of_region(plugin: str, settings: Mapping[str, object], hosts: Mapping[str, str]) -> str:
    """The host for a variable that serves all regions: the first, unless the `region` setting names another."""
    check_settings(plugin, settings, ["region"])
    region = str(settings.get("region", next(iter(hosts))))
    if region not in hosts:
        raise ConfigError(f"`plugins.{plugin}.region` must be {' or '.join(map(repr, hosts))}")
    return hosts[region]
