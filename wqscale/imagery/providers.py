"""The public STAC services that are known by name."""

from typing import NamedTuple


class Provider(NamedTuple):
    url: str
    collections: dict[str, list[str]]
    """For each sensor. Several are searched together when each has gaps."""


PROVIDERS = {
    "earth-search": Provider(
        "https://earth-search.aws.element84.com/v1",
        {"sentinel-2": ["sentinel-2-c1-l2a", "sentinel-2-l2a"], "landsat": ["landsat-c2-l2"]},
    ),
    "planetary-computer": Provider(
        "https://planetarycomputer.microsoft.com/api/stac/v1",
        {"sentinel-2": ["sentinel-2-l2a"], "landsat": ["landsat-c2-l2"]},
    ),
    "cdse": Provider("https://stac.dataspace.copernicus.eu/v1", {"sentinel-2": ["sentinel-2-l2a"]}),
}
USUAL_COLLECTIONS = {
    "sentinel-2": ("sentinel-2-c1-l2a", "sentinel-2-l2a", "s2_l2a_c1"),
    "landsat": ("landsat-c2-l2", "landsat-c2l2-sr"),
}
"""What is searched in any other API, if it offers them."""


def provider_of(source: str) -> Provider | None:
    return PROVIDERS.get(source.strip().lower().replace("_", "-").replace(" ", "-"))
