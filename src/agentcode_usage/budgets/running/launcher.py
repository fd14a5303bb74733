"""What a `launch` plugin returns, and what it is handed."""

import json
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from agentcode_usage.base.errors import InputError
from agentcode_usage.base.files import write_atomically


class Command(Struct, frozen=True):
    """One of our commands, for a harness's configuration to start."""

    program: str
    arguments: list[str]
    variables: dict[str, str]
    """These must be set for it. The MCP server's include the token."""
    log_variables: Sequence[str] = ()
    """The names of the variables that locate logs, which it should inherit."""


class Worker(Struct, frozen=True, kw_only=True):
    """A program that is about to be run."""

    command: list[str]
    """What starts the harness: its file, or a wrapper such as `npx` with the harness's name."""
    arguments: list[str]
    """What the user gave the harness."""
    directory: Path
    variables: Mapping[str, str]
    folder: Path
    """A private folder that lasts as long as the run. The worker finds it in `AGENTCODE_RUN`."""
    has_tools: bool = False
    """Whether the agent holds a domain. If it does not, its MCP server offers nothing."""

    @property
    def server(self) -> str:
        """A program that is the agent's MCP server on stdio. It needs no variables, and takes `--session ID`."""
        return str(self.folder / "serve")

    @property
    def ask(self) -> str:
        """A program that claims a session, and exits with 0 only if the next request may be made.

        It takes `--session ID`, or `--field NAME` to find the id in the JSON on its standard input. For a hook that
        cannot refuse, `--hold` makes it wait until the worker has been ended.
        """
        return str(self.folder / "ask")

    def ask_or_print(self, refusal: object, *, field: str = "session_id") -> str:
        """A shell command for a hook that is handed JSON, and that refuses by printing `refusal` as JSON."""
        return f"{shlex.join([self.ask, '--field', field])} || printf %s {shlex.quote(json.dumps(refusal))}"

    def has(self, *options: str) -> bool:
        return self.value(*options) is not None

    def value(self, *options: str) -> str | None:
        """What follows the first of these options among the arguments, or None if none of them is given."""
        given = self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments
        for argument, following in zip(given, [*given[1:], ""], strict=False):
            option, equals, value = argument.partition("=")
            if option in options:
                return value if equals else following
        return None

    def output(self, *arguments: str) -> str:
        """What the harness prints for arguments that make no request, such as `--version`."""
        command, nothing = [*self.command, *arguments], subprocess.DEVNULL
        done = subprocess.run(
            command, cwd=self.directory, env=self.variables, stdin=nothing, capture_output=True, timeout=120
        )
        if done.returncode:
            raise InputError(f"`{shlex.join(command)}` failed: {done.stderr.decode(errors='replace')[-300:].strip()}")
        return done.stdout.decode(errors="replace")

    def write(self, name: str, content: object) -> Path:
        """Put a file into `folder`. Content that is not text is written as JSON."""
        write_atomically(self.folder / name, (content if isinstance(content, str) else json.dumps(content)).encode())
        return self.folder / name


class Start(Struct, frozen=True, kw_only=True):
    """How to start one worker, and how to follow it."""

    arguments: Sequence[str]
    """All of the harness's arguments, the user's included."""
    variables: Mapping[str, str] = {}
    """Variables to add or replace."""
    sessions: Sequence[str] = ()
    """The worker's sessions that are known beforehand."""
    find_sessions: Callable[[int], Iterable[str]] | None = None
    """Gives the sessions of a process id. Until the worker first asks, it is called for each of its processes."""
    logs: Sequence[Path] = ()
    """For a harness that cannot ask: when one of these files changes, the worker is paused for a check.

    `find_sessions` may add to the list.
    """
    finish: Callable[[], None] | None = None
    """Called when the worker's processes have ended, before its folder is removed."""


class Launcher(Struct, frozen=True, kw_only=True):
    """How to run the harness that has the plugin's name."""

    programs: Sequence[str]
    """The file names of the harness's program."""
    prepare: Callable[[Worker], Start]
    """It may raise `InputError` to refuse."""
    refused: Mapping[str, str] = {}
    """The options under which spending could not be followed, each with the reason."""
    is_free: Callable[[Sequence[str]], bool] | None = None
    """Whether a call with these arguments makes no request. It is then started as it is, without `prepare`."""
    stop_signal: int = signal.SIGTERM
    """What makes the harness finish its log and exit."""
    log_delay: float = 0
    """The seconds by which the log may lag when the harness asks."""
    logs_whole_seconds: bool = False
    """The run then starts and ends on a whole second, so that others' requests in its session stay apart."""
    mcp_config: Callable[[Command], str] | None = None
    """Gives the text that `agent add --mcp-config` prints, from the command of the MCP server."""
    budget_hook: Callable[[Command], str] | None = None
    """Gives the text that `agent add --budget-hook` prints, from a command that fails if the agent must stop."""


def is_free(launcher: Launcher, arguments: Sequence[str]) -> bool:
    return list(arguments) in (["--version"], ["--help"]) or bool(launcher.is_free and launcher.is_free(arguments))
