import json
import logging
import os
import signal
import socket
import subprocess
import sys
import traceback

import pytest

from agentcode_usage import ConfigError, Host, StoreError
from benchmarks.postgres import PASSWORD


def everything_in(error):
    return "".join(traceback.format_exception(error)) + repr(error)


@pytest.mark.parametrize(
    "address",
    [
        "",
        "fleet.db",
        "mysql://me:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
        "postgresql://me:hunter2%zz@127.0.0.1/db",
        "postgresql://me:hunter2%ff@127.0.0.1/db",
        "postgresql://me:hunter2\0@127.0.0.1/db",
        "postgresql://me:x@hunter2@127.0.0.1/db",
        "postgresql://me:hunter2/x@127.0.0.1/db",
        "postgresql://me:12/hunter2@127.0.0.1/db",
        "postgresql://me:hunter2",
        "postgresql://me:hunter2@[::1/db",
        "postgresql://127.0.0.1/db?password=x&hunter2=y",
        "postgresql://127.0.0.1?password=x@hunter2",
    ],
)
def test_a_malformed_address_is_refused_without_being_repeated(address):
    with pytest.raises(ConfigError, match="must be a PostgreSQL address") as raised:
        Host(store=address)
    assert "hunter2" not in everything_in(raised.value)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("fleet:hunter2%40@127.0.0.1:{}/postgres", "did not accept the user and password"),
        ("fleet@127.0.0.1:{}/postgres?password=hunter2@", "did not accept the user and password"),
        (f"fleet:{PASSWORD}@127.0.0.1:{{}}/other", "no such database"),
        (f"fleet:{PASSWORD}@127.0.0.1:{{}}/postgres?sslmode=odd", "wrong value"),
        (f"fleet:{PASSWORD}@127.0.0.1:{{}}/postgres?sslmode=require", "no secure connection"),
    ],
)
def test_a_refused_connection_names_its_cause_and_no_secret(server, caplog, rest, cause):
    caplog.set_level(logging.DEBUG, "psycopg")
    host = Host(store=f"postgresql://{rest.format(server.port)}", entry_points=False)
    with pytest.raises(StoreError, match=cause) as raised:
        host.access.agents.list()
    shown = f"{everything_in(raised.value)} {host.report()} {vars(host)} {caplog.text}"
    assert "hunter2" not in shown
    assert PASSWORD not in shown


def test_a_user_without_rights_is_told_so_before_and_after_the_tables_are_made(machine, server):
    server.run("CREATE ROLE guest LOGIN PASSWORD 'hunter2'")
    guest = machine("guest", store=server.address.replace(f"fleet:{PASSWORD}", "guest:hunter2"))
    for _ in range(2):
        assert list(map(str, guest.report().gaps)) == [
            "store: this user may not create or use the schema agentcode_usage and its tables"
        ]
        machine("a").report()


def test_doctor_tells_the_state_of_the_store_and_the_argument_wins_over_the_file(server, configure, run):
    configure(f'store = "{server.address.replace(PASSWORD, "hunter2")}"\nmachine = "desk"')
    done = run("doctor")
    assert "PostgreSQL, not reached" in done.stdout
    assert "Problem: store: the server did not accept the user and password" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    assert Host(store=server.address, entry_points=False).report().gaps == []
    configure(f'store = "{server.address}"\nmachine = "desk"')
    found = json.loads(run("doctor", "--json").stdout)
    assert (found["machine"], found["store"], found["problems"]) == ("desk", "PostgreSQL, reached", [])


def test_psycopg_is_needed_only_with_a_store():
    script = (
        "import sys; sys.modules['psycopg'] = None; from agentcode_usage import Host;"
        "print(Host(entry_points=False).report().to_dict()['gaps']); Host(store='postgresql://127.0.0.1/db')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.stdout == "[]\n"
    assert done.stderr.endswith("pip install 'psycopg[binary]'\n")


def test_a_report_waits_only_once_for_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = Host(store=f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db", entry_points=False)
        assert list(map(str, host.report("agent").gaps)) == ["store: the server did not answer in time"]
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_connection_that_falls_silent_is_replaced(machine, server):
    host = machine("a")
    assert host.store_status() == "reached"
    ((backend,),) = server.run(
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'agentcode-usage'"
        " ORDER BY backend_start DESC LIMIT 1"
    )
    os.kill(backend, signal.SIGSTOP)
    try:
        assert host.store_status() == "reached"
    finally:
        os.kill(backend, signal.SIGCONT)
