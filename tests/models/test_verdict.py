import numpy as np
import pytest

from wqscale.models.baselines import MEDIAN, POSITION
from wqscale.models.verdict import judge

GROUPS = np.repeat(np.arange(20), 10)
OWN, OTHER = np.random.default_rng(0).normal(size=(2, 200))


def verdict(errors, position, groups=GROUPS, one_survey=False, quantity="chlorophyll"):
    baselines = {MEDIAN: np.ones(200), POSITION: position}
    facts = {"samples": 200, "group_name": "dates", "one_survey": one_survey, "quantity": quantity}
    return judge(errors, baselines, groups, **facts)[0]


@pytest.mark.parametrize(
    ("size", "expected"), [(0.5, "useful"), (0.85, "weak"), (0.95, "no skill"), (1.2, "no skill")]
)
def test_the_gain_on_the_median(size, expected):
    assert verdict(np.full(200, size), np.ones(200)) == expected


def test_drawing_level_with_position_counts_only_if_the_bands_know_something_else():
    assert verdict(0.5 * OWN, 0.5 * OWN) == "no skill"
    assert verdict(0.5 * OWN, 0.48 * OTHER) == "weak"
    assert verdict(0.5 * OWN, 0.48 * OTHER, quantity="conductivity") == "no skill"


def test_one_survey_need_not_beat_its_own_interpolation():
    assert verdict(0.5 * OWN, 0.3 * OWN, one_survey=True) == "weak"


def test_the_same_errors_prove_less_in_fewer_groups():
    errors = np.where(np.arange(200) < 60, 1.2, 0.2)
    assert verdict(errors, np.ones(200), np.arange(200)) == "useful"
    assert verdict(errors, np.ones(200), np.arange(200) // 67) == "weak"
    assert verdict(errors, np.ones(200), np.arange(200) // 100) == "too few samples"
