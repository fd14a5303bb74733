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
    names = frozenset(filter(_is_plain, patterns))
    endings = tuple(each[1:] for each in patterns if each.startswith("*") and _is_plain(each[1:]))
    # A name that lacks a pattern's longest plain part cannot fit it, so most patterns are never compiled.
    simple = names | {f"*{ending}" for ending in endings}
    others = [(_longest_part(each), each) for each in patterns if each not in simple]

    def matches(name: str) -> bool:
        if name.endswith(endings) or name in names:
            return True
        for part, pattern in others:  # noqa: SIM110, as `any` takes three times as long
            if part in name and fnmatchcase(name, pattern):
                return True
        return False

    return matches


def _is_plain(pattern: str) -> bool:
    return not {"*", "?", "["}.intersection(pattern)


def _longest_part(pattern: str) -> str:
    return max(pattern.partition("[")[0].replace("?", "*").split("*"), key=len)
