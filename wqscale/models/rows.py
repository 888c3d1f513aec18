"""The rows of a match-up table that can train a target."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqscale.core.errors import InputError, unknown
from wqscale.core.sensors import Sensor, SensorLike, get_sensor
from wqscale.features.compute import stated, table_layers
from wqscale.features.featureset import GEOMETRY
from wqscale.features.preparation import Layer
from wqscale.models.settings import SPLITS, TargetSettings
from wqscale.samples.values import convert, quantity_of, target_values

LARGEST_GAP = 0.1
"""A band that more than this share of the rows lack is used only when it is asked for by name."""

SIGNED_QUANTITIES = ("depth", "water level", "bed elevation")
PLACE_COLUMNS = ("date", "site", "waterbody", "lon", "lat")


@dataclass(frozen=True, eq=False)
class Spectra:
    """One imagery source's layers at the samples."""

    sensor: Sensor
    reflectance: str | None
    layers: Mapping[str, Layer]

    @classmethod
    def of(cls, table: pd.DataFrame, sensor: SensorLike | None) -> Self:
        instrument = get_sensor(sensor or stated(table, "sensor"))
        held = [*instrument.locate(table.columns), *(name for name in GEOMETRY if name in table)]
        return cls(instrument, stated(table, "reflectance"), table_layers(table, instrument, held))

    @property
    def bands(self) -> tuple[str, ...]:
        """Those that nearly all rows have, not counting rows with no band at all."""
        known = {name: np.isfinite(layer) for name, layer in self.layers.items() if name not in GEOMETRY}
        fullest = max((rows.sum() for rows in known.values()), default=0)
        return tuple(
            name for name, rows in known.items() if rows.sum() >= max(1, (1 - LARGEST_GAP) * fullest)
        )

    def take(self, rows: Any) -> Self:
        return replace(self, layers={name: layer[rows] for name, layer in self.layers.items()})


@dataclass(frozen=True, eq=False)
class Rows:
    """Samples with a value. Every part has the same length and order."""

    y: NDArray[np.float64]
    units: str | None
    quantity: str | None
    context: pd.DataFrame
    """When and where each was taken, and the user's `split` column; under the table's own index."""
    spectra: Mapping[str | None, Spectra]
    """By imagery label; None is the main source."""
    left_out: pd.DataFrame
    """The context of the matched rows that are not here, with a `reason`."""

    def __len__(self) -> int:
        return len(self.y)

    def without(self, unwanted: NDArray[np.bool_], reason: str) -> Self:
        if not unwanted.any():
            return self
        dropped = self.context[unwanted].assign(reason=reason)
        return replace(
            self,
            y=self.y[~unwanted],
            context=self.context[~unwanted],
            spectra={label: spectra.take(~unwanted) for label, spectra in self.spectra.items()},
            left_out=pd.concat([self.left_out, dropped]) if len(self.left_out) else dropped,
        )


def usable_rows(
    table: pd.DataFrame,
    target: str,
    settings: TargetSettings,
    sensor: SensorLike | None,
    sources: Mapping[str, pd.DataFrame],
) -> Rows:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"expected match-ups as a DataFrame, not {type(table).__name__}; see `match`")
    matched = _matched(table)
    if not matched.any():
        raise InputError(f"no sample is matched with imagery{_statuses(table)}; see the `status` column")
    values, units = _values(table, target, settings)
    kept = table[matched]
    spectra: dict[str | None, Spectra] = {None: Spectra.of(kept, sensor)}
    for label in dict.fromkeys(recipe.imagery for recipe in settings.recipes().values() if recipe.imagery):
        spectra[label] = Spectra.of(_aligned(sources, label, table)[matched], None)
    context = _context(kept, settings)
    quantity = quantity_of(target, units) or quantity_of(settings.column or target, units)
    quantity = "depth" if settings.water_level is not None else quantity
    rows = Rows(values[matched], units, quantity, context, spectra, context[:0].assign(reason=""))
    rows = rows.without(~np.isfinite(rows.y), "no_value")
    if settings.water_level is not None:
        rows = rows.without(rows.y <= 0, "bed_above_water")
    if (rows.y < 0).any() and _is_amount(quantity, units):
        rows = rows.without(rows.y < 0, "negative_value")
    if settings.range:
        rows = rows.without((rows.y < settings.range[0]) | (rows.y > settings.range[1]), "outside_range")
    return rows


def _is_amount(quantity: str | None, units: str | None) -> bool:
    """Whether a negative value can only be a mistake."""
    if quantity:
        return quantity not in SIGNED_QUANTITIES
    try:
        return bool(convert(1.0, str(units), "mg/L"))
    except InputError:
        return False


def _matched(table: pd.DataFrame) -> NDArray[np.bool_]:
    return table["status"].isin(["ok"]).to_numpy() if "status" in table else np.ones(len(table), bool)


def _statuses(table: pd.DataFrame) -> str:
    counts = table["status"].value_counts() if "status" in table else pd.Series()
    return f" ({', '.join(f'{n} {status}' for status, n in counts.items())})" if len(counts) else ""


def _values(
    table: pd.DataFrame, target: str, settings: TargetSettings
) -> tuple[NDArray[np.float64], str | None]:
    column, units = target_values(table, target, settings.column, settings.units)
    values, level = column.to_numpy(np.float64), settings.water_level
    if level is None:
        return values, units
    if isinstance(level, str):
        return target_values(table, level, None, units)[0].to_numpy(np.float64) - values, units
    return level - values, units


def _aligned(sources: Mapping[str, pd.DataFrame], label: str, table: pd.DataFrame) -> pd.DataFrame:
    """A second source's match-ups in the order of `table`, blank where it has none."""
    if label not in sources:
        raise (
            unknown("imagery", label, sources)
            if sources
            else InputError(f"no second imagery {label!r} is given")
        )
    source = sources[label]
    if source.index.equals(table.index):
        source, index = source.reset_index(drop=True), pd.RangeIndex(len(table))
    elif source.index.is_unique:
        index = table.index
    else:
        raise InputError(f"the match-ups of {label!r} need the same index as the main table")
    return source[_matched(source)].reindex(index)


def _context(table: pd.DataFrame, settings: TargetSettings) -> pd.DataFrame:
    names = [
        name for name in (*PLACE_COLUMNS, "scene", "pixel") if name in table and table[name].notna().any()
    ]
    context = table[names].copy()
    context.attrs = {}
    for source in "date", "time", "scene_time":
        if source in table and table[source].notna().any():
            context["date"] = _days(table[source])
            break
    for name in {"lon", "lat"} & set(names):
        context[name] = pd.to_numeric(context[name], errors="coerce")
    if (by := settings.split.by) not in SPLITS:
        columns = {str(column).casefold(): column for column in table}
        if by.casefold() not in columns:
            raise unknown("split or column", by, [*SPLITS, *table.columns])
        context["split"] = table[columns[by.casefold()]].to_numpy()
    return context


def _days(column: pd.Series) -> NDArray[np.datetime64]:
    try:
        moments = pd.to_datetime(column.astype("string"), format="ISO8601")
        return moments.dt.tz_localize(None).dt.normalize().to_numpy("datetime64[ns]")
    except (ValueError, AttributeError):
        raise InputError(
            f"column {column.name!r} should hold dates such as 2024-06-30; `read_samples` reads other forms"
        ) from None
