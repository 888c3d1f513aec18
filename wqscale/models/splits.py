"""Which rows are held out together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wqscale.core.errors import InputError
from wqscale.models.arrays import Folds, Index
from wqscale.models.rows import Rows
from wqscale.models.settings import SPLITS, SplitSettings

Groups = Index

GROUP_NAMES = {
    "date": "dates",
    "year": "years",
    "waterbody": "water bodies",
    "site": "sites",
    "block": "spatial blocks",
    "random": "samples",
}
FEWEST_TO_FIT = 4
LARGEST_GROUP = 0.8
"""A default split passes over groups of which one holds more than this share: too little would be left."""
MOST_SITES = 100
"""More sites than this on one date are a survey, whose neighbours are too alike to test each other."""
BLOCKS = 25
TRAIN_LABELS = {"train", "training", "cal", "calibration"}
TEST_LABELS = {"test", "testing", "val", "valid", "validation"}
METRES_PER_DEGREE = 111_320


@dataclass(frozen=True, eq=False)
class Split:
    folds: Folds
    kind: str
    """A key of `GROUP_NAMES`, or `column`."""
    held_out: str
    """In words, after "scored on"."""
    groups: Groups
    """Rows whose errors count as one piece of evidence."""
    group_name: str
    one_survey: bool
    """All rows are of one water body, and of one date or scene."""


class Splitter:
    """Draws the outer folds, and inner folds within any of their training sides."""

    def __init__(self, rows: Rows, settings: SplitSettings, seed: int) -> None:
        self.context, self.settings, self.seed = rows.context, settings, seed
        self.everything = np.arange(len(rows))
        self.twins = _twins(rows)
        self._groups: dict[str, Groups | None] = {}

    def outer(self) -> Split:
        settings = self.settings
        natural = self._natural(self.everything)
        kind = "column" if settings.by not in SPLITS else natural if settings.by == "auto" else settings.by
        if settings.dates:
            kind, folds, held_out = "date", self._named_dates(), "the named dates"
        elif settings.per_date:
            kind, folds, held_out = "random", list(self._per_date()), "samples drawn from each date"
        elif kind == "column" and (given := self._given_sides()):
            folds, held_out = given, f"the test rows of `{settings.by}`"
        else:
            folds = self._drawn(kind)
            name = GROUP_NAMES.get(kind, f"groups of `{settings.by}`")
            return self._checked(folds, kind, f"held-out {name}", natural if kind == "random" else kind)
        if kind == "column":
            natural = self._natural(folds[0][1])
        return self._checked(folds, kind, held_out, "date" if settings.dates else natural)

    def inner(self, train: Index) -> Folds:
        """Folds over positions in `train`, grouped as the outer ones are wherever that is possible."""
        asked = "random" if self.settings.per_date else self.settings.by
        usable = asked in GROUP_NAMES and self._divides(asked, train, 3)
        groups = self._require(asked if usable else self._natural(train, 3))[train]
        if not _balanced(groups, 2):
            groups = np.arange(len(train))
        return list(_k_fold(groups, self.settings.inner_folds, np.random.default_rng(self.seed)))

    def groups(self, kind: str) -> Groups | None:
        """A label for each row; None when the table doesn't say."""
        if kind not in self._groups:
            labels = self._labels(kind)
            self._groups[kind] = None if labels is None else _joined(labels, self.twins)
        return self._groups[kind]

    def _labels(self, kind: str) -> Groups | None:
        context = self.context
        if kind == "random":
            return self.twins
        if kind == "block":
            if not {"lon", "lat"} <= set(context):
                return None
            # One position for each pixel, or those astride an edge would chain the blocks together.
            first = np.unique(self.twins, return_index=True)[1]
            return _blocks(metres(context)[first], self.settings.block_size)[self.twins]
        column = {"year": "date", "column": "split"}.get(kind, kind)
        if column not in context:
            return None
        labels = _codes(context[column].dt.year if kind == "year" else context[column])
        if kind == "date" and "scene" in context:
            # Samples of neighbouring days that share a scene also share its atmosphere.
            passes = _joined(labels, _codes(context["scene"]))
            return passes if passes.any() or self.settings.by != "date" else labels
        return labels

    def _natural(self, rows: Index, fewest: int = 2) -> str:
        """What a map will meet that these rows can stand for."""
        for kind in "date", "waterbody", "site", "block":
            if self._divides(kind, rows, fewest):
                survey = kind == "site" and len(np.unique(self._require(kind)[rows])) > MOST_SITES
                return "block" if survey and self._divides("block", rows, fewest) else kind
        return "random"

    def _divides(self, kind: str, rows: Index, fewest: int) -> bool:
        groups = self.groups(kind)
        return groups is not None and _balanced(groups[rows], fewest)

    def _require(self, kind: str) -> Groups:
        groups = self.groups(kind)
        if groups is None:
            needed = {"block": "`lon` and `lat` columns", "year": "a `date` column"}.get(
                kind, f"a `{kind}` column"
            )
            raise InputError(f"a split by {kind} needs {needed} in the samples; add that, or change `split`")
        return groups

    def _drawn(self, kind: str) -> Folds:
        groups, settings = self._require(kind), self.settings
        if not groups.any():
            raise InputError(f"all samples fall in one group of `split: {settings.by}`; choose another split")
        random = np.random.default_rng(self.seed)
        if settings.test:
            return [_share(groups, settings.test, random) for _ in range(settings.repeats)]
        return [fold for _ in range(settings.repeats) for fold in _k_fold(groups, settings.folds, random)]

    def _named_dates(self) -> Folds:
        self._require("date")
        dates, named = self.context["date"], pd.to_datetime(list(self.settings.dates))
        if len(absent := named.difference(dates)):
            raise InputError(
                f"`split.dates` names {absent[0]:%Y-%m-%d}, which has no usable sample; the dates are "
                + ", ".join(dates.dropna().sort_values().dt.strftime("%Y-%m-%d").unique()[:30])
            )
        return [_sides(dates.isin(named).to_numpy())]

    def _per_date(self) -> Iterator[tuple[Index, Index]]:
        self._require("date")
        dates, random = _codes(self.context["date"]), np.random.default_rng(self.seed)
        for _ in range(self.settings.repeats):
            lots = pd.Series(random.random(self.twins.max() + 1)[self.twins])
            drawn = (lots.groupby(dates).rank(method="dense") <= (self.settings.per_date or 0)).to_numpy()
            yield _sides(np.isin(self.twins, self.twins[drawn]))

    def _given_sides(self) -> Folds | None:
        """The one fold of a train/test column; None when the column names groups instead."""
        labels = self.context["split"].astype(str).str.strip().str.lower()
        train, test = labels.isin(TRAIN_LABELS).to_numpy(), labels.isin(TEST_LABELS).to_numpy()
        if not (train.any() or test.any()):
            return None
        if (labels == "test").any():
            # Of three sets, `validation` is the one that serves for tuning.
            train, test = train | (test & (labels != "test").to_numpy()), (labels == "test").to_numpy()
        if not (train.any() and test.any()):
            raise InputError(
                f"column `{self.settings.by}` should mark some usable samples `train` and others `test`; "
                f"it holds {', '.join(labels.unique()[:5])}"
            )
        return [(np.flatnonzero(train), np.flatnonzero(test))]

    def _checked(self, folds: Folds, kind: str, held_out: str, independent: str) -> Split:
        if (fewest := min(len(train) for train, _ in folds)) < FEWEST_TO_FIT:
            raise InputError(f"scoring on {held_out} leaves {fewest} samples to train on; change `split`")
        several = any(
            (groups := self.groups(by)) is not None and groups.any() for by in ("date", "waterbody")
        )
        name = GROUP_NAMES.get(independent, "groups")
        return Split(folds, kind, held_out, self._require(independent), name, one_survey=not several)


def metres(context: pd.DataFrame) -> NDArray[np.float64]:
    """`(row, 2)` positions east and north, true enough for finding neighbours; NaN where unknown."""
    lon, lat = context["lon"].to_numpy(np.float64), context["lat"].to_numpy(np.float64)
    return np.c_[lon * np.cos(np.radians(np.nanmedian(lat))), lat] * METRES_PER_DEGREE


def _blocks(positions: NDArray[np.float64], size: float | None) -> Groups:
    """Squares of `size`, or else the largest of which about `BLOCKS` hold samples."""
    positions = np.nan_to_num(positions - np.nanmin(positions, axis=0), nan=-1.0)
    for side in [size] if size else max(positions.max(), 1) * 0.85 ** np.arange(60):
        blocks = _row_codes(np.floor(positions / side))
        if blocks.max() + 1 >= min(BLOCKS, len(blocks) / 2):
            break
    return blocks


def _twins(rows: Rows) -> Groups:
    """Samples that one pixel of one scene stands for. No drawn split parts them."""
    spectra = rows.spectra[None]
    columns = [
        name for name in ("pixel", "scene" if "scene" in rows.context else "date") if name in rows.context
    ]
    if "pixel" in columns and rows.context["pixel"].notna().all():
        return _row_codes(np.stack([_codes(rows.context[name]) for name in columns], axis=1))
    if not spectra.bands:
        return np.arange(len(rows))
    return _row_codes(np.nan_to_num(np.stack([spectra.layers[band] for band in spectra.bands], axis=1)))


def _codes(labels: pd.Series) -> Groups:
    return pd.factorize(labels, use_na_sentinel=False)[0]


def _row_codes(table: NDArray[np.generic]) -> Groups:
    return np.unique(table, axis=0, return_inverse=True)[1]


def _joined(first: Groups, second: Groups) -> Groups:
    """The finest groups that part no group of either."""
    count = len(first)
    links = coo_array((np.ones(count), (first, second + count)), shape=(2 * count, 2 * count))
    return np.unique(connected_components(links, directed=False)[1][first], return_inverse=True)[1]


def _balanced(groups: Groups, fewest: int) -> bool:
    sizes = np.unique(groups, return_counts=True)[1]
    return len(sizes) >= fewest and sizes.max() <= min(
        LARGEST_GROUP * len(groups), len(groups) - FEWEST_TO_FIT
    )


def _sides(held_out: NDArray[np.bool_]) -> tuple[Index, Index]:
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _k_fold(groups: Groups, folds: int, random: np.random.Generator) -> Iterator[tuple[Index, Index]]:
    """Groups in random order, each to the fold with the fewest rows so far."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    filled, fold_of = np.zeros(min(folds, len(sizes))), np.empty(len(sizes), int)
    for group in random.permutation(len(sizes)):
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return (_sides(fold_of[groups] == fold) for fold in range(len(filled)))


def _share(groups: Groups, share: float, random: np.random.Generator) -> tuple[Index, Index]:
    order = random.permutation(groups.max() + 1)
    held = np.cumsum(np.bincount(groups)[order])[:-1]
    return _sides(np.isin(groups, order[: np.abs(held - share * len(groups)).argmin() + 1]))
