"""The models that can be named. Importing this loads no numerical library."""

_LISTED = {
    "linear": ("linear.LeastSquares", "Multiple linear regression"),
    "lasso": ("linear.Lasso", "Linear, with a penalty that drops features"),
    "ridge": ("linear.Ridge", "Linear, with a penalty that shrinks the weights"),
    "elastic-net": ("linear.ElasticNet", "Linear, with both the lasso and the ridge penalty"),
    "knn": ("nearby.NearestNeighbours", "The mean of the nearest samples"),
    "random-forest": ("forests.RandomForest", "Random forest"),
    "extra-trees": ("forests.ExtraTrees", "Extremely randomised trees"),
    "adaboost": ("sklearn_boosting.AdaBoost", "AdaBoost.R2 on small trees"),
    "gradient-boosting": ("sklearn_boosting.GradientBoosting", "scikit-learn's gradient boosting"),
    "xgboost": ("xgboost.XGBoost", "XGBoost"),
    "catboost": ("catboost.CatBoost", "CatBoost"),
    "svr": ("nearby.SupportVectors", "Support vector regression with a radial basis kernel"),
    "bp": (
        "network.BackPropagation",
        "A tanh network trained by Levenberg-Marquardt, from weights that the swarm chooses",
    ),
    "bp-svm": ("ensembles.Coupled", "bp and svr, coupled by their validation errors"),
    "stacking": (
        "ensembles.Stacking",
        "Seven models under the best of the seven as a second level, calibrated by a line",
    ),
    "lyzenga": ("depth.Lyzenga", "Depth, linear in the logarithms of the visible bands"),
    "stumpf": ("depth.Stumpf", "Depth, linear in the ratio of the logarithms of blue and green"),
    "sl2p": ("sl2p.Biophysical", "SNAP's biophysical processor, from your own copy of its coefficients"),
}
CLASSES = {name: home for name, (home, _) in _LISTED.items()}
MODELS = {name: description for name, (_, description) in _LISTED.items()}

WITH_OWN_FEATURES = frozenset({"lyzenga", "stumpf", "sl2p"})
"""Models that dictate their features."""

PRETRAINED = frozenset({"sl2p"})
"""Models that ignore the samples. They take plain reflectance, and give values that need no transform."""

WITH_XGBOOST = frozenset({"xgboost", "stacking"})
"""Models whose training needs the `xgboost` extra."""
