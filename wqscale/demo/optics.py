"""A simple bio-optical model, for simulation: the reflectance of water, land and cloud at any wavelength."""

from typing import Any

import numpy as np

# Round figures for the absorption of pure water, 1/m, by wavelength in nm.
_WATER_NM = (400, 450, 490, 530, 560, 600, 665, 700, 710, 740, 780, 830, 865, 945, 1600, 2200)
_WATER_ABSORPTION = (0.007, 0.009, 0.015, 0.043, 0.062, 0.22, 0.43, 0.62, 0.83, 2.5, 2.7, 3.2, 4.6, 30,
                     700, 2000)  # fmt: skip
_LEAF_NM = (400, 490, 550, 665, 705, 740, 783, 865, 945, 1610, 2200)
_PALE_CANOPY = (0.04, 0.07, 0.13, 0.10, 0.20, 0.27, 0.29, 0.30, 0.30, 0.24, 0.14)
_DEEP_CANOPY = (0.02, 0.02, 0.04, 0.015, 0.05, 0.27, 0.42, 0.45, 0.44, 0.17, 0.07)


def water_reflectance(nm: Any, chlorophyll: Any, suspended: Any, dissolved: Any = 0.6) -> Any:
    """pi x Rrs from chlorophyll-a (mg m-3), suspended matter (g m-3) and CDOM absorption at 440 nm (1/m)."""
    pigment = 0.030 * _peak(nm, 440, 50) + 0.005 * _peak(nm, 620, 30) + 0.018 * _peak(nm, 672, 14)
    absorption = (
        np.exp(np.interp(nm, _WATER_NM, np.log(_WATER_ABSORPTION)))
        + chlorophyll * pigment
        + dissolved * np.exp(-0.016 * (nm - 440))
        + suspended * 0.04 * np.exp(-0.011 * (nm - 440))
    )
    backscatter = (
        0.0011 * (nm / 500) ** -4.3 + (0.010 * suspended + 0.0008 * chlorophyll) * (nm / 550) ** -0.8
    )
    share = backscatter / (absorption + backscatter)
    below_surface = 0.089 * share + 0.125 * share**2
    return np.pi * 0.52 * below_surface / (1 - 1.7 * below_surface)


def canopy_reflectance(nm: float, greenness: Any) -> Any:
    """Vegetation, from pale and sparse (0) to deep green and dense (1)."""
    pale, deep = (np.interp(nm, _LEAF_NM, canopy) for canopy in (_PALE_CANOPY, _DEEP_CANOPY))
    return (1 - greenness) * pale + greenness * deep


def scum_reflectance(nm: float) -> float:
    """Floating algae: a leaf out to the near infrared, and water beyond."""
    return float(canopy_reflectance(nm, 0.7)) * (0.6 if nm < 1000 else 0.1)


def cloud_reflectance(nm: float) -> float:
    return 0.55 if nm < 1000 else 0.4


def _peak(nm: Any, centre: float, width: float) -> Any:
    return np.exp(-0.5 * ((nm - centre) / width) ** 2)
