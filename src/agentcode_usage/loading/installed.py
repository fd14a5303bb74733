"""Finds the plugins that packages have installed under our entry-point group."""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder

from msgspec import Struct

from agentcode_usage.base.environment import APP
from agentcode_usage.base.errors import describe
from agentcode_usage.hookspecs import PROJECT

_FILE = "entry_points.txt"


class Installed(Struct):
    name: str
    target: str
    package: str
    load: Callable[[], object]
    version: Callable[[], str | None]


def find_installed() -> tuple[list[Installed], dict[str, str]]:
    """The entry points, and for each package whose entry points cannot be read, why."""
    if own := _own_entry_points_if_alone():
        return [Installed(name, target, APP, partial(import_module, target), _own_version) for name, target in own], {}
    from importlib.metadata import distributions

    found, unreadable = [], {}
    for distribution in distributions():
        # `entry_points(group=...)` fails altogether when any one package's metadata is corrupt.
        try:
            if PROJECT in (distribution.read_text(_FILE) or ""):
                package, version = distribution.name, partial(getattr, distribution, "version")
                entries = distribution.entry_points.select(group=PROJECT)
                found += [Installed(entry.name, entry.value, package, entry.load, version) for entry in entries]
        except Exception as error:
            unreadable[distribution.name] = describe(error)
    return found, unreadable


def _own_entry_points_if_alone() -> list[tuple[str, str]] | None:
    """The usual case without `importlib.metadata`, which takes a fifth of a repeat report. None for any other case."""
    if any(hasattr(finder, "find_distributions") for finder in sys.meta_path if finder is not PathFinder):
        return None
    try:
        [(package, text)] = {file for folder in sys.path for file in _entry_point_files(folder) if PROJECT in file[1]}
        group = text.partition(f"[{PROJECT}]\n")[2].partition("\n[")[0]
        entries = [(name, target) for name, target in (line.split(" = ") for line in group.splitlines() if line)]
    except (OSError, ValueError):  # an archive on the path, another package, or a form that our build does not write
        return None
    return entries if package.startswith(f"{APP.replace('-', '_')}-") else None


def _entry_point_files(folder: str) -> list[tuple[str, str]]:
    """The name and entry points of each package's folder of metadata."""
    files = []
    for name in os.listdir(folder or ".") if os.path.exists(folder or ".") else ():
        if name.lower().endswith(("dist-info", "egg-info")) and os.path.exists(
            path := os.path.join(folder, name, _FILE)
        ):
            with open(path, encoding="utf-8") as file:
                files.append((name, file.read()))
    return files


def _own_version() -> str:
    from importlib.metadata import version

    return version(APP)
