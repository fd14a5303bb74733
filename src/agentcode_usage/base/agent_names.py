"""How agents are called in reports, in tables and on the pages."""

from collections import Counter
from collections.abc import Mapping

SHOWN_ID_LENGTH = 8


def reference_to(name: str, id: str) -> str:
    return f"{name}#{id[:SHOWN_ID_LENGTH]}"


def distinct_names(names: Mapping[str, str]) -> dict[str, str]:
    """The same names by id, but one that several agents have had becomes `NAME#ID`."""
    uses = Counter(names.values())
    return {id: reference_to(name, id) if uses[name] > 1 else name for id, name in names.items()}
