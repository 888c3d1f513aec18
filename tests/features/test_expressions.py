import numpy as np
import odc.stac
import pandas as pd
import pystac
import pytest
import stackstac
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import wqscale as wq
from tests.support.scenes import GRID, item, lonlat
from wqscale.features.compute import FEATURES_PER_TASK
from wqscale.features.featureset import PIXELS_AT_ONCE

TABLE = pd.DataFrame(
    np.random.default_rng(0).uniform(0.01, 0.2, (7, 3)).astype("float32"), columns=["B03", "B04", "B05"]
)
SPECTRUM = {"B03": 0.04, "B04": 0.02, "B05": 0.03, "B11": 0.0, "B12": 0.0}


def combined(parts):
    def apply(sign, left, right):
        operation = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[sign]
        with np.errstate(all="ignore"):
            return f"({left[0]} {sign} {right[0]})", operation(left[1], right[1])

    return st.builds(apply, st.sampled_from("+-*/"), parts, parts)


@given(
    st.recursive(st.sampled_from([(band, TABLE[band].to_numpy()) for band in TABLE]), combined, max_leaves=12)
)
def test_expressions_equal_numpy(expression):
    text, expected = expression
    np.testing.assert_array_equal(
        wq.compute_features(TABLE, [text])[text], np.where(np.isinf(expected), np.nan, expected)
    )


@given(st.text("B0345+-*/^()., ndci[]'_\0", max_size=25))
def test_any_text_is_computed_or_refused(text):
    try:
        result = wq.compute_features(TABLE, [text])
    except wq.InputError as error:
        assert str(error)
    else:
        assert result.shape == (len(TABLE), 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "not allowed"),
        ("B04.real", "not allowed"),
        ("[b for b in B04]", "not allowed"),
        ("ndcj", "did you mean 'ndci'"),
        ("lg10(B04)", "did you mean 'log10'"),
        ("B08 / B04", "lacks B08"),
        ("9 ** 9 ** 9", "uses no band"),
        ("-" * 200 + "B04", "nested more than"),
        ("(" * 500 + "B04" + ")" * 500, "cannot read"),
        ("B04 + " * 1000 + "1", "4000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(wq.InputError, match=message):
        wq.compute_features(TABLE, [text])


def test_typeset_signs_and_powers():
    result = wq.compute_features(TABLE, ["b4 × 2 − red", "2 * B04 ^ 2"])
    np.testing.assert_allclose(result, np.c_[TABLE.B04, 2 * TABLE.B04**2], rtol=1e-6)


def test_glint_does_not_change_the_retrieval():
    glinted = pd.DataFrame(
        [{band: value + glint for band, value in SPECTRUM.items()} for glint in (0.002, 0.03, 0.08)]
    )
    assert wq.compute_features(glinted, "chl_mishra").iloc[2, 0] < 20
    faint, *bright = wq.compute_features(glinted, "chl_mishra", glint="auto").chl_mishra
    np.testing.assert_allclose(bright, 39.035, rtol=1e-4)
    assert faint == pytest.approx(39.035, rel=0.07)  # too faint to tell from shore light, so left in


def test_light_from_the_shore_is_not_glint():
    near_forest = pd.DataFrame(
        [SPECTRUM | {"B11": 0.05, "B12": 0.025}, SPECTRUM | {"B11": 0.012, "B12": 0.01}]
    )
    np.testing.assert_allclose(wq.compute_features(near_forest, "B04", glint="auto"), 0.02)


def test_cubes_from_other_tools():
    stack = xr.DataArray(
        np.full((2, 2, 4, 4), 0.02), dims=("time", "band", "y", "x"), coords={"band": ["red", "rededge1"]}
    )
    stack[:, 1] = 0.03
    stack.coords["title"] = "band", ["Red", "Red edge"]
    for cube in (stack.chunk(2), stack.drop_vars("title").to_dataset("band")):
        np.testing.assert_allclose(wq.compute_features(cube, ["ndci"]).ndci, 0.2, rtol=1e-6)
    with pytest.raises(wq.InputError, match="digital numbers"):
        wq.compute_features((stack * 10_000).astype("uint16").chunk(2), ["ndci"])
    with pytest.raises(wq.InputError, match="digital numbers"):
        wq.compute_features((stack * 10_000).chunk(2), ["ndci"]).compute()


def test_real_stackstac_and_odc_cubes_keep_their_place(tmp_path):
    scene = item(tmp_path)
    stack = stackstac.stack([scene], ["B04", "B05"], xy_coords="center") / 10_000
    loaded = odc.stac.load([pystac.Item.from_dict(scene)], crs=4326, resolution=1e-4, chunks={}) / 10_000
    for cube, crs in ((stack, GRID.crs), (loaded, "EPSG:4326"), (loaded.to_array(), "EPSG:4326")):
        result = wq.compute_features(cube, ["ndci", "lon"])
        assert result.ndci.rio.crs == crs
        np.testing.assert_allclose(result.mean().to_array(), [0.2, lonlat(30, 30)[0]], rtol=1e-4)


def test_a_stack_of_landsat_is_not_taken_for_sentinel_2(tmp_path):
    scene = item(tmp_path, properties={"platform": "landsat-9"})
    with pytest.raises(wq.InputError, match="landsat has no band near 705"):
        wq.compute_features(stackstac.stack([scene], ["B04", "B05"]) / 10_000, ["ndci"])


def test_a_feature_does_not_depend_on_the_pixels_or_features_beside_it():
    rng = np.random.default_rng(0)
    bands = {name: rng.uniform(0, 0.05, (2, PIXELS_AT_ONCE - 9)) for name in ("B04", "B05", "B11")}
    names = ["ndci", *(f"asinh(ndci * {n}) + B04" for n in range(FEATURES_PER_TASK)), "nd(B05, B04)"]
    cube = xr.Dataset({name: (("y", "x"), layer) for name, layer in bands.items()}).chunk()
    together = wq.compute_features(cube, names, glint="auto").compute()
    some = pd.DataFrame({name: layer[1, ::7] for name, layer in bands.items()})
    assert list(together) == names
    for name in names[:2] + names[-2:]:
        np.testing.assert_array_equal(
            together[name][1, ::7], wq.compute_features(some, name, glint="auto")[name]
        )
