"""How Grok Build is run. It takes no hook for one run, so its session is chosen, and its open files show any other."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import UUID, uuid4

from agentcode_usage import InputError, Launcher, Start, Worker

_FREE = (
    *("clone", "completions", "doctor", "du", "export", "help", "inspect", "leader", "login", "logout", "mcp"),
    *("models", "plugin", "sessions", "setup", "trace", "update", "usage", "version", "worktree"),
)


def launcher() -> Launcher:
    return Launcher(programs=["grok"], prepare=_prepare, is_free=_is_free)


def _is_free(arguments: Sequence[str]) -> bool:
    return bool(arguments) and arguments[0] in _FREE


def _prepare(worker: Worker) -> Start:
    if worker.arguments[:1] in (["agent"], ["dashboard"], ["cursor-worker"]):
        raise InputError(f"`run` cannot follow `grok {worker.arguments[0]}`; use `grok` or `grok -p`")
    options, session = [], worker.value("--session-id", "-s")
    if not session and (worker.has("--fork-session") or not worker.has("--resume", "-r", "--continue", "-c")):
        options = ["--session-id", session := str(uuid4())]
    elif not session:
        with suppress(ValueError):  # A session can also be resumed by its title.
            session = str(UUID(worker.value("--resume", "-r") or ""))
    if not session and not Path("/proc/self/fd").is_dir():
        raise InputError("`run` must know which session Grok Build resumes; give its id with --resume")
    return Start(
        arguments=[*options, *worker.arguments], sessions=[session] if session else [], find_sessions=_sessions
    )


def _sessions(pid: int) -> Iterator[str]:
    """Grok Build keeps the `events.jsonl` of each of its sessions open for writing. This needs Linux."""
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):  # It has just been closed.
            if (log := file.readlink()).match("sessions/*/*/events.jsonl") and file.lstat().st_mode & 0o200:
                yield log.parent.name
