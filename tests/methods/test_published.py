"""Each published method's ready file, run to maps with other paths and smaller budgets."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely

import wqscale as wq
from tests.methods.ready import (
    PIPELINES,
    chosen_features,
    comparison,
    evidence,
    figures,
    limited,
    mapped,
    ready,
    run,
    searches,
    tuned,
    typical_error,
)
from wqscale.core.sensors import get_sensor
from wqscale.demo import canopy, radiometry, study, survey
from wqscale.features.candidates import expand
from wqscale.pipeline.file import read_pipeline

ENSEMBLES = ["RF", "AdaBoost", "CatBoost", "LSSA-RF", "LSSA-AdaBoost", "LSSA-CatBoost"]
CANOPY = "targets.canopy_chlorophyll"


@pytest.mark.parametrize("file", sorted(PIPELINES.glob("*.yaml")), ids=lambda file: file.stem)
def test_a_ready_file_is_valid_as_it_stands(file):
    targets = read_pipeline(file).settings.targets
    if file.stem != "many-lakes":
        assert all(target.map == "always" and target.compare for target in targets.values())
        assert (PIPELINES.parent / f"docs/methods/{file.stem}.md").exists()


def test_lssa_ensembles_on_simulated_superdove(tmp_path):
    survey.write_survey(tmp_path)
    settings = ready("lssa-ensembles", {"area": "water.geojson", "imagery.source": "image/*.dat"})
    output = run(tmp_path, limited(settings, max_evals=2))
    for target, features, truth in ("chl_a", 4, survey.LAKE.chlorophyll), ("tss", 5, survey.LAKE.suspended):
        scores = comparison(output, target)
        assert list(scores.index) == ENSEMBLES
        assert set(scores.n) == {18}
        assert scores.r2.min() > 0.5
        assert len(chosen_features(output, target, "LSSA-CatBoost")) == features
        assert len(evidence(output, target, "convergence", "LSSA-RF")) == 2
        assert 50 <= tuned(output, target, "LSSA-CatBoost")["n_estimators"] <= 300
        values, x, y = mapped(output, target)
        assert np.mean(np.isfinite(values) == shapely.contains_xy(survey.LAKE.outline, x, y)) > 0.99
        assert typical_error(values, truth(survey.DAY, x, y)) < 0.12


def test_lssa_ensembles_on_harsha_lake(real_data, tmp_path):
    changes = {
        "area": real_data / "harsha/Harsha_Lake.gpkg",
        "imagery.source": real_data / "harsha/S2_Harsha_08082016.tif",
        "imagery.sensor": "sentinel-2",
        "imagery.bands": [None, "B02", "B03", "B04", "B05", "B06", "B07", "B11", "B12"],
        "imagery.date": "2016-08-08",
        "samples.path": real_data / "harsha/samples.csv",
        "targets.tss": None,
    }
    output = run(tmp_path, limited(ready("lssa-ensembles", changes), max_evals=2))
    assert list(comparison(output, "chl_a").index) == ENSEMBLES
    values, *_ = mapped(output, "chl_a")
    assert np.isfinite(values).sum() * 20**2 == pytest.approx(8.5e6, rel=0.15)  # the lake's area
    assert np.nanmedian(values) == pytest.approx(7.0, rel=0.25)  # the samples' median


def test_ssa_bp_svm_on_the_parana(real_data, tmp_path):
    changes = {
        "area": None,
        "time": None,
        "imagery.source": real_data / "parana/scenes/*.tif",
        "samples.path": real_data / "parana/samples_wide.csv",
    }
    output = run(tmp_path, limited(ready("ssa-bp-svm", changes), max_evals=40))
    series = wq.open_series(output)
    for target in "conductivity", "turbidity":
        scores = comparison(output, target)
        assert list(scores.index) == ["BP", "SVM", "SSA-BP", "SSA-SVM", "SSA-BP-SVM"]
        assert len(chosen_features(output, target, "SSA-BP-SVM")) == 6
        assert evidence(output, target, "coupling", "SSA-BP-SVM").weight.sum() == pytest.approx(1)
        samples = wq.load_model(output / "models" / target).evidence["samples"]
        assert samples.groupby("date").held_out.nunique().max() == 1
        assert series[target].sizes["time"] == 8
        assert series[target].verdict == scores.query("selected").verdict.item()
    # Conductivity has no colour. It is mapped all the same, and says so.
    assert series.conductivity.verdict == "no skill"
    assert comparison(output, "turbidity").r.min() > 0.7
    turbidity = series.turbidity.to_numpy()
    assert np.nanmedian(turbidity[:, 90:110, 5:25]) > 2 * np.nanmedian(turbidity[:, 190:210, 120:140])


def with_small_forests(settings):
    variants = settings["targets"]["depth"]["compare"]
    for label in "RF", "GEO+RF":
        variants[label]["params"]["n_estimators"] //= 25
    space = next(searches(settings))["space"]
    space["n_estimators"] = [trees // 25 for trees in space["n_estimators"]]
    return settings


def test_geo_oed_forest_on_the_seribu_reef(real_data, tmp_path):
    changes = {
        "area": None,
        "imagery.source": real_data / "seribu/image.tif",
        "imagery.bands": ["B02", "B03", "B04", "B08"],
        "imagery.date": "2020-01-01",
        "samples.path": real_data / "seribu/depth_sample.shp",
        "targets.depth.column": "Z_Koreksi",
    }
    output = run(tmp_path, with_small_forests(ready("geo-oed-forest", changes)))
    scores = comparison(output, "depth")
    assert list(scores.index) == ["Lyzenga", "BP", "GEO+BP", "RF", "GEO+RF", "GEO+OED-RF"]
    assert scores.n.iloc[0] == pytest.approx(0.4 * 4634, rel=0.05)
    assert scores.rmse["GEO+OED-RF"] < scores.rmse["Lyzenga"] < 1
    bands = chosen_features(output, "depth", "RF")
    assert chosen_features(output, "depth", "GEO+RF") == [*bands, "lon", "lat"]
    levels = evidence(output, "depth", "orthogonal", "GEO+OED-RF")
    assert (len(levels), set(levels.runs)) == (15, {5})
    runs = evidence(output, "depth", "orthogonal_runs", "GEO+OED-RF")
    assert len(runs) in (25, 26)
    confirmed = json.loads(runs.query("confirming").params.item())
    assert {k: str(v) for k, v in confirmed.items()} == dict(levels.query("best")[["factor", "level"]].values)

    soundings = wq.read_samples(changes["samples.path"]).to_xarray()
    depth = wq.open_series(output).depth.isel(time=0).compute()
    shown = depth.sel(x=soundings.X, y=soundings.Y, method="nearest")
    inside = pd.read_csv(output / "matchups.csv").status == "ok"
    assert np.nanmedian(np.abs(shown - soundings.Z_Koreksi)[inside.to_numpy()]) < 0.3
    assert depth.isnull().mean() > 0.2  # the deep sea around the reef
    assert figures(output) >= {"variants", "survey", "samples", "factor_levels", "comparison"}


def stacking(changes):
    return limited(ready("stacking-canopy", changes), max_evals=2)


def test_stacking_on_a_simulated_stand(tmp_path):
    canopy.write_canopy(tmp_path)
    changes = {"area": "stand.geojson", "imagery.source": "sentinel-2/items.json"}
    settings = stacking(changes | {f"{CANOPY}.compare.SL2P": None})
    output, target = run(tmp_path, settings), "canopy_chlorophyll"
    scores = comparison(output, target)
    assert list(scores.index) == ["OHS stack", "Sentinel-2 stack"]
    assert set(scores.n) == {60}
    assert scores.r2.min() > 0.5
    for label, sensor, candidates in ("OHS stack", "zhuhai-1", 1498), ("Sentinel-2 stack", "sentinel-2", 208):
        instrument = get_sensor(sensor)
        offered = expand(settings["targets"][target]["features"], instrument, instrument.band_names)
        assert len(offered) == candidates
        assert len(set(chosen_features(output, target, label)) & set(offered)) == 8
        stack = evidence(output, target, "stack", label)
        assert (len(stack), stack.used.sum()) == (14, 1)
    values, x, y = mapped(output, target)
    trees = shapely.contains_xy(canopy.STAND.outline, x, y) & ~canopy.in_creek(x, y)
    assert np.mean(np.isfinite(values) == trees) > 0.99
    assert typical_error(values, canopy.canopy_chlorophyll(x, y)) < 0.06


def test_sl2p_maps_with_the_angles_of_the_scene(real_data, tmp_path):
    canopy.write_canopy(tmp_path)
    changes = {
        "area": "stand.geojson",
        "imagery.source": "sentinel-2/items.json",
        f"{CANOPY}.compare.SL2P.params.coefficients": real_data / "sl2p/3_0/S2A",
        f"{CANOPY}.compare.OHS stack": None,
        f"{CANOPY}.compare.Sentinel-2 stack": None,
    }
    output = run(tmp_path, stacking(changes))
    angles = pd.read_csv(output / "matchups.csv")[["sun_zenith", "view_zenith", "relative_azimuth"]]
    assert angles.drop_duplicates().to_numpy().tolist() == [[40, 5, 55]]
    values, x, y = mapped(output, "canopy_chlorophyll")
    seen = np.isfinite(values)
    assert np.corrcoef(values[seen], canopy.canopy_chlorophyll(x, y)[seen])[0, 1] > 0.7


def test_stacking_and_sl2p_on_a_table_of_wheat(real_data, tmp_path):
    # The table has no angles. These are about those of a Swiss spring morning.
    wheat = pd.read_csv(real_data / "wheat/matchups_ccc.csv")
    wheat.assign(sun_zenith=40, view_zenith=5, relative_azimuth=50).to_csv(
        tmp_path / "plots.csv", index=False
    )
    changes = {
        **dict.fromkeys(["area", "imagery", "other_imagery", f"{CANOPY}.compare.OHS stack"]),
        f"{CANOPY}.column": "ccc",
        f"{CANOPY}.units": "g m-2",
        f"{CANOPY}.compare.SL2P.params.coefficients": real_data / "sl2p/3_0/S2A",
    }
    output = run(tmp_path, stacking(changes))
    assert list(comparison(output, "canopy_chlorophyll").index) == ["Sentinel-2 stack", "SL2P"]
    sl2p = pd.read_csv(output / "predictions.csv").query("model == 'SL2P'")
    assert 1 / 3 < (sl2p.predicted / sl2p.observed).median() < 3  # in the samples' units, not its own


def test_issa_svr_from_simulated_field_spectra(tmp_path):
    radiometry.write_radiometry(tmp_path)
    repeats = {f"targets.{target}.split.repeats": 3 for target in ("cod", "chl_a")}
    output = run(tmp_path, limited(ready("issa-svr", {"area": "water.geojson"} | repeats), max_evals=150))
    labels = ["MLR", "SVR", "SSA-SVR", "ISSA-SVR"]
    for target, features in ("cod", 2), ("chl_a", 3):
        scores = comparison(output, target)
        assert list(scores.index) == labels
        assert scores.r2.min() > 0.5
        assert len(chosen_features(output, target, "ISSA-SVR")) == features
        model = wq.load_model(output / "models" / target)
        held_out = model.predictions.query("model == 'ISSA-SVR'").groupby(["fold", "date"]).size()
        assert held_out.tolist() == [5] * 6
        from_pixels = model.evidence["validation_scores"].set_index("model")
        assert list(from_pixels.index) == labels
        assert from_pixels.r2[model.about["model"]] > 0.5
        # One image is 15% too bright and the other too dark, which normalising takes away.
        for index, day in enumerate(radiometry.DAYS):
            values, x, y = mapped(output, target, index)
            truth = study.LAKE.chlorophyll(day, x, y)
            assert typical_error(values, radiometry.oxygen_demand(truth) if target == "cod" else truth) < 0.2
