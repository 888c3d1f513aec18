import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tests.support.matchups import lake
from wqscale import Flag, InputError, load_model, train
from wqscale.core.sensors import get_sensor
from wqscale.models.domain import Domain
from wqscale.models.interval import Interval
from wqscale.models.metrics import score
from wqscale.models.model import formula_model
from wqscale.models.retrieval import from_stored, to_stored
from wqscale.models.transform import Transform

SPECTRUM = {"B04": 0.02, "B05": 0.03, "B08": 0.01, "B8A": 0.008, "B11": 0.002, "B12": 0.002}


@pytest.fixture(scope="module")
def model():
    return train(lake().assign(waterbody="<b>Lake</b>"), "chl_a", units="mg m-3", search="none")


def formula(text, **keywords):
    return formula_model("target", text, sensor=None, bands=SPECTRUM, **keywords)


def pixel(model, glint=0.0, **changes):
    values, flags = model.predict_pixels({b: np.array([r + glint]) for b, r in (SPECTRUM | changes).items()})
    return values[0], flags[0]


def test_a_saved_model_is_the_same_model(model, tmp_path):
    train(lake(seed=1), "chl_a", model="linear", validate=False).save(tmp_path)
    model.save(tmp_path)
    loaded = load_model(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".npz"]
    assert (loaded.fingerprint, loaded.interval, loaded.about) == (
        model.fingerprint,
        model.interval,
        model.about,
    )
    assert loaded.predict(lake()).equals(pickle.loads(pickle.dumps(model)).predict(lake()))
    for title, table in model.evidence.items():
        pd.testing.assert_frame_equal(loaded.evidence[title], table)


def test_a_saved_model_is_a_target_and_says_what_trained_it(model, tmp_path):
    model.save(tmp_path)
    reused = train(lake(), "algae", model=str(tmp_path), units="ug/L")
    assert set(reused.scores["target"]) == {"algae"}
    assert "80 samples of 2023-04-01 to 2023-09-09 from <b>Lake</b>" in reused.label
    assert "<b>" not in reused._repr_html_()
    with pytest.raises(InputError, match="gives mg m-3, not mg/L"):
        train(lake(), "algae", model=str(tmp_path), units="mg/L")


def test_the_display_gives_the_verdict_and_scores_and_keeps_text_as_text():
    variants = {"<i>line": {"model": "linear"}}
    shown = train(lake().assign(**{"<u>": lake()["chl_a"]}), "<u>", compare=variants)._repr_html_()
    assert all(
        text in shown for text in ("useful.", "<td>median</td>", "<td>&lt;i&gt;line</td>", "&lt;u&gt;")
    )
    assert not any(tag in shown for tag in ("<i>", "<u>"))
    assert "B04&lt;B05" in formula("B04<B05")._repr_html_()


def test_missing_damaged_and_newer_models_are_refused(model, tmp_path):
    with pytest.raises(InputError, match="no saved model"):
        load_model(tmp_path)
    model.save(tmp_path)
    next(tmp_path.glob("*.npz")).write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="upgrade wqscale"):
        load_model(tmp_path)


def test_a_finished_run_loads_no_learning_library(model, tmp_path):
    model.save(tmp_path)
    script = (
        "import sys; from tests.support.matchups import lake; from wqscale.models.training import *;"
        "load_model(sys.argv[1]).fingerprint; training_fingerprint(lake(), 'chl_a', units='mg m-3');"
        "print({'sklearn', 'catboost', 'xgboost', 'scipy.stats', 'pint', 'xarray'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "set()"


def test_a_cube_is_predicted_lazily_and_as_the_table_is(model):
    table = lake()
    table.loc[3, "B04"] = np.nan
    bands = {band: (("y", "x"), table[band].to_numpy().reshape(8, 10)) for band in model.features.bands}
    mapped = model.predict(xr.Dataset(bands).chunk(3))
    assert mapped.chunks
    assert mapped.attrs["units"] == "mg m-3"
    np.testing.assert_array_equal(mapped.to_numpy().ravel(), model.predict(table))
    assert model.predict(table).isna().sum() == 1


def test_many_pixels_are_predicted_in_parts_with_the_same_values(model):
    layers = {band: lake()[band].to_numpy() for band in model.features.bands}
    many = model.predict_pixels({band: np.tile(layer, 4000) for band, layer in layers.items()})
    for found, once in zip(many, model.predict_pixels(layers), strict=True):
        np.testing.assert_array_equal(found, np.tile(once, 4000))
    assert model.predict_pixels(dict.fromkeys(layers, np.empty(0)))[0].shape == (0,)


def test_imagery_that_does_not_fit_is_refused(model):
    with pytest.raises(InputError, match="made for sentinel-2, not superdove"):
        model.check_imagery(get_sensor("superdove"), None, model.features.bands)
    with pytest.raises(InputError, match="B05"):
        model.check_imagery(get_sensor(), "surface", ["B02", "B03", "B04"])


def test_a_published_algorithm_is_labelled_converted_and_flagged():
    model = formula("chl_mishra", units="mg/L")
    assert all(words in model.label for words in ("uncalibrated", "Mishra 2012", "-0.222"))
    assert pixel(model) == (pytest.approx(0.039035, rel=1e-4), 0)
    assert pixel(model, B05=0.01)[1] == Flag.OUT_OF_DOMAIN
    assert pixel(model, B04=0, B05=0)[1] == Flag.NO_RETRIEVAL
    with pytest.raises(InputError, match="cannot be converted"):
        formula("chl_mishra", units="NTU")


@pytest.mark.parametrize("name", ["ndci", "tur_dogliotti", "fai"])
def test_glint_does_not_change_a_formula(name):
    assert pixel(formula(name), glint=0.078)[0] == pytest.approx(
        pixel(formula(name), glint=-0.002)[0], rel=1e-4
    )


def test_a_bare_band_is_plain_reflectance_unless_a_correction_is_asked_for():
    assert pixel(formula("B04"), glint=0.05)[0] == pytest.approx(0.07)
    assert pixel(formula("B04", glint="swir"), glint=0.05)[0] == pytest.approx(0.018)


def test_metrics():
    scores = score([1, 2, 4, 8], [2, 1, 8, 10])
    expected = {"mdsa": 100, "sspb": 58.11, "mae": 2, "rmse": 5.5**0.5, "mre": 68.75, "r2": 1 - 22 / 28.75}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert score([1, 10], [10, 1])["rmsle"] == pytest.approx(1)
    lossy = score([1, 2, 4, 8], [1, -1, np.nan, 8])
    assert (lossy["n"], lossy["n_lost"], lossy["mdsa"]) == (3, 2, 0)


@given(
    values=st.lists(st.integers(0, 5000), min_size=9, max_size=40, unique=True),
    kind=st.sampled_from(["none", "sqrt", "log", "box-cox"]),
)
def test_an_interval_holds_nine_in_ten_of_its_errors_and_is_never_negative(values, kind):
    observed = np.array(values) / 10
    transform, predicted = Transform.fit(kind, observed), np.roll(observed, 1)
    np.testing.assert_allclose(transform.inverse(transform.forward(observed)), observed, atol=1e-9)
    low, high = Interval.calibrate(observed, predicted, transform).bounds(predicted)
    assert np.mean((low - 1e-6 <= observed) & (observed <= high + 1e-6)) >= 0.9
    assert low.min() >= 0
    assert Interval.calibrate(observed[:8], predicted[:8], transform) is None


@given(seed=st.integers(0, 1000), width=st.integers(1, 6))
def test_the_domain_equals_its_definition(seed, width):
    random = np.random.default_rng(seed)
    samples, pixels = (random.normal(0, s, (n, width)).astype(np.float32) for s, n in ((1, 40), (2, 300)))
    weights, halves = random.uniform(0.1, 1, width), np.split(np.arange(40), 2)
    scaled, scaled_pixels = (each / samples.std(axis=0) * weights for each in (samples, pixels))
    across = cdist(scaled[:20], scaled[20:])
    training = np.r_[across.min(axis=0), across.min(axis=1)]
    lower, upper = np.quantile(training, [0.25, 0.75])
    margin = cdist(scaled_pixels, scaled).min(axis=1) - min(upper + 1.5 * (upper - lower), training.max())
    outside = Domain.fit(samples, weights, [halves, halves[::-1]]).outside(pixels.T)
    assert np.array_equal(outside[abs(margin) > 1e-4], margin[abs(margin) > 1e-4] > 0)


def test_a_pixels_domain_does_not_depend_on_its_neighbours():
    random = np.random.default_rng(0)
    samples = random.normal(size=(500, 3)).astype(np.float32)
    domain = Domain.fit(samples, np.ones(3), [np.split(np.arange(500), 2)])
    drifting = 3 * np.sin(0.01 * np.arange(2000) * [[1], [0.7], [0.4]]) + random.normal(0, 0.1, (3, 2000))
    outside = domain.outside(drifting)
    assert 0.1 < outside.mean() < 0.9
    assert outside.tolist() == [domain.outside(pixel[:, None])[0] for pixel in drifting.T]


@pytest.mark.parametrize("part", ["columns", "centre", "points"])
def test_a_damaged_domain_is_refused(model, part):
    stored, arrays = to_stored(model.retrieval)
    array = arrays[f"domain.{part}"]
    arrays[f"domain.{part}"] = array + 99 if part == "columns" else array[..., 1:]
    with pytest.raises(InputError, match="not valid"):
        from_stored(stored, arrays).apply(np.zeros((len(model.features.names), 1), np.float32))


def test_a_model_of_the_first_format_still_opens():
    """Saved by wqscale 0.1.0 from simulated samples. Never save it again: users hold files like it."""
    model = load_model(Path(__file__).parent / "format_1")
    spectrum = {"B02": 0.015, "B03": 0.035, "B04": 0.02, "B05": 0.017, "B06": 0.006, "B07": 0.005}
    (value,) = model.predict(pd.DataFrame([spectrum]))
    assert (value, *model.interval.bounds(value)) == pytest.approx((14.7069, 10.4266, 19.7216), rel=1e-4)
    assert model.scores["n"][0] == 20
