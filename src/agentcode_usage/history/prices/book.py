"""`PriceBook`: the rates of models, cached between runs so that a repeat report never loads the price data."""

import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec
from msgspec import Struct

from agentcode_usage.base.config import PriceOverride
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.files import version_of, write_atomically
from agentcode_usage.history.prices.overrides import Overrides
from agentcode_usage.history.prices.schedule import RateKey, Schedule


class _Cache(Struct, frozen=True):
    inputs: bytes = b""
    """What the schedules were made from: the overrides, and the versions of the data and of our rules."""
    source: str = ""
    schedules: dict[RateKey, Schedule] = {}


class PriceBook:
    """Safe across threads and processes. One that is kept open follows `prices update` and `prices set`."""

    def __init__(self, environment: Environment, overrides: Mapping[str, PriceOverride]) -> None:
        self.downloaded = environment.data_folder / "prices.json"
        self.installed = _installed_release()
        self.overrides = Overrides(environment.config_file, overrides)
        self._file = environment.cache_folder / "prices.msgpack"
        self._cache = _Cache()
        with suppress(OSError, zlib.error, msgspec.MsgspecError):
            self._cache = msgspec.msgpack.decode(zlib.decompress(self._file.read_bytes()), type=_Cache)

    @property
    def source(self) -> str:
        return self._resolve(set()).source

    def schedules(self, keys: Iterable[RateKey]) -> dict[RateKey, Schedule]:
        wanted = set(keys)
        known = self._resolve(wanted).schedules if wanted else {}
        return {key: known[key] for key in wanted}

    def _resolve(self, wanted: set[RateKey]) -> _Cache:
        files = [self.downloaded, *sorted(Path(__file__).parent.glob("*.*"))]
        overrides = self.overrides.current()
        inputs = msgspec.json.encode([overrides, self.installed, *map(version_of, files)])
        cache = self._cache
        known = cache.schedules if cache.inputs == inputs else {}
        if cache.inputs == inputs and wanted <= known.keys():
            return cache

        from agentcode_usage.history.prices.data import load
        from agentcode_usage.history.prices.resolver import Resolver

        source, providers = load(self.installed, self.downloaded, self._file.parent)
        resolver = Resolver(providers, overrides)
        added = {key: resolver.schedule(key) for key in wanted - known.keys()}
        cache = self._cache = _Cache(inputs, source, known | added)
        with suppress(OSError, UnicodeEncodeError):
            write_atomically(self._file, zlib.compress(msgspec.msgpack.encode(cache), level=0))  # for its checksum
        return cache


def _installed_release() -> str:
    # A folder's name has the version, and importlib.metadata is slow to import.
    spec = find_spec("genai_prices")
    folders = Path(spec.origin).parents[1].glob("genai_prices-*.dist-info") if spec and spec.origin else []
    return " ".join(["genai-prices", *sorted(folder.stem.partition("-")[2] for folder in folders)])
