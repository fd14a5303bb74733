"""Where price data comes from: the installed release of genai-prices, or a download that is newer."""

import json
import sys
import zlib
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from agentcode_usage.base.errors import AgentcodeError, InputError
from agentcode_usage.history.prices.catalog import Provider, check

BUNDLED_RELEASE = "genai-prices 0.4.2"
BUNDLED_FILE = Path(__file__).with_name("genai-prices.json.gz")
"""That release's data, as this module prints it. Importing the library would double a small first report's time."""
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


def load(installed: str, downloaded: Path) -> tuple[str, list[Provider]]:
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
    if installed != BUNDLED_RELEASE:
        import subprocess

        with suppress(OSError, subprocess.SubprocessError, msgspec.MsgspecError):
            command = [sys.executable, "-P", "-m", __name__]  # the library imports pydantic, and a report must not
            printed = subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_SECONDS).stdout
            return installed + remark, msgspec.json.decode(printed, type=list[Provider])
    bundled = zlib.decompress(BUNDLED_FILE.read_bytes(), wbits=31)
    return BUNDLED_RELEASE + remark, msgspec.json.decode(bundled, type=list[Provider])


def fetch(url: str) -> list[Provider]:
    """Download the data and check it. Nothing else about prices goes online."""
    from agentcode_usage.base.http import BadUrlError, DownloadError, download

    try:
        response = download(url, max_bytes=MAX_MEBIBYTES << 20, seconds=TIMEOUT_SECONDS)
        if response.status != 200:
            raise DownloadError(f"the server answered {response.status} {response.reason}")
        if response.body is None:
            raise DownloadError(f"the data is larger than {MAX_MEBIBYTES} MiB")
        feed = msgspec.json.decode(response.body.decode("utf-8-sig"), type=list[Provider] | _Feed)
        return check(feed.providers if isinstance(feed, _Feed) else feed)
    except BadUrlError:
        raise InputError(f"the URL must look like {DEFAULT_URL}") from None
    except DownloadError as error:
        raise AgentcodeError(f"prices are unchanged: {error}") from None
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise AgentcodeError(f"prices are unchanged: the answer is not usable genai-prices data ({error})") from None


def _as_published(value: object) -> object:
    is_record = hasattr(value, "__dict__")
    return {name.removesuffix("_"): field for name, field in vars(value).items()} if is_record else str(value)


if __name__ == "__main__":  # print the parts that we use of the installed library's data
    from genai_prices.data import providers

    published = json.dumps(providers, default=_as_published)
    sys.stdout.buffer.write(msgspec.json.encode(msgspec.json.decode(published, type=list[Provider])))
