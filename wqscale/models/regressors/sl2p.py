"""SNAP's biophysical processor (Weiss and Baret 2016), read from the user's own copy of its coefficients."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from wqscale.core.errors import InputError
from wqscale.core.sensors import Sensor
from wqscale.core.settings import Settings, plain_key
from wqscale.models.arrays import Array
from wqscale.models.compiled import Blend, Compiled, Limited, Network, Ratio
from wqscale.models.regressors.base import Regressor
from wqscale.models.regressors.depth import require_bands
from wqscale.models.regressors.job import FitJob, Fitted
from wqscale.models.regressors.plans import Plan

BANDS = ("B03", "B04", "B05", "B06", "B07", "B8A", "B11", "B12")
COSINES = tuple(f"cos(radians({angle}))" for angle in ("view_zenith", "sun_zenith", "relative_azimuth"))
N_INPUTS = len(BANDS) + len(COSINES)
Variable = Literal["canopy_chlorophyll", "lai", "leaf_chlorophyll"]
NETWORKS = {"lai": ["LAI"], "canopy_chlorophyll": ["LAI_Cab"], "leaf_chlorophyll": ["LAI_Cab", "LAI"]}


class BiophysicalParams(Settings):
    coefficients: Path
    """SNAP's folder that holds LAI and LAI_Cab, such as auxdata/3_0/S2A."""
    variable: Annotated[Variable, BeforeValidator(plain_key)] = "canopy_chlorophyll"
    scale: float = Field(1.0, gt=0)
    """Multiplies the result. Chlorophyll comes in ug cm-2, so 0.01 gives g m-2."""


class Biophysical(Regressor[BiophysicalParams]):
    parameters = BiophysicalParams
    aliases: ClassVar = {"folder": "coefficients"}

    def features(
        self, sensor: Sensor, available: Iterable[str], params: BiophysicalParams
    ) -> tuple[str, ...]:
        if sensor.name != "sentinel-2":
            raise InputError(f"sl2p's networks are for sentinel-2, not {sensor.name}; choose another model")
        return (*require_bands(self.name, BANDS, sensor, available), *COSINES)

    def plan(self, job: FitJob) -> Plan[Fitted]:
        # Nothing is learned, and the folder may be on this machine alone, so no work goes to the cluster.
        yield []
        params = self.configure(job.params)
        fitted = Fitted(self.fit(job.X, job.y, params, job.seed), self.describe(params), np.nan)
        if job.want_out_of_fold:
            fitted.out_of_fold = fitted.compiled.predict(job.X.T).astype(np.float64)
        return fitted

    def fit(self, X: Array, y: Array, params: BiophysicalParams, seed: int) -> Compiled:
        return self.read(params)

    def read(self, params: BiophysicalParams) -> Compiled:
        names = NETWORKS[params.variable]
        networks = [_network(params.coefficients, name) for name in names]
        return Blend([Ratio(networks) if len(networks) == 2 else networks[0]], [params.scale])


def _network(folder: Path, name: str) -> Limited:
    def read(part: str, *shape: int) -> Array:
        path = folder.expanduser() / name / f"{name}_{part}"
        try:
            return np.loadtxt(path, delimiter=",").reshape(shape)
        except OSError:
            raise InputError(
                f"cannot read {path}; set `coefficients` to SNAP's folder that holds {name}, such as 3_0/S2A"
            ) from None
        except ValueError:
            raise InputError(f"{path} is not SNAP's table for a network of {N_INPUTS} inputs") from None

    low, high = read("Normalisation", N_INPUTS, 2).T
    weights = read("Weights_Layer1_Neurons", -1, N_INPUTS)
    hidden = np.c_[weights, read("Weights_Layer1_Bias", len(weights))]
    output, bias = read("Weights_Layer2_Neurons", len(weights)), read("Weights_Layer2_Bias")
    least, most = read("Denormalisation", 2)
    half_range = (most - least) / 2
    network = Network(
        (low + high) / 2, 2 / (high - low), hidden, output * half_range, (bias + 1) * half_range + least
    )
    tolerance, lowest, highest = read("ExtremeCases", 3)
    return Limited(network, lowest, highest, abs(tolerance))  # version 2.1 stores it as a negative number
