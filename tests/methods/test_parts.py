"""The methods' parts in other combinations, through a pipeline file, on simulated data."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import wqscale as wq
from tests.methods.ready import comparison, evidence, mapped, ready, run, typical_error
from tests.support.matchups import reef_bands
from wqscale.core.errors import InputError
from wqscale.core.grid import Grid, to_lonlat
from wqscale.demo import radiometry, study, survey
from wqscale.demo.archive import write_archive
from wqscale.demo.lake import Lake
from wqscale.demo.products import write_raster
from wqscale.models.regressors.names import MODELS, PRETRAINED

CAMERA = {
    "name": "drone-camera",
    "resolution": 6,
    "bands": {"b": [475, 32], "g": [560, 27], "r": [668, 14], "e": [710, 12], "n": [842, 57]},
}
SEARCHES = ("default", "original", "levy", "annealed", "orthogonal", "grid", "random", "none")
SPLIT = {"by": "random", "test": 0.3, "inner_folds": 2}


def on_the_pond(folder, targets, sensor=CAMERA):
    survey.write_survey(folder, sensor)
    imagery = {"source": "image/*.dat", "sensor": sensor, "scale": 0.0001}
    return run(folder, {"imagery": imagery, "samples": "samples.csv", "targets": targets})


def test_every_model_saves_loads_and_maps_a_declared_sensor(tmp_path):
    shared = {"column": "chl_a", "split": SPLIT, "search": "none", "map": "always"}
    names = {model.replace("-", "_"): model for model in MODELS if model not in PRETRAINED}
    output = on_the_pond(tmp_path, {name: {"model": model, **shared} for name, model in names.items()})
    matchups = pd.read_csv(output / "matchups.csv")
    for name in names:
        values, x, y = mapped(output, name)
        assert typical_error(values, survey.LAKE.chlorophyll(survey.DAY, x, y)) < 0.2, name
        assert wq.load_model(output / "models" / name).predict(matchups).corr(matchups.chl_a) > 0.8, name


def test_every_search_takes_whole_logarithmic_and_categorical_parameters(tmp_path):
    space = {
        "n_estimators": {"low": 3, "high": 9},
        "min_impurity_decrease": {"low": 1e-6, "high": 1e-2, "log": True},
        "max_features": ["sqrt", 1.0, 0],  # 0 is refused, so some candidates fail
    }
    searches = {
        method: {"search": {"method": method, "max_evals": 10, "space": space}} for method in SEARCHES
    }
    searches["timed"] = {"search": {"seconds": 0.01, "space": space}}
    target = {"model": "extra-trees", "selection": 3, "split": SPLIT, "compare": searches}
    output = on_the_pond(tmp_path, {"chl_a": target})
    scores = comparison(output, "chl_a")
    assert list(scores.index) == list(searches)
    assert scores.r2.min() > 0.5
    assert evidence(output, "chl_a", "convergence", "orthogonal").loss.isna().any()
    held_out = pd.read_csv(output / "predictions.csv").groupby("model").row.agg(tuple)
    assert held_out.nunique() == 1


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        (["bed elevation", "water level"], {}),
        (["z", "gauge"], {"column": "z", "water_level": "gauge"}),
        (["z"], {"column": "z", "water_level": 2171.7}),
    ],
)
def test_depth_from_bed_elevation_and_water_level(tmp_path, columns, keys):
    grid = Grid("EPSG:32648", 420_000.0, 2_970_000.0, 10.0, 10.0, 40, 40)
    depth = np.linspace(0.3, 2.5, 40) * np.linspace(0.6, 1, 40)[:, None]
    bands = reef_bands(depth.ravel())
    layers = bands.to_numpy(np.float32).T.reshape(-1, *grid.shape)
    write_raster(tmp_path / "20200818.tif", layers, grid, list(bands))
    rows, cols = np.random.default_rng(0).integers(40, size=(2, 150))
    lon, lat = to_lonlat(grid.crs, *grid.centres(rows, cols))
    heights = dict(zip(columns, (2171.7 - depth[rows, cols], 2171.7), strict=False))
    pd.DataFrame({"lon": lon, "lat": lat, **heights}).to_csv(tmp_path / "soundings.csv", index=False)
    changes = {
        "area": None,
        "imagery.source": "20200818.tif",
        "targets.depth.compare": {"Lyzenga": {"model": "lyzenga"}, "Stumpf": {"model": "stumpf"}},
        **{f"targets.depth.{key}": value for key, value in keys.items()},
    }
    values, *_ = mapped(run(tmp_path, ready("geo-oed-forest", changes)), "depth")
    assert np.isfinite(values).mean() > 0.95
    assert typical_error(values, depth) < 0.05


def test_field_spectra_train_for_a_declared_sensor_before_there_is_imagery(tmp_path):
    radiometry.write_radiometry(tmp_path)
    samples = {"path": "samples.csv", "spectra": "spectra.csv", "sensor": CAMERA}
    split = {"dates": [radiometry.DAYS[0].date()]}
    target = {"model": "linear", "features": ["e/r"], "transform": "none", "split": split}
    output = run(tmp_path, {"samples": samples, "targets": {"chl_a": target}})
    assert comparison(output, "chl_a").n.item() == radiometry.SITES

    pond = tmp_path / "pond"
    survey.write_survey(pond, CAMERA)
    imagery = {"source": "image/*.dat", "sensor": CAMERA, "scale": 0.0001, "reflectance": "water"}
    saved = {"chl_a": {"model": output / "models/chl_a", "map": "always"}}
    values, x, y = mapped(run(pond, {"imagery": imagery, "targets": saved}), "chl_a")
    seen = np.isfinite(values)
    assert np.corrcoef(values[seen], survey.LAKE.chlorophyll(survey.DAY, x, y)[seen])[0, 1] > 0.8

    other = {
        "imagery": imagery,
        "samples": {"path": "samples.csv", "sensor": "superdove"},
        "targets": "chl_a",
    }
    with pytest.raises(InputError, match="name it once"):
        run(pond, other)


def test_many_lakes_maps_those_without_samples_too(tmp_path):
    grid = Grid("EPSG:32633", 499_980.0, 5_800_020.0, 10.0, 10.0, 96, 96)
    centres = [(500_220 + 480 * east, 5_799_780 - 480 * south) for east in (0, 1) for south in (0, 1)]
    lakes = [Lake(f"Lake {n}", x, y, 220, 6 + 4 * n, seed=n) for n, (x, y) in enumerate(centres)]
    times = [study.TIMES[0] + timedelta(days=50 * step) for step in range(8)]
    study.write_outlines(tmp_path / "lakes.geojson", lakes, grid.crs)
    samples = pd.concat(study.field_samples(lake, grid.crs, times, 3) for lake in lakes[:3])
    samples.drop(columns="site").assign(secchi=8 / (samples.tss + 0.1 * samples.chl_a)).to_csv(
        tmp_path / "samples.csv", index=False
    )
    archive = write_archive(tmp_path / "archive", grid, lakes, times)
    output = run(tmp_path, ready("many-lakes", {"area": "lakes.geojson", "imagery.source": archive}))
    series = pd.read_csv(output / "series.csv")
    assert series.groupby("waterbody").target.nunique().to_dict() == {lake.name: 3 for lake in lakes}
    assert wq.load_model(output / "models/chl_a").about["scored_on"] == "held-out water bodies"
