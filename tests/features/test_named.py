import numpy as np
import pandas as pd
import pytest

from wqscale import InputError, compute_features
from wqscale.core.sensors import get_sensor
from wqscale.features.candidates import automatic, expand
from wqscale.features.featureset import FeatureSet

SPECTRUM = {
    "B01": 0.020,
    "B02": 0.025,
    "B03": 0.040,
    "B04": 0.020,
    "B05": 0.030,
    "B06": 0.012,
    "B07": 0.012,
    "B8A": 0.008,
    "B11": 0.002,
}


def value(name, **changes):
    return compute_features(pd.DataFrame([SPECTRUM | changes]), [name])[name][0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ndci", 0.2),
        ("chl_mishra", 39.035),
        ("chl_gons", 50.016),
        ("chl_gilerson", 53.21),
        ("chl_oc2", 5.416),
        ("chl_oc3", 8.606),
        ("spm_nechad", 7.621),
        ("tur_nechad", 8.157),
        ("tur_dogliotti", 5.195),
        ("fai", -0.00819),
        ("mci", 0.014188),
        ("raw_hue_angle", 68.025),
        ("hue_angle", 70.233),
        ("forel_ule", 11),
    ],
)
def test_published_formulas(name, expected):
    assert value(name) == pytest.approx(expected, rel=2e-4)


def test_dogliotti_blends_into_the_near_infrared():
    assert value("tur_dogliotti", B04=0.06, B8A=0.02) == pytest.approx(44.80, rel=2e-4)


@pytest.mark.parametrize(
    ("name", "changes"),
    [("chl_gons", {"B07": 0.14}), ("chl_gilerson", {"B05": 0.01}), ("spm_nechad", {"B04": 0.2})],
)
def test_no_value_beyond_a_pole(name, changes):
    assert np.isnan(value(name, **changes))


@pytest.mark.parametrize(("sensor", "count"), [("zhuhai-1", 1498), ("sentinel-2", 208)])
def test_families_give_the_papers_candidates(sensor, count):
    instrument = get_sensor(sensor)
    families = "vegetation_indices", "differences", "ratios", "normalised-differences"
    assert len(FeatureSet(expand(families, instrument, instrument.band_names), instrument).trees) == count


def test_too_many_candidates_are_refused():
    bands = {f"B{number:03}": [400 + 2 * number, 2] for number in range(1, 200)}
    sensor = get_sensor({"name": "spectrometer", "resolution": 1, "bands": bands})
    with pytest.raises(InputError, match="the limit is 20,000"):
        expand(["pairs"], sensor, sensor.band_names)
    assert len(automatic(sensor, sensor.band_names, None)) < 2000


def test_automatic_features_are_defined_for_dark_pixels():
    sensor = get_sensor()
    features = FeatureSet(automatic(sensor, list(SPECTRUM), "turbidity"), sensor)
    assert "asinh(tur_dogliotti)" in features.names
    assert np.isfinite(features.compute({band: np.array([0, -0.01]) for band in SPECTRUM})).all()
