"""The one request that providers make: no redirects, a bounded body, and errors told by status alone."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2

from agentcode_usage.base.environment import APP
from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.json_value import Json
from agentcode_usage.quota.settings import is_loopback

MAX_BODY_BYTES = 1 << 20
_MIN_SECRET_LENGTH = 8


def get_json(url: str, headers: Mapping[str, str], now: datetime, seconds: float) -> Json:
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise QuotaError("credentials_unreadable")
    deadline = time.monotonic() + seconds
    sent = {"User-Agent": APP, "Accept": "application/json", "Accept-Encoding": "identity", **headers}
    try:
        with (
            httpx2.Client(timeout=seconds, follow_redirects=False, trust_env=not is_loopback(url)) as client,
            client.stream("GET", url, headers=sent) as response,
        ):
            if response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
                raise QuotaError("rate_limited", retry_after=_wait(response.headers.get("Retry-After", ""), now))
            reply = Json.parse(_without_secrets(_body(response, deadline), headers))
    except httpx2.DecodingError:
        raise QuotaError("bad_reply") from None
    except httpx2.HTTPError:
        raise QuotaError("network") from None

    # A 403 that is not JSON comes from a proxy or a bot check, and says nothing about the login.
    if response.status_code == httpx2.codes.UNAUTHORIZED or (response.status_code == httpx2.codes.FORBIDDEN and reply):
        raise QuotaError("auth_rejected", status=response.status_code, reply=reply)
    if response.status_code != httpx2.codes.OK:
        raise QuotaError("provider_error")
    if not reply.is_object:
        raise QuotaError("bad_reply")
    return reply


def _body(response: httpx2.Response, deadline: float) -> bytes:
    """The body, or nothing if it is too large."""
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return b""
        if time.monotonic() > deadline:
            raise QuotaError("network")
    return bytes(body)


def _without_secrets(body: bytes, headers: Mapping[str, str]) -> bytes:
    """A credential that comes back in a field might pass for a name, unless it is spoilt here."""
    for value in headers.values():
        secret = value.rpartition(" ")[2].encode()
        if len(secret) >= _MIN_SECRET_LENGTH:
            body = body.replace(secret, b"<withheld>")
    return body


def _wait(retry_after: str, now: datetime) -> float | None:
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(retry_after)
        return (until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds()
    return None
