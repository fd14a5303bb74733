"""Every test gets a temporary home and environment, and reaches nothing beyond loopback."""

import gc
import ipaddress
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

KEPT_VARIABLES = ("CI", "COVERAGE_PROCESS_CONFIG", "SYSTEMROOT", "TMPDIR", "TEMP", "TMP")
COMMAND = str(Path(sys.executable).with_name("agentcode-usage"))
MEMORY_FOLDER = "/dev/shm"


def pytest_configure():
    """Put temporary files in memory where there is room, since nearly every test creates and syncs a store."""
    if "TMPDIR" not in os.environ and sys.platform == "linux" and os.access(MEMORY_FOLDER, os.W_OK):
        runs_programs = not os.statvfs(MEMORY_FOLDER).f_flag & os.ST_NOEXEC
        if runs_programs and shutil.disk_usage(MEMORY_FOLDER).free > 2**31:
            os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_FOLDER
    gc.set_threshold(10_000, 3, 3)  # with the default, a tenth of the run goes to collecting garbage


def pytest_collection_finish():
    gc.freeze()  # the modules and tests live to the end, so the collector need not visit them again


@pytest.fixture(autouse=True, scope="module")
def collected_garbage():
    """A host that a test did not close keeps its files open until it is collected, so they must not pile up."""
    gc.collect()
    gc.freeze()  # what is left is mostly modules that the tests imported


@pytest.fixture
def tmp_path(request, tmp_path_factory):
    """Like pytest's own, but removed if the test passes, and its name is never given to a later test."""
    folder = Path(tempfile.mkdtemp(prefix="test-", dir=tmp_path_factory.getbasetemp()))
    failures = request.session.testsfailed
    yield folder
    if request.session.testsfailed == failures:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The home of every `Host()` and command in the test. PATH is empty, so no real agent program is found."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in list(os.environ):
        if name not in KEPT_VARIABLES and not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    variables = {"HOME": folder, "USERPROFILE": folder, "PATH": tmp_path / "bin", "TZ": "UTC", "LANG": "C.UTF-8"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return folder


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    def guard(owner, name, host_of):
        real = getattr(owner, name)

        def guarded(*args, **kwargs):
            host = host_of(*args, **kwargs)
            if not _is_loopback(host.decode() if isinstance(host, bytes) else host):
                pytest.fail(f"tests may reach only loopback, not {host}")
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, guarded)

    for name in ("connect", "connect_ex"):
        guard(socket.socket, name, lambda _, address: address[0] if isinstance(address, tuple) else None)
    guard(socket, "getaddrinfo", lambda host, *_, **__: host)


def _is_loopback(host):
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@pytest.fixture
def wait_until():
    def wait_until(condition):
        give_up = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < give_up
            time.sleep(0.01)

    return wait_until


@pytest.fixture
def run():
    """Run the installed command in the test's home, and check its exit status."""

    def run(*args, status=0, env=None, input=None):
        done = subprocess.run(
            [COMMAND, *map(str, args)],
            env=os.environ | (env or {}),
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            timeout=60,
        )
        assert done.returncode == status, done.stderr or done.stdout
        return done

    return run


@pytest.fixture
def invoke():
    """Like `run`, but in this process. That saves a third of a second where only the command's words matter."""
    from agentcode_usage.cli import cli

    def invoke(*args, status=0, env=None, input=None):
        variables = {"COLUMNS": "80"} | (env or {})  # what a pipe gets, even if pytest has a terminal
        done = CliRunner().invoke(
            cli, [*map(str, args)], input, variables, catch_exceptions=False, prog_name="agentcode-usage"
        )
        assert done.exit_code == status, done.output
        return done

    return invoke


@pytest.fixture
def configure(home):
    """Write the test's `config.toml`."""
    from agentcode_usage import Environment

    def configure(text):
        path = Environment(home, {}).config_file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        return path

    return configure
