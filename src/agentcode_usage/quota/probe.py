"""`Probe` is handed to a source, which uses it to call an endpoint or a program within the host's limits."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from ipaddress import ip_address
from typing import IO
from urllib.parse import urlsplit

from msgspec import Struct

from agentcode_usage.base.environment import APP, Environment
from agentcode_usage.quota.documents import MAX_CREDENTIAL_BYTES
from agentcode_usage.quota.errors import LocalError, QuotaError
from agentcode_usage.quota.json_value import Json

LAUNCHED = "AGENTCODE_QUOTA_PROBE"
"""This variable is set for the programs that we launch. A host that finds it cannot launch them again."""

_MAX_REPLY_BYTES = 1 << 20
_MAX_OUTPUT_BYTES = 8 << 20
_MIN_SECRET_LENGTH = 8
_NO_SUCH_ITEM = 44  # the exit status of `security`


class Probe(Struct, frozen=True):
    environment: Environment
    now: datetime
    base_url: str | None
    """From `config.toml`, without a final slash. It replaces the provider's own."""
    deadline: float
    """By `time.monotonic`."""
    logged_in_at: datetime | None = None
    """Since when the present account is known to be logged in. A session that began earlier may be another's."""

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def check_expiry(self, expires_at: datetime | None) -> None:
        """Raise `login_expired` for an expired token, which only the provider's own program may renew."""
        if expires_at and expires_at <= self.now:
            raise QuotaError("login_expired")

    def get(self, url: str, headers: Mapping[str, str]) -> Json:
        """The JSON object at `url`. Any other answer raises a `QuotaError`, whose kind follows from the status."""
        return self._request(url, headers, None)

    def post(self, url: str, headers: Mapping[str, str], body: object) -> Json:
        """As `get`, for an endpoint that must be sent `body` as JSON."""
        return self._request(url, headers, body)

    def _request(self, url: str, headers: Mapping[str, str], body: object) -> Json:
        from httpx2 import DecodingError

        from agentcode_usage.base.http import DownloadError, NetworkSettingError, download

        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise QuotaError("credentials_unreadable")
        sent = {"User-Agent": APP, "Accept": "application/json", "Accept-Encoding": "identity", **headers}
        try:
            response = download(
                url,
                max_bytes=_MAX_REPLY_BYTES,
                seconds=self.seconds_left,
                headers=sent,
                trust_env=not is_loopback(url),
                json=body,
            )
        except NetworkSettingError as error:
            raise LocalError("network", f"The provider could not be reached: {error}.") from None
        except DownloadError as error:
            raise QuotaError("bad_reply" if isinstance(error.__cause__, DecodingError) else "network") from None
        status, reply = response.status, Json.parse(_without_secrets(response.body or b"", headers))
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            raise QuotaError("rate_limited", retry_after=_retry_seconds(response.headers, self.now))
        # A 403 that is not JSON comes from a proxy or a bot check, and says nothing about the login.
        if status == HTTPStatus.UNAUTHORIZED or (status == HTTPStatus.FORBIDDEN and reply):
            raise QuotaError("auth_rejected", status=status, reply=reply)
        if status != HTTPStatus.OK:
            raise QuotaError("provider_error")
        if not reply.is_object:
            raise QuotaError("bad_reply")
        return reply

    def ask(
        self,
        command: Sequence[str],
        messages: Sequence[object],
        is_answer: Callable[[Json], bool],
        variables: Mapping[str, str | None] | None = None,
    ) -> Json | None:
        """Send a program JSON lines and wait for the line that answers them. None if it is not installed.

        It runs in an empty folder, with the host's variables as changed by `variables`, where None unsets.
        """
        from agentcode_usage.quota.programs import find, run

        def read_answer(output: IO[bytes]) -> Json:
            left = _MAX_OUTPUT_BYTES
            while line := output.readline(left):
                left -= len(line)
                if is_answer(message := Json.parse(line)):
                    return message
            raise QuotaError("provider_error")

        if not (program := find(command[0], self.environment)):
            return None
        changes = {**(variables or {}), LAUNCHED: "1"}
        try:
            return run([program, *command[1:]], self.environment, changes, messages, read_answer, self.seconds_left)[0]
        except OSError as error:
            raise QuotaError("network" if isinstance(error, TimeoutError) else "provider_error") from None

    def keychain(self, service: str, account: str) -> Json | None:
        """The JSON object in a password of the macOS keychain. None if there is no such item."""
        from agentcode_usage.quota.programs import find, run

        if not (program := find("security", self.environment, "/usr/bin")):
            return None
        command = [program, "find-generic-password", "-a", account, "-s", service, "-w"]
        with suppress(OSError):  # it times out if it is waiting at a prompt
            password, status = run(command, self.environment, {}, [], _read_password, self.seconds_left)
            if status == _NO_SUCH_ITEM:
                return None
            if status == 0 and password.is_object:
                return password
        raise QuotaError("credentials_unreadable")


def is_loopback(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    return False


def _read_password(output: IO[bytes]) -> Json:
    return Json.parse(output.read(MAX_CREDENTIAL_BYTES))


def _without_secrets(body: bytes, headers: Mapping[str, str]) -> bytes:
    """Mask the credentials that were sent, because one that the reply repeats might pass for a plan's name."""
    for value in headers.values():
        secret = value.rpartition(" ")[2].encode()
        if len(secret) >= _MIN_SECRET_LENGTH:
            body = body.replace(secret, b"<withheld>")
    return body


def _retry_seconds(headers: Mapping[str, str], now: datetime) -> float | None:
    from email.utils import parsedate_to_datetime

    retry_after = headers.get("Retry-After", "")
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(retry_after)
        return (until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds()
    return None
