"""Finds the name that a mistyped one was meant to be."""

from collections.abc import Collection


def near_match(name: str, known: Collection[str]) -> str | None:
    """The known name that differs from `name` only in letter case, by a slip of typing, or by an added word."""
    from difflib import get_close_matches

    folded, by_folded = name.strip().casefold()[:100], {each.casefold(): each for each in sorted(known)}
    first_word = folded.replace("_", " ").replace("-", " ").partition(" ")[0]
    matches = get_close_matches(folded, by_folded, 1, cutoff=0.7) or [first_word]
    return by_folded.get(matches[0])


def suggest(name: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name: its near match, or else all the choices."""
    if match := near_match(name, known):
        return f"did you mean {match!r}?"
    return f"try one of {', '.join(sorted(known))}" if known else "there are none"
