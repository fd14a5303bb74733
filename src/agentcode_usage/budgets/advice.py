"""What the owner is told of each refusal: the agent, file or model, and the command that clears it."""

import re
import shlex
from decimal import ROUND_UP, Decimal

from agentcode_usage.access.refusals import Advice
from agentcode_usage.base.text import counted, dollars, printable
from agentcode_usage.budgets.agents import Member
from agentcode_usage.budgets.index.notes import Note
from agentcode_usage.history.gaps import Gap


def budget_spent(holder: Member, limit: Decimal, spent: Decimal, held: Decimal) -> Advice:
    facts = f"{holder.name} has spent {dollars(spent)} of its {dollars(limit)}"
    if spent > limit:
        facts += f", which is {dollars(spent - limit)} over"
    if held:
        facts += f", and {dollars(held)} is held for requests of unknown cost"
    return _raise_budget(f"{facts}. To raise the budget", holder, spent + held + (limit or 1))


def budget_reserved(holder: Member, left: Decimal, reserved: Decimal, wanted: Decimal) -> Advice:
    facts = [f"The budget of {holder.name} has {dollars(left)} left"]
    facts += [f"turns under way have reserved {dollars(reserved)}"] if reserved else []
    facts += [f"this turn would reserve {dollars(wanted)}"] if wanted else []
    what = "To raise the budget" if wanted > left else "Wait until a turn ends or, to raise the budget"
    return _raise_budget(f"{', and '.join(facts)}. {what}", holder, (holder.budget_usd or 0) + reserved + wanted)


def no_uses_left(name: str, reference: str, max_uses: int) -> Advice:
    facts = f"{name} has made its {counted(max_uses, 'use')}. To allow more"
    return _advice(facts, "agent", "set", reference, "--max-uses", str(2 * max_uses))


def ended(name: str, state: str) -> Advice:
    return Advice(
        f"{name} has ended ({state}), and nothing revives it. Add a new agent with `{_command('agent', 'add')}`."
    )


def unlinked(agent: Member) -> Advice:
    facts = (
        f"{agent.name} is linked to no session or directory, so what it spends would not be seen. "
        "If it works in this directory"
    )
    return _advice(facts, "agent", "link", agent.reference, "--dir", ".", then="Otherwise give `--session ID`.")


def suspected(agent: Member, note: Note) -> Advice:
    facts = (
        f"{agent.name} is linked to nothing, and while it was live the {note.harness} session {note.subject} "
        "made requests that are nobody's. If they are its own"
    )
    otherwise = f"If it spends nothing, run `{_command('agent', 'link', agent.reference, '--nothing')}`."
    return _advice(facts, "agent", "link", agent.reference, "--session", note.subject, then=otherwise)


def disputed(owner: Member, holder: Member, note: Note) -> Advice:
    facts = (
        f"The {note.harness} session {note.subject} counts for {owner.name}, but may be the work of an agent under "
        f"the budget of {holder.name}. To leave it with {owner.name}"
    )
    harness = ("--harness", note.harness) if note.harness != owner.harness else ()
    otherwise = "Otherwise link it to the agent that ran it."
    return _advice(facts, "agent", "link", owner.reference, "--session", note.subject, *harness, then=otherwise)


def unpriced(agent: Member, note: Note) -> Advice:
    facts = f"{agent.name} used {note.subject}, which has no price. With its rates per million tokens in place of USD"
    options = [word for rate in note.rates.split() for word in (f"--{rate.replace('_', '-')}", "USD")]
    otherwise = f"`{_command('prices', 'update')}` may find a price too."
    return _advice(facts, "prices", "set", note.subject, *options, then=otherwise)


def unread(gap: Gap) -> Advice:
    text = f"Not read: {str(gap).removesuffix('.')}. {gap.remedy}"
    return Advice(printable(text), _command("gaps", "accept", gap.id))


def switched_off(agent: Member, harness: str, *, is_locked: bool) -> Advice:
    facts = f"{agent.name} uses {harness}, whose plugin is switched off"
    if is_locked:
        return Advice(f"{facts} in config.toml. Switch it on there.")
    return _advice(f"{facts}. To switch it on", "plugins", "--enable", harness)


def no_plugin(agent: Member) -> Advice:
    facts = (
        f"No plugin reads the logs of {agent.harness}, the harness of {agent.name}. "
        "Install one or, if it spends nothing that would be missed"
    )
    return _advice(facts, "agent", "link", agent.reference, "--nothing")


def _raise_budget(facts: str, holder: Member, usd: Decimal) -> Advice:
    return _advice(facts, "agent", "set", holder.reference, "--budget", f"{usd.quantize(Decimal('0.01'), ROUND_UP)}")


def _advice(condition: str, *arguments: str, then: str = "") -> Advice:
    command = _command(*arguments)
    return Advice(printable(f"{condition}, run `{command}`. {then}".rstrip()), command)


def _command(*arguments: str) -> str:
    return " ".join(["agentcode-usage", *map(_quoted, arguments)])


def _quoted(word: str) -> str:
    """A shell takes `#` for a comment only at the start of a word, so `NAME#ID` needs no quotes."""
    return word if re.fullmatch(r"[\w.-]+#\w+", word, re.ASCII) else shlex.quote(word)
