import numpy as np
import pandas as pd
import pytest

import wqscale as wq
from tests.support.scenes import FOREST, GRID, WATER, item, lakes, outline, samples
from wqscale.core.grid import Grid
from wqscale.samples.matchups import match_fingerprint


def test_every_sample_is_kept_or_dropped_with_a_reason(tmp_path):
    classes = np.full((30, 30), 6)
    classes[:2, :2], classes[20:, 20:] = 9, 4
    bands = {
        band: np.where(classes == 4, FOREST[band], WATER[band]).repeat(2, 0).repeat(2, 1) for band in WATER
    }
    bands["B04"][29:32, 9:12] = 200 + np.arange(9).reshape(3, 3) ** 2
    for band in ("B02", "B03", "B04"):
        bands[band][9:12, 49:52] = [[200, 900, 200], [900, 200, 900], [200, 900, 550]]
    scenes = wq.find_scenes([item(tmp_path, SCL=classes, **bands)])
    table = samples((30, 10), (1, 1), (50, 50), (10, 50), (500, 500), (30, 20), (30, 20), status="ok")
    table.loc[5, "date"], table.loc[6, "status"] = pd.Timestamp("2021-06-04"), "too_deep"
    matchups = wq.match(scenes, table.set_axis(list("abcdefg")))
    assert list(matchups.status) == ["ok", "cloud", "land", "patchy", "outside_area", "no_scene", "too_deep"]
    assert matchups.B04["a"] == pytest.approx(0.0216)
    assert matchups.B04[list("bcefg")].isna().all()


def test_the_nearest_clear_pass_is_taken(tmp_path):
    days = {1: 9, 2: 9, 3: 9, 4: 6, 5: 6}
    scenes = wq.find_scenes(
        [item(tmp_path, f"2021-06-0{d}T10:00:00Z", SCL=c, B04=100 * d) for d, c in days.items()]
    )
    assert wq.match(scenes, samples((30, 30)), within="5 days").B04.item() == pytest.approx(0.04)
    assert wq.match(scenes, samples((30, 30))).status.item() == "cloud"


def test_days_are_local(tmp_path):
    auckland = Grid("EPSG:32760", 300_000.0, 5_920_000.0, 10.0, 10.0, 60, 60)
    scenes = wq.find_scenes([item(tmp_path, "2021-05-31T22:25:00Z", grid=auckland)])
    table = samples((9, 9), (9, 9), date=["2021-06-01", "2021-05-31"], grid=auckland)
    assert list(wq.match(scenes, table, within="0d").status) == ["ok", "no_scene"]


def test_hours_count_where_both_clocks_are_known(tmp_path):
    times = pd.to_datetime(["2021-06-01T12:00Z", "2021-06-01T16:00Z", None], utc=True)
    matchups = wq.match(wq.find_scenes([item(tmp_path)]), samples(*[(9, 9)] * 3, time=times), within="3h")
    assert list(matchups.status) == ["ok", "no_scene", "ok"]


def test_a_wider_window_is_offered(tmp_path, caplog):
    wq.match(wq.find_scenes([item(tmp_path)]), samples((9, 9), (9, 9), date=["2021-06-04", "2021-06-09"]))
    assert "1 more with `within: 3d`, 2 more with `within: 10d`" in caplog.text


def test_undated_samples_need_one_scene_or_any(tmp_path):
    scenes = wq.find_scenes([item(tmp_path), item(tmp_path, "2022-06-01T10:00:00Z")])
    undated = samples((9, 9)).drop(columns="date")
    assert (
        wq.match(scenes[:1], undated).status.item()
        == wq.match(scenes, undated, within="any").status.item()
        == "ok"
    )
    with pytest.raises(wq.InputError, match="`within: any`"):
        wq.match(scenes, undated)


def test_swapped_coordinates_are_pointed_out(tmp_path):
    with pytest.raises(wq.InputError, match="look swapped"):
        wq.match(
            wq.find_scenes([item(tmp_path)]), samples((9, 9)).rename(columns={"lon": "lat", "lat": "lon"})
        )


def test_a_narrow_river_matches_and_its_banks_do_not_count(tmp_path):
    red = np.full(GRID.shape, 900)
    red[30] = 200
    scenes = wq.find_scenes([item(tmp_path, B04=red)], lakes(river=outline(30, 0, 31, 60)))
    row = wq.match(scenes, samples((30, 30))).iloc[0]
    assert (row.status, row.waterbody, row.n_pixels, row["flags"]) == ("ok", "river", 3, "shore")
    assert pytest.approx(0.02) == row.B04


def test_an_unreadable_scene_is_not_cloud(tmp_path):
    scenes = wq.find_scenes([item(tmp_path)])
    next(tmp_path.glob("*/B05.tif")).unlink()
    assert wq.match(scenes, samples((9, 9))).status.item() == "read_failed"


def test_only_passes_near_samples_change_the_fingerprint(tmp_path):
    items = [item(tmp_path, f"2021-06-{day:02}T10:00:00Z") for day in (1, 20, 2)]
    one, with_far, with_near = (
        match_fingerprint(wq.find_scenes(items[:n]), samples((9, 9))) for n in (1, 2, 3)
    )
    assert one == with_far != with_near


def test_the_kind_of_reflectance_changes_the_fingerprint(tmp_path):
    kinds = (wq.find_scenes([item(tmp_path)], reflectance=kind) for kind in ("surface", "water"))
    assert len({match_fingerprint(scenes, samples((9, 9))) for scenes in kinds}) == 2
