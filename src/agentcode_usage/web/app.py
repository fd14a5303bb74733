"""Routes. All pages lie side by side and link to one another relatively, so they work under any prefix."""

import threading
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from msgspec.structs import asdict
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from agentcode_usage import Host, InputError
from agentcode_usage.server import LOOPBACK, HostCheck
from agentcode_usage.web.background import Background
from agentcode_usage.web.guards import OwnerOnly, SameOriginOnly
from agentcode_usage.web.rendering import Templates, as_csv, as_json
from agentcode_usage.web.views import agents, quota, settings, usage
from agentcode_usage.web.visit import Content, Visit, explain

View = Callable[[Visit], Content]
Change = Callable[[Visit], str]
"""Gives the id of the element that it changed."""

_PAGES: dict[str, tuple[View, Change | None]] = {
    "usage": (usage.overview, None),
    "report": (usage.table, None),
    "session": (usage.session, None),
    "quota": (quota.view, None),
    "agents": (agents.view, agents.change),
    "settings": (settings.view, settings.change),
}


class PagesApp:
    """An ASGI app for a host's owner. It needs no lifespan."""

    def __init__(self, host: Host, *, key: str | None, allowed_hosts: Collection[str] = LOOPBACK) -> None:
        """With a `key`, only a browser that has opened `?key=KEY` gets in. With None, put your own login in front."""
        self._host = host
        self._closed = threading.Event()
        self._scans = Background(lambda progress: host.history.scan(progress, self._closed))
        self._quota = Background(lambda _: host.quota.read())
        self._templates = Templates(host)

        routes: list[BaseRoute] = [Route("/report.csv", self._download)]
        for name, (_, change) in _PAGES.items():
            for path in ("/" if name == "usage" else f"/{name}", f"/{name}.json"):
                routes.append(Route(path, partial(self._page, name), methods=["GET", "POST"] if change else ["GET"]))
        pages = Router(routes, redirect_slashes=False)
        files = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
        site = Router([files], default=pages if key is None else OwnerOnly(pages, key, self._templates))
        self._app = HostCheck(SameOriginOnly(ExceptionMiddleware(site)), allowed_hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def close(self) -> None:
        """Stop a scan that is under way. What it stored is kept."""
        self._closed.set()
        self._scans.wait_for_stop()

    def _page(self, name: str, request: Request) -> Response:
        view, change = _PAGES[name]
        wants_json = request.scope["path"].endswith(".json")
        visit = self._visit(request, must_wait=wants_json or request.headers.get("prefer") == "wait")
        try:
            if change and request.method == "POST":
                changed = change(visit)
                return RedirectResponse(f"{name}.json" if wants_json else f"{name}#{changed}", 303)
            content = view(visit)
            if wants_json:
                return as_json(content | {"errors": visit.errors})
            fields = asdict(content["result"]) if "result" in content else {}
            return self._templates.page(name, visit=visit, section=name, **(fields | content))
        except Exception as error:
            return self._failure(name, error, wants_json=wants_json)

    def _download(self, request: Request) -> Response:
        try:
            report = usage.read_report(self._visit(request, must_wait=True))
            assert report, "a download waits for the scan"
            return as_csv(report)
        except Exception as error:
            return self._failure("report", error, wants_json=False)

    def _failure(self, name: str, error: Exception, *, wants_json: bool) -> Response:
        status = 400 if isinstance(error, InputError) else 503
        if wants_json:
            return as_json({"error": explain(error)}, status)
        return self._templates.page("error", status, section=name, message=explain(error))

    def _visit(self, request: Request, *, must_wait: bool) -> Visit:
        return Visit(self._host, request.query_params, self._scans, self._quota, must_wait)
