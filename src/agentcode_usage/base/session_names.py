"""Tells the start of a session's id from a whole id that only happens to begin another."""

import re

_GENERATED = r"(?i)([a-z]+[_-])?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-z]{20,})"


def is_generated(id: str) -> bool:
    """Whether it has the form of a UUID or of another random id."""
    return bool(re.fullmatch(_GENERATED, id))


def stands_for(typed: str, whole: str) -> bool:
    """Whether `typed` is that id or a short form of it. `job-1` is none of `job-10` or of `job-1-retry`."""
    if not whole.casefold().startswith(typed.casefold()):
        return False
    rest = whole[len(typed) :]
    return not rest or is_generated(whole) or not re.match(r"\d*($|[\W_])", rest)
