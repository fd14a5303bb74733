"""A document is its newest base, with the later deltas applied."""

from collections.abc import Iterable
from typing import Any

USAGE, AGENT, PLACES = KINDS = ("pi.usage", "pi.agent", "buzz.places")
"""The documents that are read."""

Revision = tuple[str, Any]
"""`base` with a value, or `delta` with a list of operations."""


def replay(revisions: Iterable[Revision]) -> object:
    """The document's value, or `ValueError`."""
    root: list[Any] = []  # gives the value a holder, like all that is inside it
    try:
        for kind, content in revisions:
            for verb, *arguments in [("r", content)] if kind == "base" else content:
                if verb == "r":
                    root[:] = arguments
                else:
                    _apply(root, verb, [0, *arguments[0]], arguments[1:])
        return root[0]
    except (LookupError, TypeError, AttributeError):
        raise ValueError("a change does not fit its value") from None


def _apply(holder: Any, verb: str, path: list[Any], arguments: list[Any]) -> None:
    *steps, key = path
    for step in steps:
        holder = holder[step]
    match verb, arguments:
        case "s", [value] if isinstance(holder, list) and key == len(holder):
            holder.append(value)
        case "s", [value]:
            holder[key] = value
        case "d", [] if isinstance(holder, dict):
            holder.pop(key, None)
        case "d", []:
            del holder[key]
        case "a", [text]:
            holder[key] += text
        case "t", [units]:
            holder[key] = holder[key].encode("utf-16-le")[2 * units :].decode("utf-16-le", "replace")
        case "p", [index, count, items]:
            holder[key][index : index + count] = items
        case "m", [order]:
            holder[key] = [holder[key][index] for index in order]
        case _:
            raise ValueError(f"the operation {verb!r} is unknown")
