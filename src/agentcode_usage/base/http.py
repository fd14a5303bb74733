"""The one way to download: a GET that follows no redirect and is limited in size and time."""

import time
from collections.abc import Mapping

import httpx2
from msgspec import Struct

from agentcode_usage.base.errors import AgentcodeError, describe


class DownloadError(AgentcodeError):
    """No whole answer came. The text is for the owner, and `__cause__` is the client's error if it raised one."""


class BadUrlError(DownloadError):
    """The address is not an http or https URL."""


class Response(Struct, frozen=True):
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes | None
    """None if it is larger than the limit."""


def download(
    url: str, *, max_bytes: int, seconds: float, headers: Mapping[str, str] | None = None, trust_env: bool = True
) -> Response:
    """The answer, whatever its status. `trust_env` applies the process's proxy and certificate variables."""
    deadline = time.monotonic() + seconds
    body = bytearray()
    try:
        with httpx2.stream("GET", url, headers=headers, timeout=seconds, trust_env=trust_env) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > max_bytes:
                    return Response(response.status_code, response.reason_phrase, response.headers, None)
                if time.monotonic() > deadline:
                    raise DownloadError(f"the download took more than {seconds:g} seconds")
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError) as error:
        raise BadUrlError("the address is not an http or https URL") from error
    except httpx2.HTTPError as error:
        raise DownloadError(f"the download failed ({describe(error)})") from error
    return Response(response.status_code, response.reason_phrase, response.headers, bytes(body))
