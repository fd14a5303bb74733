"""How text and figures are written for people, on the terminal and on the pages."""

import re
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

# Control characters, lone surrogates, line separators, and the marks that reorder text.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_CENT = Decimal("0.01")
_SCALES = (("K", 10**3), ("M", 10**6), ("B", 10**9), ("T", 10**12))


def printable(text: str) -> str:
    """`text` as one line that cannot steer a terminal."""
    return text if text.isprintable() else re.sub(_UNSAFE, lambda match: " " if match[0].isspace() else "\ufffd", text)


def dollars(amount: Decimal | float | None, *, partial: bool = False) -> str:
    """To the cent. `+` marks an amount that may be higher, and a dash one that is unknown."""
    if amount is None:
        return "—"
    cents = Decimal(str(amount)).quantize(_CENT, ROUND_HALF_UP)
    return (f"${cents:,}" if cents or not amount else "<$0.01") + "+" * partial


def compact(count: int) -> str:
    """Such as `987` or `12.4M`."""
    if count < 1000:
        return str(count)
    unit, size = next((scale for scale in _SCALES if round(count / scale[1], 1) < 1000), _SCALES[-1])
    return f"{count / size:.1f}{unit}"


def percent(share: float | None) -> str:
    return "—" if share is None else f"{share:.0%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def lacking_counts(incomplete: int, sums: int) -> str:
    """`sums` of the `incomplete` records are totals of sessions, and not single requests."""
    kinds = [
        counted(number, noun) for number, noun in ((incomplete - sums, "request"), (sums, "session total")) if number
    ]
    return f"The logs lack final counts for {' and '.join(kinds)}."


def short_path(path: str, home: Path) -> str:
    return str("~" / Path(path).relative_to(home)) if Path(path).is_relative_to(home) else path


def short_span(seconds: float) -> str:
    """Such as `5h` or `3d 4h`."""
    hours, minutes = divmod(int(max(0, seconds)) // 60, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h")] if days else [(hours, "h"), (minutes, "m")]
    return " ".join(f"{count}{unit}" for count, unit in parts if count) or "<1m"
