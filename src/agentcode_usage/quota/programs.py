"""Launches other people's programs: in an empty folder, without our token, and never for longer than allowed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from agentcode_usage.base.environment import APP, Environment
from agentcode_usage.base.threads import start_thread
from agentcode_usage.quota.documents import MAX_CREDENTIAL_BYTES
from agentcode_usage.quota.errors import QuotaError
from agentcode_usage.quota.json_value import Json

_MAX_OUTPUT_BYTES = 8 << 20
_GRACE_SHARE = 1 / 16  # of its time, for each of the three steps that end it: they too must fit in the deadline
_NO_SUCH_ITEM = 44  # the exit status of `security`


def ask(
    environment: Environment,
    command: Sequence[str],
    messages: Sequence[object],
    is_answer: Callable[[Json], bool],
    variables: Mapping[str, str | None],
    seconds: float,
) -> Json | None:
    program = _find(command[0], environment.variables.get("PATH", ""))
    if program is None:
        return None
    try:
        with _running([program, *command[1:]], environment, variables, seconds) as (_, stdin, stdout):
            # Its input stays open meanwhile: at the end of it, a program may leave without answering.
            with suppress(OSError):
                stdin.write("".join(json.dumps(message) + "\n" for message in messages).encode())
                stdin.flush()
            return start_thread(lambda: _answer(stdout, is_answer)).result(seconds)
    except TimeoutError:
        raise QuotaError("network") from None
    except OSError:
        raise QuotaError("provider_error") from None


def keychain(environment: Environment, service: str, account: str, seconds: float) -> Json | None:
    program = _find("security", environment.variables.get("PATH", "")) or _find("security", "/usr/bin")
    if program is None:
        return None
    command = [program, "find-generic-password", "-a", account, "-s", service, "-w"]
    with (
        suppress(OSError, subprocess.TimeoutExpired),
        _running(command, environment, {}, seconds) as (process, _, stdout),
    ):
        password = start_thread(lambda: _password(stdout)).result(seconds)  # it may be waiting at a prompt
        if process.wait(seconds * _GRACE_SHARE) == _NO_SUCH_ITEM:
            return None
        if process.returncode == 0 and password.is_object:
            return password
    raise QuotaError("credentials_unreadable")


def _answer(stdout: IO[bytes], is_answer: Callable[[Json], bool]) -> Json:
    with stdout:
        left = _MAX_OUTPUT_BYTES
        while line := stdout.readline(left):
            left -= len(line)
            if is_answer(message := Json.parse(line)):
                return message
    raise QuotaError("provider_error")


def _password(stdout: IO[bytes]) -> Json:
    with stdout:
        return Json.parse(stdout.read(MAX_CREDENTIAL_BYTES))


def _find(name: str, path: str) -> str | None:
    """Never from the current folder, which may be anybody's repository."""
    extensions = (".exe", ".cmd", ".bat") if sys.platform == "win32" else ("",)
    folders = filter(os.path.isabs, path.split(os.pathsep))
    found = (shutil.which(os.path.join(folder, name + extension)) for folder in folders for extension in extensions)
    return next(filter(None, found), None)


@contextmanager
def _running(
    command: Sequence[str], environment: Environment, changes: Mapping[str, str | None], seconds: float
) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes], IO[bytes]]]:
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
        assert process.stdout
        try:
            yield process, process.stdin, process.stdout
        finally:
            with suppress(OSError):
                process.stdin.close()
            _end(process, seconds * _GRACE_SHARE)


def _end(process: subprocess.Popen[bytes], grace: float) -> None:
    """Let it leave by itself, as it may be saving a renewed login. Then end it and all that it started."""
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
