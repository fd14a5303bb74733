"""The steps that the checks of stores and sinks share."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from agentcode_usage import AccessStore, AgentRecord, Dropped, Grant
from agentcode_usage.testing.contract import ContractError, require

T = TypeVar("T")

THREADS = 8
DROPPED = (Dropped(domain="root", reason="needs_confirmation"),)
ONE_STEP = "Test and write in one transaction, or under one lock."


def new_agent(store: AccessStore, name: str, parent: Grant | None = None, **limits: Any) -> tuple[AgentRecord, Grant]:
    above = parent.agent_id if parent else None
    agent = AgentRecord(name=name, harness="acme", parent_id=above, created_at=store.now(), dropped=DROPPED)
    return agent, Grant(agent_id=agent.id, parent_id=parent.id if parent else None, **limits)


def add_agent(store: AccessStore, name: str, namesakes: int = 0, **options: Any) -> tuple[AgentRecord, Grant]:
    agent, grant = new_agent(store, name, **options)
    is_added = store.add(agent, grant, f"hash of {agent.id}", namesakes)
    expect(is_added, True, f"For {name!r}, `add`", "Add it when exactly `namesakes` agents have had that very name.")
    return agent, grant


def race(method: str, work: Callable[[int], T]) -> list[T]:
    start = threading.Barrier(THREADS)

    def run(index: int) -> T:
        start.wait()
        return work(index)

    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(run, range(THREADS)))
    except Exception as error:
        problem = f"Called from several threads, `{method}` raised {error!r}."
        raise ContractError(problem, "Use a lock, and a connection that any thread may use.") from error


def expect(found: object, expected: object, what: str, fix: str) -> None:
    require(found == expected, f"{what} gave\n  {found!r}\ninstead of\n  {expected!r}", fix)
