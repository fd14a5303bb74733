"""`PriceBook`: schedules for tariffs, remembered between runs so that a repeat report never loads the data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from xxhash import xxh3_128_digest

from agentcode_usage.base.config import PriceOverride
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import AgentcodeError
from agentcode_usage.base.files import write_atomically
from agentcode_usage.history.prices.files import bundled_file, downloaded_file
from agentcode_usage.history.prices.schedule import Schedule, Tariff

if TYPE_CHECKING:
    from agentcode_usage.history.prices.resolver import Resolver

_SEAL_BYTES = 16


class _Resolved(Struct, frozen=True):
    source: str
    schedules: dict[Tariff, Schedule]


class PriceBook:
    """Safe across threads and processes. One that is kept open follows `prices update`."""

    def __init__(self, environment: Environment, overrides: Mapping[str, PriceOverride]) -> None:
        self._overrides = dict(overrides)
        self._downloaded = downloaded_file(environment)
        self._cache = environment.cache_folder / "prices.msgpack"
        self._loaded: tuple[bytes, str, Resolver] | None = None

    @property
    def source(self) -> str:
        """Which data the rates come from, with its version or date."""
        return self._resolve(set()).source

    def prepare(self) -> None:
        """Load the data now if nothing is remembered, so that a report need not."""
        with suppress(AgentcodeError):  # the report tells
            self._resolve(set())

    def schedules(self, tariffs: Iterable[Tariff]) -> dict[Tariff, Schedule]:
        wanted = set(tariffs)
        known = self._resolve(wanted).schedules if wanted else {}
        return {tariff: known[tariff] for tariff in wanted}

    def _resolve(self, wanted: set[Tariff]) -> _Resolved:
        inputs = self._fixed_inputs + _stamp(self._bundled) + _stamp(self._downloaded)
        cached = self._read_cache(inputs)
        known = cached.schedules if cached else {}
        if cached and wanted <= known.keys():
            return cached
        source, resolver = self._load(inputs)
        resolved = _Resolved(source, known | {tariff: resolver.schedule(tariff) for tariff in wanted - known.keys()})
        with suppress(OSError, UnicodeEncodeError):
            body = msgspec.msgpack.encode(resolved)
            write_atomically(self._cache, xxh3_128_digest(inputs + body) + body)
        return resolved

    def _read_cache(self, inputs: bytes) -> _Resolved | None:
        """The cache, if its seal shows that it is intact and was made from these inputs."""
        try:
            content = self._cache.read_bytes()
        except OSError:
            return None
        seal, body = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
        return msgspec.msgpack.decode(body, type=_Resolved) if seal == xxh3_128_digest(inputs + body) else None

    def _load(self, inputs: bytes) -> tuple[str, Resolver]:
        from agentcode_usage.history.prices.resolver import Resolver
        from agentcode_usage.history.prices.sources import load

        loaded = self._loaded
        if loaded is None or loaded[0] != inputs:
            data = load(self._bundled, self._downloaded)
            loaded = self._loaded = inputs, data.source, Resolver(data.providers, self._overrides)
        return loaded[1:]

    @cached_property
    def _bundled(self) -> Path:
        return bundled_file()

    @cached_property
    def _fixed_inputs(self) -> bytes:
        """The overrides, and this package's own rules."""
        rules = sorted(path for path in Path(__file__).parent.iterdir() if path.suffix == ".py")
        return msgspec.json.encode(self._overrides) + b"".join(map(_stamp, rules))


def _stamp(path: Path) -> bytes:
    try:
        status = path.stat()
    except OSError:
        return b"none;"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns};".encode()
