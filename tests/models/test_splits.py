import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.matchups import lake
from wqscale.models.rows import usable_rows
from wqscale.models.settings import TargetSettings
from wqscale.models.splits import Splitter


def splitter(table, split="auto", seed=0):
    chosen = TargetSettings.parse({"split": split})
    return Splitter(usable_rows(table, "chl_a", chosen, None, {}), chosen.split, seed)


def apart(labels, folds):
    labels = np.asarray(labels)
    return all(not set(labels[train]) & set(labels[test]) for train, test in folds)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (lake(), "date"),
        (lake(1, 30).assign(waterbody=["a", "b", "c"] * 10), "waterbody"),
        (lake(1, 30), "site"),
        (lake(1, 300), "block"),
        (lake().assign(scene="one pass"), "site"),
        (lake(2, 30)[:32], "site"),
        (lake(1, 30).drop(columns=["site", "lon", "lat"]), "random"),
    ],
)
def test_the_default_holds_out_what_a_map_will_meet(table, kind):
    split = splitter(table).outer()
    assert split.kind == kind
    assert sorted(np.concatenate([test for _, test in split.folds])) == list(range(len(table)))


@settings(max_examples=20)
@given(dates=st.integers(4, 12), sites=st.integers(3, 9), seed=st.integers(0, 99))
def test_a_date_is_never_on_both_sides_of_an_outer_or_inner_fold(dates, sites, seed):
    table = lake(dates, sites)
    drawn = splitter(table, seed=seed)
    folds = drawn.outer().folds
    assert apart(table["date"], folds)
    assert all(apart(table["date"].iloc[train], drawn.inner(train)) for train, _ in folds)


def test_days_that_share_a_scene_stay_together():
    table = lake().assign(scene=np.repeat(list("aabbccdd"), 10))
    assert apart(table["scene"], splitter(table).outer().folds)


@pytest.mark.parametrize("split", ["auto", "random", {"by": "block", "block_size": 300}])
@pytest.mark.parametrize("labelled", [True, False])
def test_soundings_in_one_pixel_stay_together(split, labelled):
    pixel = np.repeat(np.arange(150), 6)
    table = lake(1, 150).loc[pixel].drop(columns="site").assign(lon=8.5 + np.arange(900) * 3e-5, lat=47.3)
    folds = splitter(table.assign(pixel=pixel) if labelled else table, split).outer().folds
    assert len(folds) == 5
    assert apart(pixel, folds)


def test_repeated_draws_from_each_date():
    table = lake(2, 20)
    folds = splitter(table, {"per_date": 5, "repeats": 30}).outer().folds
    assert all(table["date"].iloc[test].value_counts().tolist() == [5, 5] for _, test in folds)
    assert len({tuple(test) for _, test in folds}) == 30


def test_a_column_gives_sides_or_groups():
    table = lake().assign(Set=["Train", "test ", "train", None] * 20, basin=list("abcde") * 16)
    ((train, test),) = splitter(table, "set").outer().folds
    assert (len(train), len(test)) == (40, 20)
    assert apart(table["basin"], splitter(table, "basin").outer().folds)


def test_years():
    table = lake(40, 2)
    assert apart(pd.DatetimeIndex(table["date"]).year, splitter(table, "year").outer().folds)
