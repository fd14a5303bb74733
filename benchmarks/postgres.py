"""A throw-away PostgreSQL server on loopback, for the benchmark, the stress and the tests."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import psycopg

PASSWORD = "made-up-s3cret"

# Found at import, since the tests empty PATH. Debian keeps these programs off it.
_INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
PROGRAMS = Path(_INITDB).resolve().parent if _INITDB and os.name == "posix" else None


class Postgres:
    def __init__(self, **settings: object) -> None:
        if not PROGRAMS:
            raise RuntimeError("PostgreSQL's server programs are not installed")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"postgresql://fleet:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | settings
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="agentcode-postgres-"))
        self._as_owner: dict[str, Any] = {"cwd": self._folder, "env": {}}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # it refuses to run as root
            self._as_owner["user"] = "nobody"
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, "nobody")
        options = ["--username=fleet", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        subprocess.run([PROGRAMS / "initdb", *options, "data"], check=True, stdout=subprocess.DEVNULL, **self._as_owner)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def start(self) -> None:
        if self._process:
            return
        command = [
            PROGRAMS / "postgres",
            "-D",
            "data",
            *(f"--{name}={value}" for name, value in self._settings.items()),
        ]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(command, stderr=log, **self._as_owner)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self.run("SELECT 1")
                return
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start: {(self._folder / 'log').read_text()[-2000:]}")

    def stop(self, *, crash: bool = False) -> None:
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def run(self, sql: str) -> list[Any]:
        """Run SQL as an administrator would, among the product's tables."""
        with psycopg.connect(self.address, autocommit=True, options="-c search_path=agentcode_usage") as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def empty(self) -> None:
        self.run("DROP SCHEMA IF EXISTS agentcode_usage CASCADE")
