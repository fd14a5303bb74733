"""The period, zone and filters that the Usage pages share: read from the address, and carried by every link."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple, TypeVar, cast

from agentcode_usage import REPORT_KEYS, InputError, Overview, Row, Selection
from agentcode_usage.base.labels import split_pairs
from agentcode_usage.base.text import counted, short_path
from agentcode_usage.web.visit import Visit, address, path_of

T = TypeVar("T")

FILTERS = tuple(key for key in Selection.__annotations__ if key in REPORT_KEYS)
OFFERED = tuple(key for key in FILTERS if key != "session")
"""The filters that always have a list to pick from."""
PERIODS = ("hour", "day", "week", "month")
PARAMETERS = ("days", "since", "until", *FILTERS, "where")
OWN_PARAMETERS = {"usage": ("group",), "report": ("by", "page"), "sessions": ("q", "sort", "page")}
"""The pages that have a selection, and what else each of them takes."""
SUBMITTED = "apply"
"""The form sends this with all its fields, and is redirected to the shortest address that means the same."""


def days_of(visit: Visit) -> str | None:
    """The `days` that apply, whether or not the address names them."""
    if visit.query.get("since") or visit.query.get("until"):
        return None
    return visit.query.get("days") or ("30" if visit.page == "usage" else "all")


def period_of(visit: Visit) -> Selection:
    """`since` and `until` as the command takes them, or the last `days`, which moves on with the calendar."""
    since, until, zone = (visit.query.get(name) or None for name in ("since", "until", "tz"))
    if visit.query.get("days") and (since or until):
        raise InputError("give either days, or since and until")
    if (days := days_of(visit)) in (None, "all"):
        return {"since": since, "until": until, "tz": zone}
    first, last = visit.calendar.last_days(visit.number("days", 0) if visit.query.get("days") else int(days or 0))
    return {"since": first, "until": last, "tz": zone}


def filters_of(visit: Visit) -> Selection:
    chosen: dict[str, Any] = {key: list(filter(None, visit.query.getlist(key))) for key in FILTERS}
    return cast("Selection", {key: names for key, names in chosen.items() if names})


def where_of(visit: Visit) -> dict[str, list[str]]:
    return split_pairs(filter(None, visit.query.getlist("where")))


def read(visit: Visit) -> Selection:
    """The whole selection. A wrong one is refused here, before a long scan."""
    visit.accept(*PARAMETERS, *OWN_PARAMETERS[visit.page])
    selection = period_of(visit) | filters_of(visit) | {"where": where_of(visit)}
    visit.host.check_report(**selection)
    return selection


def link(visit: Visit, page: str, /, **changes: object) -> str:
    """To a page with the same selection. What only this page takes is kept only for this page."""
    name = page.partition(".")[0]
    taken = {"tz"}
    if name in OWN_PARAMETERS and visit.page in OWN_PARAMETERS:
        taken |= {*PARAMETERS, *(OWN_PARAMETERS[name] if name == visit.page else ())} - {"page"}
        if name != visit.page:  # the pages differ in the period that they take for granted
            changes = {"days": days_of(visit)} | changes
    return address(path_of(page), [each for each in visit.query.multi_items() if each[0] in taken], changes)


def behind(visit: Visit, row: Row, keys: Iterable[str]) -> dict[str, object]:
    """The changes to the address that select what lies behind a row that is grouped by these keys."""
    values: dict[str, str | None] = {key: getattr(row, key) for key in keys}
    changes: dict[str, object] = {}
    where = [pair for pair in visit.query.getlist("where") if pair and pair.partition("=")[0] not in values]
    for key, value in values.items():
        if key in FILTERS:
            changes[key] = value
        if key not in PERIODS and not (key in FILTERS and value):
            where.append(f"{key}={value or ''}")
    if period := next((key for key in PERIODS if values.get(key)), None):
        changes |= within(visit, *_bounds(period, values[period] or ""))
    return changes | {"where": where}


def within(visit: Visit, since: date | str, until: date | str) -> dict[str, object]:
    """The changes that select this span, as far as the present selection covers it."""
    outer, calendar = period_of(visit), visit.calendar
    first = max(filter(None, (since, outer.get("since"))), key=calendar.start_of)
    last = min(filter(None, (until, outer.get("until"))), key=calendar.end_of)
    return {"days": None, "since": first, "until": last}


def tidy_address(visit: Visit) -> str:
    """Dates that were typed win over the `days` that the form carries along."""
    changes: dict[str, object] = {SUBMITTED: None} if days_of(visit) else {SUBMITTED: None, "days": None}
    return visit.here(**changes, **({"by": ",".join(keys_of(visit))} if "by" in visit.query else {}))


def words_for_file(visit: Visit) -> list[str]:
    """The selection in a file's name, so that two downloads can be told apart."""
    dates = period_of(visit)
    bounds = [f"{word}-{when}" for word, when in (("from", dates.get("since")), ("to", dates.get("until"))) if when]
    named = cast("dict[str, list[str]]", filters_of(visit)) | where_of(visit)
    names = [re.split(r"[/\\]", name)[-1] or f"no-{key}" for key, names in named.items() for name in names]
    return [*names, *(bounds or [f"until-{visit.calendar.today}"])]


def describe_period(visit: Visit) -> str:
    since, until, days = visit.query.get("since"), visit.query.get("until"), days_of(visit)
    if days:
        return {"all": "All history", "1": "Today"}.get(days) or f"The last {counted(int(days), 'day')}"
    if since == until:
        return f"On {since}"
    return f"From {since} to {until}" if since and until else f"Since {since}" if since else f"Until {until}"


def grouped(visit: Visit, ask: Callable[..., T], keys: Iterable[str], selection: Selection) -> T:
    """Agents are kept in another store, whose failure costs only the keys that depend on them."""
    keys = tuple(dict.fromkeys(keys))
    with visit.part("Agents", unless=InputError):
        return ask(keys, scan=False, **selection)
    return ask([key for key in keys if key in OFFERED and key != "agent"], scan=False, **selection)


def label_keys(visit: Visit) -> list[str]:
    with visit.part("Agents"):
        return visit.host.labels(scan=False)
    return []


def choices(visit: Visit, found: Overview | None = None) -> dict[str, list[str]]:
    """What each filter can be set to. Those in use, and the harness, look beyond what is selected."""
    in_use = [key for key in (*filters_of(visit), *where_of(visit)) if key != "session"]
    tables: dict[str, Sequence[Row]] = dict(found.by) if found else {}
    if in_use or not found:
        report = grouped(visit, visit.host.report, ["harness", *in_use, *(() if found else OFFERED)], period_of(visit))
        # An agent has a row for its descendants' sake too, which selecting it would not show.
        spent = [row for row in report.rows if row.requests or row.tokens or row.cost_usd]
        tables |= dict.fromkeys(report.by, spent)
    names = {key: {getattr(row, key) for row in rows} for key, rows in tables.items() if key not in PERIODS}
    return {key: sorted(filter(None, names[key])) if len(names.get(key, ())) > 1 else [] for key in (*FILTERS, *names)}


def choices_despite_errors(visit: Visit) -> dict[str, list[str]]:
    """For the form of a page that has no overview, whose own selection may be the mistake."""
    for each in (visit, visit.at(visit.page, "days=all")) if visit.live.scans.has_finished_once else ():
        with suppress(Exception):  # the page itself says what is wrong
            return choices(each)
    return {}


class Field(NamedTuple):
    """A list in the form. A label's values are `KEY=VALUE`, since all labels share the parameter `where`."""

    id: str
    key: str
    name: str
    chosen: str
    options: list[tuple[str, str]]


def fields(visit: Visit, choices: Mapping[str, list[str]]) -> Iterator[Field]:
    """One for each value that is chosen, and one for each other key that has something to choose from."""
    where, home = list(filter(None, visit.query.getlist("where"))), visit.host.environment.home
    for key in dict.fromkeys([*FILTERS, *choices, *(pair.partition("=")[0] for pair in where)]):
        plain = [(key, "", value) for value in visit.query.getlist(key) if value and key in FILTERS]
        paired = [("where", f"{key}=", pair) for pair in where if pair.partition("=")[0] == key]
        unset = (key, "", "") if key in FILTERS else ("where", f"{key}=", "")
        for index, (name, prefix, chosen) in enumerate(plain + paired or ([unset] if choices.get(key) else [])):
            values = sorted({*(prefix + each for each in choices.get(key, ())), *filter(None, [chosen])})
            texts = (value.removeprefix(prefix) or "None" for value in values)
            shown = (short_path(text, home) if key == "project" else text for text in texts)
            yield Field(f"filter-{key}-{index}", key, name, chosen, list(zip(values, shown, strict=True)))


def keys_of(visit: Visit) -> list[str]:
    """What a table is grouped by."""
    given = ",".join(visit.query.getlist("by")) if "by" in visit.query else "day"
    return [key.strip() for key in given.split(",") if key.strip()]


def _bounds(period: str, name: str) -> tuple[date | str, date | str]:
    if period == "hour":
        return name, (datetime.fromisoformat(name) + timedelta(hours=1)).isoformat(timespec="minutes")
    return (name, date.fromisoformat(name) + timedelta(6)) if period == "week" else (name, name)
