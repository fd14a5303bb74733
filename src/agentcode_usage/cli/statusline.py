"""`statusline`: one line for a harness's status bar. It launches no harness and asks no provider."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from string import Formatter
from typing import TYPE_CHECKING

import click

from agentcode_usage import InputError, Json, Window
from agentcode_usage.base.environment import OWN_COMMAND
from agentcode_usage.base.files import file_lock
from agentcode_usage.base.spelling import suggest
from agentcode_usage.base.text import compact, counted, dollars, printable, short_span
from agentcode_usage.cli.common import is_demo, pass_host

if TYPE_CHECKING:
    from agentcode_usage import Host

SEPARATOR = " | "
STILL_READING = "still reading logs"
DEFAULT_FORMAT = "{model} | {account} | {limits} | {context} context | {session_cost} session | {today}"

_LENGTHS = {"5h": 5 * 3600, "7d": 7 * 86400}
_TODAY_FIELDS = ("today", "today_cost")
_FIELDS = (
    *("model", "account", "limits", "5h", "5h_reset", "7d", "7d_reset"),
    *("context", "context_tokens", "session_cost", *_TODAY_FIELDS),
)
_PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_MAX_INPUT_BYTES = 1 << 20
_SCAN_MARGIN = timedelta(minutes=1)  # a request may be logged while we scan; a much later one has a wrong clock's date
_QUARTER_SECONDS = 900

Part = list[tuple[str, str | None]]
"""What stands between two separators: pieces of text, each followed by a field or by nothing."""
Values = Mapping[str, str | None]


@click.command()
@click.option(
    "--format",
    "template",
    default=DEFAULT_FORMAT,
    metavar="TEXT",
    help=f"The line, with fields in braces: {', '.join(_FIELDS)}.",
)
@pass_host
def statusline(host: Host, template: str) -> None:
    """Print one line for a harness's status bar.

    It has quota, the session's context and cost, and today's cost.
    Also saves the quota reading in the JSON on standard input.
    """
    parts = [_parse(part) for part in template.split(SEPARATOR)]
    message = Json() if sys.stdin.isatty() else Json.parse(sys.stdin.buffer.read(_MAX_INPUT_BYTES))
    now, account = host.environment.now(), host.quota.account_of(message.value)
    values = {"account": account, **_session(message), **_limits(host.quota.receive(message.value), now)}
    notes: list[str] = []
    if any(field in _TODAY_FIELDS for part in parts for _, field in part):
        values["today"], values["today_cost"], notes = _today(host, account, now)
    line = SEPARATOR.join(filter(None, [*(_fill(part, values) for part in parts), *notes]))
    click.echo(printable(line).encode())  # UTF-8 on Windows too


@click.command("read-logs", hidden=True)
@pass_host
def read_logs(host: Host) -> None:
    """Do the long scan that a status line could not wait for, unless another status line has started it."""
    with file_lock(host.environment.data_folder / "read-logs.lock", 0) as is_free:
        if is_free:
            host.history.scan(may_fork=True)


def _parse(text: str) -> Part:
    try:
        pieces = list(Formatter().parse(text))
    except ValueError:
        raise InputError("--format has a brace without its partner; write {{ or }} for a brace itself") from None
    for _, field, specification, conversion in pieces:
        if field is not None and field not in _FIELDS:
            raise InputError(f"--format has no field {field!r}; {suggest(field, _FIELDS)}")
        if specification or conversion:
            raise InputError(f"a field of --format takes no options; write just {{{field}}}")
    return [(literal, field) for literal, field, *_ in pieces]


def _fill(part: Part, values: Values) -> str | None:
    """None if the part has fields and all of them are unknown."""
    fields = [field for _, field in part if field]
    if fields and not any(map(values.get, fields)):
        return None
    return "".join(literal + (values.get(field) or "?" if field else "") for literal, field in part)


def _session(message: Json) -> Values:
    """The harness's own figures. Before the first reply it has none for the context."""
    context, cost = message["context_window"], message["cost"]["total_cost_usd"].number
    counts = [count for name in _PROMPT_COUNTS if (count := context["current_usage"][name].number) is not None]
    percent, size = context["used_percentage"].number, context["context_window_size"].number
    if percent is None and counts and size:
        percent = 100 * sum(counts) / size
    return {
        "model": message["model"]["display_name"].text,
        "context": _percent(percent),
        "context_tokens": compact(int(sum(counts))) if counts else None,
        "session_cost": None if cost is None else dollars(cost),
    }


def _limits(windows: Collection[Window], now: datetime) -> Values:
    values: dict[str, str | None] = {"limits": SEPARATOR.join(_window(window, now) for window in windows)}
    for name, seconds in _LENGTHS.items():
        for window in windows:
            if (window.scope, window.seconds) == ("all-models", seconds) and window.percent is not None:
                values[name], values[f"{name}_reset"] = _percent(window.percent), _until_reset(window, now)
    return values


def _window(window: Window, now: datetime) -> str:
    name = short_span(window.seconds) if window.seconds and window.scope == "all-models" else window.label
    if window.percent is None:
        return f"{name} ?"
    reset = f" (resets in {_until_reset(window, now)})" if window.resets_at else ""
    return f"{name} {_percent(window.percent)}{reset}"


def _percent(used: float | None) -> str | None:
    return None if used is None else f"{int(used)}%"


def _until_reset(window: Window, now: datetime) -> str | None:
    return short_span((window.resets_at - now).total_seconds()) if window.resets_at else None


def _today(host: Host, account: str | None, now: datetime) -> tuple[str | None, str | None, list[str]]:
    """The account's cost today as a phrase and as an amount, and any notes, such as that history is no longer kept."""
    # A range that ends on a quarter-hour is read from the ledger's sums, however many requests the ledger holds.
    latest = now + _SCAN_MARGIN
    until = latest + timedelta(seconds=-latest.timestamp() % _QUARTER_SECONDS)
    try:
        if not _catch_up(host):
            return None, None, [STILL_READING]
        report = host.report("account", since="today", until=until, scan=False)
    except Exception:  # an error would cost the rest of the line
        return "today's cost unknown: run `agentcode-usage doctor`", None, []
    sums = next((row for row in report.rows if row.account == account), None)
    if sums and sums.cost_usd is None:
        used = counted(sums.requests, "request") if sums.requests else "some use"
        return f"{used} today, {'unpriced' if sums.unpriced else 'cost unknown'}", None, report.notes
    cost = dollars(sums.cost_usd, partial=sums.partial) if sums else dollars(0, partial=bool(report.gaps))
    return f"{cost} today", cost, report.notes


def _catch_up(host: Host) -> bool:
    """Whether the ledger is up to date. A long scan is left to a process that outlives this one."""
    if is_demo():  # the sample home ends with this process
        host.history.scan()
        return True
    outcome = host.history.scan_briefly()
    if outcome == "long":
        from subprocess import DEVNULL, Popen

        # A harness waits for the end of our output, and may kill our process group.
        Popen([*OWN_COMMAND, "read-logs"], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
    return outcome == "done"
