"""Checks on the `[quota.NAME]` tables."""

from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from agentcode_usage.base.config import Config
from agentcode_usage.base.errors import ConfigError


def check_settings(config: Config, file: Path, names: Collection[str]) -> None:
    for name, settings in config.quota.items():
        if name not in names:
            raise ConfigError(f"{file}: `quota.{name}` names no provider; there are {', '.join(sorted(names))}")
        if settings.base_url is not None and not _keeps_secrets(settings.base_url):
            raise ConfigError(f"{file}: `quota.{name}.base_url` must be an https URL, or an http URL on loopback")


def is_loopback(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    return False


def _keeps_secrets(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_private = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(url))
        return is_private and bool(parts.hostname) and parts.port != 0
    return False
