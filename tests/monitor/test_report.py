"""The report stage on small scenes whose pixels are known exactly."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import rasterio
from rio_cogeo.cogeo import cog_validate

from tests.support.scenes import catalog, item, lakes, lonlat, modified, outline
from tests.support.servers import file_server, served
from wqscale import InputError
from wqscale.core.files import safe_name
from wqscale.imagery.reader import Reader
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline

ODD = '=HYPERLINK("x") </script><img src=x onerror=alert(1)> $\\frac$ ../太湖'
NAMES = ("Rising", "Steady", ODD, "Clouded")
TIMES = [f"{year}-{month}-15T10:00:00Z" for year in range(2017, 2023) for month in ("05", "08")]


def scene(folder, time):
    """Chlorophyll is 10 in May and 15 in August; in the first lake it gains 2 a year. The last is clouded."""
    red = np.full((60, 60), 100 if time[5:7] == "05" else 150)
    red[:30, :30] += 20 * (int(time[:4]) - 2017)
    classes = np.full((30, 30), 6)
    classes[19:, 19:] = 9
    return item(folder, time, B04=red, SCL=classes)


def write_pipeline(folder, times=TIMES, names=NAMES, **monitor):
    corners = (2, 2, 22, 22), (2, 40, 22, 58), (40, 2, 58, 22), (40, 40, 58, 58)
    outlines = {name: outline(*place) for name, place in zip(names, corners, strict=False)}
    lakes(**outlines).to_file(folder / "lakes.geojson")
    catalog(folder, [scene(folder, time) for time in times])
    given = {
        "thresholds": {"chl_a": 20},
        "stations": {"+Dam": list(lonlat(10, 10))},
        "note": "Simulated <data>",
    }
    settings = {
        "area": "lakes.geojson",
        "imagery": "items.json",
        "targets": {"chl_a": {"formula": "1000*B04", "units": "mg m-3"}},
        "monitor": given | monitor,
        "cluster": "threads",
    }
    (folder / "pipeline.yaml").write_text(json.dumps(settings))


def run(folder, output="out"):
    run_pipeline(read_pipeline(folder / "pipeline.yaml", output=str(folder / output)))
    return folder / output


def raster(path):
    with rasterio.open(path) as file:
        return file.read(1)


def files_read(monkeypatch):
    """Grows by a file's link whenever a reader comes to that file for the first time."""
    seen, links = set(), []

    def noting(method, link_of):
        def noted(reader, file, *arguments):
            if (reader, link_of(file)) not in seen:
                seen.add((reader, link_of(file)))
                links.append(link_of(file))
            return method(reader, file, *arguments)

        return noted

    monkeypatch.setattr(Reader, "use", noting(Reader.use, str))
    monkeypatch.setattr(Reader, "read_window", noting(Reader.read_window, lambda asset: asset.href))
    return links


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lakes")
    write_pipeline(folder)
    return run(folder)


def test_the_tables_hold_the_known_answers(out):
    trends = pd.read_csv(out / "trends.csv").set_index("waterbody")
    assert trends["trend"][["Rising", "Steady", "Clouded"]].tolist() == [
        "rising",
        "no trend detected",
        "not observed",
    ]
    assert trends.loc["Rising", ["slope_per_year", "slope_low", "slope_high"]].tolist() == pytest.approx(
        [2] * 3, 0.01
    )
    assert set(trends["verdict"]) == {"uncalibrated"}
    assert f"'{ODD}" in trends.index

    annual = pd.read_csv(out / "annual.csv").query("waterbody == 'Rising'")
    assert annual["mean"].tolist() == pytest.approx(12.5 + 2 * np.arange(6))
    alerts = pd.read_csv(out / "alerts.csv")
    assert alerts["value"].tolist() == pytest.approx([21, 23, 25])
    assert alerts["latest"].tolist() == [False, False, True]
    days = pd.read_csv(out / "exceedances.csv").query("period == 'all'").set_index("waterbody")
    assert days.loc[["Rising", "Clouded"], ["days_exceeded", "days_observed"]].to_numpy().tolist() == [
        [3, 12],
        [0, 0],
    ]
    blooms = pd.read_csv(out / "blooms.csv").query("bloom_fraction > 0.5")
    assert blooms["bloom_km2"].tolist() == pytest.approx([0.04] * 3)
    stations = pd.read_csv(out / "stations.csv")
    assert (set(stations["station"]), stations["value"].iloc[-1]) == ({"'+Dam"}, pytest.approx(25))
    states = pd.read_csv(out / "trophic_state.csv").query("waterbody == 'Rising' and period == '2022'")
    assert states["score"].iloc[0] == pytest.approx(9.81 * np.log(22.5) + 30.6)


def test_the_rasters_hold_the_known_answers(out):
    folder = out / "rasters" / safe_name("Rising") / "chl_a"
    expected = {"composite_2018": 14.5, "anomaly_2022": 5, "mean": 17.5, "months": 12, "trend": 2}
    assert {name: np.nanmedian(raster(folder / f"{name}.tif")) for name in expected} == pytest.approx(
        expected, 0.01
    )
    assert all(cog_validate(path, strict=True, quiet=True)[0] for path in folder.glob("*.tif"))


def test_the_pages_work_in_a_browser(out, visit):
    with visit(out / "report.html") as page:
        assert page.inner_text(".note") == "Simulated <data>"
        assert "rising in 1 of the 3" in page.inner_text(".findings")
        assert "was not observed in Clouded" in page.inner_text(".findings")
        ranked = page.locator(".ranking tbody a")
        assert (ranked.first.inner_text(), ranked.last.inner_text()) == ("Rising", "Clouded")
        page.click(".ranking thead th >> nth=0")
        assert ranked.last.inner_text() == "Steady"
        page.locator(".ranking tbody a", has_text="HYPERLINK").click()
        assert page.inner_text("h1") == ODD
        page.click("header a")
        page.click(".ranking a:text('Rising')")
        latest = page.locator(".map img").last.get_attribute("src")
        page.locator("input[type=range]").fill("0")
        assert page.inner_text("time") == "15 May 2017"
        assert page.locator("output").last.inner_text() == "median 10.0 · 100% seen"
        assert page.locator(".map img").last.get_attribute("src") != latest
        page.click("button[data-step='1']")
        assert page.inner_text("time") == "15 Aug 2017"


def test_a_run_with_nothing_to_do_writes_nothing_and_draws_nothing(out):
    before = modified(out)
    code = (
        "import sys; from wqscale.pipeline import file, run;"
        "run.run_pipeline(file.read_pipeline(sys.argv[1]));"
        "print({'matplotlib', 'scipy.stats', 'xarray', 'jinja2'} & set(sys.modules))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code, out.parent], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "set()"
    assert {
        path for path, time in modified(out).items() if before.get(path) != time and "lock" not in path.name
    } == set()


def test_a_new_pass_is_all_that_is_read_and_the_result_equals_a_fresh_run(tmp_path, monkeypatch):
    write_pipeline(tmp_path, TIMES[:-1], NAMES[:1])
    out = run(tmp_path)
    before, items = modified(out), json.loads((tmp_path / "items.json").read_text())["features"]
    catalog(tmp_path, [*items, scene(tmp_path, TIMES[-1])])
    opened = files_read(monkeypatch)
    run(tmp_path)
    assert opened
    assert all("2022-08-15" in href or "20220815" in href for href in opened)
    rewritten = {path.name for path, time in modified(out).items() if before.get(path) != time}
    assert "composite_2022.tif" in rewritten
    assert "composite_2021.tif" not in rewritten

    fresh = run(tmp_path, "fresh")
    files = [path for pattern in ("*.csv", "*.html", "rasters/**/*.tif") for path in fresh.glob(pattern)]
    assert [
        path.name for path in files if path.read_bytes() != (out / path.relative_to(fresh)).read_bytes()
    ] == []


def test_neighbours_share_the_reading_of_true_colour_and_a_lost_scene_is_tried_again(tmp_path, monkeypatch):
    write_pipeline(tmp_path, TIMES[:2], NAMES[:2])
    run_pipeline(read_pipeline(tmp_path), "map")
    green = tmp_path / "scene-2017-05-15/B03.tif"
    hidden = green.rename(tmp_path / "hidden")
    opened = files_read(monkeypatch)
    out = run(tmp_path)
    assert opened.count(str(tmp_path / "scene-2017-08-15/B03.tif")) == 1
    assert (out / "report.html").read_text().count("not available") == 2
    hidden.rename(green)
    (out / "report.html").unlink()
    assert "not available" not in (run(tmp_path) / "report.html").read_text()


def test_a_report_that_was_cut_short_leaves_no_raster_of_other_settings(tmp_path, monkeypatch):
    def use_formula(text):
        settings = json.loads((tmp_path / "pipeline.yaml").read_text())
        settings["targets"]["chl_a"]["formula"] = text
        (tmp_path / "pipeline.yaml").write_text(json.dumps(settings))

    write_pipeline(tmp_path, TIMES[:1], NAMES[:1])
    mean = next(run(tmp_path).glob("rasters/*/*/mean.tif"))
    use_formula("2000*B04")
    with monkeypatch.context() as patch:
        patch.setattr("wqscale.monitor.lake.render", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(tmp_path)
    assert np.nanmedian(raster(mean)) == pytest.approx(20)
    use_formula("1000*B04")
    run(tmp_path)
    assert np.nanmedian(raster(mean)) == pytest.approx(10)


def test_lakes_that_did_not_change_are_left_alone_and_lost_files_come_back(out, tmp_path):
    folder = shutil.copytree(out.parent, tmp_path / "copy")
    lost = folder / "out/report" / f"{safe_name('Clouded')}.html"
    lost.unlink()
    before = modified(folder / "out")
    run(folder)
    changed = [path for path, time in modified(folder / "out").items() if before.get(path) != time]
    assert [path for path in changed if ".state" not in path.parts and "lock" not in path.name] == [lost]


def test_one_date_makes_one_page_and_earlier_settings_leave_nothing_behind(tmp_path):
    write_pipeline(tmp_path, TIMES[:1], NAMES[:1], composites="season")
    assert len(list(run(tmp_path).glob("rasters/*/*/composite_2017-MAM.tif"))) == 1
    write_pipeline(tmp_path, TIMES[:1], NAMES[:1], composites="none")
    out = run(tmp_path)
    assert not list(out.glob("rasters/*/*/composite*"))
    assert not (out / "report").exists()
    page = (out / "report.html").read_text()
    assert "too short a record" in page
    assert str(tmp_path) not in page


def test_stations_come_from_a_file_and_a_swap_is_refused(tmp_path):
    write_pipeline(tmp_path, TIMES[:1], NAMES[:1], stations="stations.csv")
    lon, lat = lonlat(2, 2)
    (tmp_path / "stations.csv").write_text(f"Station,Latitude,Longitude\nCorner,{lat},{lon}\nElsewhere,1,1\n")
    found = pd.read_csv(run(tmp_path) / "stations.csv")
    assert found[["station", "n_pixels"]].to_numpy().tolist() == [["Corner", 4]]
    (tmp_path / "stations.csv").write_text(f"station,lon,lat\nCorner,{lat},{lon}\n")
    with pytest.raises(InputError, match=r"monitor.stations: no station .* swapped"):
        run(tmp_path)


def test_scum_counts_as_bloom_and_leaves_no_hole(tmp_path):
    write_pipeline(tmp_path, TIMES[:1], NAMES[:1])
    patch = np.zeros((60, 60), bool)
    patch[8:14, 8:14] = True
    layers = {"SCL": np.where(patch[::2, ::2], 4, 6), "B08": np.where(patch, 2000, 100)}
    catalog(tmp_path, [item(tmp_path, B04=100, **layers)])
    out = run(tmp_path)
    bloom = pd.read_csv(out / "blooms.csv").iloc[0]
    assert (bloom.bloom_km2, bloom.scum_km2, bloom.observed_fraction) == pytest.approx((0.0036, 0.0036, 1))
    assert pd.read_csv(out / "stations.csv")["scum_pixels"].item() == 9
    assert np.isfinite(raster(next(out.glob("rasters/*/*/mean.tif")))).sum() == 400


@pytest.mark.parametrize(("scene_class", "words"), [(9, "was <b>not observed</b>"), (4, "covered 100%")])
def test_a_lake_with_no_value_at_all_is_still_reported(tmp_path, scene_class, words):
    write_pipeline(tmp_path, TIMES[:1], NAMES[:1])
    catalog(tmp_path, [item(tmp_path, time, SCL=scene_class, B08=2000) for time in TIMES[:2]])
    assert words in (run(tmp_path) / "report.html").read_text()


def test_the_page_shows_no_secret(tmp_path):
    write_pipeline(tmp_path, TIMES[:1], NAMES[:1])
    with file_server(tmp_path) as url:
        settings = json.loads((tmp_path / "pipeline.yaml").read_text())
        settings["imagery"] = f"{url}/items.json?sig=SECRET"
        (tmp_path / "pipeline.yaml").write_text(json.dumps(settings))
        items = json.loads((tmp_path / "items.json").read_text())["features"]
        catalog(tmp_path, served(items, tmp_path, url))
        page = (run(tmp_path) / "report.html").read_text()
    assert f"{url}/items.json" in page
    assert "SECRET" not in page
