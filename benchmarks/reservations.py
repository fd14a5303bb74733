"""A seeded race on budgets: turns that stay within their reservations exceed none, and no cent is lost.

Each run asks for several times a new tree's budget, over threads or processes (some killed). On a server, each process
is a machine with a ledger of its own. Amounts are in cents.
"""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

from agentcode_usage import Environment, Host, RefusedError, Request
from benchmarks.processes import race_processes

THREADS = 8
LARGEST_RESERVATION = 5
CENT = Decimal("0.01")


def hesitant_clock():
    """It pauses a thread between the steps of an admission, so that whole turns of others fit in between."""
    if threading.current_thread() is not threading.main_thread() and random.random() < 0.2:
        time.sleep(random.uniform(0, 0.03))
    return datetime.now(UTC)


class Machine:
    """A host whose turns are noted in a journal, a file, which survives the death of the process."""

    def __init__(self, folder, store, name):
        home = folder / (name if store else "only")
        config = Environment(home, {}).config_file
        if not config.exists():
            config.parent.mkdir(parents=True)
            config.write_text(f'machine = "{name}"\n')
        self.host = Host(home=home, store=store, entry_points=False, clock=hesitant_clock)
        self.journal = os.open(folder / "turns", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(self, what, caller, cents=1):
        os.write(self.journal, f"{what} {caller.name} {cents}\n".encode())

    def take_turn(self, key, caller, reserved, costs, seconds=0):
        """Whether the turn was admitted."""
        try:
            with self.host.access.gate.enter(caller, "turn", reserve_usd=reserved * CENT) as turn:
                self.note("admitted", caller)
                time.sleep(seconds)
                for index, cents in enumerate(costs):
                    request = Request((key, index), self.host.environment.now(), "any", 10, 1, cost_usd=cents / 100)
                    self.note("billed", caller, cents)
                    turn.record(request)
                    self.note("recorded", caller, cents)
                    if index:
                        turn.record(request)  # a repeat must neither count nor free a part of the reservation
        except RefusedError as refusal:
            if refusal.reason not in ("budget_spent", "budget_reserved"):
                raise
            self.note("refused", caller)
            return False
        return True

    def race(self, turns):
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda turn: self.take_turn(*turn), turns))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.host.close()
        os.close(self.journal)


def in_child(folder, store, name, turns, start):
    with Machine(folder, store, name) as machine:
        machine.host.verdict(turns[0][1])
        start.wait()
        machine.race(turns)


def plant_tree(host, dice, seed, most_cents):
    """A root, two children and two grandchildren. A name begins with the names of those above it."""
    callers = []
    for path in ["r", "r0", "r1", "r00", "r10"]:
        parent = f"{seed}{path[:-1]}" if path[:-1] else None
        cents = dice.randint(most_cents // 2, most_cents) // len(path) if not parent or dice.random() < 0.6 else None
        options = {"parent": parent, "budget_usd": cents and cents * CENT, "in_process": True}
        callers.append(host.access.agents.add(f"{seed}{path}", harness="any", **options).caller)
    return callers


def plan_turns(dice, callers, count):
    for key in range(count):
        reserved = dice.randint(1, LARGEST_RESERVATION)
        spent = reserved if dice.random() < 0.7 else dice.randint(0, reserved)
        first = dice.randint(0, spent)
        yield key, dice.choice(callers), reserved, list(filter(None, [first, spent - first])), dice.uniform(0, 0.02)


def noted(folder, under):
    """The journal's sums for an agent and its descendants."""
    sums = Counter()
    for line in (folder / "turns").read_text().splitlines():
        what, name, cents = line.split()
        sums[what] += int(cents) * name.startswith(under.name)
    return sums


def run(folder, seed, server=None, most_cents=60):
    (folder / "turns").unlink(missing_ok=True)
    dice, store = random.Random(seed), server and server.address
    way = ["threads", "threads", "processes", "killed"][seed % 4]
    with Machine(folder, store, "owner") as owner:
        callers = root, *_ = plant_tree(owner.host, dice, seed, most_cents)
        turns = list(plan_turns(dice, callers, most_cents * 3 // 2))

        def until_a_turn_runs():
            deadline = time.monotonic() + 10
            while not (folder / "turns").stat().st_size and time.monotonic() < deadline:
                time.sleep(0.001)
            time.sleep(dice.uniform(0, 0.05))

        if way == "threads":
            owner.race(turns)
        else:
            halves = [(folder, store, f"machine-{half}", turns[half::2]) for half in (0, 1)]
            race_processes(in_child, halves, until_a_turn_runs, kill_first=way == "killed")
        raced = noted(folder, root)

        # What is left can still be spent, to the last cent, unless a killed process holds it.
        key = len(turns)
        for cents in (20, 5, 1):
            while owner.take_turn(key := key + 1, root, cents, [cents]):
                assert key < len(turns) + most_cents, f"seed {seed} over {way}: the budget has no end"
        verdict = owner.host.verdict(root)
        assert verdict.spent_usd + verdict.reserved_usd >= verdict.budget_usd, f"seed {seed} over {way}: {verdict}"
        assert way == "killed" or not verdict.reserved_usd, f"seed {seed} over {way}: {verdict}"

        for account in owner.host.spending(under=root.id):
            sums, spent = noted(folder, account.agent), (account.subtree.cost_usd or Decimal(0)) / CENT
            state = f"seed {seed} over {way}: {account.agent.name} has {spent:f} cents stored and {sums} noted"
            assert sums["recorded"] <= spent <= sums["billed"], state
            assert account.agent.budget_usd is None or sums["billed"] * CENT <= account.agent.budget_usd, state
    return Counter({way: 1, "admitted": raced["admitted"], "refused": raced["refused"]})


def wait_for_lapse(folder, server=None):
    """What the killed processes of earlier runs had reserved is free again within the lease's 30 seconds."""
    with Machine(folder, server and server.address, "owner") as owner:
        deadline = time.monotonic() + 35
        while held := owner.host.access.reservations.held():
            assert time.monotonic() < deadline, f"these reservations did not lapse: {held}"
            time.sleep(0.5)
