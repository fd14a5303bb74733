"""How Kilo is run: like OpenCode 1, with a plugin from `KILO_CONFIG_CONTENT`."""

from msgspec.structs import replace

from agentcode_usage import Launcher, Start, Worker
from agentcode_usage.plugins.opencode import launcher as opencode


def launcher() -> Launcher:
    return replace(opencode.launcher(), programs=["kilo", "kilocode"], prepare=_prepare)


def _prepare(worker: Worker) -> Start:
    # Kilo would otherwise hand the work to a background service that other programs share.
    variables = opencode.plugin_variables("kilo", worker) | {"KILO_NO_DAEMON": "1"}
    return Start(arguments=worker.arguments, variables=variables)
