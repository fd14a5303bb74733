"""The pinned peers: how each is installed, run and read."""

import subprocess
import sys

from agentcode_usage.demo.histories import Totals
from benchmarks import WORK
from benchmarks.programs import Program

_FOLDER = WORK / "peers"
_NPM = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]
_PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]

# Native binaries: the launchers of their packages would add the start-up of Node or Python.
_CCUSAGE = _FOLDER / "ccusage-20.0.24/node_modules/@ccusage/ccusage-linux-x64/bin/ccusage"
_TOKSCALE = _FOLDER / "tokscale-4.17.0/node_modules/@tokscale/cli-linux-x64-gnu/bin/tokscale"
_AGENTSVIEW = _FOLDER / "agentsview-0.46.1/agentsview/bin/agentsview"
_PACKAGES = {
    _CCUSAGE: (_NPM, "@ccusage/ccusage-linux-x64@20.0.24"),
    _TOKSCALE: (_NPM, "@tokscale/cli-linux-x64-gnu@4.17.0"),
    _AGENTSVIEW: (_PIP, "agentsview==0.46.1"),
}


def install() -> None:
    for binary, (installer, package) in _PACKAGES.items():
        if not binary.exists():
            target = _FOLDER / binary.relative_to(_FOLDER).parts[0]
            subprocess.run([*installer, target, package], stdout=sys.stderr, check=True)
            binary.chmod(0o755)


def _daily_totals(report: dict) -> Totals:
    names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheCreationTokens")
    return Totals(0, *(report["totals"][name] for name in names))


def _graph_totals(graph: dict) -> Totals:
    days = (day["tokenBreakdown"] for day in graph["contributions"])
    counts = (Totals(0, n["input"], n["output"] + n["reasoning"], n["cacheRead"], n["cacheWrite"]) for n in days)
    return sum(counts, Totals())


_QUERY = (_AGENTSVIEW, "usage", "daily", "--all", "--json", "--offline", "--no-sync", "--timezone", "UTC")

CCUSAGE = Program("ccusage", [(_CCUSAGE, "daily", "--json", "--offline", "--timezone", "UTC")], _daily_totals)
TOKSCALE = Program("tokscale", [(_TOKSCALE, "graph", "--no-spinner")], _graph_totals, (".config/tokscale",))
AGENTSVIEW = Program("agentsview", [(_AGENTSVIEW, "sync"), _QUERY], _daily_totals, (".agentsview",))
AGENTSVIEW_QUERY = Program("agentsview, query alone", [_QUERY], _daily_totals)
PEERS = (CCUSAGE, TOKSCALE, AGENTSVIEW)
