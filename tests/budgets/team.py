"""A host whose harnesses log what a test tells them to, on a clock that the test moves."""

import shlex
from collections import defaultdict
from datetime import timedelta
from tempfile import TemporaryDirectory
from unittest.mock import patch

from click.testing import CliRunner

from agentcode_usage import Host, RefusedError, Session
from agentcode_usage.cli import cli
from tests.history.logs import NOON, plugin, request

MINUTE = timedelta(minutes=1)


class Team:
    """Its harnesses are `acme` and `other`. A minute passes with each step."""

    def __init__(self, **options):
        self.now, self.logs = NOON, defaultdict(list)
        self.sessions = self.logs["acme"]
        plugins = {name: plugin(lambda name=name: self.logs[name]) for name in ("acme", "other")}
        self._options = {"clock": lambda: self.now, "plugins": plugins, "entry_points": False, **options}
        self.host = self.another_host()
        self.agents = self.host.access.agents

    def another_host(self, **options):
        return Host(**self._options | options)

    def wait(self):
        self.now += MINUTE

    def add(self, name, harness="acme", **options):
        self.wait()
        return self.agents.add(name, harness=harness, **options)

    def spend(self, id, usd, directory="/elsewhere", harness="acme", **fields):
        """One request, in a session that may have had others."""
        self.wait()
        made = request(f"{id} {self.now}", self.now, model="made-up", cost_usd=usd)
        self.log(Session(id, [made], directory=directory and str(directory), started_at=self.now, **fields), harness)
        self.wait()

    def log(self, session, harness="acme"):
        self.logs[harness].append(session)

    def costs(self, **selection):
        """Each row's own cost. The report, the list of sessions and the budgets must agree on it."""
        rows = {row.agent: row.cost_usd for row in self.host.report("agent", **selection).rows if row.cost_usd}
        if not selection:
            by_name = defaultdict(int)
            for name, cost in rows.items():
                by_name[name and name.partition("#")[0]] += cost
            for account in self.host.spending(scan=False):
                by_name[account.agent.name] -= account.own.cost_usd or 0
            assert {by_name[agent.name] for agent in self.agents.list()} <= {0}
        return rows

    def turn(self, agent, **options):
        """Why the turn is refused, or None. The verdict must say the same."""
        verdict = self.host.verdict(agent)
        try:
            with self.host.access.gate.enter(agent.caller, "turn", **options):
                found = None, None
        except RefusedError as refusal:
            found = refusal.reason, refusal.command
        assert options or found == (verdict.reason, verdict.command)
        return found[0]

    def command(self, line, status=0, token=None):
        """Run a command line on another host that has the same harnesses and clock, and return what it printed."""
        words = shlex.split(line)
        with patch("agentcode_usage.Host", self.another_host):
            result = CliRunner().invoke(cli, words[words[0] == "agentcode-usage" :], env={"AGENTCODE_TOKEN": token})
        assert result.exit_code == status, result.output
        return result.output

    def rebuilt(self):
        """All agents' spending, from an index that is made from nothing."""
        home = self.host.environment.home
        with TemporaryDirectory() as cache, self.another_host(home=home, env={"XDG_CACHE_HOME": cache}) as host:
            return host.spending()


def sum_of(usd, at):
    """The one growing sum of a session."""
    return request("sum", at, model="made-up", input=usd * 1000, output=usd * 100, cost_usd=usd, is_sum=True)
