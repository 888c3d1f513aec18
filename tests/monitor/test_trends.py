from dataclasses import asdict

import dask
import numpy as np
import pandas as pd
import pymannkendall
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

from benchmarks.fifty_lakes import FEW_GROWTHS, GROWTHS, outcome, simulated_months
from wqscale.monitor import kendall
from wqscale.monitor.steps import step_warnings
from wqscale.monitor.summaries import monthly
from wqscale.monitor.trendmap import trend_map
from wqscale.monitor.trends import Trend, control_false_discoveries, trend_of


def passes(times, values, **columns):
    return pd.DataFrame(
        {"time": pd.to_datetime(times), "median": values, "observed_fraction": 1.0, **columns}
    )


def yearly(years, values):
    return trend_of(monthly(passes([f"{year}-07-01" for year in years], values)))


def evenly_spaced(values):
    """Slopes of `(year, season)` values, with the whole years that pymannkendall takes for time."""
    return kendall.pair_slopes(values, np.broadcast_to(np.arange(len(values))[:, None], values.shape))


@pytest.mark.parametrize("seed", range(4))
def test_the_statistics_agree_with_pymannkendall(seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(9, 12)) + rng.normal(size=(9, 1)) + 0.1 * np.arange(9)[:, None]).round(1)
    score = kendall.Score.of(kendall.votes_of(evenly_spaced(values)))
    theirs = pymannkendall.correlated_seasonal_test(values.ravel())
    assert (score.s, score.variance) == pytest.approx((theirs.s, theirs.var_s))

    one_season = kendall.Score.of(kendall.votes_of(evenly_spaced(values[:, :1])))
    assert one_season.p == pytest.approx(pymannkendall.original_test(values[:, 0]).p)

    values[rng.random(values.shape) < 0.2] = np.nan
    theirs, slopes = pymannkendall.seasonal_test(values.ravel()), evenly_spaced(values)
    assert (kendall.votes_of(slopes).sum(), kendall.sen_slope(slopes)) == pytest.approx(
        (theirs.s, theirs.slope)
    )


@pytest.mark.parametrize(("years", "tolerance"), [(5, 1e-9), (8, 1e-9), (11, 0.01), (20, 0.01)])
def test_p_is_kendalls_exact_one_for_a_single_season(years, tolerance):
    values = np.random.default_rng(years).normal(size=years) + np.linspace(0, 1.5, years)
    exact = kendalltau(range(years), values, method="exact").pvalue
    assert yearly(range(2000, 2000 + years), values).p == pytest.approx(exact, abs=tolerance)


def test_a_slope_is_on_real_time_and_a_short_record_says_so():
    gapped = yearly([2017, 2018, 2026], [0, 1, 9])
    assert gapped.slope_per_year == pytest.approx(1, abs=0.001)
    assert (gapped.trend, np.isnan(gapped.p)) == ("too short a record", True)
    assert np.isnan(yearly([2017, 2018], [0, 1]).slope_per_year)
    assert yearly([], []).trend == "not observed"
    never_the_same_month = passes([f"{2015 + k}-{k + 1:02}-01" for k in range(8)], range(8))
    assert trend_of(monthly(never_the_same_month)).trend == "too short a record"


def test_a_constant_has_no_trend():
    found = yearly(range(2010, 2020), [3.0] * 10)
    assert (found.trend, found.p, found.slope_low, found.slope_high) == ("no trend detected", 1, 0, 0)


def test_seeing_more_summers_later_is_no_trend():
    times = [
        t for t in pd.date_range("2015", "2023", freq="10D") if t.year > 2018 or t.month not in (6, 7, 8)
    ]
    found = trend_of(monthly(passes(times, [30.0 if time.month in (6, 7, 8) else 5.0 for time in times])))
    assert found.slope_per_year == pytest.approx(0)


@given(st.integers(0, 10_000), st.floats(-0.1, 0.1))
def test_the_interval_holds_the_slope_and_agrees_with_p(seed, growth):
    found = trend_of(simulated_months(np.random.default_rng(seed), growth, 0.1))
    assert found.slope_low <= found.slope_per_year <= found.slope_high
    assert (found.p < 0.05) == (found.slope_low > 0 or found.slope_high < 0) or 0.04 < found.p < 0.06


def test_fifty_lakes_give_up_their_trends_whether_many_or_few():
    rng = np.random.default_rng(1)
    for growths in GROWTHS, FEW_GROWTHS:
        trends = control_false_discoveries([trend_of(simulated_months(rng, growth, 0)) for growth in growths])
        found = outcome(pd.DataFrame(map(asdict, trends)), growths)
        assert found["found"] >= 0.9 * found["real trends"]
        assert found["false"] <= 2
        assert found["slope MAE, % a year"] < 1


def test_seasons_that_move_together_do_not_make_false_trends():
    rng = np.random.default_rng(2)
    records = [simulated_months(rng, 0, year_noise=0.3) for _ in range(200)]
    assert 0.015 < np.mean([trend_of(months).p < 0.05 for months in records]) < 0.09


def test_q_counts_only_the_water_bodies_that_were_tested():
    tested = [Trend(1, 0.5, 2, p) for p in (0.001, 0.04, 0.9)]
    judged = control_false_discoveries([*tested, Trend()])
    assert [trend.q for trend in judged[:3]] == pytest.approx([0.003, 0.06, 0.9])
    assert [trend.trend for trend in judged] == ["rising", *["no trend detected"] * 2, "not observed"]


def test_a_step_is_blamed_on_a_baseline_only_when_they_coincide():
    times = pd.date_range("2018", "2025", freq="10D")
    noise = np.random.default_rng(0).normal(0, 0.15, len(times))
    values = 10 * np.exp(np.sin(times.dayofyear / 58) / 2 + noise + 0.1 * np.arange(len(times)) / 36)
    later, second = times >= "2022-01-25", np.arange(len(times)) % 2 == 1
    labels = {"baseline": np.where(later, "04.00", "02.14"), "platform": np.where(second, "s2b", "s2a")}
    assert step_warnings(passes(times, values, **labels)) == []
    (warning,) = step_warnings(passes(times, values * np.where(later, 1.5, 1), **labels))
    assert "2022-01-30, when processing baseline 04.00" in warning
    (warning,) = step_warnings(passes(times, values * np.where(second, 1.3, 1), **labels))
    assert "other satellites" in warning


@pytest.mark.parametrize("chunk", [2, -1])
def test_the_trend_map_is_lazy_and_each_pixel_is_its_own_series(chunk):
    times, rng = (
        pd.date_range("2016-01-15", periods=84, freq=pd.DateOffset(months=1)),
        np.random.default_rng(0),
    )
    values = rng.normal(size=(84, 3, 5)) + np.arange(84)[:, None, None] / 12 * np.arange(5)
    values[rng.random(values.shape) < 0.2] = np.nan
    values[:, 0, 0], values[30:, 0, 1] = np.nan, np.nan
    maps = xr.DataArray(values, {"time": times}, ("time", "y", "x"), attrs={"units": "m"})
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too soon")):
        lazy = trend_map(maps.chunk(time=1, y=chunk, x=chunk))
    found = lazy.compute()
    assert found.slope_per_year[0, :2].isnull().all()
    for y, x in (1, 0), (2, 4):
        own = trend_of(monthly(passes(times, values[:, y, x])))
        assert found.slope_per_year[y, x] == pytest.approx(own.slope_per_year, abs=1e-4)
    assert found.p[2, 4] < 0.01 < found.p[1, 0]
