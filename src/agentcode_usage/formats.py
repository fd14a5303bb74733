"""How figures are written for people, on the terminal and on the pages."""

from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

_CENT = Decimal("0.01")
_SCALES = (("K", 10**3), ("M", 10**6), ("B", 10**9), ("T", 10**12))


def dollars(amount: Decimal | None, *, partial: bool = False) -> str:
    """To the cent. `+` marks an amount that may be higher, and a dash one that is unknown."""
    if amount is None:
        return "—"
    cents = amount.quantize(_CENT, ROUND_HALF_UP)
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


def short_path(path: str, home: Path) -> str:
    return str("~" / Path(path).relative_to(home)) if Path(path).is_relative_to(home) else path
