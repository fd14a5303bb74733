import threading
import time
from contextlib import nullcontext, suppress
from datetime import datetime

import pytest

from agentcode_usage import MemoryAudit, MemoryStore
from agentcode_usage.testing import ContractError, check_sink, check_store


class NaiveClock(MemoryStore):
    def now(self):
        return datetime.now()


class LosesBudgets(MemoryStore):
    def add(self, agent, grant, *rest):
        return super().add(agent, grant.model_copy(update={"budget_usd": None}), *rest)


class IgnoresCase(MemoryStore):
    def agents(self, name=None):
        return [agent for agent in super().agents() if name is None or name.lower() == agent.name.lower()]


class IgnoresNamesakes(MemoryStore):
    def add(self, agent, grant, token_hash, namesakes):
        return super().add(agent, grant, token_hash, len(self.agents(agent.name)))


class NewestLinkFirst(MemoryStore):
    def links(self):
        return super().links()[::-1]


class OffByOne(MemoryStore):
    def spend(self, decision_id, limits):
        return super().spend(decision_id, {id: limit + 1 for id, limit in limits.items()})


class ChargesSome(MemoryStore):
    def spend(self, decision_id, limits):
        return all(MemoryStore.spend(self, decision_id, {id: limit}) for id, limit in limits.items())


class ReleasesTwice(MemoryStore):
    def release(self, decision_id):
        self._used.subtract(self._charges.get(decision_id, []))


class RevokesNothing(MemoryStore):
    def revoke(self, agent_id):
        pass


class RevokesAll(MemoryStore):
    def revoke(self, agent_id):
        for agent in self.agents():
            super().revoke(agent.id)


class SpendsUnlocked(MemoryStore):
    def spend(self, decision_id, limits):
        has_room = all(self.used(id) < limit for id, limit in limits.items())
        time.sleep(0.05 if threading.current_thread() is not threading.main_thread() else 0)
        return has_room and super().spend(decision_id, dict.fromkeys(limits, 99))


class AddsUnlocked(MemoryStore):
    def add(self, *arguments):
        self._lock = nullcontext()
        return super().add(*arguments)

    def agents(self, name=None):
        found = super().agents(name)
        time.sleep(0.05 if name == "rival" else 0)
        return found


class OneThreadOnly(MemoryStore):
    def spend(self, *arguments):
        assert threading.current_thread() is threading.main_thread()
        return super().spend(*arguments)


@pytest.mark.parametrize(
    ("store", "message"),
    [
        (object, "lacks add, agents, all_grants, grant"),
        (NaiveClock, "no time zone"),
        (LosesBudgets, "`grant` gave.*budget_usd=None.*Fix: Keep every field"),
        (IgnoresCase, "For 'Zoë', `add`.*that very name"),
        (IgnoresNamesakes, "too few `namesakes`"),
        (NewestLinkFirst, "`links` gave.*oldest first"),
        (OffByOne, "under a limit of 2"),
        (ChargesSome, "Fix: Charge all grants or none"),
        (ReleasesTwice, "After a second `release`"),
        (RevokesNothing, "gone or live"),
        (RevokesAll, "only this agent's"),
        (SpendsUnlocked, "race for 5 uses.*one transaction"),
        (AddsUnlocked, "race for one name"),
        (OneThreadOnly, "several threads, `spend` raised"),
    ],
)
def test_a_stores_fault_is_named_with_its_fix(store, message):
    with pytest.raises(ContractError, match=f"(?s){message}"):
        check_store(store())


def test_a_store_that_is_in_use_is_refused():
    check_store(store := MemoryStore())
    with pytest.raises(ContractError, match="throw-away"):
        check_store(store)


class LosesTargets(MemoryAudit):
    def record(self, event):
        super().record(event.model_copy(update={"target": None}))


class Overwrites(MemoryAudit):
    def record(self, event):
        events = [*self.events, event]
        time.sleep(0.05 if event.agent != "worker" else 0)
        self.events = events


class HidesOutages(MemoryAudit):
    def record(self, event):
        with suppress(Exception):
            super().record(event)


def check(sink):
    check_sink(sink, lambda: sink.events, outage=lambda: setattr(sink, "events", None))


@pytest.mark.parametrize(
    ("sink", "message"), [(LosesTargets, "each event whole"), (Overwrites, "After a race"), (HidesOutages, "hid an")]
)
def test_a_sinks_fault_is_named_with_its_fix(sink, message):
    check(MemoryAudit())
    with pytest.raises(ContractError, match=message):
        check(sink())
