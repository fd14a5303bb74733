"""`config.toml`: optional, and written only by the user."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import ConfigError, describe
from agentcode_usage.base.text import printable

MAX_BYTES = 1 << 20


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


class Secret:
    """Text that no repr shows."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError("Expected `str`")
        self.text = text

    def __repr__(self) -> str:
        return "Secret(...)"


class Config(Table, frozen=True):
    store: Secret | None = None
    machine: str | None = None
    locations: dict[str, list[str] | str] = {}
    plugins: dict[str, dict[str, Any]] = {}
    quota: dict[str, QuotaSettings] = {}
    prices: dict[str, PriceOverride] = {}
    domains: dict[str, dict[str, bool]] = {}
    audit: AuditSettings = AuditSettings()

    def __post_init__(self) -> None:
        if self.machine is not None and not (self.machine.strip() and self.machine.isprintable()):
            raise ValueError("`machine` must be a name on one line")
        for name, table in self.plugins.items():
            if not isinstance(table.get("enabled", True), bool):
                raise ValueError(f"`plugins.{name}.enabled` must be true or false")
            if misplaced := table.keys() & {"store", "machine"}:  # a line added at the end of the file lands in a table
                raise ValueError(f"`{min(misplaced)}` is under [plugins.{name}]; move it above the first table")

    def locations_of(self, plugin: str, environment: Environment) -> list[Path]:
        """A relative path starts at the folder of `config.toml`, so that the working directory does not matter."""
        named = self.locations.get(plugin, [])
        paths = [named] if isinstance(named, str) else named
        return [
            environment.expand(path if path[:1] == "~" else environment.config_file.parent / path) for path in paths
        ]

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
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=Config, dec_hook=lambda kind, value: kind(value))
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except msgspec.MsgspecError as error:
        raise ConfigError(f"{path}: {error}") from None
    except (OSError, ConfigError, RecursionError) as error:
        raise ConfigError(f"{path}: {describe(error)}") from None
