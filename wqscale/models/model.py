"""A retrieval, with everything needed to apply it and to judge it."""

import hashlib
import html
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqscale.core.errors import InputError
from wqscale.core.files import PathLike, as_path, fingerprint
from wqscale.core.sensors import Sensor, SensorLike, get_sensor
from wqscale.features.compute import apply_to_pixels, stated
from wqscale.features.featureset import COORDINATES, FeatureSet
from wqscale.features.named import ALGORITHMS, NAMED, VEGETATION_INDICES
from wqscale.features.preparation import Layer, Preparation, swir_bands
from wqscale.models.interval import Interval
from wqscale.models.retrieval import Formula, Learned, Retrieved, from_stored, to_stored
from wqscale.models.storage import read_model, write_model

SCORE_COLUMNS = (
    *("target", "model", "selected", "n", "r2", "r", "rmse", "mae", "mre", "mdsa", "sspb", "rmsle"),
    *("coverage", "verdict", "role", "groups", "n_lost"),
)
PREDICTION_COLUMNS = ("target", "model", "observed", "predicted")
USEFUL, WEAK, NO_SKILL, TOO_FEW = "useful", "weak", "no skill", "too few samples"
VALUES_AT_ONCE, FEWEST_AT_ONCE = 1 << 21, 8192
"""Features times pixels, and pixels. These bound the memory that a model of many features takes."""
_SHOWN_SCORES = ("model", "role", "n", "r2", "rmse", "mae", "mdsa", "sspb", "coverage")
_PLAIN_FIELDS = ("target", "units", "label", "quantity", "reflectance", "verdict", "about")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `train`, `formula_model` or `load_model`."""

    target: str
    units: str | None
    features: FeatureSet
    retrieval: Formula | Learned
    label: str
    """One line for maps and reports."""
    quantity: str | None = None
    reflectance: str | None = None
    """The kind that it takes, `surface` or `water`; None for either."""
    verdict: str | None = None
    interval: Interval | None = None
    about: Mapping[str, Any] = field(default_factory=dict)
    """What it was trained on and how, and the `reason` for its verdict."""
    evidence: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """The tables behind the verdict, by name."""

    @property
    def scores(self) -> pd.DataFrame:
        """One row of held-out scores for each model asked for and each baseline."""
        return self.evidence.get("scores", pd.DataFrame(columns=SCORE_COLUMNS))

    @property
    def predictions(self) -> pd.DataFrame:
        """The held-out predictions behind `scores`."""
        return self.evidence.get("predictions", pd.DataFrame(columns=PREDICTION_COLUMNS))

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the values or flags of its maps would."""
        try:
            stored, arrays = to_stored(self.retrieval)
        except InputError:  # a scikit-learn regressor, which maps but cannot be saved
            stored, arrays = {}, {"pickled": np.frombuffer(pickle.dumps(self.retrieval), np.uint8)}
        digests = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()}
        return fingerprint(self.features.trees, self.features.to_dict()["preparation"], stored, digests)

    def predict_pixels(self, layers: Mapping[str, Layer]) -> Retrieved:
        """Values, NaN where there is none, and flags, from flat layers of plain reflectance."""
        inputs = self.features.inputs
        flat = np.broadcast_arrays(*(np.atleast_1d(layers[name]) for name in inputs))
        step = max(FEWEST_AT_ONCE, VALUES_AT_ONCE // len(self.features.names))
        parts = []
        for start in range(0, len(flat[0]) or 1, step):
            some = {name: layer[start : start + step] for name, layer in zip(inputs, flat, strict=True)}
            parts.append(self.retrieval.apply(self.features.compute(some)))
        values, flags = zip(*parts, strict=True)
        return np.concatenate(values), np.concatenate(flags)

    def predict(self, data: Any) -> Any:
        """A Series from a table of reflectance, or a lazy DataArray from a cube; NaN where it has none."""
        if sensor := stated(data, "sensor"):
            self._check_sensor(sensor)
        reflectance = stated(data, "reflectance")
        self._check_reflectance(reflectance)
        model = self.without_evidence()
        if reflectance == "water" and self.about.get("glint") == "none":
            # Any correction that it has is for satellite scenes: the spectra that trained it had none.
            unglinted = Preparation(normalise=self.features.preparation.normalise)
            model = replace(model, features=replace(self.features, preparation=unglinted))
        values = apply_to_pixels(model._values, data, model.features, [self.target])[self.target]
        values.attrs.update({"long_name": self.label} | ({"units": self.units} if self.units else {}))
        return values

    def check_imagery(self, sensor: Sensor, reflectance: str | None, available: Iterable[str]) -> None:
        """Raise `InputError` unless scenes of this sensor, reflectance and layers can be mapped."""
        self._check_sensor(sensor)
        self._check_reflectance(reflectance)
        held = {*available, *COORDINATES}
        if missing := [name for name in self.features.inputs if name not in held]:
            raise InputError(
                f"{self.target} needs {', '.join(missing)}, which the imagery lacks; use imagery that has "
                "them, or make the model without them"
            )

    def without_evidence(self) -> Self:
        """The same retrieval, small enough to send to every worker."""
        return replace(self, evidence={})

    def as_target(self, target: str, units: str | None = None) -> Self:
        """The same model under another name. `units`, if given, must be its own."""
        from wqscale.samples.values import convert

        if units and self.units and convert(1.0, self.units, units) != 1:
            raise InputError(f"the saved model gives {self.units}, not {units}; leave out `units`")
        tables = {k: t.assign(target=target) if "target" in t else t for k, t in self.evidence.items()}
        return replace(self, target=target, units=self.units or units, evidence=tables)

    def save(self, path: PathLike) -> None:
        """Write the folder `path`: JSON and plain arrays, which `load_model` reads without running code."""
        retrieval, arrays = to_stored(self.retrieval)
        description = {name: getattr(self, name) for name in _PLAIN_FIELDS} | {
            "features": self.features.to_dict(),
            "retrieval": retrieval,
            "interval": self.interval.to_dict() if self.interval else None,
        }
        write_model(as_path(path), description, arrays, self.evidence)

    def __repr__(self) -> str:
        return "\n".join([f"<wqscale.Model {self.target}>", *(f"  {k}: {v}" for k, v in self._facts())])

    def _repr_html_(self) -> str:
        left = 'style="text-align: left"'
        rows = (f"<tr><th>{key}</th><td {left}>{html.escape(text)}</td></tr>" for key, text in self._facts())
        page = f"<strong>wqscale.Model {html.escape(self.target)}</strong><table>{''.join(rows)}</table>"
        if len(self.scores):
            shown = self.scores[list(_SHOWN_SCORES)]
            page += "Held-out scores" + shown.to_html(index=False, float_format="{:.3g}".format, na_rep="")
        return page

    def _facts(self) -> list[tuple[str, str]]:
        members = self.about.get("members", {})
        facts = {
            "what": self.label,
            "units": self.units,
            "needs": f"{self.features.sensor.name} {', '.join(self.features.inputs)}",
            "blends": len(members) > 1 and ", ".join(f"{name} {w:.0%}" for name, w in members.items()),
            "samples": "range" in self.about and "from {:.4g} to {:.4g}".format(*self.about["range"]),
            "verdict": self.verdict and f"{self.verdict}. {self.about.get('reason', '')}",
        }
        return [(key, text) for key, text in facts.items() if text]

    def _values(self, layers: Mapping[str, Layer]) -> NDArray[np.float32]:
        return self.predict_pixels(layers)[0][np.newaxis]

    def _check_sensor(self, sensor: SensorLike) -> None:
        own = self.features.sensor.name
        if (other := own if sensor == own else get_sensor(sensor).name) != own:
            raise InputError(f"{self.target} was made for {own}, not {other}; make it again for that sensor")

    def _check_reflectance(self, kind: str | None) -> None:
        if kind is None or self.reflectance in (None, kind):
            return
        fix = "train it on match-ups with this imagery"
        if kind == "surface":
            fix = (
                "use imagery with a water-specific correction, or train with `glint: swir` to subtract "
                "short-wave infrared from the scenes as an approximation"
            )
        raise InputError(f"{self.target} was trained on {self.reflectance} reflectance, not {kind}; {fix}")


def load_model(path: PathLike) -> Model:
    """A model that `Model.save` wrote, in this or any earlier release."""
    stored, arrays, evidence = read_model(as_path(path))
    try:
        return Model(
            features=FeatureSet.from_dict(stored["features"]),
            retrieval=from_stored(stored["retrieval"], arrays),
            interval=Interval.from_dict(stored["interval"]) if stored["interval"] else None,
            evidence=evidence,
            **{name: stored[name] for name in _PLAIN_FIELDS},
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"the model in {path} is damaged ({error!r}); train it again") from None


def formula_model(
    target: str,
    formula: str,
    *,
    sensor: SensorLike | None,
    bands: Iterable[str],
    glint: str = "auto",
    units: str | None = None,
) -> Model:
    """An expression or published algorithm as a model, for imagery that holds `bands`."""
    named = NAMED.get(formula.strip().lower())
    features = FeatureSet((formula, named.valid) if named and named.valid else (formula,), get_sensor(sensor))
    glint = "none" if glint == "auto" and _takes_plain_reflectance(features) else glint
    features = replace(features, preparation=Preparation.for_bands(features.sensor, bands, glint))
    if named is None:
        uses_algorithm = any(name in formula.lower() for name in ALGORITHMS)
        return Model(target, units, features, Formula(), formula + ", uncalibrated" * uses_algorithm)
    factor = 1.0
    if named.retrieves and units not in (None, named.units):
        from wqscale.samples.values import convert

        factor = float(convert(1.0, named.units, str(units)))
    label = f"{named.description} ({named.source}), uncalibrated"
    label += f"; valid for {named.validity}" if named.validity else ""
    about = {"source": named.source, "validity": named.validity, "formula": named.formula}
    return Model(target, units or named.units, features, Formula(factor), label, named.retrieves, about=about)


def _takes_plain_reflectance(features: FeatureSet) -> bool:
    """A band asked for as it is, an index of land, or a formula such as FAI that has its own use for SWIR."""
    of_land = features.names[0].strip().lower() in VEGETATION_INDICES
    return isinstance(features.trees[0], str) or of_land or bool(swir_bands(features.sensor, features.bands))
