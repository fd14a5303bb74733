"""How Gemini CLI is run: an extension holds the hook and the MCP server.

Gemini CLI loads extensions only from its home, and extra settings only from files that root owns. So the worker gets a
home of links to the user's own files, with that one extension added.
"""

import shutil
from functools import partial
from pathlib import Path
from uuid import uuid4

from agentcode_usage import Environment, Launcher, Start, Worker

EXTENSION = "agentcode-run"

_STOP = {"continue": False, "decision": "deny", "reason": "Stopped: its budget is spent or unseen, or it has ended."}


def launcher(environment: Environment) -> Launcher:
    return Launcher(programs=["gemini"], prepare=partial(_prepare, environment))


def _prepare(environment: Environment, worker: Worker) -> Start:
    real, home = Path(worker.variables.get("GEMINI_CLI_HOME") or environment.home).absolute(), worker.folder / "home"
    for kept in ("tmp", "history"):  # its logs must land in the user's home while it runs
        (real / ".gemini" / kept).mkdir(parents=True, exist_ok=True)
    _link_entries(real, home, but=".gemini")
    _link_entries(real / ".gemini", home / ".gemini", but="extensions")
    _link_entries(real / ".gemini/extensions", home / ".gemini/extensions", but=EXTENSION)

    extension = f"home/.gemini/extensions/{EXTENSION}"
    servers = {"agentcode": {"command": worker.server}} if worker.has_tools else {}
    worker.write(f"{extension}/gemini-extension.json", {"name": EXTENSION, "version": "1.0.0", "mcpServers": servers})
    hook = {"type": "command", "name": EXTENSION, "command": worker.ask_or_print(_STOP), "timeout": 180_000}
    worker.write(f"{extension}/hooks/hooks.json", {"hooks": {"BeforeModel": [{"hooks": [hook]}]}})

    options = [f"--extensions={EXTENSION}"] if worker.has("--extensions", "-e") else []
    sessions = [chosen] if (chosen := worker.value("--session-id")) else []
    if worker.has("--prompt", "-p") and not worker.has("--resume", "-r", "--session-id", "--session-file"):
        sessions = [str(uuid4())]  # so that it is followed even if the user's settings switch hooks off
        options.append(f"--session-id={sessions[0]}")
    return Start(
        arguments=[*options, *worker.arguments],
        variables={"GEMINI_CLI_HOME": str(home)},
        sessions=sessions,
        finish=partial(_keep_new_files, home / ".gemini", real / ".gemini"),
    )


def _link_entries(real: Path, folder: Path, *, but: str) -> None:
    folder.mkdir(parents=True)
    for entry in real.iterdir() if real.is_dir() else ():
        if entry.name != but:
            (folder / entry.name).symlink_to(entry)


def _keep_new_files(folder: Path, real: Path) -> None:
    """Move to the user's home what Gemini CLI created or replaced, such as a login, unless a newer file is there."""
    for entry in folder.iterdir():
        target = real / entry.name
        if entry.is_symlink() or entry.name == EXTENSION:
            continue
        if entry.is_dir():
            _keep_new_files(entry, target)
        elif not target.exists() or target.stat().st_mtime < entry.stat().st_mtime:
            real.mkdir(parents=True, exist_ok=True)
            draft = shutil.copy2(entry, target.resolve().with_name(f"{entry.name}.{uuid4().hex}"))
            Path(draft).replace(target.resolve())
