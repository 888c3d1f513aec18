import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from wqscale.core.errors import InputError
from wqscale.swarm import SearchSettings, Space


class Dice:
    def rvs(self, random_state):
        return random_state.randint(1, 7)


MIXED = Space(
    {
        "linear": {"low": -2, "high": 3},
        "log": {"low": "1e-3", "high": 10, "log": True},
        "whole": {"low": -1, "high": 4, "integer": True},
        "trees": {"low": 1, "high": 500, "log": True, "integer": True},
        "fixed": {"low": 2.5, "high": 2.5},
        "kind": ["a", None, 7],
        "normal": stats.norm(),
        "count": stats.poisson(3),
        "dice": Dice(),
    }
)


@given(st.lists(st.floats(0, 1), min_size=len(MIXED), max_size=len(MIXED)))
def test_every_position_gives_valid_values_that_snapping_and_encoding_keep(shares):
    positions = MIXED.low + np.array([shares]) * (MIXED.high - MIXED.low)
    (params,) = MIXED.candidates(positions)
    assert -2 <= params["linear"] <= 3 and 1e-3 <= params["log"] <= 10 and params["fixed"] == 2.5
    assert (
        params["whole"] in range(-1, 5) and params["trees"] in range(1, 501) and params["dice"] in range(1, 7)
    )
    assert {type(params[name]) for name in ("whole", "trees", "count")} == {int}
    assert np.isfinite(params["normal"])
    assert MIXED.candidates(MIXED.snap(positions)) == [params]
    assert MIXED.candidates(MIXED.position(params)[None]) == [pytest.approx(params)]


@pytest.mark.parametrize(
    "distribution",
    [
        stats.uniform(2, 3),
        stats.loguniform(0.01, 10),
        stats.loguniform(1, 9, loc=5),
        stats.randint(2, 6),
        stats.expon(),
    ],
)
def test_even_positions_follow_the_distribution(distribution):
    space, shares = Space({"x": distribution}), np.array([0.01, 0.2, 0.3, 0.6, 0.8])
    drawn = space.candidates(space.low + shares[:, None] * (space.high - space.low))
    assert [params["x"] for params in drawn] == pytest.approx(distribution.ppf(shares), rel=0.11)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "give a list"),
        ("rbf", "give a list"),
        ({"low": 2, "high": 1}, "swap them"),
        ({"low": 0, "high": 1, "log": True}, "low above 0"),
        ({"low": 0.5, "high": 3, "integer": True}, "whole ends"),
        ({"low": 0, "hihg": 1}, "did you mean 'high'"),
        ({"low": 0, "high": np.inf}, "finite"),
        (stats.uniform(0, -1), "no values"),
    ],
)
def test_a_bad_parameter_is_named(values, message):
    with pytest.raises(InputError, match=f"'C'.*{message}"):
        SearchSettings.parse({"space": {"C": values}})


def test_a_bare_word_is_the_method():
    assert SearchSettings.model_validate("Levy") == SearchSettings(method="levy")
    with pytest.raises(InputError, match="did you mean 'annealed'"):
        SearchSettings.parse({"method": "anealed"})
