"""A series of each released format version, made from simulated scenes, opens whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import wqscale as wq
from wqscale.maps.index import FORMAT
from wqscale.maps.tables import series_tables


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_series_opens(version, tmp_path):
    output = shutil.copytree(Path(__file__).parent / f"format_{version}", tmp_path / "out")
    series = wq.open_series(output).compute()
    assert (series.waterbody, series.tss.units, series.rio.crs) == ("Simulated Pond", "g m-3", "EPSG:32633")
    assert list(series.time.dt.strftime("%Y-%m-%d")) == ["2021-06-01", "2021-06-11"]
    np.testing.assert_allclose(series.tss.mean(["y", "x"]), [2, 4], rtol=1e-6)
    np.testing.assert_allclose(series.tss_high / series.tss_low, np.e, rtol=1e-5)
    assert (series.tss_flags == wq.Flag.SHORE).sum() == 2 * (100 - 16)
    table, pixels = series_tables(output)
    assert (list(table["median"].round(4)), list(pixels.cloud)) == ([2, 4], [0, 100, 0])
