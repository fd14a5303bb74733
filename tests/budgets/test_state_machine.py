"""Random histories of agents, logs and turns, beside a plain model.

`PYTEST_BUDGET_HISTORIES=2000` runs that many new ones in place of the seeded few.
"""

import math
import os
import shlex
import shutil
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from operator import call
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import Phase, event, settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from agentcode_usage import Host, InputError, RefusedError, Request
from agentcode_usage.cli import cli
from tests.budgets import plain_model as plain
from tests.history.logs import compact

SESSIONS = {"one": "shop", "two": "shop/api", "three": "blog", "four": "notes"}
UNIT = Decimal("0.3")  # what 10,000 tokens of input and 18,000 of output cost

picks = st.integers(0, 11)
sessions = st.integers(0, len(SESSIONS) - 1)
directories = st.sampled_from(["shop", "shop/api", "blog"])
amounts = st.integers(1, 3)
budgets = st.sampled_from([2, 4, 12, None])
ways = st.sampled_from(["shop", "in process", "shop/api", "launched", "blog", "unlinked"])


def pick(items, number):
    return items[-1 - number % len(items)]


def has_live_agent(machine):
    return machine.live


class Budgets(RuleBasedStateMachine):
    """The host stays open, and the owner's commands run in hosts of their own."""

    def __init__(self):
        super().__init__()
        self.home = Path.home()
        shutil.rmtree(self.home)
        for directory in (*SESSIONS.values(), ".claude/projects/work"):
            (self.home / directory).mkdir(parents=True)
        os.chdir(self.home / "blog")
        self.host = Host()
        self.agents = self.host.access.agents
        self.model = plain.Model([plain.Session(id, self.home / folder) for id, folder in SESSIONS.items()])
        self.callers, self.turns, self.spent_before = {}, {}, {}
        self.moments = count()

    def teardown(self):
        for _, stack in self.turns.values():
            stack.close()
        self.host.close()

    @property
    def live(self):
        return [agent for agent in self.model.agents if agent.is_live]

    def next_moment(self):
        time.sleep(0.002)  # logs count in milliseconds, so no two events may share one
        return next(self.moments)

    def command(self, *words):
        result = CliRunner().invoke(cli, words, catch_exceptions=False)
        assert result.exit_code == 0, (words, result.output)
        return result.stdout

    def append(self, session, data):
        with (self.home / f".claude/projects/work/{session.id}.jsonl").open("ab") as log:
            log.write(data)

    def answer(self, session, moment, amount):
        while (now := datetime.now(UTC)).microsecond < 1000:  # that would read as a time in whole seconds
            time.sleep(0.001)
        usage = {"input_tokens": 10_000 * amount, "output_tokens": 18_000 * amount}
        message = {"id": f"msg_01{moment:022}", "role": "assistant", "model": "claude-sonnet-4-5", "content": []}
        line = {"parentUuid": "p", "message": message | {"stop_reason": "end_turn", "usage": usage}}
        line |= {"type": "assistant", "uuid": f"u{moment}", "timestamp": now.isoformat(timespec="milliseconds")}
        return compact(line | {"cwd": str(session.directory), "sessionId": session.id})

    @initialize(first=ways, others=st.lists(st.tuples(st.none() | picks, budgets, ways), min_size=1, max_size=2))
    def begin(self, first, others):
        self.resume(0, 1)
        self.add(None, 6, first)
        for other in others:
            self.add(*other)

    @precondition(lambda self: len(self.model.agents) < 6)
    @rule(parent=st.none() | picks, budget=budgets, way=ways)
    def add(self, parent, budget, way):
        """A name is used again as soon as it is free."""
        parent = pick(self.live, parent) if self.live and parent is not None else None
        taken = {self.callers[agent].name for agent in self.live}
        name = next(name for name in "abcdefg" if name not in taken)
        directory = self.home / way if way in SESSIONS.values() else None
        budget, moment = budget and budget * UNIT, self.next_moment()
        options = {"in_process": way == "in process", "launched": way == "launched", "directory": directory}
        try:
            new = self.agents.add(
                name, harness="claude", parent=parent and parent.reference, budget_usd=budget, **options
            )
        except RefusedError as refusal:
            assert (refusal.reason, self.may_be_spent(parent)) == ("budget_spent", True)  # noqa: PT017
            return
        agent = plain.Agent(new.reference, parent, budget, way, moment)
        self.model.agents.append(agent)
        self.callers[agent] = new.caller
        if directory:
            self.model.link_directory(agent, directory)

    @rule(agent=picks, directory=directories)
    def link_directory(self, agent, directory):
        agent, directory = pick(self.model.agents, agent), self.home / directory
        if (directory, agent) not in self.model.directory_links:
            self.next_moment()
            self.agents.link(agent.reference, directory=directory)
            self.model.link_directory(agent, directory)
            self.spent_before.clear()  # the owner may move spending from one agent to another

    @rule(agent=picks, session=sessions)
    def link_session(self, agent, session):
        agent, session = pick(self.model.agents, agent), self.model.sessions[session]
        self.next_moment()
        self.agents.link(agent.reference, session=session.id)
        session.linked_to = agent
        self.spent_before.clear()

    @precondition(has_live_agent)
    @rule(agent=picks, session=sessions, amount=st.none() | amounts)
    def claim(self, agent, session, amount):
        claimant, claimed = pick(self.live, agent), self.model.sessions[session]
        is_repeat = any(claim.agent is claimant and claim.until == math.inf for claim in claimed.claims)
        linked = claimed.linked_to
        if linked and not is_repeat and not all(each in linked.line for each in claimant.budget_holders):
            with pytest.raises(InputError, match="linked to another agent"):
                self.agents.claim(claimant.reference, claimed.id)
            return
        self.model.claim(claimant, claimed, self.next_moment())
        self.agents.claim(claimant.reference, claimed.id)
        if amount:
            self.resume(session, amount)

    @rule(agent=picks)
    def end_claims(self, agent):
        agent = pick(self.model.agents, agent)
        self.model.end_claims(agent, self.next_moment())
        self.agents.end_claims(agent.reference)

    @rule(session=sessions, amount=amounts)
    def resume(self, session, amount):
        """Somebody works in a session, which is new the first time."""
        session, moment = self.model.sessions[session], self.next_moment()
        self.append(session, self.answer(session, moment, amount))
        session.requests.append((moment, amount * UNIT))

    @rule(agent=picks, key=st.sampled_from("xyz"), in_turn=st.booleans())
    def record(self, agent, key, in_turn):
        """Keys repeat, within an agent and among agents."""
        reservation = pick(list(self.turns), agent) if in_turn and self.turns else None
        agent = reservation.agent if reservation else pick(self.model.agents, agent)
        self.next_moment()
        amount = "xyz".index(key) + 1
        request = Request(key, datetime.now(UTC), "claude-sonnet-4-5", 10_000 * amount, 18_000 * amount)
        added = 0 if key in agent.recorded else amount * UNIT
        agent.recorded[key] = amount * UNIT
        if reservation:
            self.turns[reservation][0].record(request)
            reservation.left = max(0, reservation.left - added)
        else:
            assert self.host.record(self.callers[agent], request) == added

    @precondition(has_live_agent)
    @rule(agent=picks, amount=amounts, insists=st.booleans())
    def reserve(self, agent, amount, insists):
        agent, wanted, stack = pick(self.live, agent), amount * UNIT, ExitStack()

        def enter():
            is_ok = self.host.verdict(agent.reference).ok
            is_due = is_ok and wanted <= self.model.room(agent, with_reservations=True)
            try:
                turn = stack.enter_context(self.host.access.gate.enter(self.callers[agent], "turn", reserve_usd=wanted))
            except RefusedError as refusal:
                assert not is_due or self.may_hold_unknown_requests(agent)
                return refusal
            assert is_due
            self.model.reservations.append(reservation := plain.Reservation(agent, wanted))
            self.turns[reservation] = turn, stack
            return None

        (self.clear if insists else call)(enter)

    @precondition(lambda self: self.turns)
    @rule(turn=picks)
    def end_turn(self, turn):
        reservation = pick(list(self.turns), turn)
        self.turns.pop(reservation)[1].close()
        self.model.reservations.remove(reservation)

    @precondition(has_live_agent)
    @rule(agent=picks)
    def revoke(self, agent):
        agent = pick(self.live, agent)
        agent.ended = self.next_moment()
        self.agents.revoke(agent.reference)

    @rule(session=sessions, is_block=st.booleans())
    def damage(self, session, is_block):
        """The damage lies between two answers, as it does when a harness goes on after a crash."""
        damaged = self.model.sessions[session]
        self.resume(session, 1)
        moment = self.next_moment()
        self.append(damaged, (bytes(4096) if is_block else self.answer(damaged, moment, 1)[:-150]) + b"\n")
        if is_block:
            damaged.damaged_blocks.append(moment)
        else:
            damaged.torn_lines += 1
        self.resume(session, 1)

    @precondition(lambda self: any(session.damaged_blocks for session in self.model.sessions))
    @rule(gap=picks)
    def accept(self, gap):
        self.follow(["gaps", "accept", pick(self.host.history.gaps(), gap).id])

    @precondition(has_live_agent)
    @rule()
    def clear_refusals(self):
        for agent in self.live:
            self.clear(lambda agent=agent: self.host.verdict(agent.reference).refusal)

    def clear(self, ask):
        """Each refusal goes with the command that it names, and a few commands end them all."""
        followed = []
        while refusal := ask():
            event(f"cleared {refusal.reason}")
            assert refusal.command, refusal.advice
            assert refusal.command in refusal.advice
            cause = refusal.reason, refusal.command.partition(" --budget")[0]
            assert [cause] != followed[-1:], (followed, refusal.advice)
            assert len(followed) < 20, followed
            followed.append(cause)
            self.follow(shlex.split(refusal.command)[1:])

    def follow(self, words):
        """Run one of the owner's commands, and give it the same effect on the model."""
        self.next_moment()
        gaps = {gap.id: gap for gap in self.host.history.gaps()} if words[0] == "gaps" else {}
        self.command(*words)
        match words:
            case ["agent", "set", name, "--budget", budget]:
                self.named(name).budget = Decimal(budget)
            case ["agent", "link", name, "--session", id, *_]:
                next(session for session in self.model.sessions if session.id == id).linked_to = self.named(name)
                self.spent_before.clear()
            case ["agent", "link", name, "--dir", "."]:
                self.model.link_directory(self.named(name), Path.cwd())
                self.spent_before.clear()
            case ["gaps", "accept", id]:
                for session in self.model.sessions:
                    if session.id in gaps[id].sessions:
                        session.damaged_blocks.clear()
            case _:
                pytest.fail(f"the model does not know the command {words}")

    def named(self, reference):
        [agent] = [agent for agent in self.model.agents if agent.reference.startswith(reference)]
        return agent

    def sessions_near(self, agent):
        return [session for holder in agent.budget_holders for session in self.model.sessions_near(holder)]

    def may_hold_unknown_requests(self, agent):
        return any(session.torn_lines for session in self.sessions_near(agent))

    def may_be_spent(self, agent):
        return self.model.room(agent, with_reservations=False) <= 0 or self.may_hold_unknown_requests(agent)

    @invariant()
    def agrees_with_the_model(self):
        self.each_request_is_charged_once_and_spending_never_shrinks()
        self.a_turn_is_refused_for_a_true_reason_only()

    def each_request_is_charged_once_and_spending_never_shrinks(self):
        accounts = {account.agent.reference: account for account in self.host.spending()}
        for agent in self.model.agents:
            account = accounts[agent.reference]
            assert (account.own.requests, account.own.cost_usd or 0) == self.model.own(agent), agent
            spent = account.subtree.cost_usd or 0
            assert spent == self.model.spent(agent), agent
            assert spent >= self.spent_before.get(agent, 0), agent
            self.spent_before[agent] = spent
        report = self.host.report("agent", scan=False)
        payers = [payer for payer in (*self.model.agents, None) if self.model.own(payer)[0]]
        rows = [(row.requests, row.cost_usd) for row in report.rows if row.requests]
        assert sorted(rows) == sorted(map(self.model.own, payers))
        assert report.totals.requests == len(list(self.model.charges()))

    def a_turn_is_refused_for_a_true_reason_only(self):
        for agent in self.model.agents:
            verdict = self.host.verdict(agent.reference, scan=False)
            if not agent.is_live:
                assert not verdict.ok
                continue
            event(f"verdict {verdict.reason}")
            room = self.model.room(agent, with_reservations=True)
            holders, near = agent.budget_holders, self.sessions_near(agent)
            tree = [each for each in self.model.agents if any(holder in each.line for holder in holders)]
            is_true = {
                None: room > 0 and not any(self.model.has_lost_block(holder) for holder in holders),
                "budget_spent": self.may_be_spent(agent),
                "budget_reserved": self.turns and (room <= 0 or self.may_hold_unknown_requests(agent)),
                "spending_unlinked": not all(map(self.model.is_seen, tree)),
                "spending_disputed": any(session.requests and not session.linked_to for session in near),
                "spending_unknown": any(session.damaged_blocks for session in near)
                or not all(map(self.model.is_seen, tree)),
            }
            assert is_true[verdict.reason], f"{verdict}, where the model leaves {room}"


def test_each_request_is_charged_once_and_every_refusal_has_a_remedy(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # so that the working directory is put back
    histories = os.environ.get("PYTEST_BUDGET_HISTORIES")
    few = {"max_examples": 10, "stateful_step_count": 20}
    many = histories and {"max_examples": int(histories), "stateful_step_count": 30, "derandomize": False}
    # Shrinking a failure would take minutes, and a history is short enough to read.
    run_state_machine_as_test(Budgets, settings=settings(**(many or few), phases=[Phase.generate]))
