"""Numbers, units and names as a reader expects them."""

import math
import re
from typing import Any

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
GAP = "–"


def number(value: Any, digits: int = 3, *, signed: bool = False) -> str:
    """To `digits` significant figures, with no exponent for any likely value."""
    if value is None or not math.isfinite(value):
        return GAP
    decimals = digits - 1 - math.floor(math.log10(abs(float(f"{value:.{digits}g}")))) if value else 0
    form = f",.{max(decimals, 0)}f" if decimals < 8 else f".{digits - 1}e"
    return format(value, f"+{form}" if signed and value else form).replace("-", "−")


def percent(share: Any) -> str:
    if share is None or not math.isfinite(share):
        return GAP
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def probability(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else number(p, 2)


def units(text: str | None) -> str:
    raised = re.sub(r"(?<=[a-zA-Z])\^?(-?\d)\b", lambda power: power[1].translate(_RAISED), text or "")
    return re.sub(r"\bu(?=g|S|mol)", "µ", raised)


def with_units(name: str, unit: str | None) -> str:
    return f"{name} ({units(unit)})" if unit else name


def day(time: Any) -> str:
    return f"{time.day} {time:%b %Y}"


def fixed(value: Any) -> str:
    """To two decimals, as for R squared."""
    return f"{value:,.2f}".replace("-", "−") if value is not None and math.isfinite(value) else GAP
