"""Who gets in, and what another site can do with the pages: nothing."""

import hmac
import re
import secrets
from urllib.parse import quote, urlencode

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentcode_usage import InputError
from agentcode_usage.web.rendering import Templates

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, our own forms would say `Origin: null`
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class SameOriginOnly:
    """ASGI middleware, for use behind `HostCheck`. A change must name its `Origin`, as every browser does."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        is_own = headers.get("origin", "").lower().partition("://")[2] == headers["host"].lower()
        if is_own or scope["method"] in ("GET", "HEAD"):
            await self._app(scope, receive, send_guarded)
        else:
            await PlainTextResponse("A change must come from these pages' Origin.", 403)(scope, receive, send_guarded)


def owner_only(app: ASGIApp, key: str, templates: Templates) -> ASGIApp:
    """Admit only those who have opened `?key=`.

    A browser sends a cookie to every port of a name, so its cookie is bound to a folder that no other server can guess.
    A program gets the pages where it asked for them, since it sends its cookies only where it is told to.
    """
    if not re.fullmatch(r"[\w-]{22,}", key, re.ASCII):
        raise InputError("the key must be 22 or more letters, digits, - and _; try secrets.token_urlsafe()")
    folder = hmac.new(key.encode(), b"folder", "sha256").hexdigest()[:24]
    in_folder = Mount(f"/{folder}", _KeyCheck(app, key, templates, browsers_go_to=None))
    return Router([in_folder], default=_KeyCheck(app, key, templates, browsers_go_to=folder))


class _KeyCheck:
    """ASGI middleware. Trades `?key=` for a cookie, and admits only those who hold it."""

    def __init__(self, app: ASGIApp, key: str, templates: Templates, *, browsers_go_to: str | None) -> None:
        self._app = app
        self._key = key
        self._templates = templates
        self._folder = browsers_go_to

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._instead(Request(scope)) or self._app)(scope, receive, send)

    def _instead(self, request: Request) -> Response | None:
        # Cookies are shared among a name's ports, so two servers need two names.
        port = request.headers["host"].rpartition("]")[2].partition(":")[2]
        cookie = f"agentcode-usage-{port or 'default'}"
        offered = request.query_params.get("key")
        is_admitted = self._is_key(request.cookies.get(cookie))
        if is_admitted and offered is None:
            return None

        page = quote(request.scope["path"].rpartition("/")[2])
        rest = urlencode([item for item in request.query_params.multi_items() if item[0] != "key"])
        target = f"./{page}{rest and '?'}{rest}"
        # After a link from another site, a Strict cookie is held back through redirects, until our own page moves on.
        is_from_afar = request.headers.get("sec-fetch-site") == "cross-site"
        if not (is_admitted or self._is_key(offered)):
            return self._templates.page("locked", 401, target=is_from_afar and not self._folder and target)
        if self._folder and ("sec-fetch-site" in request.headers or "text/html" in request.headers.get("accept", "")):
            return RedirectResponse(f"./{self._folder}/{page}?{rest}{rest and '&'}key={self._key}", 303)
        response = self._templates.page("entering", target=target) if is_from_afar else RedirectResponse(target, 303)
        response.set_cookie(
            cookie,
            self._key,
            # Without a path, it holds for the folder as the browser sees it, whatever prefix a proxy has removed.
            path=quote(f"{request.scope.get('root_path', '')}/") if self._folder else None,
            secure=request.scope.get("scheme") == "https",
            httponly=True,
            samesite="strict",
        )
        return response

    def _is_key(self, offered: str | None) -> bool:
        return secrets.compare_digest((offered or "").encode(errors="replace"), self._key.encode())
