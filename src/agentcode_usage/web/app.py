"""Routes. All pages lie side by side and link to one another relatively, so they work under any prefix."""

import secrets
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from agentcode_usage import Host, InputError
from agentcode_usage.server import LOOPBACK, HostCheck
from agentcode_usage.web import selection
from agentcode_usage.web.guards import SameOriginOnly, owner_only
from agentcode_usage.web.live import Live
from agentcode_usage.web.rendering import Templates, as_csv, as_json
from agentcode_usage.web.views import agent_changes, agents, quota, sessions, settings, usage
from agentcode_usage.web.visit import Content, Outcome, Visit, explain, path_of

View = Callable[[Visit], Content]
Change = Callable[[Visit], Outcome]

_PAGES: dict[str, tuple[View, Change | None]] = {
    "usage": (usage.overview, None),
    "report": (usage.table, None),
    "sessions": (sessions.listing, None),
    "session": (sessions.one, None),
    "quota": (quota.view, None),
    "agents": (agents.view, agent_changes.change),
    "settings": (settings.view, settings.change),
}
_KEPT_OUTCOMES = 50
_MAX_FORM_BYTES = 64 * 1024


class PagesApp:
    """An ASGI app for a host's owner. It needs no lifespan."""

    def __init__(
        self, host: Host, *, key: str | None, allowed_hosts: Collection[str] = LOOPBACK, is_sample: bool = False
    ) -> None:
        """With a `key`, only a browser that has opened `?key=KEY` gets in. With None, put your own login in front.

        With `is_sample`, every page says that its data is made up.
        """
        self._host = host
        self._live = Live(host)
        self._templates = Templates(host, is_sample=is_sample)
        self._outcomes: list[tuple[str, str]] = []

        routes: list[BaseRoute] = [Route("/report.csv", self._download), Route("/version", self._version)]
        for name, (_, change) in _PAGES.items():
            for path in ("/" if name == "usage" else f"/{name}", f"/{name}.json"):
                routes.append(Route(path, partial(self._answer, name), methods=["GET", "POST"] if change else ["GET"]))
        pages = Router(routes, redirect_slashes=False)
        files = StaticFiles(directory=Path(__file__).with_name("static"))
        site = Router(
            [Mount("/static", files), Mount("/{folder}/static", files)],
            default=pages if key is None else owner_only(pages, key, self._templates),
        )
        self._app = HostCheck(SameOriginOnly(ExceptionMiddleware(site)), allowed_hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def close(self) -> None:
        """Stop following the logs, and stop a scan that is under way. What it stored is kept."""
        self._live.close()

    async def _answer(self, name: str, request: Request) -> Response:
        form = b""
        async for chunk in request.stream():
            if len(form := form + chunk) > _MAX_FORM_BYTES:
                return PlainTextResponse("A form may have at most 64 KiB.", 413)
        is_form = request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
        return await run_in_threadpool(self._page, name, request, QueryParams(form if is_form else b""))

    def _page(self, name: str, request: Request, form: QueryParams) -> Response:
        view, change = _PAGES[name]
        visit = self._visit(name, request, form)
        try:
            if change and request.method == "POST":
                return self._redirect_after(visit, change(visit))
            if selection.SUBMITTED in visit.query:
                return RedirectResponse(selection.tidy_address(visit), 303)
            version = None if visit.wants_json else self._live.version()  # first, so that no change is missed
            content = view(visit)
            if visit.wants_json:
                return as_json(content | {"errors": visit.errors})
            fields = asdict(content["result"]) if "result" in content else {}
            outcome = dict(self._outcomes).get(request.query_params.get("done", ""))
            return self._templates.page(name, visit=visit, version=version, outcome=outcome, **(fields | content))
        except Exception as error:
            return self._failure(visit, error)

    def _redirect_after(self, visit: Visit, outcome: Outcome) -> Response:
        """The message stays here, so that no address can put words on a page."""
        if visit.wants_json:
            return RedirectResponse(f"{visit.page}.json", 303)
        id = secrets.token_hex(4)
        self._outcomes = [*self._outcomes[-_KEPT_OUTCOMES:], (id, outcome.message)]
        origin = visit.at(visit.page, visit.query.get("from", ""))
        return RedirectResponse(f"{origin.here(done=id)}#{outcome.element}", 303)

    def _download(self, request: Request) -> Response:
        visit = self._visit("report", request, QueryParams())
        visit.must_wait = True
        try:
            report = usage.read_report(visit)
            assert report, "a download waits for the scan"
            return as_csv(report, selection.words_for_file(visit))
        except Exception as error:
            return self._failure(visit, error)

    def _version(self, _request: Request) -> Response:
        self._live.follow_logs()
        return PlainTextResponse(self._live.version())

    def _failure(self, visit: Visit, error: Exception) -> Response:
        status = 400 if isinstance(error, InputError) else 503
        if visit.wants_json:
            return as_json({"error": explain(error)}, status)
        return self._templates.page("error", status, visit=visit, message=explain(error), start=path_of(visit.page))

    def _visit(self, name: str, request: Request, form: QueryParams) -> Visit:
        given = [each for each in (*request.query_params.multi_items(), *form.multi_items()) if each[0] != "done"]
        wants_json = request.scope["path"].endswith(".json")
        must_wait = wants_json or request.headers.get("prefer") == "wait"
        visit = Visit(self._host, self._live, name, QueryParams(given), must_wait, wants_json)
        visit.follow_setup()
        return visit
