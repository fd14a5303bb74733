"""The one way to download: a request that follows no redirect and is limited in size and time."""

import os
import time
from collections.abc import Mapping
from urllib.request import proxy_bypass

import httpx2
from msgspec import Struct

from agentcode_usage.base.errors import AgentcodeError, describe
from agentcode_usage.base.threads import start_thread


class DownloadError(AgentcodeError):
    """No whole answer came. The text is for the owner, and `__cause__` is the client's error if it raised one."""


class BadUrlError(DownloadError):
    """The address is not an http or https URL."""


class NetworkSettingError(DownloadError):
    """A proxy or certificate variable is at fault. The text names it but never its value, so anyone may see it."""


class Response(Struct, frozen=True):
    status: int
    reason: str
    headers: Mapping[str, str]
    body: bytes | None
    """None if it is larger than the limit."""


def download(
    url: str,
    *,
    max_bytes: int,
    seconds: float,
    headers: Mapping[str, str] | None = None,
    trust_env: bool = True,
    json: object = None,
) -> Response:
    """The answer, whatever its status. `trust_env` applies the process's proxy and certificate variables.

    The request is a GET, or a POST if there is `json` to send.
    """
    deadline, method = time.monotonic() + seconds, "GET" if json is None else "POST"

    def get() -> Response:
        body = bytearray()
        with _client(seconds, trust_env) as client, client.stream(method, url, headers=headers, json=json) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > max_bytes:
                    return Response(response.status_code, response.reason_phrase, response.headers, None)
                if time.monotonic() > deadline:
                    raise TimeoutError
        return Response(response.status_code, response.reason_phrase, response.headers, bytes(body))

    try:
        return start_thread(get).result(seconds)  # the client's own timeout starts again with every byte
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError) as error:
        raise BadUrlError("the address is not an http or https URL") from error
    except (TimeoutError, httpx2.TimeoutException):
        raise DownloadError(f"the download took more than {seconds:g} seconds; try again later") from None
    except (httpx2.HTTPError, OverflowError) as error:
        is_refused = isinstance(error, httpx2.ConnectError | httpx2.ProxyError | OverflowError)
        if is_refused and trust_env and (proxy := _proxy_for(httpx2.URL(url))):
            raise NetworkSettingError(
                f"no connection could be made through the proxy in {proxy}; check that variable and the proxy, "
                "and set SSL_CERT_FILE if the proxy has its own certificate"
            ) from error
        raise DownloadError(f"the download failed ({describe(error)}); check the connection") from error


def _client(seconds: float, trust_env: bool) -> httpx2.Client:
    try:
        return httpx2.Client(timeout=seconds, trust_env=trust_env)
    except OSError as error:
        raise NetworkSettingError(
            "SSL_CERT_FILE does not name a readable file of PEM certificates; correct or unset it"
        ) from error
    except (ValueError, httpx2.InvalidURL) as error:
        wrong = [name for name in _proxy_variables("http", "https", "all") if not _is_proxy_address(os.environ[name])]
        raise NetworkSettingError(
            f"{wrong[0] if wrong else 'the proxy setting'} is not an address such as http://HOST:PORT or "
            "socks5://HOST:PORT; correct or unset it"
        ) from error


def _is_proxy_address(address: str) -> bool:
    try:
        httpx2.Proxy(address if "://" in address else f"http://{address}")
    except (ValueError, httpx2.InvalidURL):
        return False
    return True


def _proxy_for(url: httpx2.URL) -> str | None:
    """The variable whose proxy a request to this address goes through."""
    return None if proxy_bypass(url.netloc.decode()) else next(iter(_proxy_variables(url.scheme, "all")), None)


def _proxy_variables(*schemes: str) -> list[str]:
    names = [name for scheme in schemes for name in (f"{scheme}_proxy", f"{scheme}_proxy".upper())]
    return [name for name in names if os.environ.get(name)]
