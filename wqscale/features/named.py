"""Named indices and published algorithms, written in band roles so that they serve any sensor."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NamedFeature:
    formula: str
    description: str
    source: str
    units: str = "1"
    retrieves: str | None = None
    """The quantity that a published algorithm estimates: chlorophyll, suspended matter or turbidity."""
    valid: str | None = None
    """An expression that is 0 where the algorithm is known not to hold."""
    validity: str = ""
    """The same in words."""


def _polynomial(x: str, *rising: float) -> str:
    return f"{rising[0]} + ({x}) * ({_polynomial(x, *rising[1:])})" if rising[1:] else str(rising[0])


def _nechad(band: str, gain: float, saturation: float) -> str:
    return f"where({band} < {saturation}, {gain} * max({band}, 0) / (1 - {band} / {saturation}), nan)"


def _tristimulus(*weights: float) -> str:
    bands = "coastal", "blue", "green", "red", "rededge1"
    return "(" + " + ".join(f"{weight} * {band}" for weight, band in zip(weights, bands, strict=True)) + ")"


_X = _tristimulus(11.756, 6.423, 53.696, 32.028, 0.529)
_Y = _tristimulus(1.744, 22.289, 65.702, 16.808, 0.192)
_Z = _tristimulus(62.696, 31.101, 1.778, 0.015, 0)
# The angle around the white point; both chromaticities are multiplied through by 3 (X + Y + Z).
_RAW_HUE = f"degrees(atan2(2 * {_Y} - {_X} - {_Z}, 2 * {_X} - {_Y} - {_Z})) % 360"
_HUE_CORRECTION = _polynomial("raw_hue_angle / 100", 113.25, -748.36, 1547.60, -1315.60, 495.18, -68.76)
# fmt: off
_FOREL_ULE_LOWER_LIMITS = (227.168, 220.977, 209.994, 190.779, 163.084, 132.999, 109.054, 94.037, 83.346,
                           74.572, 67.957, 62.186, 56.435, 50.665, 45.129, 39.769, 34.906, 30.439, 26.337,
                           22.741)
# fmt: on
_GONS_BACKSCATTER = "(1.61 * max(rededge3, 0) / (0.082 - 0.6 * rededge3))"
_DOGLIOTTI_RED, _DOGLIOTTI_NIR = _nechad("red", 228.1, 0.1641), _nechad("nir08", 3078.9, 0.2112)
_BLUEST_RATIO = "max(coastal, blue) / green"
_DOGLIOTTI_WEIGHT = "((red - 0.05) / 0.02)"

INDICES = {
    "ndci": NamedFeature("nd(rededge1, red)", "Normalised difference chlorophyll index", "Mishra 2012"),
    "ndti": NamedFeature("nd(red, green)", "Normalised difference turbidity index", "Lacaux 2007"),
    "ndwi": NamedFeature("nd(green, nir)", "Normalised difference water index", "McFeeters 1996"),
    "mndwi": NamedFeature("nd(green, swir16)", "Modified NDWI", "Xu 2006"),
    "ewi": NamedFeature("nd(green, nir + swir16)", "Enhanced water index", "Yan 2007"),
    "fai": NamedFeature(
        "nir08 - (red + (swir16 - red) * (865 - 665) / (1610 - 665))", "Floating algae index", "Hu 2009"
    ),
    "mci": NamedFeature(
        "rededge1 - 1.005 * (red + (rededge2 - red) * (705 - 665) / (740 - 665))",
        "Maximum chlorophyll index, with SNAP's factor of 1.005",
        "Gower 2005",
    ),
    "raw_hue_angle": NamedFeature(
        _RAW_HUE, "Hue angle before the sensor's correction", "van der Woerd and Wernand 2018", "degree"
    ),
    "hue_angle": NamedFeature(
        f"raw_hue_angle + {_HUE_CORRECTION}",
        "Hue angle, with the correction for Sentinel-2A",
        "van der Woerd and Wernand 2018",
        "degree",
        valid="(hue_angle >= 19) * (hue_angle <= 232)",
        validity="19 to 232 degrees",
    ),
    "forel_ule": NamedFeature(
        "1 + " + " + ".join(f"(max(hue_angle, 0) < {limit})" for limit in _FOREL_ULE_LOWER_LIMITS),
        "Forel-Ule colour class, with SNAP's limits",
        "van der Woerd and Wernand 2018",
        valid="(hue_angle >= 19) * (hue_angle <= 232)",
        validity="hue angles of 19 to 232 degrees",
    ),
}

VEGETATION_INDICES = {
    "ndvi": NamedFeature("nd(nir, red)", "Normalised difference vegetation index", "Rouse 1974"),
    "evi": NamedFeature(
        "2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)", "Enhanced vegetation index", "Huete 2002"
    ),
    "evi2": NamedFeature("2.5 * (nir - red) / (nir + 2.4 * red + 1)", "Two-band EVI", "Jiang 2008"),
    "mtci": NamedFeature(
        "(rededge2 - rededge1) / (rededge1 - red)", "MERIS terrestrial chlorophyll index", "Dash 2004"
    ),
    "mcari": NamedFeature(
        "(rededge1 - red - 0.2 * (rededge1 - green)) * rededge1 / red",
        "Modified chlorophyll absorption in reflectance index",
        "Daughtry 2000",
    ),
    "tcari": NamedFeature(
        "3 * (rededge1 - red - 0.2 * (rededge1 - green) * rededge1 / red)",
        "Transformed chlorophyll absorption in reflectance index",
        "Haboudane 2002",
    ),
    "osavi": NamedFeature(
        "1.16 * (nir - red) / (nir + red + 0.16)", "Optimised soil-adjusted vegetation index", "Rondeaux 1996"
    ),
    "mcari_osavi": NamedFeature("mcari / osavi", "MCARI over OSAVI", "Daughtry 2000"),
    "tcari_osavi": NamedFeature("tcari / osavi", "TCARI over OSAVI", "Haboudane 2002"),
    "sr": NamedFeature("nir / red", "Simple ratio", "Jordan 1969"),
}

ALGORITHMS = {
    "chl_mishra": NamedFeature(
        _polynomial("ndci", 14.039, 86.115, 194.325),
        "Chlorophyll-a from NDCI",
        "Mishra and Mishra 2012",
        "mg m-3",
        "chlorophyll",
        "ndci >= -0.222",
        "NDCI above -0.222, below which the parabola rises again",
    ),
    "chl_gons": NamedFeature(
        f"where(rededge3 < 0.082 / 0.6, max(0, rededge1 / red * (0.70 + {_GONS_BACKSCATTER}) - 0.40"
        f" - {_GONS_BACKSCATTER} ^ 1.063) / 0.016, nan)",
        "Chlorophyll-a from the red edge and backscatter",
        "Gons 2005",
        "mg m-3",
        "chlorophyll",
        "(red > 0.005) * (rededge1 / red > 0.63) * (rededge3 >= 0)",
        "red above 0.005, and 705 nm over red above 0.63",
    ),
    "chl_gilerson": NamedFeature(
        "((0.7864 * rededge1 / red - 0.4245) / 0.022) ^ (1 / 0.8897)",
        "Chlorophyll-a from two red-edge bands",
        "Gilerson 2010",
        "mg m-3",
        "chlorophyll",
        "chl_gilerson >= 5",
        "above 5 mg m-3",
    ),
    "chl_oc2": NamedFeature(
        f"10 ^ ({_polynomial('log10(blue / green)', 0.2389, -1.9369, 1.7627, -3.0777, -0.1054)})",
        "Chlorophyll-a from blue over green",
        "O'Reilly 1998, with Sentinel-2 coefficients",
        "mg m-3",
        "chlorophyll",
        "chl_oc2 <= 20",
        "clear water, here taken as up to 20 mg m-3",
    ),
    "chl_oc3": NamedFeature(
        f"10 ^ ({_polynomial(f'log10({_BLUEST_RATIO})', 0.3308, -2.6684, 1.5990, 0.5525, -1.4876)})",
        "Chlorophyll-a from the greater blue band over green",
        "O'Reilly 1998, with the coefficients of Pahlevan 2020",
        "mg m-3",
        "chlorophyll",
        f"(chl_oc3 <= 20) * ({_BLUEST_RATIO} > 0.25)",
        "clear water, here taken as up to 20 mg m-3",
    ),
    "spm_nechad": NamedFeature(
        _nechad("red", 342.10, 0.19563),
        "Suspended matter from red",
        "Nechad 2010, with the 2016 Sentinel-2 coefficients",
        "g m-3",
        "suspended matter",
        "red < 0.19563 / 2",
        "red below 0.098, where it starts to saturate",
    ),
    "tur_nechad": NamedFeature(
        _nechad("red", 366.14, 0.19563),
        "Turbidity from red",
        "Nechad 2009, with the 2016 Sentinel-2 coefficients",
        "FNU",
        "turbidity",
        "red < 0.19563 / 2",
        "red below 0.098, where it starts to saturate",
    ),
    "tur_dogliotti": NamedFeature(
        f"where(red <= 0.05, {_DOGLIOTTI_RED}, where(red >= 0.07, {_DOGLIOTTI_NIR}, "
        f"(1 - {_DOGLIOTTI_WEIGHT}) * {_DOGLIOTTI_RED} + {_DOGLIOTTI_WEIGHT} * {_DOGLIOTTI_NIR}))",
        "Turbidity from red, or near infrared when turbid",
        "Dogliotti 2015",
        "FNU",
        "turbidity",
        "tur_dogliotti <= 1000",
        "up to 1,000 FNU",
    ),
}

NAMED = INDICES | VEGETATION_INDICES | ALGORITHMS
