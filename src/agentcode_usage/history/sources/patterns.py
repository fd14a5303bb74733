"""Tests file names against shell patterns. Compiling all of them as one expression would take longer than the tests."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache


@lru_cache(256)
def matcher(patterns: tuple[str, ...], unless: tuple[str, ...] = ()) -> Callable[[str], bool]:
    """Whether a name fits one of `patterns` and none of `unless`."""
    if unless:
        fits, is_refused = matcher(patterns), matcher(unless)
        return lambda name: fits(name) and not is_refused(name)
    endings = tuple(pattern[1:] for pattern in patterns if pattern.startswith("*") and _is_plain(pattern[1:]))
    # A name that lacks a pattern's longest plain part cannot fit it, so most patterns are never compiled.
    others = [(_longest_part(each), each) for each in patterns if not (each.startswith("*") and _is_plain(each[1:]))]

    def matches(name: str) -> bool:
        return name.endswith(endings) or any(part in name and _fits(name, pattern) for part, pattern in others)

    return matches


def _fits(name: str, pattern: str) -> bool:
    return name == pattern if _is_plain(pattern) else fnmatchcase(name, pattern)


def _is_plain(pattern: str) -> bool:
    return not {"*", "?", "["}.intersection(pattern)


def _longest_part(pattern: str) -> str:
    return max(pattern.partition("[")[0].replace("?", "*").split("*"), key=len)
