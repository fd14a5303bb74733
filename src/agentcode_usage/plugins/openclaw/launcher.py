"""How OpenClaw is run: one local turn, in a session whose id is chosen. Its logs are followed."""

from collections.abc import Sequence
from uuid import uuid4

from agentcode_usage import InputError, Launcher, Start, Worker

_FREE = ("agents", "config", "configure", "doctor", "help", "logs", "models", "plugins", "sessions", "status", "update")


def launcher() -> Launcher:
    by_id = "`run` must know the session; name it with --session-id"
    return Launcher(
        programs=["openclaw"],
        prepare=_prepare,
        is_free=_is_free,
        refused=dict.fromkeys(("--session-key", "--to", "-t"), by_id),
    )


def _is_free(arguments: Sequence[str]) -> bool:
    return bool(arguments) and arguments[0] in _FREE


def _prepare(worker: Worker) -> Start:
    arguments = list(worker.arguments)
    after = arguments.index("agent") + 1 if "agent" in arguments else 0
    if not after or arguments[after : after + 1] == ["exec"] or not worker.has("--local"):
        raise InputError("`run` can follow only `openclaw agent --local`; the gateway's work is in another process")
    if not (session := worker.value("--session-id")):
        arguments[after:after] = ["--session-id", session := str(uuid4())]
    return Start(arguments=arguments, sessions=[session])
