"""`match`: each sample beside the reflectance that a satellite saw there, or the reason why not."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError, ReadError
from wqscale.core.files import fingerprint
from wqscale.core.grid import to_lonlat
from wqscale.core.progress import progress
from wqscale.core.runner import Runner
from wqscale.core.sensors import SENSORS
from wqscale.imagery.observe import BLOCK, BLOCK_BYTES, PIXEL_LOGIC, Rules
from wqscale.imagery.scenes import Overpass, Scenes
from wqscale.samples.pairing import MatchSettings, Pairing, pair
from wqscale.samples.windows import Spectrum, Windows, read_windows

log = logging.getLogger(__name__)
READ_FAILED = "read_failed"
WIDER_WINDOWS = (1, 2, 3, 5, 10, 30)

Outcome = tuple[Overpass, Spectrum]


def match(scenes: Scenes, samples: pd.DataFrame, **settings: Any) -> pd.DataFrame:
    """Every row of `samples`, with the median reflectance of the pixels around it.

    `status` is "ok" or the reason why the row has no use. Each sample takes the nearest pass in time
    that saw it clearly. The keywords are `within` (default "1d"), `window` (3) and `max_cv` (0.15).
    """
    if not (isinstance(scenes, Scenes) and isinstance(samples, pd.DataFrame)):
        raise InputError("`match` takes the result of `find_scenes`, and then that of `read_samples`")
    chosen = MatchSettings.parse(settings)
    pairings = pair(scenes, samples, chosen)
    outcomes = _read(scenes, pairings, chosen)
    found = pd.DataFrame(
        [_row(scenes, pairings.get(position), outcomes.get(position)) for position in range(len(samples))],
        index=samples.index,
        columns=None if len(samples) else ["status"],
    )
    if "status" in samples:
        found["status"] = samples["status"].where(samples["status"] != "ok", found["status"])
    if len(scenes.waterbodies) == 1 and "waterbody" in samples:
        found = found.drop(columns="waterbody", errors="ignore")  # the user's names say more than one area's
    bands = found.reindex(columns=scenes.bands).astype(np.float32)
    kept = samples.drop(columns=[*found, *scenes.sensor.band_names], errors="ignore")
    matchups = pd.concat([kept, found.drop(columns=list(scenes.bands), errors="ignore"), bands], axis=1)
    if SENSORS.get(scenes.sensor.name) != scenes.sensor:
        matchups.attrs["declared_sensor"] = scenes.sensor.to_dict()
    log.log(logging.INFO if (matchups["status"] == "ok").any() else logging.WARNING, "%s", summary(matchups))
    return matchups


def match_fingerprint(scenes: Scenes, samples: pd.DataFrame, **settings: Any) -> str:
    """Changes when `match` could: a pass that is far from every sample leaves it alone."""
    chosen = MatchSettings.parse(settings)
    pairings = pair(scenes, samples, chosen).values()
    distinct = {id(p.candidates): p for p in pairings}.values()  # samples of one day and lake share a list
    read = {(p.body.name, p.body.fingerprint, p.grid, c.fingerprint) for p in distinct for c in p.candidates}
    gaps = [(p.body.name, p.days_to_next) for p in pairings if not p.candidates]
    study = Rules.of(scenes), scenes.reflectance, scenes.bands, len(scenes.waterbodies) == 1
    return fingerprint(PIXEL_LOGIC, samples.to_csv(), chosen.model_dump(), study, sorted(read), gaps)


def summary(matchups: pd.DataFrame) -> str:
    """How many matched, why the rest did not, and what a wider time window would gain."""
    counts = matchups["status"].value_counts()
    matched = counts.get("ok", 0)
    text = f"Matched {matched} of {len(matchups)} samples"
    if reasons := ", ".join(f"{count} {reason}" for reason, count in counts.items() if reason != "ok"):
        text += f" (dropped: {reasons})"
    if "no_scene" in counts and matched < max(30, len(matchups) / 2):
        gaps = matchups.loc[matchups["status"] == "no_scene", "days_to_scene"]
        gains = {int((gaps <= days).sum()): days for days in reversed(WIDER_WINDOWS)}
        offers = [f"{gain} more with `within: {days}d`" for gain, days in sorted(gains.items()) if gain]
        text += f". A pass would be in reach of {', '.join(offers[:3])}" if offers else ""
        text += "" if offers else ". No pass is within a month of those; check the dates and `time`"
    return text


def _read(scenes: Scenes, pairings: Mapping[int, Pairing], settings: MatchSettings) -> dict[int, Outcome]:
    """Try each sample's passes in order, more of them in each round, until one sees it."""
    outcomes: dict[int, Outcome] = {}
    waiting = [position for position, pairing in pairings.items() if pairing.candidates]
    tried = 0
    with (
        scenes.runner(4 * BLOCK_BYTES * len(scenes.bands)) as runner,
        progress("Matching", len(waiting)) as advance,
    ):
        while waiting:
            ranks = range(tried, 2 * tried + 1)
            spectra = _read_round(runner, scenes, {p: pairings[p] for p in waiting}, ranks, settings)
            settled = set()
            for (position, rank), spectrum in sorted(spectra.items()):
                # An unreadable pass stops the search: a farther one would stand in for it for good.
                final = spectrum.status in ("ok", READ_FAILED)
                if position not in settled and (final or position not in outcomes):
                    outcomes[position] = pairings[position].candidates[rank], spectrum
                if final:
                    settled.add(position)
            tried, before = ranks.stop, len(waiting)
            waiting = [p for p in waiting if p not in settled and len(pairings[p].candidates) > tried]
            advance(before - len(waiting))
    return outcomes


def _read_round(
    runner: Runner, scenes: Scenes, pairings: Mapping[int, Pairing], ranks: range, settings: MatchSettings
) -> dict[tuple[int, int], Spectrum]:
    # A task for each pass and two-by-two blocks, so that neighbours share opened files and decoded blocks.
    tasks: dict[Any, dict[Any, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for position, pairing in pairings.items():
        for rank, overpass in zip(ranks, pairing.candidates[ranks.start :], strict=False):
            tile = overpass.tiles[0]
            row, col = pairing.grid.square_of(pairing.row, pairing.col, BLOCK, tile.grid)
            tasks[tile.id, tile.time, row // 2, col // 2][id(overpass), row, col].append((position, rank))

    def windows(members: list[tuple[int, int]]) -> Windows:
        first = pairings[members[0][0]]
        centres = np.array([(pairings[position].row, pairings[position].col) for position, _ in members])
        return Windows(first.candidates[members[0][1]], first.body, first.grid, centres)

    shared = Rules.of(scenes), settings.window, settings.max_cv
    calls = (
        (task.values(), read_windows, (list(map(windows, task.values())), *shared)) for task in tasks.values()
    )
    spectra: dict[tuple[int, int], Spectrum] = {}
    for groups, results in runner.results(calls):
        for members, result in zip(groups, results, strict=True):
            if isinstance(result, ReadError):
                log.error("%s", result)
                result = [Spectrum(READ_FAILED, {}, 0, np.nan, "")] * len(members)
            spectra.update(zip(members, result, strict=True))
    return spectra


def _row(scenes: Scenes, pairing: Pairing | None, outcome: Outcome | None) -> dict[str, Any]:
    if pairing is None:
        return {"status": "outside_area"}
    row: dict[str, Any] = {"waterbody": pairing.body.name}
    if outcome is None:
        return row | {"status": "no_scene", "days_to_scene": pairing.days_to_next}
    overpass, spectrum = outcome
    lon, lat = to_lonlat(pairing.grid.crs, *pairing.grid.centres(pairing.row, pairing.col))
    return row | {
        "status": spectrum.status,
        "scene": overpass.id,
        "scene_time": overpass.time,
        "sensor": scenes.sensor.name,
        "reflectance": scenes.reflectance,
        "pixel": f"{pairing.body.name}:{pairing.row}:{pairing.col}",
        "pixel_lon": lon,
        "pixel_lat": lat,
        "n_pixels": spectrum.n_pixels,
        "cv": spectrum.cv,
        "flags": spectrum.flags,
        **overpass.angles,
        **spectrum.bands,
    }
