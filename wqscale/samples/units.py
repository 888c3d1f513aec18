"""Units as laboratories spell them, and conversion between them."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any, TypeVar

from wqscale.core.errors import InputError

Values = TypeVar("Values")

_RATIOS = [
    *(f"{mass}g/{per}" for mass in ("n", "u", "m", "", "k") for per in ("L", "mL", "dm3", "m3", "m2", "cm2")),
    *(f"{prefix}S/{length}" for prefix in ("u", "m", "d", "") for length in ("cm", "m")),
    *(f"{prefix}mol/L" for prefix in ("n", "u", "m")),
]
_TURBIDITY = ("NTU", "FNU", "NTRU", "FNRU", "FTU")
_LENGTHS = ("m", "dm", "cm", "mm", "ft", "in")
_SPELLINGS = {
    **{unit.lower().replace("/", ""): unit for unit in (*_RATIOS, *_TURBIDITY, *_LENGTHS)},
    **dict.fromkeys(("meter", "meters", "metre", "metres", "米"), "m"),
    **dict.fromkeys(("centimeters", "centimetres", "厘米"), "cm"),
    **dict.fromkeys(("feet", "foot"), "ft"),
    **dict.fromkeys(("inch", "inches"), "in"),
    **dict.fromkeys(("ppm", "毫克升", "milligramsliter", "milligramslitre"), "mg/L"),
    **dict.fromkeys(("ppb", "微克升", "mcgl", "microgramsliter", "microgramslitre"), "ug/L"),
    **dict.fromkeys(("umhocm", "umhoscm"), "uS/cm"),
    **dict.fromkeys(("°c", "degc"), "degC"),
    **dict.fromkeys(("°f", "degf"), "degF"),
    "rfu": "RFU",
    "%": "%",
}
_LOST_PREFIX = re.compile(r"[?\ufffd][a-z]")
"""What is left of `µg` in a file that once passed through an encoding without `µ`."""
# Pairs that need no arithmetic, and so spare a run the loading of pint.
_EQUAL = {"mg/m3": "ug/L", "g/m3": "mg/L", **dict.fromkeys(_TURBIDITY, "NTU")}


@lru_cache(maxsize=4096)
def known_unit(text: str) -> str | None:
    """The usual spelling of `µg L-1`, `mg_m3` or `uS/cm @25C`; None for what is no familiar unit."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("μ", "u")
    plain = re.sub(r"(@|\bat\b) ?25.*| as \w+$|(?<=g) ?(n|p|c|o2|chl ?-?a?)(?= ?/)|per", "", plain[:80])
    unit = _SPELLINGS.get(re.sub(r"[^\w%°]|_", "", plain).removesuffix("1"))
    # Kept as written, so that `?g/L` counts as a unit, yet never converts as g/L.
    return text.strip(" ()[]") if unit and _LOST_PREFIX.search(plain) else unit


def basis_of(unit: str) -> str:
    """What a concentration is expressed as: `NO3` for `mg/L as NO3`, `N` for `mg N/L`; else empty."""
    found = re.search(r"(?i) as (\w+)$|(?<=g) ?([np])(?= ?/)", unit.strip())
    return (found[1] or found[2]).upper() if found else ""


def spelled(text: str) -> str:
    return known_unit(text) or text.strip()


@lru_cache(maxsize=4096)
def split_header(header: str) -> tuple[str, str | None]:
    """The name and the unit in a header such as `Chl-a (µg/L)`, `chl_ug_l` or `TSS, mg/L`."""
    text = unicodedata.normalize("NFKC", header).strip()[:200]
    bracket = re.fullmatch(r"(.+?)[\s/]*[(\[]([^()\[\]]+)[)\]]", text)
    if bracket and (known_unit(bracket[2]) or re.fullmatch(r"[^\W\d]+/[^\W\d]+\d?", bracket[2])):
        return bracket[1], spelled(bracket[2])
    for gap in re.finditer(r"(?<=.)[\s_,/.]+(in )?", text):
        name, unit = text[: gap.start()], known_unit(text[gap.end() :])
        # `tss_in` and `biomass_dm` are more likely an inflow and dry matter than lengths.
        if unit and (unit not in ("in", "dm") or "secchi" in name.lower()):
            return name, unit
    return text, None


def same_unit(first: str, second: str) -> bool:
    first, second = spelled(first), spelled(second)
    return _EQUAL.get(first, first) == _EQUAL.get(second, second)


def convert(values: Values, from_units: str, to_units: str) -> Values:
    """A number, array or Series in other units. NTU, FNU and their kin count as equal."""
    if same_unit(from_units, to_units):
        return values
    try:
        source, target = _parsed(from_units), _parsed(to_units)
        zero, one = (_registry().convert(value, source, target) for value in (0.0, 1.0))
    except Exception:  # pint's parser raises errors of many kinds
        raise InputError(f"{from_units!r} cannot be converted to {to_units!r}") from None
    # Rounded, or a litre's 0.1 ** 3 would turn 1 mg/L into 999.9999999999999 mg/m3.
    return values * float(f"{one - zero:.12g}") + zero  # type: ignore[operator]


def _parsed(unit: str) -> Any:
    text = unicodedata.normalize("NFKC", spelled(unit)).replace("−", "-")
    # pint would evaluate a tower of powers, and skip a character that it does not know.
    if len(text) > 60 or re.search(r"\d[\W_]*\d", text) or _LOST_PREFIX.search(text):
        raise ValueError(unit)
    return _registry().parse_units(re.sub(r"(?<=[a-zA-Z])(-?\d)", r"**\1", text))


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
