"""The commands that run on every prompt. They answer from stored readings: the home holds no credential."""

import json
import sys
from datetime import UTC, datetime, timedelta
from functools import partial

from agentcode_usage.demo.histories import CodexSession, Shape
from benchmarks.bench import Bench
from benchmarks.homes import Home
from benchmarks.measure import run
from benchmarks.programs import COMMAND, OURS

_COMMANDS = ("statusline", "guard --provider codex --min-remaining 10", "quota --json")
_REPEAT, _PYDANTIC = "Repeat report", "Importing pydantic"
_TIME_PYDANTIC = "import timeit; print(timeit.timeit('from pydantic import BaseModel', number=1))"


def prompt(bench: Bench) -> None:
    home, now = bench.home(), datetime.now(UTC)
    with home.changing() as history:
        history.add(Shape(writers={CodexSession: 1}, requests=2), end=now)  # its log has fresh rate limits
    OURS.report(home)
    commands = {f"`{command}`": partial(_answer, command, home, _status(home, now)) for command in _COMMANDS}
    for command in commands.values():
        command()
    times = bench.time(
        {
            **commands,
            _REPEAT: lambda: OURS.report(home),
            _PYDANTIC: lambda: float(run([sys.executable, "-c", _TIME_PYDANTIC], home.path).output),
        }
    )
    bench.table(f"On every prompt: {home}", ["Work", "Time"], times.items())
    for name in commands:
        bench.goal(name, "a repeat report plus pydantic's import", times[name] / (times[_REPEAT] + times[_PYDANTIC]), 1)


def _answer(command: str, home: Home, status: bytes) -> float:
    return run([COMMAND, *command.split()], home.path, stdin=status).seconds


def _status(home: Home, now: datetime) -> bytes:
    """What Claude Code hands to its status line."""
    session = next(session for session in home.history.sessions if session.harness == "claude")
    window = {"used_percentage": 40, "resets_at": int((now + timedelta(hours=2)).timestamp())}
    status = {
        "session_id": session.path.stem,
        "transcript_path": str(session.path),
        "model": {"id": session.model},
        "rate_limits": {"five_hour": window, "seven_day": window},
    }
    return json.dumps(status).encode()


CASES = {"prompt": prompt}
