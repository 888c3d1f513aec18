"""Mapping, match-ups and planning against odc-stac, on Dask's threads, with the outputs checked to agree.

python -m benchmarks.mapping [ROW ...]
"""

import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import rasterio
import shapely
from catboost import CatBoostRegressor
from dask.system import CPU_COUNT
from sklearn.ensemble import RandomForestRegressor

import wqscale as wq
from benchmarks import arguments, peers
from benchmarks.archives import BANDS, FOLDER, GRID, Archive, fifty_small_lakes, one_large_lake
from tests.support.servers import file_server, served
from wqscale.core.grid import to_lonlat
from wqscale.imagery.reader import Reader
from wqscale.maps.mapping import plan_series

LATENCY = 0.03
LIBRARIES = {
    "catboost": (
        partial(CatBoostRegressor, random_state=0, verbose=0, thread_count=1, allow_writing_files=False),
        {"n_estimators": 300, "depth": 6, "learning_rate": 0.05, "border_count": 254},
    ),
    "random-forest": (partial(RandomForestRegressor, random_state=0), {"n_estimators": 300}),
}


def seconds(
    job: Callable[[Path], Any], repeats: int, check: Callable[[Path], Any] = bool
) -> tuple[float, Any]:
    """The best wall time, each run into a new folder; and what `check` reads from the last."""
    best = np.inf
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            start = time.perf_counter()
            job(Path(folder))
            best = min(best, time.perf_counter() - start)
            found = check(Path(folder))
    return best, found


def scenes_of(items: Any, archive: Archive) -> Any:
    return wq.find_scenes(items, archive.area, cloud_margin=0)


def uncached(items: Any) -> Any:
    """Links that GDAL has not seen, so that no run profits from an earlier one's downloads."""
    return json.loads(re.sub(r'(http://[^"]+)', rf"\1?run={time.monotonic_ns()}", json.dumps(items)))


def samples(count: int) -> pd.DataFrame:
    """Simulated field samples on the dates that are not overcast."""
    archive, rng = one_large_lake(), np.random.default_rng(0)
    lake = archive.lakes[0]
    rows, cols = rng.integers(0, GRID.width, (2, 20 * count))
    inside = shapely.contains_xy(lake.outline.buffer(-100), *GRID.centres(rows, cols))
    rows, cols = rows[inside][:count], cols[inside][:count]
    stated = [item["properties"] for item in archive.items]
    times = pd.to_datetime(rng.choice([p["datetime"] for p in stated if p["eo:cloud_cover"] < 99], count))
    x, y = GRID.centres(rows, cols)
    chl = np.array(list(map(lake.chlorophyll, times, x, y))) * rng.lognormal(0, 0.2, count)
    lon, lat = to_lonlat(GRID.crs, x, y)
    place = {"row": rows, "col": cols, "lon": lon, "lat": lat, "at": times.tz_localize(None)}
    return pd.DataFrame(place | {"date": place["at"].normalize(), "chl_a": chl})


@cache
def matchups() -> pd.DataFrame:
    archive = one_large_lake()
    return wq.match(scenes_of(archive.items, archive), samples(500)).query("status == 'ok'")[:300]


@cache
def models(name: str) -> tuple[Any, peers.Predict]:
    """The same fit twice: by wqscale, and by the library alone."""
    make, params = LIBRARIES[name]
    plain = {"search": "none", "transform": "none", "glint": "none", "validate": False}
    ours = wq.train(matchups(), "chl_a", model=name, features=peers.FEATURES, params=params, **plain)
    inputs = np.stack(peers.features(*(matchups()[band].to_numpy() for band in BANDS))).T
    library = make(**params).fit(inputs, matchups().chl_a)
    return ours, partial(library.predict, thread_count=1) if name == "catboost" else library.predict


def values_only(model: Any) -> Any:
    return replace(model, retrieval=replace(model.retrieval, domain=None))


def mapping_row(label: str, archive: Archive, items: Any, model: Any, predict: Any, **options: Any) -> str:
    graph, repeats = options.get("graph", peers.odc_graph), 1 if options.get("slow_peer") else 3
    scenes = scenes_of(items, archive)
    grids = {body.name: scenes.grid(body) for body in scenes.waterbodies}
    seconds(partial(wq.map_series, scenes[:1], model), 1)  # loads the kernels

    def peer_job(threads: int, grids: Any, folder: Path) -> None:
        fresh = uncached(items)
        writes = [
            graph(fresh, grids[lake.name], lake.outline, predict, folder / lake.name)
            for lake in archive.lakes
        ]
        dask.compute(writes, scheduler="threads", num_workers=threads)

    def read_peer(folder: Path) -> dict[tuple[str, str], Any]:
        maps = {}
        for path in folder.glob("*/????-??-??.tif"):
            with rasterio.open(path) as file:
                window = rasterio.windows.from_bounds(*grids[path.parent.name].bounds, file.transform)
                maps[path.parent.name, path.stem] = file.read(1, window=window)
        return maps

    def read_ours(folder: Path) -> dict[tuple[str, str], Any]:
        series = {name: wq.open_series(folder, name).chl_a for name in grids}
        return {
            (name, str(m.time.dt.date.item())): m.to_numpy() for name, maps in series.items() for m in maps
        }

    # The peer gets its best of: more threads than cores; and for one lake, chunks aligned with the blocks.
    layouts = [grids] + [dict.fromkeys(grids, GRID)] * (len(grids) == 1)
    attempts = [(threads, layout) for threads in options.get("threads", [CPU_COUNT]) for layout in layouts]
    attempts = attempts[-1:] if options.get("slow_peer") else attempts
    peer, expected = min(
        (seconds(partial(peer_job, *a), repeats, read_peer) for a in attempts), key=lambda r: r[0]
    )
    ours, found = seconds(
        lambda folder: wq.map_series(scenes_of(uncached(items), archive), model, folder), 3, read_ours
    )
    if options.get("same_model", True):
        check_maps(label, found, expected, options.get("tolerance", 0))
    return f"| {label} | {peer:.2f} | {ours:.2f} | {peer / ours:.1f}x |"


def check_maps(label: str, found: Any, expected: Any, tolerance: float) -> None:
    """Values agree to 1e-4. Masks may differ by 2%: wqscale gives doubtful shore pixels a spectral test."""
    both = differing = one_only = 0
    for key in found.keys() | expected.keys():
        ours, theirs = found.get(key, np.nan), expected.get(key, np.nan)
        both += np.sum(np.isfinite(ours + theirs))
        one_only += np.sum(np.isnan(ours) != np.isnan(theirs))
        differing += np.sum(np.abs(ours / theirs - 1) > 1e-4)
    if not both or differing > tolerance * both or one_only > 0.02 * both:
        sys.exit(f"{label}: of {both} pixels, {differing} differ and {one_only} more are in one map only")


def series(name: str, http: bool = False) -> str:
    archive, (model, predict) = one_large_lake(), models(name)
    slow = name == "random-forest"  # its `predict` is nearly all of the peer's time, so one run tells
    if not http:
        return mapping_row(
            f"Series, {name}, disk", archive, archive.items, values_only(model), predict, slow_peer=slow
        )
    with file_server(FOLDER, LATENCY) as url:
        items, threads = served(archive.items, FOLDER, url), [CPU_COUNT, 4 * CPU_COUNT]
        label = f"Series, {name}, HTTP +{LATENCY * 1000:.0f} ms"
        return mapping_row(
            label, archive, items, values_only(model), predict, slow_peer=slow, threads=threads
        )


def fifty_lakes() -> str:
    archive, (model, predict) = fifty_small_lakes(), models("catboost")
    return mapping_row("Fifty small lakes, catboost", archive, archive.items, values_only(model), predict)


def with_flags() -> str:
    archive = one_large_lake()
    return mapping_row(
        "Series, catboost, with applicability flags", archive, archive.items, *models("catboost")
    )


def auto() -> str:
    archive, model = one_large_lake(), wq.train(matchups(), "chl_a")
    label = "Series, `auto` with all its flags (the peer keeps catboost)"
    return mapping_row(label, archive, archive.items, model, models("catboost")[1], same_model=False)


def textbook() -> str:
    archive, (model, predict) = one_large_lake(), models("catboost")
    # Features in float64 put some pixels on the other side of a split.
    options = {"graph": peers.stackstac_graph, "slow_peer": True, "tolerance": 0.1}
    return mapping_row(
        "Series, catboost, against stackstac", archive, archive.items, values_only(model), predict, **options
    )


def floor() -> str:
    """Against reading the very windows that mapping reads, and doing nothing with them."""
    archive, model = one_large_lake(), values_only(models("catboost")[0])
    reads: dict[Reader, list[Any]] = {}
    read_window = Reader.read_window

    def noting(reader: Reader, *given: Any) -> Any:
        reads.setdefault(reader, []).append(given)
        return read_window(reader, *given)

    def replay(windows: list[Any]) -> None:
        with Reader() as reader:
            for given in windows:
                reader.read_window(*given)

    def job(folder: Path) -> None:
        wq.map_series(scenes_of(archive.items, archive), model, folder)

    Reader.read_window = noting
    seconds(job, 1)
    Reader.read_window = read_window
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        decoding, ours = seconds(lambda _: list(pool.map(replay, reads.values())), 3)[0], seconds(job, 3)[0]
    return (
        f"| Series, catboost, against decoding alone | {decoding:.2f} | {ours:.2f} | {decoding / ours:.2f}x |"
    )


def match() -> str:
    archive, table, found = one_large_lake(), samples(200), {}
    windows = partial(
        peers.odc_points, archive.items, GRID, table["at"], table.row.to_numpy(), table.col.to_numpy()
    )
    peer = seconds(lambda _: found.update(peer=windows()), 3)[0]
    ours = seconds(lambda _: found.update(ours=wq.match(scenes_of(archive.items, archive), table)), 3)[0]
    kept = (found["ours"].status == "ok").to_numpy()
    np.testing.assert_allclose(found["ours"][list(BANDS)][kept], found["peer"].T[kept], atol=1e-6)
    return f"| Match-ups for 200 samples | {peer:.2f} | {ours:.2f} | {peer / ours:.1f}x |"


def cube() -> str:
    """Every pass's NDCI, computed into memory."""
    archive, found = one_large_lake(), {}
    scenes = scenes_of(archive.items, archive)
    grid = scenes.grid(scenes.waterbodies[0])

    def peer_job(layout: Any, _: Path) -> None:
        found["peer"] = peers.odc_ndci(archive.items, layout, archive.lakes[0].outline).compute()

    def our_job(_: Path) -> None:
        lazy = wq.open_cube(scenes_of(archive.items, archive), ["B04", "B05"])
        found["ours"] = wq.compute_features(lazy, "ndci").ndci.compute()

    peer = min(seconds(partial(peer_job, layout), 3)[0] for layout in (GRID, grid))
    ours = seconds(our_job, 3)[0]
    check_maps("The cube", *({str(m.time.data)[:10]: 2 + m.data for m in found[k]} for k in found), 0)
    return f"| The lazy cube, NDCI | {peer:.2f} | {ours:.2f} | {peer / ours:.1f}x |"


def planning() -> str:
    """From items to tasks that are ready to submit."""
    archive, (model, predict) = one_large_lake(), models("catboost")
    items = [json.loads(json.dumps(archive.items[0])) for _ in range(2000)]
    for number, item in enumerate(items):
        item["id"] = day = str(date(2017, 1, 1) + timedelta(days=number))
        item["properties"] |= {"datetime": f"{day}T10:00:00Z", "eo:cloud_cover": 10}

    def peer_job(folder: Path) -> None:
        values, _ = peers.odc_values(items, GRID, archive.lakes[0].outline, predict)
        assert len(dict(values.__dask_graph__())) > len(items)

    def our_job(folder: Path) -> None:
        assert len(
            next(iter(plan_series(scenes_of(items, archive), {model.target: model}, folder))).pieces
        ) == len(items)

    peer, ours = seconds(peer_job, 1)[0], seconds(our_job, 3)[0]
    return f"| Planning 2,000 items | {peer:.2f} | {ours:.2f} | {peer / ours:.0f}x |"


ROWS: dict[str, Callable[[], str]] = {
    "catboost": partial(series, "catboost"),
    "catboost-http": partial(series, "catboost", http=True),
    "forest": partial(series, "random-forest"),
    "forest-http": partial(series, "random-forest", http=True),
    "fifty": fifty_lakes,
    "match": match,
    "cube": cube,
    "planning": planning,
    "flags": with_flags,
    "auto": auto,
    "stackstac": textbook,
    "floor": floor,
}


def main() -> None:
    rows = arguments.parse(__doc__, ROWS, real_data=False).parts
    print("| Work | Peer, s | wqscale, s | Ratio |\n|---|---|---|---|")
    for row in rows:
        print(ROWS[row](), flush=True)


if __name__ == "__main__":
    main()
