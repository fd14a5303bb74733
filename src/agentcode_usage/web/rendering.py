"""Turns what a view gives into HTML, JSON or CSV."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, tzinfo
from decimal import Decimal
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any
from zoneinfo import available_timezones

import jinja2
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from agentcode_usage import Gap, Host, RefusedError, Report, Sums
from agentcode_usage.base.labels import ALWAYS_THERE
from agentcode_usage.base.ranking import leading
from agentcode_usage.base.results import SCHEMA_VERSION, encode_json
from agentcode_usage.base.text import (
    compact,
    counted,
    dollars,
    lacking_counts,
    percent,
    printable,
    short_path,
    short_span,
)
from agentcode_usage.web import selection
from agentcode_usage.web.chart import Chart, Curve

_REGIONS = ("Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Indian/", "Pacific/", "UTC")


class Templates:
    def __init__(self, host: Host, *, is_sample: bool) -> None:
        self._host = host
        self._jinja = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=True,
            finalize=_harmless,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._jinja.globals.update(
            ALWAYS_THERE=ALWAYS_THERE,
            Chart=Chart,
            Curve=Curve,
            RefusedError=RefusedError,
            is_sample=is_sample,
            selection=selection,
            link=selection.link,
            zones=cache(lambda: sorted(name for name in available_timezones() if name.startswith(_REGIONS))),
        )
        self._jinja.tests.update(short=_is_short, iso_day=re.compile(r"\d{4}-\d\d-\d\d").fullmatch)
        self._jinja.filters.update(
            compact=compact,
            counted=counted,
            lacking_counts=lacking_counts,
            price_remedy=lambda models: host.prices.remedy(models),
            leading=leading,
            value_of=getattr,
            with_code=_with_code,
            dollars=dollars,
            percent=percent,
            span=short_span,
            thousands="{:,}".format,
            short_path=lambda path: short_path(str(path), host.environment.home),
            folder=lambda path: PureWindowsPath(path).name or path,  # which knows both kinds of separator
            zip=zip,
            share=_share,
            day=_day,
            moment=_moment,
        )

    def page(self, template: str, status: int = 200, /, **context: object) -> Response:
        defaults = {"visit": None, "version": None, "outcome": None, "now": self._host.environment.now()}
        return HTMLResponse(self._jinja.get_template(f"{template}.html").render(defaults | context), status)


def as_json(content: Mapping[str, Any], status: int = 200) -> Response:
    public = {name: value for name, value in content.items() if not name.startswith("_")}
    fields = {name: value.to_dict() if hasattr(value, "to_dict") else value for name, value in public.items()}
    body = encode_json({"schema_version": SCHEMA_VERSION, **fields.pop("result", {}), **fields})
    return Response(body, status, media_type="application/json")


def as_csv(report: Report, about: Sequence[str]) -> Response:
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", "-".join(["usage", *report.by, *about]))[:150]
    disposition = f'attachment; filename="{name}.csv"'
    # Without the mark, Excel reads the file in a legacy encoding.
    return Response(report.to_csv().encode("utf-8-sig"), 200, {"Content-Disposition": disposition}, "text/csv")


def _harmless(value: object) -> object:
    """Escaping keeps text from becoming markup. This keeps it from reordering the text around it."""
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _with_code(text: str) -> Markup:
    """Advice is written for a terminal, with its commands between backticks."""
    pieces = enumerate(re.split(r"`([^`]+)`", printable(text)))
    return Markup().join(Markup("<code>{}</code>").format(piece) if index % 2 else piece for index, piece in pieces)


def _is_short(sums: Sums, gaps: list[Gap]) -> bool:
    """Whether tokens may be missing. `partial` alone may only mean that a price is."""
    return bool(sums.incomplete_requests or (sums.partial and gaps))


def _share(part: Decimal | None, whole: Decimal | None) -> float | None:
    return None if part is None or not whole else float(part / whole)


def _day(day: date | str, *, year: bool = False) -> str:
    day = date.fromisoformat(day) if isinstance(day, str) else day
    return f"{day.day} {day:%b %Y}" if year else f"{day.day} {day:%b}"


def _moment(instant: datetime, zone: tzinfo | None, *, year: bool = False, seconds: bool = False) -> str:
    local = instant.astimezone(zone)
    return f"{_day(local, year=year)}, {local.time().isoformat('seconds' if seconds else 'minutes')}"
