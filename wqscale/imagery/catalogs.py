"""Getting STAC items, as plain dicts, from an API or from static files."""

import json
import os
import warnings
from collections.abc import Iterator, Sequence
from glob import glob
from typing import Any

import pystac
import shapely
from pystac.utils import make_absolute_href
from pystac_client import Client
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from urllib3 import Retry

from wqscale.core.errors import InputError, ReadError
from wqscale.core.files import as_path, is_remote, read_json
from wqscale.core.sensors import get_sensor
from wqscale.imagery.access import redacted
from wqscale.imagery.area import WaterBody
from wqscale.imagery.providers import USUAL_COLLECTIONS, Provider, provider_of
from wqscale.imagery.settings import ImagerySettings, Period

Item = dict[str, Any]
PAGE_SIZE = 100  # Earth Search fails on pages much larger


def find_items(
    source: str, settings: ImagerySettings, bodies: Sequence[WaterBody], period: Period
) -> list[Item]:
    """Items with absolute hrefs. Servers differ in what they filter, so the caller filters again."""
    provider = provider_of(source)
    location = provider.url if provider else source if is_remote(source) else str(as_path(source))
    if not (is_remote(location) or os.path.exists(location)) and (files := glob(location, recursive=True)):
        return [item for file in sorted(files) for item in find_items(file, settings, bodies, period)]
    io = _Files()
    try:
        root = io.read_json(location)
        if any(link.get("rel") == "search" for link in root.get("links", ())):
            client = Client.open(location, stac_io=io)
            return _search(client, _collections(client, provider, settings), bodies, period)
        return list(_walk(io, location, root, set()))
    except (APIError, OSError) as error:
        raise ReadError(redacted(f"cannot read the catalog {location}: {error!s:.300}")) from None
    except (json.JSONDecodeError, KeyError, AttributeError, TypeError, pystac.STACError) as error:
        raise InputError(redacted(f"{location} is not a STAC API, catalog or item file: {error!r}")) from None


def given_items(given: Any) -> list[Item]:
    """The items of a dict or a pystac object, with hrefs made absolute where they say where they lie."""
    if isinstance(given, pystac.Catalog):
        return [item for one in given.get_items(recursive=True) for item in given_items(one)]
    node = given.to_dict(transform_hrefs=False) if isinstance(given, pystac.Item) else given
    if not isinstance(node, dict):
        raise InputError(f"a source is a name, path, URL or STAC item, and not a {type(given).__name__}")
    return [_absolute(item, _own_link(item)) for item in node.get("features", [node])]


class _Files(StacApiIO):
    """Retries a busy server, and also reads disks and object stores."""

    def __init__(self) -> None:
        busy = (429, 500, 502, 503, 504)
        retry = Retry(total=5, connect=2, backoff_factor=0.5, status_forcelist=busy, allowed_methods=None)
        super().__init__(max_retries=retry, timeout=120)

    def read_json(self, source: Any, *args: Any, **kwargs: Any) -> Item:
        if isinstance(source, str) and not source.startswith("http"):
            if not as_path(source).exists():
                raise InputError(f"the catalog file {source} does not exist")
            return read_json(as_path(source))
        return super().read_json(source, *args, **kwargs)


def _collections(client: Client, provider: Provider | None, settings: ImagerySettings) -> list[str]:
    sensor = get_sensor(settings.sensor).name
    if settings.collection:
        return [settings.collection]
    if provider:
        if sensor not in provider.collections:
            raise InputError(f"this source has {' and '.join(provider.collections)} scenes, but no {sensor}")
        return provider.collections[sensor]
    with warnings.catch_warnings(action="ignore"):  # about servers that only link to their collections
        offered = [collection.id for collection in client.get_collections()]
    usual = [name for name in USUAL_COLLECTIONS.get(sensor, ()) if name in offered]
    if not usual and len(offered) > 1:
        raise InputError(f"set `collection` to one of this API's: {', '.join(offered[:30])}")
    return usual or offered


def _search(
    client: Client, collections: list[str], bodies: Sequence[WaterBody], period: Period
) -> list[Item]:
    if not bodies:
        raise InputError("a STAC API needs an `area`: a vector file, or [west, south, east, north]")
    # Boxes stand for shores of any detail; those of neighbouring lakes run together.
    boxes = shapely.union_all([body.lonlat.envelope.buffer(0.001, join_style="mitre") for body in bodies])
    items: dict[tuple[Any, str], Item] = {}
    for region in _regions(boxes):
        search = client.search(
            collections=collections or None,
            bbox=region.bounds,
            datetime=period if any(period) else None,
            limit=PAGE_SIZE,
        )
        for item in search.items_as_dicts():
            items[item.get("collection"), item["id"]] = _absolute(item, _own_link(item) or client.self_href)
    return list(items.values())


def _regions(boxes: shapely.Geometry) -> list[shapely.Geometry]:
    """The boxes, gathered by whole degree: about a Sentinel-2 tile, so that few items come twice."""
    cells: dict[tuple[float, float], list[shapely.Geometry]] = {}
    for box in shapely.get_parts(boxes):
        cells.setdefault((box.centroid.x // 1, box.centroid.y // 1), []).append(box)
    return [shapely.union_all(members) for members in cells.values()]


def _walk(io: _Files, location: str, node: Item, visited: set[str]) -> Iterator[Item]:
    if node["type"] in ("Feature", "FeatureCollection"):
        yield from (_absolute(item, location) for item in node.get("features", [node]))
        return
    for link in node["links"]:
        if link["rel"] in ("child", "item"):
            target = make_absolute_href(link["href"], location)
            if target not in visited:
                visited.add(target)
                yield from _walk(io, target, io.read_json(target), visited)


def _own_link(item: Item) -> str | None:
    return next((link["href"] for link in item.get("links", ()) if link["rel"] == "self"), None)


def _absolute(item: Item, location: str | None) -> Item:
    if missing := [key for key in ("id", "properties", "assets") if key not in item]:
        raise InputError(f"{redacted(location or 'the source')} holds a STAC item without `{missing[0]}`")

    def linked(asset: Item) -> Item:
        href = asset["href"].removeprefix("file://")
        return asset | {"href": href if is_remote(href) else make_absolute_href(href, location)}

    return item | {"assets": {key: linked(asset) for key, asset in item["assets"].items()}}
