"""The STAC catalog of the maps, derived from the indexes. Its links are relative, so the folder can move."""

from typing import Any

import shapely
from shapely.geometry import mapping

from wqscale.core.files import PathLike, safe_name, write_json
from wqscale.core.flags import Flag
from wqscale.core.grid import LONLAT
from wqscale.maps.index import Index, MappedPass, Raster, file_names, maps_folder

STAC_VERSION = "1.1.0"
_EXTENSIONS = ("projection/v1.1.0", "raster/v1.1.0", "classification/v1.1.0")
_COG = "image/tiff; application=geotiff; profile=cloud-optimized"
_FLAG_BITS = [
    {"name": flag.label, "offset": bit, "length": 1, "classes": [{"value": 1, "description": flag.label}]}
    for bit, flag in enumerate(Flag)
]


def write_root(output: PathLike) -> None:
    maps = maps_folder(output)
    maps.fs.invalidate_cache()
    children = sorted("/".join(path.parts[-3:]) for path in maps.glob("*/*/collection.json"))
    catalog = {
        "type": "Catalog",
        "stac_version": STAC_VERSION,
        "id": "wqscale",
        "description": "Water-quality maps: one collection for each water body and target.",
        "links": [_link("root", "./catalog.json"), *(_link("child", f"./{child}") for child in children)],
    }
    write_json(maps / "catalog.json", catalog)


def write_collection(index: Index, target: str) -> None:
    """Write the items that are missing, then the collection that links to them."""
    series, folder = index.series[target], index.series_folder(target)
    present = file_names(folder)
    shown = [(mapped, raster) for mapped in series.passes for raster in mapped.rasters]
    for mapped, raster in shown:
        if f"{raster.stem}.json" not in present:
            write_json(folder / f"{raster.stem}.json", _item(index, target, mapped, raster))
    span = [shown[end][0].time.isoformat() if shown else None for end in (0, -1)]
    items = (_link("item", f"./{series.fingerprint}/{raster.stem}.json") for _, raster in shown)
    collection = {
        "type": "Collection",
        "stac_version": STAC_VERSION,
        "id": _collection_id(index, target),
        "title": f"{target} in {index.waterbody}",
        "description": series.description.label,
        "license": "other",
        "extent": {"spatial": {"bbox": [series.grid.bounds_in(LONLAT)]}, "temporal": {"interval": [span]}},
        "links": [_link("root", "../../catalog.json"), _link("parent", "../../catalog.json"), *items],
    }
    write_json(folder.parent / "collection.json", collection)


def _collection_id(index: Index, target: str) -> str:
    return f"{safe_name(index.waterbody)}.{safe_name(target)}"


def _link(relation: str, href: str) -> dict[str, str]:
    return {"rel": relation, "href": href, "type": "application/json"}


def _item(index: Index, target: str, mapped: MappedPass, raster: Raster) -> dict[str, Any]:
    series = index.series[target]
    window = raster.window(series.grid)
    bounds = window.bounds_in(LONLAT)
    has_code = window.crs.startswith("EPSG:")
    crs = {"proj:epsg": int(window.crs[5:])} if has_code else {"proj:epsg": None, "proj:wkt2": window.crs}
    units = {"unit": series.description.units} if series.description.units else {}
    values_file, flags_file = raster.files()
    return {
        "type": "Feature",
        "stac_version": STAC_VERSION,
        "stac_extensions": [f"https://stac-extensions.github.io/{name}/schema.json" for name in _EXTENSIONS],
        "id": f"{_collection_id(index, target)}.{raster.stem}",
        "collection": _collection_id(index, target),
        "geometry": mapping(shapely.box(*bounds)),
        "bbox": bounds,
        "properties": {
            "datetime": mapped.time.isoformat().replace("+00:00", "Z"),
            **({"platform": mapped.platform} if mapped.platform else {}),
            **crs,
            "proj:shape": window.shape,
            "proj:transform": window.transform[:6],
        },
        "assets": {
            target: {
                "href": f"./{values_file}",
                "type": _COG,
                "roles": ["data"],
                "raster:bands": [{"data_type": "float32", "nodata": "nan", **units}],
            },
            f"{target}_flags": {
                "href": f"./{flags_file}",
                "type": _COG,
                "roles": ["data", "data-mask"],
                "raster:bands": [{"data_type": "uint16", "classification:bitfields": _FLAG_BITS}],
            },
        },
        "links": [
            _link("root", "../../../catalog.json"),
            _link("parent", "../collection.json"),
            _link("collection", "../collection.json"),
        ],
    }
