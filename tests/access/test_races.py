import subprocess
import sys
from datetime import timedelta
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, multiple, rule, run_state_machine_as_test

from agentcode_usage import AgentcodeError

ROOT = Path(__file__).parents[2]


def test_a_slice_of_the_stress_run_holds_over_threads_tasks_and_killed_processes():
    command = [sys.executable, "-m", "benchmarks.stress", "--runs", "10", "--budget-runs", "0"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    assert all(way in done.stdout for way in ("threads", "tasks", "processes", "killed"))


@pytest.mark.parametrize("store", ["sqlite", "memory"])
def test_grants_agree_with_a_plain_model(world_type, tmp_path, store):
    homes = (tmp_path / str(number) for number in count())
    limits = st.none() | st.integers(1, 4)

    class Machine(RuleBasedStateMachine):
        agents = Bundle("agents")

        def __init__(self):
            super().__init__()
            self.world = world_type(next(homes), store=store)
            self.model, self.hour, self.runs = [], 0, 0

        def teardown(self):
            self.world.host.close()

        def is_live(self, agent):
            return all(not each.revoked and self.hour < each.ends for each in agent.line)

        @rule(target=agents, parent=st.none() | agents, uses=limits, hours=limits)
        def derive(self, parent, uses, hours):
            name = f"agent{len(self.model)}"
            options = {"parent": parent and parent.name, "max_uses": uses, "expires": hours and timedelta(hours=hours)}
            if parent and not self.is_live(parent):
                with pytest.raises(AgentcodeError):
                    self.world.add(name, **options)
                return multiple()
            agent = SimpleNamespace(name=name, left=uses or 1e9, ends=self.hour + (hours or 1e9), revoked=False)
            agent.caller = self.world.add(name, **options).caller
            agent.line = [agent, *(parent.line if parent else [])]
            self.model.append(agent)
            return agent

        @rule(agent=agents, outages=st.lists(st.booleans(), min_size=1, max_size=3))
        def call(self, agent, outages):
            for outage in outages:
                self.world.sink.before = lambda event, outage=outage: outage and 1 / 0
                runs = not outage and self.is_live(agent) and all(each.left for each in agent.line)
                assert (self.world.call(agent) is None) == runs
                self.runs += runs
                for each in agent.line:
                    each.left -= runs
            self.world.sink.before = lambda event: None

        @rule(agent=agents)
        def revoke(self, agent):
            self.world.agents.revoke(agent.name)
            agent.revoked = True

        @rule()
        def expire(self):
            self.world.wait(hours=1)
            self.hour += 1

        @invariant()
        def agrees(self):
            assert len(self.world.ran) == self.runs
            for real, agent in zip(self.world.agents.list(), self.model, strict=True):
                left = min(each.left for each in agent.line)
                assert (real.state == "live", real.uses_left) == (self.is_live(agent), left if left < 5 else None)

    run_state_machine_as_test(Machine, settings=settings(stateful_step_count=30))
