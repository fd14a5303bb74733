"""Runs a harness as a new agent, from choosing its plugin to ending the agent."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryFile
from typing import IO, Any, TypedDict

from msgspec.structs import replace

from agentcode_usage.access.model import NewAgent
from agentcode_usage.access.refusals import Reason
from agentcode_usage.base.environment import OWN_COMMAND, TOKEN_VARIABLE, Environment
from agentcode_usage.base.errors import AgentcodeError, Cancelled, InputError, describe
from agentcode_usage.base.results import Result
from agentcode_usage.budgets.running.account import Account, Services, Stop
from agentcode_usage.budgets.running.channel import Channel
from agentcode_usage.budgets.running.launcher import Launcher, Start, Worker, is_free
from agentcode_usage.budgets.running.launchers import Launchers
from agentcode_usage.budgets.running.processes import Processes, SignalRelay, Stream, restoring_terminal
from agentcode_usage.budgets.running.surroundings import Surroundings, outside_of_run, search_path
from agentcode_usage.budgets.running.watch import Watch
from agentcode_usage.budgets.spending import AgentSpending

STOPPED = 124


class _AgentOptions(TypedDict, total=False):
    parent: str | None
    domains: Iterable[str] | None
    confirm: Collection[str]
    max_uses: int | None
    expires: timedelta | datetime | None
    labels: Mapping[str, str | None] | None
    budget_usd: Decimal | float | str | None
    depth: int | None
    directory: str | os.PathLike[str] | None
    session: str | None
    machine: str | None


class RunOptions(_AgentOptions, total=False):
    """The keywords of `Host.run`. Those that it inherits are as for `agents.add`."""

    name: str | None
    harness: str | None
    cwd: str | os.PathLike[str] | None
    env: Mapping[str, str] | None
    """Variables for the worker, beside the host's."""
    stdin: Stream
    stdout: Stream
    stderr: Stream
    capture_output: bool
    foreground: bool
    """Stand in for the worker, as the command does: pass on this process's signals and open files."""
    scan: bool
    """False says that the caller has just read the logs. They are then read before the start only if it is refused."""
    on_start: Callable[[NewAgent], object] | None
    """Called with the new agent, before its program starts."""


class RunResult(Result):
    status: int
    """The program's exit status, 128 plus the signal that ended it, or 124 if a limit stopped it."""
    stopped: Reason | None
    message: str | None
    """Why it was stopped, and what to do about that."""
    spending: AgentSpending
    sessions: list[str]
    """The sessions that it claimed. With none, whatever it spent was not charged to it."""
    stdout: str | None = None
    stderr: str | None = None


class Runner:
    def __init__(
        self,
        environment: Environment,
        launchers: Launchers,
        services: Services,
        store_variables: Mapping[str, str] | None,
    ) -> None:
        """`store_variables` lead another process to this host's stores. None means that no other can reach them."""
        self._environment = environment
        self._launchers = launchers
        self._services = services
        self._access = services.access
        self._store_variables = store_variables

    def run(self, command: Sequence[str | os.PathLike[str]], cancel: threading.Event, options: RunOptions) -> RunResult:
        _check(command, options)
        words = [os.fspath(word) for word in command]
        harness = options.get("harness") or self._launchers.harness_of(words[0])
        launcher = self._launchers.get(harness)
        directory = self._environment.expand(options.get("cwd") or ".")
        if not directory.is_dir():
            raise InputError(f"{directory} is no folder; give one that exists as `cwd`")
        variables = {**self._environment.variables, "HOME": str(self._environment.home), **(options.get("env") or {})}
        variables = outside_of_run(variables) | ({"PWD": str(directory)} if options.get("cwd") else {})
        own, arguments = _split(words, launcher)
        own[0] = _locate(own[0], directory, variables)

        with ExitStack() as stack:
            allow_unseen = self._access.budgets.allow_unseen
            surroundings = Surroundings(
                variables, self._store_variables or {}, self._environment.data_folder, allow_unseen=allow_unseen
            )
            stack.callback(surroundings.remove)
            surroundings.add_stand_ins(self._launchers.by_harness)
            worker = Worker(
                command=own, arguments=arguments, directory=directory, variables=variables, folder=surroundings.folder
            )
            for option, why in launcher.refused.items():
                if worker.has(option):
                    raise InputError(f"`run` cannot follow {harness} with {option}: {why}")
            new, account = self._add(harness, options)
            run = _Run(account, launcher, surroundings, options, stack)
            try:
                # This comes first, since a plugin may create the folder of the logs, whose absence would refuse it.
                start = run.prepare(replace(worker, has_tools=bool(new.granted)))
                self._admit(new, account, options)
                run.start(worker, start, new.token, self._cleanup_variables())
                run.wait(cancel)
            finally:
                run.end_processes()
                spending = account.end(run.stop)
            if cancel.is_set():
                raise Cancelled("the run was cancelled, and its program has been ended")
            return run.result(spending)

    def _add(self, harness: str, options: RunOptions) -> tuple[NewAgent, Account]:
        token = self._environment.variables.get(TOKEN_VARIABLE)
        agents = self._access.agents if token is None else self._access.agents.acting_as(token)
        given: dict[str, Any] = {key: value for key, value in options.items() if key in _AgentOptions.__annotations__}
        name = options.get("name") or f"{harness}-{os.urandom(3).hex()}"
        new = agents.add(name, harness=harness, launched=True, **given)
        return new, Account(self._services, agents, new.caller)

    def _admit(self, new: NewAgent, account: Account, options: RunOptions) -> None:
        if new.granted and self._store_variables is None:
            raise InputError(
                "the worker's MCP server is another process, which cannot reach this host's own access store; "
                "run it with domains=[]"
            )
        account.admit(scan=options.get("scan", True))
        if on_start := options.get("on_start"):
            on_start(new)

    def _cleanup_variables(self) -> dict[str, str]:
        """Those of the command that ends the agent if this process is killed. It acts as the owner."""
        variables = {
            **self._environment.variables,
            **(self._store_variables or {}),
            "HOME": str(self._environment.home),
        }
        return {name: value for name, value in outside_of_run(variables).items() if name != TOKEN_VARIABLE}


class _Run:
    """One worker, from its plugin's preparations to its result. `stack` unwinds after its agent has ended."""

    def __init__(
        self, account: Account, launcher: Launcher, surroundings: Surroundings, options: RunOptions, stack: ExitStack
    ) -> None:
        self.stop: Stop | None = None
        self._account = account
        self._launcher = launcher
        self._surroundings = surroundings
        self._options = options
        self._stack = stack
        self._processes: Processes | None = None
        self._captured: list[IO[bytes]] = []

    def prepare(self, worker: Worker) -> Start:
        start = self._ask_plugin(worker)
        if start.finish:
            self._stack.callback(start.finish)
        return start

    def start(self, worker: Worker, start: Start, token: str, cleanup_variables: Mapping[str, str]) -> None:
        options, stack, surroundings = self._options, self._stack, self._surroundings
        began = self._boundary()
        stack.callback(self._boundary)
        if stop := self._account.claim(start.sessions, began):
            raise InputError(stop.message)
        self._watch = Watch(self._account, self._launcher, start, surroundings, began)
        self._channel = Channel(surroundings.address)
        stack.callback(self._channel.close)
        if options.get("capture_output"):
            self._captured = [stack.enter_context(TemporaryFile()) for _ in range(2)]  # noqa: SIM115 (the stack closes them)
        stdout, stderr = self._captured or (options.get("stdout"), options.get("stderr"))
        plan = {
            "command": [*worker.command, *start.arguments],
            "variables": surroundings.worker_variables(token, start.arguments, start.variables),
            "stop_signal": self._launcher.stop_signal,
            "folder": str(surroundings.folder),
            "if_abandoned": [*OWN_COMMAND, "end-run", self._account.reference],
        }
        foreground, signals = options.get("foreground", False), SignalRelay()
        if foreground:
            stack.enter_context(restoring_terminal())
            stack.enter_context(signals.catching())
        streams = options.get("stdin"), stdout, stderr
        self._processes = Processes(plan, worker.directory, cleanup_variables, streams, inherit_files=foreground)
        stack.callback(self._processes.close)
        signals.connect(self._processes)

    def wait(self, cancel: threading.Event) -> None:
        assert self._processes
        self._watch.follow(self._processes, self._channel, cancel)
        self.stop = self._watch.stop

    def end_processes(self) -> None:
        if self._processes:
            self._processes.stop()
            self._processes.ended.result()

    def result(self, spending: AgentSpending) -> RunResult:
        assert self._processes
        status = self._processes.ended.result()
        for file in self._captured:
            file.seek(0)
        return RunResult(
            STOPPED if self.stop else status if status >= 0 else 128 - status,
            self.stop.refusal.reason if self.stop else None,
            self.stop.message if self.stop else None,
            spending,
            self._account.sessions,
            *(file.read().decode(errors="replace") for file in self._captured),
        )

    def _ask_plugin(self, worker: Worker) -> Start:
        if is_free(self._launcher, worker.arguments):
            return Start(arguments=worker.arguments)
        try:
            start = self._launcher.prepare(worker)
        except AgentcodeError:
            raise
        except Exception as error:
            raise AgentcodeError(f"the {self._account.harness} plugin failed to prepare: {describe(error)}") from error
        if not isinstance(start, Start):
            raise AgentcodeError(f"the {self._account.harness} plugin's `prepare` must return a Start")
        return start

    def _boundary(self) -> datetime:
        """Wait for a moment that the log can tell from all earlier ones, and return it."""
        now = self._account.now()
        if not self._launcher.logs_whole_seconds:
            return now.replace(microsecond=now.microsecond // 1000 * 1000)
        began = now.replace(microsecond=0) + timedelta(seconds=1)
        time.sleep((began - now).total_seconds())
        return began


def _check(command: Sequence[object], options: RunOptions) -> None:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    if isinstance(command, str) or not command:
        raise InputError('give the program and its arguments as a list, such as ["PROGRAM", "--help"]')
    if sys.platform == "win32":
        raise InputError("`run` needs Linux or macOS; on Windows, use WSL, or `agent add` with a link")
    if PIPE in (options.get("stdin"), options.get("stdout"), options.get("stderr")):
        raise InputError("nothing would be at the other end of a PIPE; give a file, or use capture_output=True")


def _split(words: list[str], launcher: Launcher) -> tuple[list[str], list[str]]:
    """What starts the harness, and its arguments. Under a wrapper such as `npx`, they follow the harness's name."""
    for index, word in enumerate(words):
        if Path(word).name.partition("@")[0] in launcher.programs:
            return words[: index + 1], words[index + 1 :]
    return words[:1], words[1:]


def _locate(program: str, directory: Path, variables: Mapping[str, str]) -> str:
    found = shutil.which(directory / program if os.sep in program else program, path=search_path(variables))
    if found is None:
        raise InputError(f"there is no program {program!r} to run; install it, or give its whole path")
    return os.path.abspath(found)
