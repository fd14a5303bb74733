"""`agent`: add, list, link and revoke agents."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from agentcode_usage.base.text import dollars, printable, short_path
from agentcode_usage.base.times import parse_span
from agentcode_usage.cli.agent_config import BUDGET_HOOKS, MCP_CONFIGS, budget_hook, check_has_template, mcp_config
from agentcode_usage.cli.common import (
    SWITCH,
    acting_agents,
    comma_list,
    json_option,
    pass_host,
    print_json,
    require_owner,
)
from agentcode_usage.cli.terminal import print_table

if TYPE_CHECKING:
    from agentcode_usage import Agent, Host


def _span(_context: click.Context, _parameter: click.Parameter, text: str | None) -> timedelta | None:
    span = None if text is None else parse_span(text)
    if text is not None and span is None:
        raise click.BadParameter("give a span such as 90m, 2h or 7d")
    return span


@click.group()
def agent() -> None:
    """Add, list, link and revoke agents.

    Under AGENTCODE_TOKEN, `add` spawns a child of that agent, and the other commands reach only its descendants.
    """


@agent.command()
@click.argument("name")
@click.option("--harness", required=True, help="The program that the agent runs in.")
@click.option("--parent", metavar="NAME", help="Add it as this agent's child.")
@click.option("--domains", metavar="A,B", callback=comma_list, help="All it asks for. Without this, the defaults.")
@click.option("--confirm", metavar="DOMAIN", multiple=True, help="Confirm a domain that needs it, for this agent.")
@click.option("--max-uses", type=click.IntRange(1), help="Calls allowed to it and its descendants together.")
@click.option("--expires", metavar="SPAN", callback=_span, help="How long it lives, such as 2h.")
@click.option("--budget", "budget_usd", metavar="USD", help="What it and its descendants may spend.")
@click.option("--depth", type=click.IntRange(0), help="Generations of descendants allowed; 0 is no children.")
@click.option("--dir", "directory", metavar="PATH", help="Count the sessions begun here as its spending.")
@click.option("--mcp-config", "wants_config", is_flag=True, help="Print the harness's MCP configuration.")
@click.option("--budget-hook", "wants_hook", is_flag=True, help="Print the hook that stops it at its budget.")
@json_option
@pass_host
def add(
    host: Host, name: str, harness: str, wants_config: bool, wants_hook: bool, as_json: bool, **options: Any
) -> None:
    """Add an agent and print its token, which is shown only now."""
    if wants_config:
        check_has_template(MCP_CONFIGS, "MCP configuration", harness)
    if wants_hook:
        check_has_template(BUDGET_HOOKS, "budget hook", harness)
    if options["budget_usd"]:
        options["budget_usd"] = options["budget_usd"].removeprefix("$")
    log_variables = host.history.variables if wants_config else []  # first, since a failure later would lose the token
    new = acting_agents(host).add(name, harness=harness, **options)
    config = {}
    if wants_config:
        config["mcp_config"] = mcp_config(host.environment, harness, new.token, log_variables)
    if wants_hook:  # the hook holds the id too, since a name can be used again
        config["budget_hook"] = budget_hook(host.environment, harness, f"{name}#{new.caller.id}")
    if as_json:
        print_json(new.to_dict() | config)
        return
    click.echo(f"Added {name} with {', '.join(new.granted) or 'no domains'}.", err=True)
    for dropped in new.dropped:
        click.echo(f"Dropped {dropped.domain}: {dropped.why}.", err=True)
    if harness not in host.access.domains.harnesses():
        click.echo(f"No plugin reads a harness named {harness}, so this agent's spending cannot be seen.", err=True)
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
    names = {each.id: each.name for each in (*listed, agents.holder) if each}
    if as_json:
        rows = [each.to_dict() | {"parent": names.get(each.parent_id)} for each in listed]
        print_json({"schema_version": 1, "agents": rows})
    elif not listed:
        click.echo("There are no agents. Add one with `agentcode-usage agent add`.")
    else:
        headings = ["Agent", "Parent", "Harness", "State", "Domains", "Limits", "Links"]
        print_table(headings, ([each.name, names.get(each.parent_id, ""), *_cells(host, each)] for each in listed))


def _cells(host: Host, agent: Agent) -> list[str]:
    limits = [
        agent.uses_left is not None and f"{agent.uses_left:,} left",
        agent.budget_usd is not None and dollars(agent.budget_usd),
        agent.expires_at and f"until {agent.expires_at.astimezone():%Y-%m-%d %H:%M}",
    ]
    links = [link.session or short_path(str(link.directory), host.environment.home) for link in agent.links]
    lists = (agent.domains, [limit for limit in limits if limit], links)
    return [agent.harness, agent.state, *(", ".join(items) for items in lists)]


@agent.command()
@click.argument("name")
@click.option("--session", metavar="ID", help="The harness's id for a session, which need not exist yet.")
@click.option("--dir", "directory", metavar="PATH", help="The sessions begun here while the agent lives.")
@pass_host
def link(host: Host, name: str, session: str | None, directory: str | None) -> None:
    """Count a session, or a directory's sessions, as an agent's spending."""
    made = acting_agents(host).link(name, session=session, directory=directory)
    click.echo(printable(f"Linked {name} to {made.session or made.directory}."))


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
