from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from agentcode_usage import Domain, Environment, Host, MemoryAudit, MemoryStore, Tool, hookimpl
from agentcode_usage.access.schema import SCHEMA
from agentcode_usage.access.sql_store import SqlStore
from agentcode_usage.base.sqlite import SqliteDatabase


class Offers:
    def __init__(self, *domains):
        self.domains = domains
        self.calls = 0

    @hookimpl
    def mcp_domains(self):
        self.calls += 1
        return self.domains


class Sink(MemoryAudit):
    """`before` and `after` are called with each event, and may raise or block."""

    def __init__(self):
        super().__init__()
        self.before = self.after = lambda event: None

    def record(self, event):
        self.before(event)
        super().record(event)
        self.after(event)

    def fail_once(self, on="allowed", when="before", error=OSError):
        def fail(event):
            if event.event == on:
                setattr(self, when, lambda event: None)
                raise error("/secret/sink")

        setattr(self, when, fail)

    def named(self, *events):
        return [event for event in self.events if event.event in events]

    @property
    def of_calls(self):
        return [event.event for event in self.events if event.kind]


class World:
    """A host with a clock and a sink that the test controls. Each domain has one tool, of the same name."""

    def __init__(self, home, *, store="sqlite", tools=(), plugins=None, real_audit=False):
        self.now = datetime(2027, 1, 1, tzinfo=UTC)
        self.ran, self.errors = [], []
        self.sink = Sink()
        self.store = MemoryStore(lambda: self.now) if store == "memory" else None if store == "sqlite" else store
        self.plugin = Offers(
            self._domain("work"),
            self._domain("notes", on_by_default=True, parent_held_only=False),
            self._domain("browser", parent_held_only=False),
            self._domain("flows", parent_held_only=False, harnesses=["codex"]),
            self._domain("root", needs_confirmation=True),
            self._domain("debug", configurable=False),
            Domain(id="own", title="The test's own", tools=tools),
        )
        self.host = Host(
            home=home,
            clock=lambda: self.now,
            plugins={"offers": self.plugin, **{name: Offers(*given) for name, given in (plugins or {}).items()}},
            entry_points=False,
            access_store=self.store,
            audit_sink=None if real_audit else self.sink,
        )
        self.access = self.host.access
        self.agents, self.domains, self.gate = self.access.agents, self.access.domains, self.access.gate
        self.gate.on_error = lambda what, error: self.errors.append(error)

    def _domain(self, id, **traits):
        def tool() -> None:
            self.ran.append(id)

        return Domain(id=id, title=id, instructions=f"Use {id}.", tools=[Tool(tool, name=id)], **traits)

    def add(self, name="worker", *, harness="claude", domains=("work", "own"), **options):
        return self.agents.add(name, harness=harness, domains=domains, **options)

    def call(self, agent, tool="work"):
        """Why the call was refused, or None."""
        return self.access.call(getattr(agent, "caller", agent), tool).refusal

    def tools(self, agent):
        return [tool.name for tool in self.access.tools(getattr(agent, "caller", agent))]

    def uses(self, name="worker"):
        return self.agents.get(name).uses

    def store_settings(self, *ids, harness=None, agent=None):
        """Switch domains on, as if an earlier version of the plugin had offered them as configurable."""
        earlier = Offers(*(Domain(id=id, title=id) for id in ids))
        with Host(home=self.host.environment.home, plugins={"offers": earlier}, entry_points=False) as host:
            for id in ids:
                if harness:
                    host.access.domains.set_default(id, harness, True)
                if agent:
                    host.access.domains.set_choice(id, agent, True)

    def wait(self, **span):
        self.now += timedelta(**span)


@pytest.fixture(scope="session")
def world_type():
    return World


@pytest.fixture
def make(home):
    return lambda **options: World(home, **options)


@pytest.fixture
def open_store(home):
    """Open the default store of this home, with another wait for its lock."""

    def open_store(lock_seconds=10):
        environment = Environment(home, {})
        schema = msgspec.structs.replace(SCHEMA, lock_seconds=lock_seconds)
        return SqlStore(SqliteDatabase(environment.data_folder / "access.db", schema), environment.now)

    return open_store


@pytest.fixture(params=["sqlite", "memory"])
def world(make, request):
    return make(store=request.param)
