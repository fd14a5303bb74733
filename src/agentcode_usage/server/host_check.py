"""Keeps web pages out, also those whose own name has been pointed at this machine."""

import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from agentcode_usage import InputError

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")

_ADDRESS = re.compile(r"(?P<name>[\w.-]+|\[[\da-f:.]+\])(?P<port>:\d+)?", re.ASCII | re.IGNORECASE)


class HostCheck:
    """ASGI middleware. `Host` must be an allowed name; `Origin`, if sent, one of them with this scheme and port."""

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str] = LOOPBACK) -> None:
        if isinstance(allowed_hosts, str) or not allowed_hosts:
            raise InputError("allowed_hosts must be a list of one or more names")
        for name in allowed_hosts:
            if not (address := _ADDRESS.fullmatch(name)) or address["port"]:
                raise InputError(f"an allowed host is a name without scheme, port or wildcard, unlike {name!r}")
        self._app = app
        self._names = {name.lower() for name in allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = _ADDRESS.fullmatch(",".join(headers.getlist("host")).lower())
        if host is None or host["name"] not in self._names:
            return PlainTextResponse("This Host is not allowed.", 421)
        own_origins = {f"{scope.get('scheme', 'http')}://{name}{host['port'] or ''}" for name in self._names}
        if not own_origins.issuperset(origin.lower() for origin in headers.getlist("origin")):
            return PlainTextResponse("This Origin is not allowed.", 403)
        return None
