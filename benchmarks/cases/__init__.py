"""Each module has `CASES`: functions by name, which take a `Bench` and give it their tables and goals."""

from importlib import import_module

_MODULES = [
    "race",
    "small",
    "groupings",
    "labels",
    "memory",
    "growth",
    "api",
    "prompt",
    "mcp",
    "pages",
    "fleet",
    "admission",
    "per_turn",
    "features",
]

CASES = {name: case for module in _MODULES for name, case in import_module(f"{__name__}.{module}").CASES.items()}
OPT_IN = ["first-tenfold", "memory-tenfold", "fleet-10m"]
