"""Runs a provider's program in an empty folder, without our token, and for a limited time."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from agentcode_usage.base.environment import APP, Environment
from agentcode_usage.base.threads import start_thread
from agentcode_usage.quota.json_value import Json

# These are shares of the time left. A program that hangs must leave some of it for the next source.
_ANSWER_SHARE = 0.8
_GRACE_SHARE = 0.05  # for each of the three steps that end the program


def find(name: str, environment: Environment, *other_folders: str) -> str | None:
    """Search `PATH`, but never the current folder, which may be anybody's repository."""
    extensions = (".exe", ".cmd", ".bat") if sys.platform == "win32" else ("",)
    folders = filter(os.path.isabs, [*environment.variables.get("PATH", "").split(os.pathsep), *other_folders])
    found = (shutil.which(os.path.join(folder, name + extension)) for folder in folders for extension in extensions)
    return next(filter(None, found), None)


def run(
    command: Sequence[str],
    environment: Environment,
    changes: Mapping[str, str | None],
    messages: Sequence[object],
    read: Callable[[IO[bytes]], Json],
    seconds: float,
) -> tuple[Json, int | None]:
    """Send `messages`, `read` the output, and end the program. Returns what was read and the exit status."""
    with tempfile.TemporaryDirectory(prefix=f"{APP}-", ignore_cleanup_errors=True) as folder:
        home = str(environment.home)
        inherited = {name: value for name, value in environment.variables.items() if not name.startswith("AGENTCODE_")}
        variables = {**inherited, "HOME": home, "USERPROFILE": home, "PWD": folder, **changes}
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={name: value for name, value in variables.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert process.stdin

        def read_output() -> Json:
            assert process.stdout
            with process.stdout:
                return read(process.stdout)

        try:
            with suppress(OSError):  # its input stays open, or it might exit without answering
                process.stdin.write("".join(json.dumps(message) + "\n" for message in messages).encode())
                process.stdin.flush()
            answer = start_thread(read_output).result(seconds * _ANSWER_SHARE)
        finally:
            with suppress(OSError):
                process.stdin.close()
            _end(process, seconds * _GRACE_SHARE)
    return answer, process.returncode


def _end(process: subprocess.Popen[bytes], grace: float) -> None:
    """Give the program time to exit, since it may be saving a renewed login. Then end it and its children."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace)
    if sys.platform == "win32":
        if process.poll() is None:
            taskkill = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "taskkill.exe")
            subprocess.run([taskkill, "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, ending)
                process.wait(grace)
