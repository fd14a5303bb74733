"""What a worker starts to reach its `run`: the check before a request, the MCP server, and the stand-ins on PATH.

It runs before every request, so it is a script that imports only the standard library, and `run` does the work.
"""

import json
import os
import signal
import socket
import sys
import time
from typing import Any, NoReturn

ANSWER_SECONDS = 120  # less than the hooks' own limits, after which a harness may go on
HOLD_SECONDS = 15
REFUSED = 125


def call(address: str, **message: object) -> dict[str, Any]:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_SECONDS)
            connection.connect(address)
            connection.sendall(json.dumps(message).encode() + b"\n")
            return dict(json.loads(connection.makefile("rb").readline()))
    except (OSError, ValueError):
        return {"refusal": "The `agentcode-usage run` that watches this program does not answer."}


def sessions_named(arguments: list[str]) -> list[str]:
    pairs = list(zip(arguments, arguments[1:], strict=False))  # noqa: RUF007 (one import less)
    sessions = [value for option, value in pairs if option == "--session"]
    if fields := [value for option, value in pairs if option == "--field"]:
        event = json.load(sys.stdin.buffer)
        sessions += [event.get(field) for field in fields]
    return [session for session in sessions if session and isinstance(session, str)]


def ask(address: str, arguments: list[str]) -> NoReturn:
    holds = "--hold" in arguments
    parent = os.getppid()
    if holds:  # a harness would take this process's death for leave to go on
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        refusal = call(address, kind="ask", sessions=sessions_named(arguments), holds=holds).get("refusal")
    except (ValueError, AttributeError):
        refusal = "The hook was not handed a JSON object."
    if refusal and holds:
        give_up = time.monotonic() + HOLD_SECONDS
        while os.getppid() == parent:
            if time.monotonic() > give_up:  # nothing else is left to end the worker
                os.kill(parent, signal.SIGKILL)
            time.sleep(0.02)
    sys.exit(refusal)


def become(answer: dict[str, Any]) -> NoReturn:
    if "refusal" in answer:
        print(answer["refusal"], file=sys.stderr)
        sys.exit(REFUSED)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(answer["command"][0], answer["command"], answer["variables"])


def main(address: str, kind: str, *arguments: str) -> None:
    if kind == "ask":
        ask(address, list(arguments))
    elif kind == "serve":
        become(call(address, kind=kind, sessions=sessions_named(list(arguments))))
    else:
        become(call(address, kind=kind, command=arguments, variables=dict(os.environ)))


if __name__ == "__main__":
    main(*sys.argv[1:])
