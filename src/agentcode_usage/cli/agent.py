"""`agent`: add, list, link, unlink, change and revoke agents."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import click

from agentcode_usage import InputError, StoreError
from agentcode_usage.base.agent_names import distinct_names
from agentcode_usage.base.spelling import near_match
from agentcode_usage.base.text import dollars, printable, short_path
from agentcode_usage.base.times import parse_span
from agentcode_usage.cli.agent_config import config_writers
from agentcode_usage.cli.common import (
    SWITCH,
    acting_agents,
    comma_list,
    json_option,
    key_values,
    pass_host,
    print_json,
    require_owner,
)
from agentcode_usage.cli.scanning import scan
from agentcode_usage.cli.terminal import print_table

if TYPE_CHECKING:
    from agentcode_usage import Agent, Host, Link, SessionToLink

F = TypeVar("F", bound=Callable[..., Any])


def _span(context: click.Context, parameter: click.Parameter, text: str | None) -> timedelta | None:
    span = None if text is None else parse_span(text)
    if text is not None and span is None:
        raise click.BadParameter("give a span such as 90m, 2h or 7d", context, parameter)
    return span


def _amount(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    return text and text.removeprefix("$")


def _labels(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    given = key_values(context, parameter, pairs)
    if repeated := [key for key, values in given.items() if len(values) > 1]:
        raise click.BadParameter(f"give {printable(repeated[0])} only one value", context, parameter)
    return {key: values[0] for key, values in given.items()}


_machine_option = click.option("--machine", metavar="NAME", help="The machine on which the link holds.")
_not_begun_option = click.option("--not-begun", is_flag=True, help="The session has yet to begin, and ID is whole.")
_AGENT_OPTIONS = [
    click.option("--parent", metavar="NAME", help="Add it as this agent's child."),
    click.option("--domains", metavar="A,B", callback=comma_list, help="All it asks for. Without this, the defaults."),
    click.option("--confirm", metavar="DOMAIN", multiple=True, help="Confirm a domain that needs it, for this agent."),
    click.option("--max-uses", type=click.IntRange(1), help="Calls allowed to it and its descendants together."),
    click.option("--expires", metavar="SPAN", callback=_span, help="How long it lives, such as 2h."),
    click.option(
        "--budget", "budget_usd", metavar="USD", callback=_amount, help="What it and its descendants may spend."
    ),
    click.option("--depth", type=click.IntRange(0), help="Generations of descendants allowed; 0 is no children."),
    click.option("--dir", "directory", metavar="PATH", help="Count the work in this directory as its spending."),
    click.option("--session", metavar="ID", help="Count this whole session as its spending."),
    _not_begun_option,
    _machine_option,
    click.option("--label", "labels", metavar="KEY=VALUE", multiple=True, callback=_labels, help="Label its spending."),
]


def agent_options(command: F) -> F:
    """The options that describe a new agent. `check_directory` and `complete_session_id` ready them for `add`."""
    for option in reversed(_AGENT_OPTIONS):
        command = option(command)
    return command


def check_directory(host: Host, options: Mapping[str, Any]) -> None:
    """Refuse a `--dir` that does not exist here, since a mistyped one would be charged nothing."""
    if not options["directory"] or options["machine"] is not None:
        return
    path = host.environment.expand(options["directory"]).absolute()
    if os.path.isdir(path):
        return
    missing = next(folder for folder in (path, *path.parents) if os.path.isdir(folder.parent))
    _, siblings, _ = next(os.walk(missing.parent), ("", [], []))
    match = near_match(missing.name, siblings)
    guess = f"did you mean {missing.parent / match / path.relative_to(missing)}? Otherwise " if match else ""
    raise InputError(f"there is no directory {path}; {guess}create it first, or name its machine with --machine")


@click.group()
def agent() -> None:
    """Add, list, link, change and revoke agents.

    Under AGENTCODE_TOKEN, `add` spawns a child of that agent, and the other commands reach only its descendants.
    """


@agent.command()
@click.argument("name")
@click.option("--harness", required=True, help="The program that the agent runs in.")
@agent_options
@click.option("--mcp-config", "wants_config", is_flag=True, help="Print the harness's MCP configuration.")
@click.option("--budget-hook", "wants_hook", is_flag=True, help="Print the hook that stops it at its budget.")
@json_option
@pass_host
def add(
    host: Host, name: str, harness: str, wants_config: bool, wants_hook: bool, as_json: bool, **options: Any
) -> None:
    """Add an agent and print its token, which is shown only now."""
    writers = config_writers(host, harness, mcp_config=wants_config, budget_hook=wants_hook)
    check_directory(host, options)
    agents = acting_agents(host)
    session = complete_session_id(host, options, harness)
    new = agents.add(name, harness=harness, **options)
    config = {key: write(new) for key, write in writers.items()}
    if as_json:
        _print_notes(session, new.reference)
        print_json(new.to_dict() | config)
        return
    click.echo(f"Added {name} with {', '.join(new.granted) or 'no domains'}.", err=True)
    _print_notes(session, new.reference)
    for dropped in new.dropped:
        click.echo(f"Dropped {dropped.domain}: {dropped.why}.", err=True)
    _warn_if_unread(host, harness, "this agent's")
    if wants_hook and not wants_config:
        click.echo(f"Its token is {new.token}", err=True)
    printed = "\n\n".join(config.values()) or new.token
    click.echo(printed.encode(errors="surrogateescape"))  # harnesses read UTF-8, whatever the console's encoding is


@agent.command("list")
@json_option
@pass_host
def list_(host: Host, as_json: bool) -> None:
    """List agents, ended ones included."""
    agents = acting_agents(host)
    listed = agents.list()
    names = {each.id: each.name for each in (*listed, agents.holder) if each and each.id}
    if as_json:
        rows = [each.to_dict() | {"parent": names.get(each.parent_id or "")} for each in listed]
        print_json({"schema_version": 1, "agents": rows})
    elif not listed:
        click.echo("There are no agents. Add one with `agentcode-usage agent add`.")
    else:
        shown = distinct_names(names)
        headings = ["Agent", "Parent", "Harness", "State", "Domains", "Limits", "Links"]
        sessions = {link.session for each in listed for link in each.links if link.session}
        sessions |= {claim.session for each in listed for claim in each.claims}
        short = host.short_ids(sessions) if sessions else {}
        rows_shown = (
            [shown[each.id], shown.get(each.parent_id or "", ""), *_cells(host, each, short)] for each in listed
        )
        print_table(headings, rows_shown)


def _cells(host: Host, agent: Agent, short: dict[str, str]) -> list[str]:
    claimed = dict.fromkeys(short[claim.session] for claim in agent.claims)
    links = [*(_place(host, link, short) for link in agent.links), *claimed]
    lists = (agent.domains, _limits(agent), ["in process", *links] if agent.in_process else links)
    return [agent.harness, agent.state, *(", ".join(items) for items in lists)]


def complete_session_id(
    host: Host, options: dict[str, Any], harness: str | None = None, *, says_id: bool = True
) -> SessionToLink | None:
    """Put the whole id of `--session` into the options, and take `--not-begun` out of them."""
    begun = False if options.pop("not_begun") else None
    if options["session"] is None:
        if begun is False:
            raise click.UsageError("--not-begun is about a session, so give --session with it")
        return None
    harness = options.get("harness") or harness
    try:
        scan(host)
        found = host.session_to_link(
            options["session"], harness=harness, machine=options["machine"], begun=begun, scan=False
        )
    except StoreError as error:  # links are kept apart from the ledger
        click.echo(printable(f"The session's id is taken as it is, since it cannot be checked: {error}"), err=True)
        return None
    if says_id and found.id != options["session"].strip():
        click.echo(printable(f"The session's whole id is {found.id}."), err=True)
    options["session"] = found.id
    return found


def _warn_if_unread(host: Host, harness: str, whose: str) -> None:
    if harness not in host.access.domains.harnesses():
        click.echo(f"No plugin reads a harness named {harness}, so {whose} spending cannot be seen.", err=True)


def _print_notes(session: SessionToLink | None, reference: str) -> None:
    if not session:
        return
    notes = list(session.notes(reference))
    if session.is_assumed:
        words = ["agentcode-usage", "agent", "unlink", reference.partition("#")[0], "--session", session.id]
        notes.append(f"If the id is wrong, the owner takes the link back with `{shlex.join(words)}`.")
    for note in notes:
        click.echo(printable(note), err=True)


def _limits(agent: Agent) -> list[str]:
    limits = [
        agent.uses_left is not None and f"{agent.uses_left:,} left",
        agent.budget_usd is not None and dollars(agent.budget_usd),
        agent.expires_at and f"until {agent.expires_at.astimezone():%Y-%m-%d %H:%M}",
    ]
    return [limit for limit in limits if limit]


def _place(host: Host, link: Link, short: dict[str, str]) -> str:
    session = link.session and short[link.session]
    if link.machine not in (None, host.machine):
        return f"{session or link.directory or 'nothing'} on {link.machine}"
    return session or short_path(str(link.directory or "nothing"), host.environment.home)


@agent.command()
@click.argument("name")
@click.option("--session", metavar="ID", help="A session's id or its start. It need not exist yet.")
@_not_begun_option
@click.option("--harness", help="The session's harness, if it is not the agent's.")
@click.option("--dir", "directory", metavar="PATH", help="The work in this directory while the agent lives.")
@_machine_option
@click.option("--nothing", is_flag=True, help="Declare that it spends nothing that is not linked.")
@pass_host
def link(host: Host, name: str, **options: Any) -> None:
    """Count a session or a directory as an agent's spending."""
    check_directory(host, options)
    agents = acting_agents(host)
    linked = agents.get(name)
    session = complete_session_id(host, options, linked.harness, says_id=False)
    made = agents.link(linked.reference, **options)
    if options["nothing"]:
        click.echo(f"Noted that {name} spends nothing that is not linked.")
    else:
        machine = f" on {made.machine}" if options["machine"] else ""
        click.echo(printable(f"Linked {name} to {made.session or made.directory}{machine}."))
    if options["harness"]:
        _warn_if_unread(host, made.harness, "that")
    _print_notes(session, linked.reference)


@agent.command()
@click.argument("name")
@click.option("--session", metavar="ID", help="The linked session's id or its start.")
@click.option("--dir", "directory", metavar="PATH", help="The linked directory.")
@click.option("--nothing", is_flag=True, help="Take back `agent link --nothing`.")
@pass_host
def unlink(host: Host, name: str, **options: Any) -> None:
    """Remove a link, as if it had never been made."""
    require_owner(host)
    removed = host.access.agents.unlink(name, **options)
    click.echo(printable(f"Removed the link of {name} to {removed[0].target}."))


@agent.command("set")
@click.argument("name")
@click.option("--budget", "budget_usd", metavar="USD", callback=_amount, help="The whole budget, spending included.")
@click.option("--max-uses", metavar="N", help="The whole number of calls, spent ones included.")
@click.option("--expires", metavar="SPAN", help="How long it lives from now, such as 2h.")
@json_option
@pass_host
def set_(host: Host, name: str, as_json: bool, **options: str | None) -> None:
    """Change a live agent's limits. The value `none` removes one."""
    context = click.get_current_context()
    parameters = {parameter.name: parameter for parameter in context.command.params}
    parsers: dict[str, Callable[[str], Any]] = {
        "budget_usd": str,
        "max_uses": lambda text: click.IntRange(1)(text, parameters["max_uses"], context),
        "expires": lambda text: _span(context, parameters["expires"], text),
    }
    limits: Any = {
        key: None if text.lower() == "none" else parsers[key](text) for key, text in options.items() if text is not None
    }
    if not limits:
        raise click.UsageError("give --budget, --max-uses or --expires")
    changed = acting_agents(host).set(name, **limits)
    if as_json:
        print_json({"schema_version": 1, "agent": changed.to_dict()})
    else:
        above = " Any budget above it binds as well." if changed.parent_id else ""
        click.echo(f"The limits of {changed.name} are now: {', '.join(_limits(changed)) or 'none'}.{above}")


@agent.command()
@click.argument("name")
@pass_host
def revoke(host: Host, name: str) -> None:
    """End an agent and all its descendants."""
    acting_agents(host).revoke(name)
    click.echo(f"Revoked {name} and its descendants.")


@agent.command()
@click.argument("name")
@click.argument("domain", required=False)
@click.argument("state", type=click.Choice(list(SWITCH)), required=False)
@json_option
@pass_host
def choose(host: Host, name: str, domain: str | None, state: str | None, as_json: bool) -> None:
    """Show or change the domains chosen for a name.

    A choice overrides the harness's default from the next time that name is added without --domains.
    """
    require_owner(host)
    if "#" in name:
        name = host.access.agents.get(name).name
    if domain is not None:
        if state is None:
            raise click.UsageError("say on, off or default after the domain")
        host.access.domains.set_choice(domain, name, SWITCH[state])
    choices = host.access.domains.choices(name)
    if as_json:
        print_json({"schema_version": 1, "name": name, "choices": choices})
    else:
        chosen = ", ".join(f"{id} {'on' if on else 'off'}" for id, on in choices.items())
        click.echo(printable(f"When it is next added, {name} gets the defaults{chosen and f', with {chosen}'}."))
