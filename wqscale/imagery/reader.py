"""Reading one layer of one tile: signing, retries, nodata, offset and resampling."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, nullcontext
from functools import lru_cache, partial
from typing import Any, Self, TypeVar

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from wqscale.core.errors import InputError, ReadError
from wqscale.core.files import is_remote
from wqscale.core.grid import Grid
from wqscale.core.resources import lasting_threads
from wqscale.features.preparation import Layer
from wqscale.imagery.access import allows_overlap, for_gdal, redacted
from wqscale.imagery.lookups import Lookup
from wqscale.imagery.pixels import Pixels
from wqscale.imagery.scenes import Asset
from wqscale.imagery.tiled import DamagedBlock, TiledFile

T = TypeVar("T")

# Made once. Each holds a thread-local, and Python 3.11 deadlocks if one is collected while Dask's
# profiler is reading the stacks.
_REMOTE_ATTEMPTS = Retrying(
    stop=stop_after_attempt(4),
    wait=wait_exponential(0.25),
    retry=retry_if_exception_type((RasterioError, OSError)),
    reraise=True,
)
_ONE_ATTEMPT = Retrying(stop=stop_after_attempt(1), reraise=True)

REQUESTS_AT_ONCE = 64

# A missing grid is reported as an error that names the file.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class Reader:
    """Keeps files open for the length of a task, so that each of their blocks is decoded once."""

    def __init__(self) -> None:
        self._datasets: dict[str, Any] = {}
        self._tiled: dict[str, TiledFile | None] = {}
        self._closing = ExitStack()
        self._shapes: dict[str, tuple[int, int]] = {}
        self._unreadable: dict[str, str] = {}
        self._started: list[Future[Any]] = []
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def __enter__(self) -> Self:
        self._closing.enter_context(rasterio.Env())  # one for each read would cost more than a small read
        return self

    def __exit__(self, *_: object) -> None:
        wait(self._started)
        for href in list(self._datasets):
            self._close(href)
        self._closing.close()

    def open_ahead(self, assets: Iterable[Asset]) -> None:
        """Start fetching headers. One that fails is reported only if its file is then needed."""
        self._start_each(self.as_stored, assets)

    def fetch_ahead(self, windows: Mapping[Asset, Sequence[Grid]]) -> None:
        """Fetch these windows of each asset, if its file is one whose bytes can wait undecoded."""

        def fetch(asset: Asset) -> None:
            if self.as_stored(asset) == asset and self._tiled[asset.href]:
                self._use_quickly(asset.href, partial(_fetch_windows, asset, windows[asset]))

        wait(self._start_each(fetch, windows))

    def read_layers(self, assets: Sequence[Asset], pixels: Pixels) -> list[Layer]:
        """Several bands. From a server they are fetched all at once, since waiting is most of the cost."""
        if len(assets) > 1 and allows_overlap(assets[0].href):
            for asset in assets:
                pixels.within(asset.grid)  # once, not in every thread
            wait(self._start_each(partial(self._fetch, pixels=pixels), assets))
        return [self.read_layer(asset, pixels) for asset in assets]

    def read_layer(self, asset: Asset, pixels: Pixels) -> Layer:
        """Reflectance at `pixels`, NaN where there is none. A coarser pixel is the mean of what it covers."""
        asset, lookup = self.locate(asset, pixels)
        if lookup is None:
            return np.full(len(pixels), np.nan, np.float32)
        window, file_nodata = self.read_window(asset, lookup.window, asset.layer)
        if window.size < len(pixels):  # a coarse band has fewer values than its pixels do
            values = lookup.pick(as_reflectance(window, asset, file_nodata))
        else:
            values = as_reflectance(lookup.pick(window), asset, file_nodata)
        if lookup.beyond is not None:
            values[lookup.beyond] = np.nan
        if len(values) == 1:
            return values[0]
        with np.errstate(invalid="ignore"):
            # Summed row by row: NumPy's own order of addition depends on the array's shape.
            return (sum(np.nan_to_num(values)) / (~np.isnan(values)).sum(0)).astype(np.float32)

    def locate(self, asset: Asset, pixels: Pixels) -> tuple[Asset, Lookup | None]:
        """The asset at its file's own resolution, and where the pixels lie in it."""
        if pixels.within(asset.grid) is None:
            return asset, None
        asset = self.as_stored(asset)
        return asset, pixels.within(asset.grid)

    def as_stored(self, asset: Asset) -> Asset:
        """A STAC item may state one grid for all of its bands, though some of them are coarser."""
        if asset.href not in self._shapes:
            self._shapes[asset.href] = self._use_quickly(asset.href, lambda dataset: dataset.shape)
        grid, (height, width) = asset.grid, self._shapes[asset.href]
        if (height, width) != grid.shape:
            dx, dy = grid.dx * grid.width / width, grid.dy * grid.height / height
            asset = asset._replace(grid=grid._replace(dx=dx, dy=dy, width=width, height=height))
        return asset

    def read_window(self, asset: Asset, window: Grid, layers: Any) -> tuple[NDArray[Any], float | None]:
        """Values as they are stored, and the file's own nodata value."""

        def read(dataset: Any) -> tuple[NDArray[Any], float | None]:
            _check_grid(dataset, asset)
            return dataset.read(layers, window=_within(window, asset)), dataset.nodata

        return self._use_quickly(asset.href, read)

    def _start_each(self, request: Callable[[Asset], Any], assets: Iterable[Asset]) -> list[Future[Any]]:
        """They are waited for before any file is closed, even after an interrupt."""
        threads = lasting_threads(REQUESTS_AT_ONCE, "wqscale-request")
        started = [threads.submit(request, asset) for asset in assets]
        self._started += started
        return started

    def _fetch(self, asset: Asset, pixels: Pixels) -> None:
        """Get what `read_layer` will need, and leave it to report a failure."""
        asset, lookup = self.locate(asset, pixels)
        if lookup:
            self._use_quickly(asset.href, partial(_fetch_windows, asset, [lookup.window]))

    def _use_quickly(self, href: str, action: Callable[[Any], T]) -> T:
        """Other kinds of file, and other failures, are left to GDAL, which retries and names the cause."""
        with self._locks[href]:
            try:
                if href not in self._tiled:
                    self._tiled[href] = self._closing.enter_context(closing(TiledFile(href)))
                if file := self._tiled[href]:
                    return action(file)
            except DamagedBlock:
                raise
            except Exception:
                self._tiled[href] = None
        return self.use(href, action)

    def use(self, href: str, action: Callable[[Any], T]) -> T:
        """Run `action` on the open file. Any failure may be an expired link, so it is signed again."""
        with self._locks[href]:
            try:
                if href not in self._unreadable:  # or every later block would sit through the retries
                    for attempt in _REMOTE_ATTEMPTS if is_remote(href) else _ONE_ATTEMPT:
                        with attempt:
                            return self._attempt(href, action, retry=attempt.retry_state.attempt_number > 1)
            except (RasterioError, OSError) as error:
                self._unreadable[href] = redacted(f"cannot read {href}: {error.__cause__ or error}")
        raise ReadError(self._unreadable[href])

    def _attempt(self, href: str, action: Callable[[Any], T], retry: bool) -> T:
        if retry:
            self._close(href)
        path, options = for_gdal(href, retry=retry)
        with rasterio.Env(**options) if options else nullcontext():
            if href not in self._datasets:
                self._datasets[href] = rasterio.open(path)
            return action(self._datasets[href])

    def _close(self, href: str) -> None:
        if dataset := self._datasets.pop(href, None):
            dataset.close()


def as_reflectance(stored: NDArray[Any], asset: Asset, file_nodata: float | None) -> Layer:
    values = stored.astype(np.float32)
    for nodata in {asset.nodata, file_nodata} - {None}:
        with np.errstate(over="ignore"):
            values[values == np.float32(nodata)] = np.nan
    # The offset goes first, as whole digital numbers, so both baselines give the very same floats.
    values += np.float32(asset.offset / asset.scale)
    values *= np.float32(asset.scale)
    return values


def grid_of(dataset: Any) -> Grid:
    """The grid of an open raster."""
    step = dataset.transform
    if dataset.crs is None or step.is_identity:
        raise InputError(f"{redacted(dataset.name)} has no CRS or no position; georeference it first")
    if step.b or step.d or step.a <= 0 or step.e >= 0:
        raise InputError(
            f"{redacted(dataset.name)} is not north-up; warp it first, with gdalwarp for example"
        )
    return Grid(
        crs_name(dataset.crs.to_wkt()), step.c, step.f, step.a, -step.e, dataset.width, dataset.height
    )


@lru_cache
def crs_name(wkt: str) -> str:
    """One spelling for each CRS: its EPSG code, if it has one."""
    code = rasterio.CRS.from_wkt(wkt).to_epsg()
    return f"EPSG:{code}" if code else wkt


def _fetch_windows(asset: Asset, windows: Sequence[Grid], dataset: Any) -> None:
    """Left undecoded if possible: each thread that makes arrays keeps their memory. GDAL has its cache."""
    parts = [_within(window, asset) for window in windows]
    if isinstance(dataset, TiledFile):
        dataset.fetch(*parts)
    else:
        for part in parts:
            dataset.read(asset.layer, window=part)


def _within(window: Grid, asset: Asset) -> Window:
    row, col = window.offset_in(asset.grid)
    return Window(col, row, window.width, window.height)


def _check_grid(dataset: Any, asset: Asset) -> None:
    step, grid = dataset.transform, asset.grid
    stretch = max(abs(step.a - grid.dx) * grid.width, abs(step.e + grid.dy) * grid.height)
    shift = max(abs(step.c - grid.west), abs(step.f - grid.north), stretch)
    if dataset.shape != grid.shape or shift > grid.dx / 100:
        raise ReadError("its size or position is not what its metadata says")
