import os
from contextlib import ExitStack

import pytest

from agentcode_usage import Environment, Host
from benchmarks.postgres import PROGRAMS, Postgres
from tests.history.logs import plugin

NO_SERVER = "PostgreSQL's server programs are not installed"


@pytest.fixture(scope="session")
def postgres():
    """One for each test process, since tests stop it."""
    if not PROGRAMS:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_SERVER)
    with Postgres(fsync="off", shared_buffers="16MB") as server:
        yield server


@pytest.fixture
def server(postgres):
    """Running, and empty."""
    postgres.start()
    postgres.empty()
    return postgres


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request):
    """The `store` argument for each database in turn."""
    return request.getfixturevalue("server").address if request.param == "postgresql" else None


@pytest.fixture
def machine(tmp_path, server):
    """Open a host in the home called `name`, on the server. Its harness `acme` spent these sessions."""

    def machine(name, *sessions, called=None, **options):
        config = Environment(tmp_path / name, {}).config_file
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(f'machine = "{called or name}"\n')
        usual = {"store": server.address, "plugins": {"acme": plugin(lambda: sessions)}, "entry_points": False}
        return hosts.enter_context(Host(home=tmp_path / name, env={"TZ": "UTC"}, **usual | options))

    with ExitStack() as hosts:
        yield machine
