"""Downloads newer price data. Nothing else in this package goes online."""

from collections.abc import Mapping

import httpx2
import msgspec
from msgspec import Struct

from agentcode_usage.base.config import PriceOverride
from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import AgentcodeError, InputError, describe
from agentcode_usage.base.files import write_atomically
from agentcode_usage.base.http import DownloadError, download
from agentcode_usage.history.prices.catalog import Provider, check
from agentcode_usage.history.prices.files import bundled_file, downloaded_file
from agentcode_usage.history.prices.resolver import Resolver
from agentcode_usage.history.prices.sources import Download, release_of

DEFAULT_URL = "https://genai-prices.pydantic.dev/v1/prices"
MAX_MEBIBYTES = 32
TIMEOUT_SECONDS = 60


class _Feed(Struct):
    """Version 3 of the published data. Version 2 is the bare list."""

    providers: list[Provider]


def update_prices(environment: Environment, overrides: Mapping[str, PriceOverride], url: str) -> list[Provider]:
    """Replace the prices in use with those at `url`, or raise and leave them as they were."""
    providers = _parse(_fetch(url))
    Resolver(providers, overrides)  # data that breaks an alias would stop every report
    saved = Download(1, environment.now().date(), release_of(bundled_file()), providers)
    path = downloaded_file(environment)
    try:
        write_atomically(path, msgspec.json.encode(saved))
    except OSError as error:
        raise AgentcodeError(f"cannot write {path}: {describe(error)}") from None
    return providers


def _fetch(url: str) -> bytes:
    try:
        response = download(url, max_bytes=MAX_MEBIBYTES << 20, seconds=TIMEOUT_SECONDS)
    except DownloadError as error:
        if isinstance(error.__cause__, httpx2.InvalidURL | httpx2.UnsupportedProtocol | UnicodeError):
            raise InputError(f"the URL must look like {DEFAULT_URL}") from None
        raise _refusal(str(error)) from None
    if response.status != httpx2.codes.OK:
        raise _refusal(f"the server answered {response.status} {response.reason}")
    if response.body is None:
        raise _refusal(f"the data is larger than {MAX_MEBIBYTES} MiB")
    return response.body


def _parse(body: bytes) -> list[Provider]:
    try:
        feed = msgspec.json.decode(body.decode("utf-8-sig"), type=list[Provider] | _Feed)
        providers: list[Provider] = feed.providers if isinstance(feed, _Feed) else feed
        check(providers)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise _refusal(f"the answer is not usable genai-prices data ({error})") from None
    return providers


def _refusal(reason: str) -> AgentcodeError:
    return AgentcodeError(f"prices are unchanged: {reason}")
