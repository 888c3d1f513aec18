import shutil
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import HuberRegressor

from tests.support.matchups import lake, reef_bands
from wqscale import Flag, InputError, train
from wqscale.core.sensors import get_sensor
from wqscale.models.settings import TargetSettings
from wqscale.models.training import check_target, training_fingerprint

QUICK = {"model": "ridge", "search": "none"}


@pytest.fixture(scope="module")
def model():
    return train(lake(), "chl_a", units="mg m-3")


def own_predictions(model):
    return model.predictions[model.predictions["model"] == model.about["model"]].set_index("row")


def test_auto_recovers_a_simulated_lake(model):
    fresh = lake(dates=40, seed=1)
    predicted = model.predict(fresh)
    assert model.verdict == "useful"
    assert np.sqrt(np.mean(np.log10(predicted / fresh["chl_a"]) ** 2)) < 0.1
    assert 0.8 < fresh["chl_a"].between(*model.interval.bounds(predicted)).mean() < 0.97


def test_scores_are_those_of_the_held_out_predictions(model):
    scores = model.scores.set_index("model")
    assert {"auto", "median", "position and season", "chl_gons"} <= set(scores.index)
    assert scores.index[scores["selected"]].tolist() == ["auto"]
    own = own_predictions(model)
    assert scores.loc["auto", "rmse"] == pytest.approx(np.sqrt(np.mean((own.predicted - own.observed) ** 2)))
    assert scores.loc["auto", "coverage"] == own.observed.between(own.low, own.high).mean()
    assert own.groupby("date")["fold"].nunique().max() == 1
    assert len(model.evidence["scores_by_date"]) == 8


def test_no_choice_sees_the_rows_that_score_it(model):
    before = own_predictions(model).query("fold == 0")
    table = lake()
    table.loc[before.index, "chl_a"] = 1000 / table.loc[before.index, "chl_a"]
    after = own_predictions(train(table, "chl_a", units="mg m-3"))
    assert after.predicted[before.index].equals(before.predicted)
    assert not np.allclose(
        after.query("fold == 1").predicted, own_predictions(model).query("fold == 1").predicted
    )


def test_a_cluster_gives_the_same_model(model, client):
    assert train(lake(), "chl_a", units="mg m-3", validate=False).fingerprint == model.fingerprint


def test_a_shuffled_target_has_no_skill():
    table = lake()
    table["chl_a"] = np.random.default_rng(0).permutation(table["chl_a"])
    assert train(table, "chl_a").verdict == "no skill"


@pytest.mark.parametrize("target", ["chl_a", "conductivity"])
def test_a_target_of_the_site_alone_has_no_skill_even_when_the_bands_give_the_site_away(target):
    table = lake()
    level = np.linspace(1, 3, 10)[pd.factorize(table["site"])[0]]
    table["B06"] *= level**2
    table[target] = 10 * level * np.random.default_rng(1).lognormal(0, 0.05, len(table))
    scores = train(table, target).scores.set_index("model")
    assert scores.loc["auto", "rmsle"] < 0.7 * scores.loc["median", "rmsle"]
    assert scores.loc["auto", "verdict"] == "no skill"


@pytest.mark.parametrize("table", [lake(dates=1, sites=10), lake(dates=2, sites=30)])
def test_too_few_to_tell(table):
    assert train(table, "chl_a", **QUICK).verdict == "too few samples"


def test_concentrations_are_never_negative_and_strange_pixels_are_flagged():
    table = lake()
    table.loc[:2, "chl_a"] = 0, 0, -0.4
    model = train(table, "chl_a", validate=False)
    assert model.evidence["left_out"][["row", "reason"]].to_numpy().tolist() == [[2, "negative_value"]]
    random = np.random.default_rng(0)
    values, flags = model.predict_pixels(
        {b: random.uniform(-0.02, 0.12, 2000) for b in model.features.inputs}
    )
    assert np.nanmin(values) >= 0
    assert (flags == Flag.OUT_OF_DOMAIN).mean() > 0.9
    fresh = lake(seed=1)
    assert (model.predict_pixels({band: fresh[band] for band in model.features.inputs})[1] == 0).mean() > 0.8


def test_rows_are_left_out_with_a_reason():
    table = lake().assign(status="ok")
    table.loc[0, "status"], table.loc[1, "chl_a"], table.loc[2, "chl_a"] = "cloud", np.nan, 900
    table.loc[3, "B04"] = np.nan
    table.loc[40:, "B07"] = np.nan
    model = train(table, "chl_a", range=(0, 300), **QUICK)
    left_out = model.evidence["left_out"].set_index("row")["reason"].to_dict()
    assert left_out == {1: "no_value", 2: "outside_range", 3: "features_undefined"}
    assert model.scores["n"][0] == 76
    assert "B07" not in model.features.bands


def test_glint_is_stored_and_corrected_when_predicting():
    clear = lake().assign(B11=0.0, B12=0.0, B09=0.01)
    glinted = clear.copy()
    glinted[clear.filter(regex="^B").columns] += 0.05
    model = train(clear, "chl_a", validate=False, **QUICK)
    np.testing.assert_allclose(model.predict(glinted), model.predict(clear), rtol=1e-3)
    assert "B09" not in model.features.bands
    assert "B11" not in train(clear, "chl_a", glint="none", validate=False, **QUICK).features.bands


def test_variants_share_their_folds_and_the_best_is_kept():
    table = lake()
    second = lake(seed=5).drop(index=[4, 9]).assign(sensor="superdove")
    variants = {
        "blind": {"features": ["B03"]},
        "ratio": {"features": ["B05/B04"]},
        "other": {"imagery": "dove"},
    }
    model = train(table, "chl_a", compare=variants, sources={"dove": second}, validate=False, **QUICK)
    assert model.features.names == ("B05/B04",)
    folds = model.predictions.pivot(index="row", columns="model", values="fold")
    assert folds.nunique(axis=1).max() == 1
    assert set(table.index) - set(folds.index) == {4, 9}


def test_selection_keeps_the_informative_among_many_and_maps_need_only_those():
    sensor, random = get_sensor("zhuhai-1"), np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(0.2, 0.4, (219, 32)), columns=sensor.band_names)
    table["ccc"] = 5 * (table["B20"] - table["B07"]) + 2
    model = train(
        table,
        "ccc",
        sensor=sensor,
        features=["vegetation_indices", "differences", "ratios", "normalised_differences"],
        selection={"normality": True, "pearson": 11, "xgboost": 2},
        transform="box-cox",
        validate=False,
        **QUICK,
    )
    assert model.features.names[0] == "B20-B07"
    assert len(model.features.names) == 2
    assert len(model.features.bands) <= 4


def test_evidence_of_an_orthogonal_search_with_coordinates():
    space = {"n_estimators": [5, 10, 15], "max_depth": [1, 3, 6], "max_features": [0.3, 0.6, 1.0]}
    model = train(
        lake(),
        "chl_a",
        model="random-forest",
        features=["ndci", "coordinates"],
        search={"method": "orthogonal", "space": space},
        split={"by": "random", "test": 0.4},
    )
    evidence = model.evidence
    assert evidence["orthogonal"].groupby("factor")["best"].sum().tolist() == [1, 1, 1]
    assert evidence["orthogonal_runs"]["confirming"].sum() == 1
    assert evidence["convergence"]["best"].is_monotonic_decreasing
    assert evidence["features"].set_index("feature")["importance"].idxmax() == "ndci"
    assert evidence["samples"]["held_out"].sum() == model.scores["n"][0] == 32
    assert "expect worse on new dates" in model.about["reason"]


def test_evidence_of_the_papers_ensembles():
    variants = {"stack": {"model": "stacking", "params": {"n_estimators": 5}}, "coupled": {"model": "bp-svm"}}
    split = {"dates": ["2023-04-01", "2023-04-24"], "inner_folds": 2}
    evidence = train(lake(), "chl_a", selection=3, search="none", compare=variants, split=split).evidence
    assert len(evidence["stack"]) == 14
    assert evidence["stack"]["used"].sum() == 1
    assert evidence["coupling"]["weight"].sum() == pytest.approx(1)


def test_field_spectra_train_a_model_for_scenes():
    spectra, scenes = lake().assign(reflectance="water"), lake(seed=1).assign(reflectance="surface")
    with pytest.raises(InputError, match="glint: swir"):
        train(spectra, "chl_a", validate=False, **QUICK).predict(scenes)
    expected = scenes.assign(reflectance="water")
    scenes = scenes.assign(B11=0.0, B12=0.0)
    scenes[scenes.filter(regex="^B").columns] += 0.01
    model = train(spectra, "chl_a", glint="swir", normalise=True, validation=scenes, **QUICK)
    np.testing.assert_allclose(model.predict(scenes), model.predict(expected), rtol=1e-3)
    assert model.evidence["validation_scores"]["rmsle"][0] < 0.15


def test_learning_a_few_folds_at_a_time_changes_nothing(monkeypatch):
    settings = {"compare": {"a": {"model": "ridge"}, "b": {"model": "knn"}}, "search": {"max_evals": 4}}
    together = train(lake(), "chl_a", **settings)
    monkeypatch.setattr("wqscale.models.study.MODELS_AT_ONCE", 5)
    apart = train(lake(), "chl_a", **settings)
    for name in "predictions", "convergence":
        pd.testing.assert_frame_equal(apart.evidence[name], together.evidence[name])


def test_a_variant_that_fails_on_the_validation_samples_is_not_kept():
    variants = {"edge": {"features": "B05/B04"}, "blue": {"features": "B02/B03"}}
    pixels = lake(seed=1).assign(B02=lambda table: table["B02"].to_numpy()[::-1] / 3)
    assert train(lake(), "chl_a", compare=variants, **QUICK).about["model"] == "blue"
    assert train(lake(), "chl_a", compare=variants, validation=pixels, **QUICK).about["model"] == "edge"
    alone = train(lake(), "chl_a", features="B02/B03", validation=pixels, **QUICK)
    assert "On the validation samples it does no better" in alone.about["reason"]


@pytest.mark.parametrize("deepest", [10, 60])
def test_depth_is_blank_where_the_bottom_does_not_show(deepest):
    depth = np.random.default_rng(0).uniform(0.5, deepest, 400)
    table = reef_bands(depth).assign(bed=100 - depth, level=100.0)
    model = train(table, "z", column="bed", water_level="level", units="m", validate=False, search="none")
    values, flags = model.predict_pixels(reef_bands(np.r_[2, 6, np.full(200, 80)], seed=1))
    np.testing.assert_allclose(values[:2], [2, 6], rtol=0.15)
    assert (flags[2:] == Flag.NO_RETRIEVAL).mean() > 0.85
    assert np.array_equal(np.isnan(values), flags == Flag.NO_RETRIEVAL)


def test_a_variant_with_its_own_features_does_not_inherit_the_targets():
    depth = np.random.default_rng(0).uniform(0.5, 8, 60)
    variants = {"red": {}, "Lyzenga": {"model": "lyzenga"}}
    model = train(
        reef_bands(depth).assign(depth=depth), "depth", model="knn", features="B04", compare=variants
    )
    assert model.features.names[:3] == ("ln(B02)", "ln(B03)", "ln(B04)")


def test_any_regressor_trains_and_predicts():
    model = train(lake(), "chl_a", model=HuberRegressor(), features="ndci", validate=False)
    assert np.corrcoef(np.log(model.predict(lake())), np.log(lake()["chl_a"]))[0, 1] > 0.8
    assert (
        model.fingerprint != train(lake(seed=1), "chl_a", model=HuberRegressor(), features="ndci").fingerprint
    )


def test_the_fingerprint_follows_the_contents_of_sl2ps_files(real_data, tmp_path):
    shutil.copytree(real_data / "sl2p/3_0/S2A/LAI_Cab", tmp_path / "LAI_Cab", copy_function=shutil.copyfile)
    digest = partial(training_fingerprint, lake(), "chl_a", model="sl2p", params={"coefficients": tmp_path})
    before = digest()
    assert digest() == before
    (tmp_path / "LAI_Cab/LAI_Cab_Weights_Layer2_Bias").write_text("0.123")
    assert digest() != before


@pytest.mark.parametrize(
    "settings", [{"model": "xgboost"}, {"model": "stacking"}, {"selection": {"xgboost": 2}}]
)
def test_a_missing_xgboost_names_its_extra(settings, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    monkeypatch.delitem(sys.modules, "wqscale.models.regressors.xgboost", raising=False)
    with pytest.raises(InputError, match=r"pip install .*xgboost"):
        check_target(TargetSettings.parse(settings))
    with pytest.raises(InputError, match=r"pip install .*xgboost"):
        train(lake(), "chl_a", **settings)


def test_the_fingerprint_follows_usable_rows_and_settings():
    table = lake().assign(status="ok")
    usual = training_fingerprint(table, "chl_a")
    clouded = pd.concat([table, table[:1].assign(status="cloud")], ignore_index=True)
    assert training_fingerprint(clouded.assign(note="x"), "chl_a", map="always") == usual
    changed = [
        training_fingerprint(table.assign(B04=table["B04"] * 1.01), "chl_a"),
        training_fingerprint(table.assign(chl_a=table["chl_a"] + 1), "chl_a"),
        training_fingerprint(table, "chl_a", seed=1),
        training_fingerprint(table, "chl_a", split="site"),
        training_fingerprint(table, "chl_a", search="levy"),
    ]
    assert len({usual, *changed}) == 6


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (lake(), {"model": "catbost"}, "did you mean 'catboost'"),
        (lake(), {"model": "chl_gons"}, "formula: chl_gons"),
        (lake(), {"params": {"depth": 3}}, "name a `model`"),
        (lake(), {"formula": "ndci", "search": "levy"}, "`search` has no effect"),
        (lake(), {"split": "dtae"}, "did you mean 'date'"),
        (lake(), {"split": "waterbody"}, "needs a `waterbody` column"),
        (lake(), {"split": {"dates": ["2020-01-01"]}}, "2020-01-01, which has no usable sample"),
        (lake(), {"features": ["B11"]}, "need B11"),
        (lake(), {"range": [1000, 2000]}, "80 outside_range"),
        (lake().assign(chl_a=3.0), {}, "nothing to learn"),
        (lake().assign(B04=300), {}, "digital numbers"),
        (lake()[["date", "chl_a"]], {}, "holds no sentinel-2 bands"),
    ],
)
def test_mistakes_are_named(table, settings, message):
    with pytest.raises(InputError, match=message):
        train(table, "chl_a", **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"features": ["pairs", "ndcii"]}, "'ndci'"), ({"model": "svr", "params": {"gama": 1}}, "'gamma'")],
)
def test_mistakes_are_found_without_samples(settings, message):
    with pytest.raises(InputError, match=message):
        check_target(TargetSettings.parse(settings))


def test_parana_turbidity_on_new_dates(real_data):
    model = train(pd.read_csv(real_data / "parana/matchups.csv"), "turbidity")
    assert model.scores["rmsle"][0] <= 0.26
    assert (model.verdict, model.about["scored_on"]) == ("useful", "held-out dates")


def test_seribu_depth_on_the_surveys_split(real_data):
    model = train(pd.read_csv(real_data / "seribu/matchups.csv"), "depth", range=(0, 10), split="split")
    assert model.scores["n"][0] == 1715
    assert model.scores["rmse"][0] <= 0.65
