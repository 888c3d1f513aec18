"""Families of features to choose from."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from wqscale.core.errors import InputError
from wqscale.core.sensors import Sensor
from wqscale.core.settings import plain_key
from wqscale.features.featureset import COORDINATES, computable
from wqscale.features.named import ALGORITHMS, NAMED, VEGETATION_INDICES

MAX_CANDIDATES = 20_000

PAIRS = {
    "sums": "{0}+{1}",
    "differences": "{1}-{0}",
    "products": "{0}*{1}",
    "ratios": "{1}/{0}",
    "normalised_differences": "nd({1}, {0})",
}
NAMED_FAMILIES = {
    "water_indices": ("ndwi", "mndwi", "ewi"),
    "vegetation_indices": tuple(VEGETATION_INDICES),
    "algorithms": tuple(ALGORITHMS),
}
FAMILIES = {
    "bands": "Every band",
    "pairs": "Every pair of bands as sum, difference, product, ratio and normalised difference",
    **{name: f"Every pair of bands as {form.format('a', 'b')}" for name, form in PAIRS.items()},
    **{name: ", ".join(members) for name, members in NAMED_FAMILIES.items()},
    "coordinates": "lon, lat",
}

# asinh(x / knee) is a logarithm well above the knee, yet stays defined for dark and negative pixels.
# Each knee is about the noise of an atmospheric correction in that quantity.
BAND_KNEE, DIFFERENCE_KNEE, PEAK_KNEE = 0.002, 0.005, 0.005
MAX_PAIRED_BANDS = 40
# The other algorithms are undefined over ordinary water, or are a curve on one band.
REFITTED = ("chl_mishra", "chl_gons", "tur_dogliotti")


def expand(features: Iterable[str], sensor: Sensor, bands: Sequence[str]) -> tuple[str, ...]:
    """`features`, with each family replaced by its members over `bands`."""
    names: list[str] = []
    for feature in features:
        names += _family(plain_key(feature), sensor, bands) if plain_key(feature) in FAMILIES else [feature]
    if len(names) > MAX_CANDIDATES:
        raise InputError(
            f"`features` makes {len(names):,} candidates, and the limit is {MAX_CANDIDATES:,}; "
            "name fewer families, or leave bands out of the table"
        )
    return tuple(dict.fromkeys(names))


def _family(family: str, sensor: Sensor, bands: Sequence[str]) -> list[str]:
    if family == "bands":
        return list(bands)
    if family == "coordinates":
        return list(COORDINATES)
    if family in NAMED_FAMILIES:
        return computable(NAMED_FAMILIES[family], sensor, bands)
    forms = PAIRS.values() if family == "pairs" else [PAIRS[family]]
    return [form.format(*pair) for form in forms for pair in combinations(bands, 2)]


def automatic(sensor: Sensor, bands: Sequence[str], quantity: str | None) -> tuple[str, ...]:
    """Candidates that stay defined for dark pixels: brightness, ratios, differences, peaks and algorithms."""
    centres = {band: sensor.band(band).centre for band in bands}
    bands = sorted(bands, key=centres.__getitem__)[:: -(-len(bands) // MAX_PAIRED_BANDS)]
    logs = {band: f"asinh({band}/{BAND_KNEE})" for band in bands}
    names = list(logs.values())
    for short, long in combinations(bands, 2):
        names += [f"{logs[long]}-{logs[short]}", f"asinh(({long}-{short})/{DIFFERENCE_KNEE})"]
    for left, peak, right in zip(bands, bands[1:], bands[2:], strict=False):
        share = (centres[peak] - centres[left]) / ((centres[right] - centres[left]) or 1)
        names.append(f"asinh(({peak}-{1 - share:.2f}*{left}-{share:.2f}*{right})/{PEAK_KNEE})")
    algorithms = [name for name in algorithms_for(quantity, sensor, bands) if name in REFITTED]
    return (*names, *(f"asinh({name})" for name in algorithms))


def algorithms_for(quantity: str | None, sensor: Sensor, bands: Iterable[str]) -> list[str]:
    """The published algorithms for `quantity` that these bands allow."""
    return computable((name for name in ALGORITHMS if NAMED[name].retrieves == quantity), sensor, bands)
