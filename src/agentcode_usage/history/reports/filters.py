"""Finds what the names in a report's filters stand for, so that a misspelt one does not look like no spending."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from agentcode_usage.base.environment import Environment
from agentcode_usage.base.errors import InputError
from agentcode_usage.history.ledger.repositories import locate
from agentcode_usage.history.projects import ProjectNames
from agentcode_usage.history.reports.inputs import Inputs

Test = Callable[[str], object]

_NAMED_IN_ERROR = 8


def resolve_name(key: str, given: str, known: Collection[str], inputs: Inputs, environment: Environment) -> str | None:
    """The one known name that `given` stands for, or None if it stands for none. Several are an `InputError`."""
    for fits in _ways_to_fit(key, given, inputs, environment):
        match sorted(filter(fits, known)):
            case [name]:
                return name
            case [_, *_] as names:
                raise InputError(f"{given!r} fits more than one {key}; choose among {listed(names)}")
    return None


def unknown_name(key: str, given: str, known: Collection[str]) -> InputError:
    from difflib import SequenceMatcher

    def likeness(name: str) -> tuple[bool, float]:
        ending = re.split(r"[/\\]", name.casefold())[-1] if key == "project" else name.casefold()
        return given.casefold() in ending, SequenceMatcher(None, given.casefold()[-100:], ending[:100]).ratio()

    if not known:
        return InputError(f"there is no {key} {given!r}, nor any other yet; leave this filter out")
    nearest = sorted(sorted(known), key=likeness, reverse=True)
    return InputError(f"there is no {key} {given!r}; try one of {listed(nearest)}")


def _ways_to_fit(key: str, given: str, inputs: Inputs, environment: Environment) -> Iterator[Test]:
    """Tests of a known name, the strictest first."""
    folded = given.strip().casefold()
    yield lambda name: name.casefold() == folded
    if not folded or "\0" in given:
        return
    if key == "session":
        yield lambda id: id.casefold().startswith(folded)
    elif key == "model":  # whole words only, and `gpt-5` is no part of `gpt-5.5`
        yield re.compile(rf"(?<![^\W_])(?<!\d\.){re.escape(folded)}(?![^\W_]|\.\d)", re.IGNORECASE).search
    elif key == "project":
        yield from _ways_to_fit_a_project(given, inputs.projects(), environment)


def _ways_to_fit_a_project(given: str, projects: ProjectNames, environment: Environment) -> Iterator[Test]:
    """By its path, then by the last folders of its path, and then by a folder within it."""

    def at(folder: str | Path) -> Test:
        return projects.matching(str(folder), environment.platform).__contains__

    path = os.path.normpath(environment.expand(given))
    yield from (at(given), at(path))
    yield lambda name: _comparable(name).endswith(f"/{_comparable(given)}")
    yield lambda name: _comparable(name) == _comparable(path)
    if os.path.isdir(path):
        project, is_repository = locate(path, None, None, environment.home, environment.platform)
        above = (folder for folder in Path(path).parents if not environment.home.is_relative_to(folder))
        yield from map(at, [project.path] if is_repository else above)


def _comparable(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").casefold()


def listed(names: list[str]) -> str:
    more = len(names) - _NAMED_IN_ERROR
    return ", ".join(names[:_NAMED_IN_ERROR]) + (f" and {more:,} more" if more > 0 else "")
