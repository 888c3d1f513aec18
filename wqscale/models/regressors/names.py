"""The models that can be named. Importing this loads no numerical library."""

MODELS = {
    "linear": "Multiple linear regression",
    "lasso": "Linear, with a penalty that drops features",
    "ridge": "Linear, with a penalty that shrinks the weights",
    "elastic-net": "Linear, with both the lasso and the ridge penalty",
    "knn": "The mean of the nearest samples",
    "random-forest": "Random forest",
    "extra-trees": "Extremely randomised trees",
    "adaboost": "AdaBoost.R2 on small trees",
    "gradient-boosting": "scikit-learn's gradient boosting",
    "xgboost": "XGBoost",
    "catboost": "CatBoost",
    "svr": "Support vector regression with a radial basis kernel",
    "bp": "A tanh network trained by Levenberg-Marquardt, from weights that the swarm chooses",
    "bp-svm": "bp and svr, coupled by their validation errors",
    "stacking": "Seven models under the best of the seven as a second level, calibrated by a line",
    "lyzenga": "Depth, linear in the logarithms of the visible bands",
    "stumpf": "Depth, linear in the ratio of the logarithms of blue and green",
    "sl2p": "SNAP's biophysical processor, from your own copy of its coefficients",
}

WITH_OWN_FEATURES = frozenset({"lyzenga", "stumpf", "sl2p"})
"""Models that dictate their features."""

PRETRAINED = frozenset({"sl2p"})
"""Models that ignore the samples. They take plain reflectance, and give values that need no transform."""
