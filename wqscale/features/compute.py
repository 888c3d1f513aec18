"""Applying a pixel function to a table, or lazily to a cube."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqscale.core.errors import InputError
from wqscale.core.sensors import SENSORS, Sensor, SensorLike, get_sensor
from wqscale.features.featureset import COORDINATES, GEOMETRY, FeatureSet
from wqscale.features.named import NAMED
from wqscale.features.preparation import Layer, Preparation

if TYPE_CHECKING:
    import xarray as xr

PixelFunction = Callable[[Mapping[str, Layer]], NDArray[np.float32]]
"""From layers of one shape to `(output, ...)`."""

# Sen2Cor's brightest value is 6.55; digital numbers are in the hundreds or thousands.
LARGEST_REFLECTANCE = 7
FEATURES_PER_TASK = 64
"""Bounds a cube task's memory, and what is computed in vain when only some features are then used."""


def compute_features(
    data: Any,
    features: str | Iterable[str],
    *,
    sensor: SensorLike | None = None,
    glint: str = "none",
    normalise: bool = False,
) -> Any:
    """Band expressions and named features: a lazy Dataset from a cube, a DataFrame from a DataFrame.

    `data` holds reflectance from 0 to 1, under band codes or common names. A cube may come from
    `open_cube`, stackstac or odc-stac. Glint correction and normalisation are done only when asked for.
    """
    names = tuple(dict.fromkeys([features] if isinstance(features, str) else features))
    if not names:
        raise InputError("no features were asked for; name some, such as ['ndci', 'B05/B04']")
    instrument = get_sensor(sensor or stated(data, "sensor"))
    preparation = Preparation.for_bands(instrument, bands_in(data, instrument), glint, normalise)
    chosen = FeatureSet(names, instrument, preparation)
    if isinstance(data, pd.DataFrame):
        return apply_to_pixels(chosen.compute, data, chosen, names)
    import xarray as xr

    groups = [
        chosen.subset(names[at : at + FEATURES_PER_TASK]) for at in range(0, len(names), FEATURES_PER_TASK)
    ]
    parts = [apply_to_pixels(group.compute, data, group, group.names) for group in groups]
    result = xr.merge(parts, compat="override", join="exact")
    for name in names:
        if named := NAMED.get(name.lower()):
            result[name].attrs.update(long_name=named.description, units=named.units)
    return result


def stated(data: Any, key: str) -> Any:
    """What a table or cube says of its `sensor` or kind of `reflectance`; None when it doesn't say."""
    if isinstance(data, pd.DataFrame) and key in data:
        values = data[key].dropna().unique()
        if len(values) > 1:
            raise InputError(f"the table mixes rows whose {key} is {values[0]} and {values[1]}; use one kind")
        named = values[0] if len(values) else None
    else:
        named = getattr(data, "attrs", {}).get(key)
    if key == "sensor" and not named and "platform" in getattr(data, "coords", ()):  # stackstac's
        platforms = " ".join(map(str, np.ravel(data["platform"]))).lower()
        named = next((name for name in SENSORS if name in platforms), None)
    declared = getattr(data, "attrs", {}).get("declared_sensor") if key == "sensor" else None
    return declared or named


def bands_in(data: Any, sensor: Sensor) -> dict[str, Any]:
    """The column or variable that holds each of the sensor's bands."""
    if isinstance(data, pd.DataFrame):
        return sensor.locate(column for column in data if data[column].notna().any() or data.empty)
    return sensor.locate(_as_dataset(data).data_vars)


def table_layers(table: pd.DataFrame, sensor: Sensor, inputs: Sequence[str]) -> dict[str, Layer]:
    """The table's columns for `inputs`, checked to be reflectance."""
    columns = sensor.locate(table.columns) | {name: name for name in GEOMETRY if name in table}
    # A map knows only pixel centres, so a match-up stands for its pixel's.
    columns |= {name: f"pixel_{name}" for name in COORDINATES if f"pixel_{name}" in table}
    _require(inputs, columns, "table")
    layers = {}
    for name in inputs:
        try:
            layers[name] = table[columns[name]].to_numpy(np.float32, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"column {columns[name]!r} should hold numbers: {error}") from None
    _refuse_digital_numbers(layers)
    return layers


def apply_to_pixels(function: PixelFunction, data: Any, features: FeatureSet, outputs: Sequence[str]) -> Any:
    """Run `function` on the inputs of `features`: at once on a table, chunk by chunk on a cube."""
    if isinstance(data, pd.DataFrame):
        values = function(table_layers(data, features.sensor, features.inputs))
        return pd.DataFrame(values.T, index=data.index, columns=list(outputs))
    import xarray as xr

    cube = _as_dataset(data)
    layers = _cube_layers(cube, features)
    results = xr.apply_ufunc(
        partial(_on_chunk, function, features.inputs),
        *xr.unify_chunks(*xr.broadcast(*layers)),
        dask="parallelized",
        output_core_dims=[[]] * len(outputs),
        output_dtypes=[np.float32] * len(outputs),
        keep_attrs=True,
    )
    results = results if isinstance(results, tuple) else (results,)
    result = xr.Dataset({name: r.drop_attrs(deep=False) for name, r in zip(outputs, results, strict=True)})
    crs = _crs_of(cube)
    return result.rio.write_crs(crs) if crs and not result.rio.crs else result


def _on_chunk(function: PixelFunction, names: Sequence[str], *chunks: NDArray[Any]) -> Any:
    layers = {name: np.ravel(chunk) for name, chunk in zip(names, chunks, strict=True)}
    _refuse_digital_numbers(layers)
    results = function(layers).reshape(-1, *chunks[0].shape) if chunks[0].size else function(layers)
    return tuple(results) if len(results) > 1 else results[0]


def _as_dataset(cube: Any) -> "xr.Dataset":
    import xarray as xr

    if isinstance(cube, xr.Dataset):
        return cube
    for axis in ("band", "variable") if isinstance(cube, xr.DataArray) else ():
        if axis in cube.dims:
            per_band = [name for name, coord in cube.coords.items() if axis in coord.dims and name != axis]
            return cube.drop_vars(per_band).to_dataset(axis)
    raise InputError(
        f"expected a DataFrame, a Dataset of bands, or a DataArray with a `band` dimension, "
        f"not {type(cube).__name__}"
    )


def _cube_layers(cube: "xr.Dataset", features: FeatureSet) -> list["xr.DataArray"]:
    found = {band: cube[name] for band, name in features.sensor.locate(cube.data_vars).items()}
    for band in features.bands:
        if band in found and found[band].dtype.kind in "iu":
            raise _digital_numbers(band, "are integers")
    found |= {name: cube[name] for name in GEOMETRY if name in cube.variables}
    if set(COORDINATES) & set(features.inputs) - set(found):
        found |= _cube_coordinates(cube)
    _require(features.inputs, found, "cube")
    return [found[name] for name in features.inputs]


def _crs_of(cube: "xr.Dataset") -> Any:
    """stackstac keeps it in a coordinate of its own."""
    import rioxarray  # noqa: F401 - registers `.rio`

    code = cube.coords.get("epsg")
    return cube.rio.crs or (None if code is None or code.ndim else f"EPSG:{code.item()}")


def _cube_coordinates(cube: "xr.Dataset") -> dict[str, "xr.DataArray"]:
    import xarray as xr

    from wqscale.core.grid import to_lonlat

    crs = _crs_of(cube)
    if crs is None:
        raise InputError("`lon` and `lat` need a cube with a CRS; set it with cube.rio.write_crs(...)")
    names = cube.rio.y_dim, cube.rio.x_dim
    axes = [xr.DataArray(cube[axis].to_numpy(), dims=axis, coords={axis: cube[axis]}) for axis in names]
    y, x = xr.broadcast(*(axis.chunk({axis.dims[0]: cube.chunksizes.get(axis.dims[0], -1)}) for axis in axes))
    lonlat = xr.apply_ufunc(
        partial(to_lonlat, str(crs)), x, y, dask="parallelized", output_core_dims=[[], []], output_dtypes="dd"
    )
    return dict(zip(COORDINATES, lonlat, strict=True))


def _require(inputs: Sequence[str], found: Mapping[str, Any], what: str) -> None:
    if missing := [name for name in inputs if name not in found]:
        raise InputError(f"the {what} lacks {', '.join(missing)}; it has {', '.join(found) or 'no bands'}")


def _refuse_digital_numbers(layers: Mapping[str, Layer]) -> None:
    for name, values in layers.items():
        if name not in GEOMETRY and (largest := np.fmax.reduce(values, initial=0)) > LARGEST_REFLECTANCE:
            raise _digital_numbers(name, f"reach {largest:g}")


def _digital_numbers(band: str, evidence: str) -> InputError:
    return InputError(
        f"the values of {band} {evidence}, so they look like raw digital numbers; apply the product's "
        "scale and offset to get reflectance from 0 to 1"
    )
