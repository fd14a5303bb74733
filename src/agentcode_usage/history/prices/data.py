"""Where price data comes from: the installed release of genai-prices, or a download that is newer."""

import sys
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from agentcode_usage.base.errors import AgentcodeError, InputError
from agentcode_usage.base.files import write_atomically
from agentcode_usage.base.text import printable
from agentcode_usage.history.prices.catalog import Provider, check

DEFAULT_URL = "https://genai-prices.pydantic.dev/v1/prices"
MAX_MEBIBYTES = 32
TIMEOUT_SECONDS = 60


class _Feed(Struct):
    """Version 3 of the published data. Version 2 is the bare list."""

    providers: list[Provider]


class Download(_Feed):
    """The file that `prices update` saves."""

    format: Literal[1]
    day: date
    replaces: str
    """The release of genai-prices that was installed. Another one may be newer than this download."""


def load(installed: str, downloaded: Path, cache_folder: Path) -> tuple[str, list[Provider]]:
    """The data's name, with its version or date, and the data."""
    remark = ""
    try:
        download = msgspec.json.decode(downloaded.read_bytes(), type=Download)
        if download.replaces == installed:
            return f"genai-prices data downloaded {download.day}", check(download.providers)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError):
        remark = " (the downloaded prices are unreadable; run `prices update`)"
    name = f"{installed.replace(' ', '-')}.json"
    for folder in (Path(__file__).parent, cache_folder):  # the build writes the first, for the release that it had
        with suppress(OSError, msgspec.MsgspecError):
            return installed + remark, _decode((folder / name).read_bytes())
    exported = _export()
    with suppress(OSError):
        write_atomically(cache_folder / name, exported)
    return installed + remark, _decode(exported)


@lru_cache(maxsize=1)
def _decode(data: bytes) -> list[Provider]:
    """A process that stays up needs the same data again for each model that it has not priced yet."""
    return msgspec.json.decode(data, type=list[Provider])


@cache
def _export() -> bytes:
    """Import the library in a child process, because it loads pydantic and an HTTP client."""
    import subprocess

    command = [sys.executable, "-P", str(Path(__file__).with_name("export.py"))]
    try:
        return subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        raise AgentcodeError("cannot read the data of genai-prices; reinstall agentcode-usage") from None


def fetch(url: str) -> list[Provider]:
    """Download the data and check it. Nothing else about prices goes online."""
    from agentcode_usage.base.http import BadUrlError, DownloadError, download

    try:
        response = download(url, max_bytes=MAX_MEBIBYTES << 20, seconds=TIMEOUT_SECONDS)
        if response.status != 200:
            moved = response.headers.get("Location")
            advice = f"give --url the new address, {printable(moved)}" if moved else "check the URL, or try again later"
            raise DownloadError(f"the server answered {response.status} {response.reason}; {advice}")
        if response.body is None:
            raise DownloadError(f"the data is larger than {MAX_MEBIBYTES} MiB; check the URL")
        feed = msgspec.json.decode(response.body.decode("utf-8-sig"), type=list[Provider] | _Feed)
        return check(feed.providers if isinstance(feed, _Feed) else feed)
    except BadUrlError:
        raise InputError(f"the URL must look like {DEFAULT_URL}") from None
    except DownloadError as error:
        raise AgentcodeError(f"prices are unchanged: {error}") from None
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise AgentcodeError(
            f"prices are unchanged: the answer is not usable genai-prices data ({error}); check the URL"
        ) from None
