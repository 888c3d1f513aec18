"""Statistics of one map, in a form that the tiles of a large water body can merge."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wqscale.core.flags import Flag, main_reason

PERCENTS = (0, 1, 2, *range(5, 100, 5), 98, 99, 100)
"""The percentiles that a series keeps of every map."""
_PERCENTS_TO_MERGE = np.linspace(0, 100, 501)


@dataclass(frozen=True, slots=True)
class Statistics:
    mean: float | None
    percentiles: Sequence[float]
    """At `PERCENTS`; for a tile that is still to be merged, at many more. Empty without values."""
    flags: Mapping[int, int]
    """How many pixels of the water body have each combination of flags."""

    @classmethod
    def of(cls, values: NDArray[np.float32], flags: Mapping[int, int], *, to_merge: bool) -> Self:
        if not len(values):
            return cls(None, array("d"), flags)
        ranks = np.divide(_PERCENTS_TO_MERGE if to_merge else PERCENTS, 100) * (len(values) - 1)
        ordered, below = np.sort(values), ranks.astype(int)
        low, high = ordered[below].astype(float), ordered[np.minimum(below + 1, len(values) - 1)]
        return cls(float(ordered.mean(dtype=float)), _rounded(low + (ranks - below) * (high - low)), flags)

    @classmethod
    def merged(cls, parts: Sequence["Statistics"]) -> Self:
        """The mean and counts are exact; percentiles are within 0.2 of their rank."""
        flags = dict(sum((Counter(part.flags) for part in parts), Counter()))
        parts = [part for part in parts if part.n_pixels]
        if not parts:
            return cls(None, array("d"), flags)
        weights = [part.n_pixels for part in parts]
        values = np.unique(np.concatenate([part.percentiles for part in parts]))
        ranks = np.average([np.interp(values, p.percentiles, _PERCENTS_TO_MERGE) for p in parts], 0, weights)
        mean = np.average([part.mean or 0 for part in parts], weights=weights)
        return cls(float(mean), _rounded(np.interp(PERCENTS, ranks, values)), flags)

    @property
    def n_pixels(self) -> int:
        return self.lost().get(None, 0)

    def lost(self) -> dict[Flag | None, int]:
        """Pixels by the main reason why they are blank; None counts those with a value."""
        reasons: Counter[Flag | None] = Counter()
        for flags, count in self.flags.items():
            reasons[main_reason(flags)] += count
        return reasons

    def advised(self, flag: Flag) -> int:
        """Pixels that have a value, and this advisory flag."""
        return sum(
            count for flags, count in self.flags.items() if flags & flag.value and not main_reason(flags)
        )

    @property
    def observed_fraction(self) -> float:
        """Pixels with a value, of those that are not known to be another surface."""
        lost = self.lost()
        possible = sum(lost.values()) - sum(
            lost.get(f, 0) for f in (Flag.LAND, Flag.NOT_VEGETATION, Flag.OUTSIDE)
        )
        return lost.get(None, 0) / possible if possible else 0.0

    def percentile(self, percent: float) -> float:
        return float(np.interp(percent, PERCENTS, self.percentiles)) if self.percentiles else np.nan

    def to_dict(self) -> dict[str, Any]:
        flags = {str(flags): count for flags, count in sorted(self.flags.items())}
        return {"mean": self.mean, "percentiles": list(self.percentiles), "flags": flags}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            stored["mean"], array("d", stored["percentiles"]), {int(k): v for k, v in stored["flags"].items()}
        )


def _rounded(values: NDArray[np.float64]) -> Sequence[float]:
    """As an array, a third of a list's size: the driver holds one for every map."""
    return array("d", [float(f"{value:.8g}") for value in values])
