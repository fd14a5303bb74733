"""What a worker is started with: its private folder, its variables, and stand-ins for the harnesses on its PATH."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentcode_usage.base.environment import DATA_VARIABLE, OWN_COMMAND, RUN_VARIABLE, TOKEN_VARIABLE
from agentcode_usage.budgets.running import client
from agentcode_usage.budgets.running.channel import Message
from agentcode_usage.budgets.running.launcher import Launcher, is_free

_LONGEST_TEMPORARY_PATH = 70  # a socket's whole address has room for about 100 bytes
_CHANGES = "changes.json"


class Surroundings:
    def __init__(
        self, variables: Mapping[str, str], store_variables: Mapping[str, str], data_folder: Path, *, allow_unseen: bool
    ) -> None:
        """`store_variables` lead another process to this host's stores."""
        self._nested_run = [*OWN_COMMAND, "run", *(["--allow-unseen"] if allow_unseen else [])]
        self._plain = variables
        self._data_folder = data_folder
        self._store_variables = store_variables
        self._agent_variables: dict[str, str] = {}
        self._arguments: list[str] = []
        self._stand_ins: dict[str, tuple[str, Launcher]] = {}
        fits = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_PATH
        self.folder = Path(tempfile.mkdtemp(prefix="agentcode-", dir=None if fits else "/tmp"))
        self.address = self.folder / "socket"
        self._write_script("ask", "ask")
        self._write_script("serve", "serve")

    def add_stand_ins(self, launchers: Mapping[str, Launcher]) -> None:
        """A program that is not installed gets none, so that the worker does not take it for installed."""
        (self.folder / "bin").mkdir()
        for harness, launcher in launchers.items():
            for name in launcher.programs:
                if shutil.which(name, path=search_path(self._plain)):
                    self._stand_ins[name] = harness, launcher
                    self._write_script(f"bin/{name}", "stand-in", name)

    def worker_variables(self, token: str, arguments: Sequence[str], added: Mapping[str, str]) -> dict[str, str]:
        self._arguments = list(arguments)
        self._agent_variables = {**self._store_variables, TOKEN_VARIABLE: token}
        stand_ins = str(self.folder / "bin")
        # Harnesses run commands in a login shell, whose profile may set PATH anew. bash reads this file after it.
        users_own = shlex.quote(self._plain.get("BASH_ENV", ""))
        script = f'[ ! -f {users_own} ] || . {users_own}\nPATH={shlex.quote(stand_ins)}:"$PATH"\n'
        (self.folder / "bash_env").write_bytes(os.fsencode(script))
        changed = {**added, "BASH_ENV": str(self.folder / "bash_env")}
        changes = {name: (self._plain.get(name), value) for name, value in changed.items()}
        (self.folder / _CHANGES).write_text(json.dumps(changes))
        path = os.pathsep.join([stand_ins, search_path({**self._plain, **added})])
        return {**self._plain, **changed, **self._agent_variables, "PATH": path, RUN_VARIABLE: str(self.folder)}

    def server(self) -> dict[str, object]:
        """The MCP server gets the variables of `run`, since some harnesses hand a server few of their own."""
        return {"command": [*OWN_COMMAND, "mcp"], "variables": {**self._plain, **self._agent_variables}}

    def stand_in(self, message: Message, *, awaited: str | None) -> dict[str, object]:
        """What a stand-in turns into: a `run` of the real program, as a child of this agent.

        `awaited` is the worker's harness for as long as the worker itself may not have started.
        """
        name, *arguments = message.command
        variables = outside_of_run({**message.variables, RUN_VARIABLE: str(self.folder)})
        program = shutil.which(name, path=search_path(variables)) or shutil.which(name, path=search_path(self._plain))
        if program is None or name not in self._stand_ins:
            return {"refusal": f"{name} is no longer installed."}
        harness, launcher = self._stand_ins[name]
        if harness == awaited and set(self._arguments) <= set(arguments):  # a wrapper script is starting the worker
            return {"command": [program, *arguments], "variables": message.variables}
        if is_free(launcher, arguments):
            return {"command": [program, *arguments], "variables": variables}
        command = [*self._nested_run, f"--harness={harness}", "--", program, *arguments]
        variables |= {DATA_VARIABLE: str(self._data_folder), **self._agent_variables}  # even if it has another HOME
        return {"command": command, "variables": variables}

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _write_script(self, name: str, *arguments: str) -> None:
        command = shlex.join([sys.executable, "-I", "-S", client.__file__, str(self.address), *arguments])
        (self.folder / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        (self.folder / name).chmod(0o700)


def search_path(variables: Mapping[str, str]) -> str:
    return variables.get("PATH", os.defpath)


def outside_of_run(variables: Mapping[str, str]) -> dict[str, str]:
    """`variables` without what an enclosing `run` changed for its own worker, whose hooks would claim our sessions."""
    plain = dict(variables)
    if folder := plain.pop(RUN_VARIABLE, None):
        entries = search_path(plain).split(os.pathsep)
        plain["PATH"] = os.pathsep.join(entry for entry in entries if entry != os.path.join(folder, "bin"))
        changes = Path(folder, _CHANGES)
        for name, (before, after) in (json.loads(changes.read_text()) if changes.exists() else {}).items():
            if plain.get(name) == after:
                del plain[name]
                plain |= {} if before is None else {name: before}
    return plain
