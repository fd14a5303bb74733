import hashlib
import hmac
import os
from base64 import b64encode
from contextlib import ExitStack

import pytest

from agentcode_usage import Environment, Host
from benchmarks.postgres import PASSWORD, PROGRAMS, Postgres
from tests.history.logs import plugin

NO_SERVER = "PostgreSQL's server programs are not installed"


def cheap_secret():
    """The password as SCRAM stores it, hashed once. The usual 4096 rounds are most of a connection's time."""
    salted = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), b"salt", 1)
    client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = (b64encode(part).decode() for part in (b"salt", hashlib.sha256(client).digest(), server))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


@pytest.fixture(scope="session")
def postgres():
    """One for each test process, since tests stop it."""
    if not PROGRAMS:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_SERVER)
    with Postgres(fsync="off", shared_buffers="16MB", autovacuum="off") as server:
        server.run(f"ALTER ROLE fleet PASSWORD '{cheap_secret()}'")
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
