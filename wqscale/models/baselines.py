"""What can be had without a trained retrieval."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wqscale.core.errors import InputError
from wqscale.features.candidates import algorithms_for
from wqscale.models.arrays import Folds, Index, Values
from wqscale.models.model import formula_model
from wqscale.models.rows import Rows
from wqscale.models.splits import metres

Predictor = Callable[[Values, Index, Index], Values]
"""From the target on the training rows, those rows and the test rows, to values for the test rows."""

MEDIAN, POSITION = "median", "position and season"
NEIGHBOURS = 1, 2, 4, 8, 16
SEASON_PENALTY = 2.0


class PositionAndSeason:
    """The mean at nearby places plus a yearly cycle, in whichever form does best on the inner folds."""

    def __init__(self, context: pd.DataFrame) -> None:
        self.places: list[Predictor] = [_overall_mean]
        self.cycles: list[Values | None] = [None]
        for name in "waterbody", "site":
            if name in context:
                self.places.append(
                    partial(_group_mean, pd.factorize(context[name], use_na_sentinel=False)[0])
                )
        if {"lon", "lat"} <= set(context):
            points, place = np.unique(np.nan_to_num(metres(context)).round(), axis=0, return_inverse=True)
            self.places += [partial(_nearby_mean, points, place, count) for count in NEIGHBOURS]
        if "date" in context and context["date"].nunique() > 1:
            angle = 2 * np.pi * context["date"].dt.dayofyear.to_numpy(np.float64) / 365.25
            waves = np.nan_to_num(np.c_[np.sin(angle), np.cos(angle), np.sin(2 * angle), np.cos(2 * angle)])
            self.cycles += [waves[:, :2], waves]

    @property
    def knows_anything(self) -> bool:
        return len(self.places) * len(self.cycles) > 1

    def predict(self, y: Values, train: Index, test: Index, inner: Folds) -> Values:
        """`y` is the target on `train`, and `inner` indexes both."""

        def loss(form: tuple[Predictor, Values | None]) -> float:
            return sum(np.sum((_combined(*form, y[a], train[a], train[b]) - y[b]) ** 2) for a, b in inner)

        return _combined(*min(product(self.places, self.cycles), key=loss), y, train, test)


def published(rows: Rows, glint: str) -> dict[str, Values]:
    """Each published algorithm for the target's quantity, uncalibrated, at every row."""
    spectra, found = rows.spectra[None], {}
    for name in algorithms_for(rows.quantity, spectra.sensor, spectra.bands):
        try:
            model = formula_model(
                name, name, sensor=spectra.sensor, bands=spectra.bands, glint=glint, units=rows.units
            )
        except InputError:  # the target's units measure something else, such as fluorescence
            continue
        found[name] = model.predict_pixels(spectra.layers)[0].astype(np.float64)
    return found


def _combined(place: Predictor, cycle: Values | None, y: Values, train: Index, test: Index) -> Values:
    if cycle is None:
        return place(y, train, test)
    waves = cycle - cycle[train].mean(axis=0)
    known = waves[train]
    weights = np.linalg.solve(known.T @ known + SEASON_PENALTY * np.eye(known.shape[1]), known.T @ y)
    return place(y - known @ weights, train, test) + waves[test] @ weights


def _overall_mean(y: Values, train: Index, test: Index) -> Values:
    return np.full(len(test), y.mean())


def _group_mean(groups: Index, y: Values, train: Index, test: Index) -> Values:
    totals, counts = (np.bincount(groups[train], w, groups.max() + 1)[groups[test]] for w in (y, None))
    return np.where(counts > 0, totals / np.maximum(counts, 1), y.mean())


def _nearby_mean(points: Values, place: Index, count: int, y: Values, train: Index, test: Index) -> Values:
    sampled, position = np.unique(place[train], return_inverse=True)
    ranks = range(1, min(count, len(sampled)) + 1)
    nearest = KDTree(points[sampled]).query(points[place[test]], list(ranks))[1]
    return np.bincount(position, y)[nearest].sum(axis=1) / np.bincount(position)[nearest].sum(axis=1)
