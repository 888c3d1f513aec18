"""Whether a model's held-out errors show skill."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from wqscale.models.baselines import MEDIAN, POSITION
from wqscale.models.model import NO_SKILL, TOO_FEW, USEFUL, WEAK

FEWEST_SAMPLES, FEWEST_GROUPS = 12, 3
SLIGHT_GAIN, SOME_GAIN, CLEAR_GAIN = 0.05, 0.1, 0.2
INVISIBLE = ("conductivity", "cod", "permanganate index")
"""Quantities with no optical signature, whose models often learn only which water they are looking at."""
RIVALS = {MEDIAN: "the training median", POSITION: "position and season alone"}


@dataclass(frozen=True)
class Gain:
    """How much lower a model's root-mean-square error is than a baseline's, as a share of the baseline's."""

    share: float
    standard_errors: float
    """How far it stands above zero, by the jackknife over groups."""

    @classmethod
    def of(
        cls, errors: NDArray[np.float64], baseline: NDArray[np.float64], groups: NDArray[np.intp]
    ) -> "Gain":
        """`groups` runs from 0 without gaps."""
        own, other = (np.bincount(groups, side**2) + 1e-30 for side in (errors, baseline))
        ratio = np.log(other.sum() / own.sum())
        without = np.log(np.maximum(other.sum() - other, 1e-30) / np.maximum(own.sum() - own, 1e-30))
        error = np.sqrt((len(own) - 1) * without.var())
        return cls(float(-np.expm1(-ratio / 2)), float(ratio / max(error, 1e-12)))

    def against(self, rival: str) -> str:
        size = f"{abs(self.share):.0%} {'below' if self.share > 0 else 'above'}"
        return f"{size if self.share > -9 else 'far above'} that of {RIVALS[rival]}"


def judge(
    errors: NDArray[np.float64],
    baselines: Mapping[str, NDArray[np.float64]],
    groups: NDArray[np.intp],
    *,
    samples: int,
    group_name: str,
    one_survey: bool,
    quantity: str | None,
) -> tuple[str, str]:
    """The verdict and its reason, from the held-out errors of a model and of the baselines in `RIVALS`.

    In `one_survey`, a single water body on a single date, position is an interpolation between that day's
    own samples. Failing to beat it then limits the verdict, but is no sign that the bands tell nothing.
    """
    labels, groups = np.unique(groups, return_inverse=True)
    if samples < FEWEST_SAMPLES:
        return (
            TOO_FEW,
            f"It takes {FEWEST_SAMPLES} held-out samples to tell skill from chance, not {samples}.",
        )
    gains = {name: Gain.of(errors, baselines[name], groups) for name in RIVALS if name in baselines}
    facts = f"Its held-out error is {' and '.join(gain.against(name) for name, gain in gains.items())}"
    counted = f"{len(labels)} independent {group_name}"
    if gains[MEDIAN].share < SOME_GAIN:
        return NO_SKILL, f"{facts}, so the bands tell nothing of use."
    if POSITION in gains and gains[POSITION].share < SLIGHT_GAIN and not one_survey:
        # A model that only draws level may still know what the baseline does not. Their mean shows it.
        together = Gain.of((errors + baselines[POSITION]) / 2, baselines[POSITION], groups)
        if quantity in INVISIBLE or together.share < SLIGHT_GAIN:
            return NO_SKILL, f"{facts}, so the bands do no better than knowing where and when."
    if len(labels) < FEWEST_GROUPS:
        return TOO_FEW, f"{facts}, but it takes {FEWEST_GROUPS} independent {group_name} to rule out chance."
    if gains[MEDIAN].share < CLEAR_GAIN and gains[MEDIAN].standard_errors < stdtrit(len(labels) - 1, 0.99):
        return NO_SKILL, f"{facts}, which on {counted} is within chance."
    if min(gain.share for gain in gains.values()) < CLEAR_GAIN:
        return WEAK, f"{facts}; a useful model gains {CLEAR_GAIN:.0%} on each baseline."
    if min(gain.standard_errors for gain in gains.values()) < stdtrit(len(labels) - 1, 0.9):
        return WEAK, f"{facts}, but {counted} leave that uncertain."
    return USEFUL, f"{facts}, over {counted}."
