"""`config.toml`, the optional file in which users configure the package."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import ConfigError, describe
from agentcode_usage.base.spelling import suggest
from agentcode_usage.base.text import printable

MAX_BYTES = 1 << 20

_TOP_LEVEL = {"store", "machine", "plugin_timeout"}  # added at the end of the file, such a line lands in a table
_MISSING = "missing required field"
_ACCOUNT_NAME = r"\w[\w.@-]{0,63}"
_SYNTAX_HINTS = {
    "[\u00a0\u2018\u2019\u201c\u201d]": "retype its curly quotes or no-break spaces as plain ones",
    r'"[^"]*\\': "put a path with backslashes in single quotes",
    r"=\s*(True|False|TRUE|FALSE|yes|no|on|off)\b": "write true or false",
    r"=\s*(?!true|false)[A-Za-z~/]": "put text in quotes",
}


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class QuotaSettings(Table, frozen=True):
    enabled: bool | None = None
    direct: bool | None = None
    base_url: str | None = None


class PriceOverride(Table, frozen=True):
    """Another model's rates, rates in USD per million tokens (per thousand for searches), or both."""

    alias: str | None = None
    input: Decimal | None = None
    output: Decimal | None = None
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_1h: Decimal | None = None
    web_searches: Decimal | None = None

    def __post_init__(self) -> None:
        for name, rate in msgspec.structs.asdict(self).items():
            if isinstance(rate, Decimal) and not (rate.is_finite() and 0 <= rate <= 1_000_000):
                raise ValueError(f"`{name}` must be a price from 0 to 1000000")


class AuditSettings(Table, frozen=True):
    keep_days: Annotated[int, Meta(ge=1, le=36500)] = 90


class AccountSettings(Table, frozen=True):
    """A login of a harness, known by the folder that holds it."""

    harness: str
    path: Annotated[str, Meta(min_length=1)]
    monthly_usd: Annotated[float, Meta(gt=0, le=1_000_000)] | None = None
    """The price of its plan."""


class Secret:
    """Text that no repr shows."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError("Expected `str`")
        self.text = text

    def __repr__(self) -> str:
        return "Secret(...)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)


class Config(Table, frozen=True):
    store: Secret | None = None
    machine: str | None = None
    plugin_timeout: Annotated[float, Meta(gt=0, le=3600)] = 10.0
    """The seconds that a plugin gets for its import, and for each call of a hook."""
    locations: dict[str, list[str] | str] = {}
    plugins: dict[str, dict[str, Any]] = {}
    quota: dict[str, QuotaSettings] = {}
    prices: dict[str, PriceOverride] = {}
    domains: dict[str, dict[str, bool]] = {}
    audit: AuditSettings = AuditSettings()
    accounts: dict[str, AccountSettings] = {}

    def __post_init__(self) -> None:
        if self.machine is not None and not (self.machine.strip() and self.machine.isprintable()):
            raise ValueError("`machine` must be a name on one line")
        if wrong := [name for name in self.accounts if not re.fullmatch(_ACCOUNT_NAME, name)]:
            raise ValueError(f"[{toml_key('accounts', wrong[0])}]: use a name of up to 64 letters, digits and . _ @ -")
        folders = {(account.harness, Path(account.path)): name for name, account in self.accounts.items()}
        if shadowed := self.accounts.keys() - folders.values():
            raise ValueError(f"[accounts.{min(shadowed)}] has the folder of another account; remove one of them")
        if misplaced := self.locations.keys() & _TOP_LEVEL:
            raise ValueError(f"`{min(misplaced)}` is under [locations]; move it above the first table")
        for name, table in self.plugins.items():
            if not isinstance(table.get("enabled", True), bool):
                raise ValueError(f"`plugins.{name}.enabled` must be true or false")
            if misplaced := table.keys() & _TOP_LEVEL:
                raise ValueError(f"`{min(misplaced)}` is under [plugins.{name}]; move it above the first table")

    def updated_to(self, new: "Config") -> tuple["Config", list[str]]:
        """`new`, but for the keys that open stores depend on, and which of those it would have changed."""
        kept = {key: getattr(self, key) for key in ("store", "machine", "audit")}
        return msgspec.structs.replace(new, **kept), [key for key, value in kept.items() if getattr(new, key) != value]

    def locations_of(self, plugin: str, environment: Environment) -> list[Path]:
        """The plugin's `[locations]`, and then the folders of its accounts."""
        named = self.locations.get(plugin, [])
        paths = [_absolute(path, environment) for path in ([named] if isinstance(named, str) else named)]
        return [*paths, *self.accounts_of(plugin, environment).values()]

    def accounts_of(self, plugin: str, environment: Environment) -> dict[str, Path]:
        """The folder of each of the plugin's accounts, by name."""
        return {name: _absolute(one.path, environment) for name, one in self.accounts.items() if one.harness == plugin}

    @property
    def machine_name(self) -> str:
        import platform

        return self.machine or printable(platform.node()) or "unnamed"

    @property
    def switches(self) -> dict[str, bool]:
        """The switches that this file sets, under the names that `Switches` uses."""
        return {
            **{f"plugins.{name}": table["enabled"] for name, table in self.plugins.items() if "enabled" in table},
            **{f"quota.{name}": table.enabled for name, table in self.quota.items() if table.enabled is not None},
            **{f"domains.{id}.{harness}": on for id, table in self.domains.items() for harness, on in table.items()},
        }


def load_config(path: Path) -> Config:
    try:
        if not path.exists():
            return Config()
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise ConfigError("not a file of at most 1 MiB")
        return parse_config(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (OSError, ConfigError, RecursionError) as error:
        raise ConfigError(f"{path}: {describe(error)}") from None


def toml_key(*parts: str) -> str:
    """A dotted key as it is written in the file."""
    return ".".join(part if re.fullmatch(r"[A-Za-z0-9_-]+", part) else f'"{printable(part[:100])}"' for part in parts)


def _absolute(path: str, environment: Environment) -> Path:
    """A relative path starts at the folder of `config.toml`, so that the working directory does not matter."""
    return environment.expand(path if path[:1] == "~" else environment.config_file.parent / path)


def _convert(document: dict[str, Any]) -> Config:
    return msgspec.convert(document, Config, dec_hook=lambda kind, value: kind(value))


def parse_config(text: str) -> Config:
    try:
        document = msgspec.toml.decode(text)
    except msgspec.DecodeError as error:
        # The line itself is not shown, because it may hold a password.
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else ""
        hint = next((hint for sign, hint in _SYNTAX_HINTS.items() if re.search(sign, line[:1000])), "correct that line")
        raise ConfigError(f"not valid TOML: {error}; {hint}") from None
    try:
        return _convert(document)
    except msgspec.ValidationError as error:
        raise ConfigError(_explain(document, Config, ()) or str(error)) from None


def _explain(table: dict[str, Any], kind: Any, keys: tuple[str, ...]) -> str | None:
    """What is wrong with the first wrong key. msgspec does not name the tables, so each key is tried alone."""
    fields = get_type_hints(kind) if isinstance(kind, type) and issubclass(kind, Table) else None
    for key, value in table.items():
        error = _error_of((*keys, key), value)
        if not error or (fields and keys and _MISSING in error):  # alone, a key lacks those beside it
            continue
        if keys and key in _TOP_LEVEL:
            return f"`{key}` is under [{toml_key(*keys)}]; move it above the first table"
        if fields is not None and key not in fields:
            if len(keys) == 2 and isinstance(value, dict):  # TOML took the dot in a name for the start of a table
                return f"if a name has a dot, put the name in quotes: [{toml_key(keys[0], f'{keys[1]}.{key}')}]"
            where = f" in [{toml_key(*keys)}]" if keys else ""
            return f"unknown field `{toml_key(key)}`{where}; {suggest(key, fields)}"
        if isinstance(value, dict) and _MISSING in (_error_of((*keys, key), {}) or _MISSING):
            inner = _explain(value, fields[key] if fields else get_args(kind)[1], (*keys, key))
            if inner:
                return inner
        is_quoted = error.endswith("got `str`") and re.fullmatch(r"[0-9.]+|true|false", value)
        return f"`{toml_key(*keys, key)}`: {error}" + ("; write it without quotes" if is_quoted else "")
    return None


def _error_of(keys: tuple[str, ...], value: Any) -> str | None:
    """The error of a file that holds only this value."""
    for key in reversed(keys):
        value = {key: value}
    try:
        _convert(value)
    except msgspec.ValidationError as error:
        return str(error).partition(" - at `")[0].replace("`object`", "a table").replace("`bool`", "true or false")
    return None
