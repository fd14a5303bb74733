"""How Factory Droid is run. It has no hook before every request, so its totals are followed.

It takes no MCP server for one run, so the worker gets none.
"""

import json
import shlex
import signal
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from agentcode_usage import Launcher, Start, Worker

_FREE = ("search", "find", "update", "mcp", "plugin", "computer", "doctor", "help")


def launcher() -> Launcher:
    return Launcher(
        programs=["droid"],
        prepare=_prepare,
        is_free=_is_free,
        # After a gentler signal it goes on making requests while it shuts down. Windows has no SIGKILL.
        stop_signal=getattr(signal, "SIGKILL", signal.SIGTERM),
        refused={"--settings": "`run` needs that option for its hook; move the settings to .factory/settings.json"},
    )


def _is_free(arguments: Sequence[str]) -> bool:
    return bool(arguments) and arguments[0] in _FREE


def _prepare(worker: Worker) -> Start:
    started = worker.write("started.jsonl", "")
    hook = {"type": "command", "command": f"{{ cat; echo; }} >> {shlex.quote(str(started))}"}
    settings = worker.write("droid.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}})
    arguments, logs = list(worker.arguments), [started]
    arguments.insert(1 if arguments[:1] == ["exec"] else 0, f"--settings={settings}")
    return Start(arguments=arguments, logs=logs, find_sessions=partial(_sessions_in, started, logs))


def _sessions_in(started: Path, logs: list[Path], pid: int) -> list[str]:
    """The sessions that the hook has named. The files with their totals are added to `logs`."""
    events = [json.loads(line) for line in started.read_bytes().splitlines() if line.strip()]
    transcripts = filter(None, (event.get("transcript_path") for event in events))
    logs += {Path(each).with_suffix(".settings.json") for each in transcripts}.difference(logs)
    return [event["session_id"] for event in events if event.get("session_id")]
