"""A fleet behind a real PgBouncer, and over real TLS."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from agentcode_usage import Host, Session
from benchmarks.postgres import PASSWORD
from tests.fleet.test_access import turn
from tests.history.logs import request

# These are found at import, since the tests empty PATH.
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
OPENSSL = shutil.which("openssl")
AS_OWNER = {"user": "nobody"} if os.name == "posix" and os.geteuid() == 0 else {}  # neither server runs as root


@contextmanager
def folder_for(program, name):
    """A folder that the servers' user can write."""
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        if AS_OWNER:
            shutil.chown(folder, "nobody")
        yield Path(folder)


@pytest.fixture
def pooled(server):
    """The address of a PgBouncer, by mode. Each mode's clients share a single session on the server."""
    with folder_for(PGBOUNCER, "PgBouncer") as folder:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        target = f"host=127.0.0.1 port={server.port} dbname=postgres user=fleet password={PASSWORD} pool_size=1"
        (folder / "users").write_text(f'"fleet" "{PASSWORD}"')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\ntransaction = {target} pool_mode=transaction\nstatement = {target} pool_mode=statement\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\n"
        )
        with subprocess.Popen([PGBOUNCER, "--quiet", "pgbouncer.ini"], cwd=folder, **AS_OWNER) as process:
            try:
                while process.poll() is None:
                    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.01)
                yield lambda mode="transaction": f"postgresql://fleet:{PASSWORD}@127.0.0.1:{port}/{mode}"
            finally:
                process.kill()


def test_a_fleet_works_behind_a_transaction_pooler_and_leaves_nothing_in_its_sessions(machine, pooled):
    def session_state():
        with psycopg.connect(pooled(), autocommit=True) as other:
            queries = (
                "SELECT name, setting FROM pg_settings",
                "SELECT name FROM pg_prepared_statements",
                "SELECT objid FROM pg_locks WHERE locktype = 'advisory'",
            )
            return [other.execute(query).fetchall() for query in queries]

    before = session_state()
    hosts = [
        machine(name, Session(name, [request(f"{name}{n}", cost_usd=1) for n in range(20)]), store=pooled())
        for name in "ab"
    ]
    agent = hosts[0].access.agents.add("worker", harness="acme", max_uses=12)
    with ThreadPoolExecutor(4) as pool:
        refusals = list(pool.map(lambda host: turn(host, agent.caller), hosts * 10))
    assert (refusals.count(None), refusals.count("grant_exhausted")) == (12, 8)
    hosts[0].history.scan()
    report = hosts[1].report("machine")
    assert ([row.cost_usd for row in report.rows], report.gaps, hosts[1].store_status()) == ([20, 20], [], "reached")
    assert session_state() == before


def test_a_pooler_that_cannot_serve_us_is_not_reached(machine, pooled, server):
    for mode, cause in {"statement": "set its pool_mode to transaction", "other": "no such database"}.items():
        host = machine(mode, store=pooled(mode))
        assert host.store_status() == "unreachable"
        assert cause in str(host.report().gaps[0])
    host = machine("a", store=pooled())
    assert host.store_status() == "reached"
    server.stop()
    assert host.store_status() == "unreachable"


@pytest.fixture(scope="module")
def certificates():
    """Two self-signed certificates for 127.0.0.1. The server is given `own`."""
    with folder_for(OPENSSL, "OpenSSL") as folder:
        for name in ("own", "other"):
            options = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout {name}.key -out {name}.crt"
            subprocess.run([OPENSSL, *options.split()], cwd=folder, check=True, capture_output=True, **AS_OWNER)
        yield folder


@pytest.fixture
def with_tls(server, certificates):
    def reload(state):
        server.run("SELECT pg_reload_conf()")
        while server.run("SHOW ssl") != [(state,)]:
            time.sleep(0.01)

    server.run(f"ALTER SYSTEM SET ssl_cert_file = '{certificates}/own.crt'")
    server.run(f"ALTER SYSTEM SET ssl_key_file = '{certificates}/own.key'")
    server.run("ALTER SYSTEM SET ssl = on")
    reload("on")
    yield server
    server.run("ALTER SYSTEM RESET ALL")
    reload("off")


def problem(address):
    with Host(store=address, entry_points=False) as host:
        gaps = " ".join(map(str, host.report().gaps))
        assert host.store_status() == ("unreachable" if gaps else "reached")
    assert PASSWORD not in gaps
    return gaps


def test_the_documented_address_trusts_the_systems_certificates_unless_it_has_its_own(
    with_tls, certificates, home, monkeypatch
):
    documented = f"{with_tls.address}?sslmode=verify-full"
    assert "no trusted authority signed it; for an authority of your own, add sslrootcert=PATH" in problem(documented)
    assert problem(f"{documented}&sslrootcert={certificates}/own.crt") == ""

    monkeypatch.setenv("SSL_CERT_FILE", f"{certificates}/own.crt")
    assert problem(documented) == problem(f"{with_tls.address}?sslrootcert=system") == ""
    assert "for another name" in problem(documented.replace("127.0.0.1", "localhost"))
    assert "needs sslmode=verify-full" in problem(f"{with_tls.address}?sslrootcert=system&sslmode=require")
    assert "missing or unreadable" in problem(f"{documented}&sslrootcert=/no/password.crt")
    assert "missing or unreadable" in problem(f"{with_tls.address}?sslmode=verify-ca")

    (home / ".postgresql").mkdir()
    shutil.copy(certificates / "other.crt", home / ".postgresql/root.crt")
    assert "no trusted authority" in problem(documented)
