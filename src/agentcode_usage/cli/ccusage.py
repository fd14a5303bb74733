"""Errors for those who type ccusage's commands and options. Each gives our equivalent."""

import re
import shlex
from collections.abc import Iterable, Sequence
from importlib.metadata import entry_points

import click

from agentcode_usage import REPORT_KEYS

_PERIODS = {"daily": "day", "weekly": "week", "monthly": "month", "session": "session"}
_MORE_KEYS = {"-b": "model", "--breakdown": "model", "-i": "project", "--instances": "project", "--by-agent": "harness"}
_WITH_VALUES = {
    "-s": "--since",
    "-u": "--until",
    "-z": "--tz",
    "--timezone": "--tz",
    "-p": "--project",
    **{name: name for name in ("--since", "--until", "--project")},
}
_ADVICE = {
    ("-j",): "Use --json.",
    ("-s", "-u"): "Use --since and --until, with dates such as 2026-12-31.",
    ("--since", "--until", "--json", "--project"): "It belongs to `agentcode-usage report`.",
    ("-z", "--timezone"): "Use `agentcode-usage report --tz ZONE`.",
    ("-p",): "Use `agentcode-usage report --project PATH`.",
    ("-b", "--breakdown"): "Use `agentcode-usage report --by day,model`.",
    ("-i", "--instances"): "Use `agentcode-usage report --by day,project`.",
    ("--by-agent",): "Use `agentcode-usage report --by day,harness`.",
    ("--id",): "Use `agentcode-usage session ID`.",
    ("--last",): "Use `agentcode-usage report --since 7d`, or another span.",
    ("-O", "--offline", "--no-offline"): "Reports never go online. `agentcode-usage prices update` fetches prices.",
    ("-m", "--mode"): "A recorded cost is used where there is one. --json has recorded_usd and estimated_usd.",
    ("--compact",): "Tables fit the terminal by themselves.",
    ("--no-color",): "Set NO_COLOR=1.",
    ("--live",): "Use `agentcode-usage watch`.",
    ("-a", "--active"): "`agentcode-usage quota` shows the current window.",
}


def refuse_command(words: Sequence[str]) -> None:
    """Raise an error if these words begin with one of ccusage's commands, or with a harness's name."""
    command, *rest = words
    harness = None
    if command not in (*_PERIODS, "blocks"):
        if command not in entry_points(group="agentcode").names:
            return
        harness = command
        command, *rest = rest if rest and not rest[0].startswith("-") else ["daily", *rest]
    if command in _PERIODS:
        ours = shlex.join(["agentcode-usage", *_as_report(_PERIODS[command], harness, rest)])
        raise click.UsageError(f"No such command {words[0]!r}. Use `{ours}`.")
    if command == "blocks":
        raise click.UsageError(
            f"No such command {words[0]!r}. `agentcode-usage quota` shows the provider's own five-hour window, with "
            "the dollars spent in it. `agentcode-usage watch` is live, and `agentcode-usage report --by hour` has "
            "the past."
        )
    if command == "statusline":
        raise click.UsageError(f"No such command {words[0]!r}. Use `agentcode-usage statusline`.")


def refuse_option(error: click.NoSuchOption) -> None:
    """Raise an error with our equivalent, if the option is one of ccusage's or is named after a report's key."""
    command = error.ctx.command.name if error.ctx else None
    if command == "report" and (key := error.option_name.removeprefix("--")) in REPORT_KEYS:
        advice = "--since and --until" if key in ("hour", "day", "week", "month") else f"--where {key}=VALUE"
        raise click.UsageError(f"No such option {error.option_name!r}. Use --by {key}, or {advice}.", error.ctx)
    for names, advice in _ADVICE.items():
        if error.option_name in names and command in ("cli", "report", "session", "watch"):
            is_id = command == "session" and error.option_name == "-i"
            text = "Use `agentcode-usage session ID`." if is_id else advice
            raise click.UsageError(f"No such option {error.option_name!r}. {text}", error.ctx)


def _as_report(key: str, harness: str | None, words: Iterable[str]) -> list[str]:
    keys, options = [key], ["--harness", harness] if harness else []
    remaining = iter(words)
    for word in remaining:
        name, _, value = word.partition("=")
        if key == "session" and name in ("-i", "--id"):
            return ["session", value or next(remaining, "ID")]
        if name in _MORE_KEYS:
            keys.append(_MORE_KEYS[name])
        elif name in ("-j", "--json"):
            options.append("--json")
        elif name in _WITH_VALUES and (value := value or next(remaining, "")):
            is_date = _WITH_VALUES[name] in ("--since", "--until")
            options += [_WITH_VALUES[name], re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", value) if is_date else value]
    return ["report", "--by", ",".join(dict.fromkeys(keys)), *options]
