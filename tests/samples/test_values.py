import numpy as np
import pandas as pd
import pytest

from wqscale.core.errors import InputError
from wqscale.samples.values import convert, quantity_of, target_values


@pytest.mark.parametrize(
    ("header", "units", "expected"),
    [
        ("Chl-a (µg/L)", "mg/L", 0.002),
        ("chl_ug_l", "mg m-3", 2),
        ("CHL_A [mg m⁻³]", "ug/L", 2),
        ("Chlorophyll a, mg/L", "µg L-1", 2000),
        ("叶绿素a（毫克/升）", "ug/L", 2000),
        ("chl_a", "ug/L", 2),
    ],
)
def test_units_in_headers(header, units, expected):
    values, found = target_values(pd.DataFrame({header: [2.0], "chl_b": [9.0]}), "chl_a", units=units)
    assert (values.tolist(), found) == ([expected], units)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("FNU", "NTU", 10),
        ("cm", "m", 0.1),
        ("umho/cm", "mS m-1", 1),
        ("g/m2", "ug cm-2", 1000),
        ("°C", "degF", 50),
    ],
)
def test_conversions(source, target, expected):
    assert convert(10.0, source, target) == pytest.approx(expected)


@pytest.mark.parametrize("units", ["NTU", "RFU", "m", "buckets", "m**9**9**9", "(("])
def test_units_that_do_not_fit_are_refused(units):
    table = pd.DataFrame({"site": ["A", "B"], "chl": [1.0, 2.0], "chl_units": ["ug/L", units]})
    with pytest.raises(InputError, match=r"sample 2 \(B\).*cannot be converted"):
        target_values(table, "chl", units="ug/L")


def test_without_units_the_tables_own_are_returned():
    assert target_values(pd.DataFrame({"Secchi_cm": [80]}), "secchi")[1] == "cm"
    assert target_values(pd.DataFrame({"secchi": [80]}), "secchi")[1] is None


def test_a_table_that_was_not_read_by_us():
    table = pd.DataFrame({"chl": ["<2", 3.5, None, "-999"]}, index=[7, 7, 3, 1])
    expected = pd.Series([1, 3.5, np.nan, np.nan], index=table.index, name="chl")
    pd.testing.assert_series_equal(target_values(table, "chl")[0], expected)


def test_missing_and_ambiguous_columns():
    table = pd.DataFrame({"turb_ntu": [1], "turbidity_fnu": [2], "COD-Mn": [3]})
    with pytest.raises(InputError, match="did you mean 'turb_ntu'"):
        target_values(table, "t", column="turb_nut")
    with pytest.raises(InputError, match="any of the columns"):
        target_values(table, "浊度")
    with pytest.raises(InputError, match="unknown column 'cod'"):
        target_values(table, "cod")


def test_depth_from_water_level_and_bed_elevation():
    table = pd.DataFrame({"Water level (m)": [2171.7], "bed_elevation_cm": [217020]})
    assert target_values(table, "depth", units="m")[0].tolist() == pytest.approx([1.5])


@pytest.mark.parametrize(
    ("name", "units", "quantity"),
    [
        ("chl_a", "mg m-3", "chlorophyll"),
        ("chlorophyll", "ug/cm2", "canopy chlorophyll"),
        ("chl", "RFU", None),
        ("TSS", None, "suspended matter"),
        ("haze", "FNU", "turbidity"),
        ("secchi_depth", "m", "secchi"),
        ("depth", "m", "depth"),
        ("CODCr", None, "cod"),
        ("高锰酸盐指数", None, "permanganate index"),
        ("code", None, None),
    ],
)
def test_quantities(name, units, quantity):
    assert quantity_of(name, units) == quantity
