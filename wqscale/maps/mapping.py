"""`map_series`: every pass that is missing or stale, as Dask futures."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from wqscale.core.errors import InputError, WqscaleError, WriteError
from wqscale.core.files import PathLike, fingerprint
from wqscale.core.progress import progress
from wqscale.imagery.access import redacted
from wqscale.imagery.observe import BLOCK, Rules
from wqscale.imagery.scenes import Scenes
from wqscale.maps.catalog import write_root
from wqscale.maps.index import Failure
from wqscale.maps.plan import TILE, Plan
from wqscale.maps.task import Piece, Study, map_pieces, task_bytes
from wqscale.models.model import Model

log = logging.getLogger(__name__)
SUFFIXES = ("_flags", "_low", "_high")


@dataclass
class Mapped:
    """What a call of `map_series` did, in passes over a water body, for one target each."""

    new: int = 0
    current: int = 0
    failures: list[Failure] = field(default_factory=list)


def map_series(
    scenes: Scenes, models: Model | Iterable[Model], output: PathLike, *, share: tuple[int, int] | None = None
) -> Mapped:
    """Map each model over each pass into `output`, doing only what is missing or stale.

    A pass that cannot be read does not stop the rest: it is logged, listed in the result's `failures`,
    and tried again by the next call. `share=(i, n)` does the i-th of n independent parts of the work and
    leaves the index alone; a last call without it completes the series.
    """
    by_target = checked_models(scenes, models)
    plans = {plan.body.name: plan for plan in plan_series(scenes, by_target, output)}
    tasks = _tasks(plans.values(), share)
    outcome = Mapped(current=sum(len(plan.passes) for plan in plans.values()) * len(by_target))
    pending = Counter(piece.waterbody for pieces in tasks for piece in pieces)
    outcome.new = len(
        {(p.waterbody, p.overpass.id, t) for pieces in tasks for p in pieces for t in p.folders}
    )
    outcome.current -= outcome.new

    def fold(name: str) -> None:
        plan = plans.pop(name)
        outcome.failures += plan.fold() if share is None else plan.failures()

    for name in [name for name in plans if not pending[name]]:
        fold(name)
    for plan in plans.values() if share is None else ():
        plan.announce()
    study = Study({body.name: body for body in scenes.waterbodies}, by_target, Rules.of(scenes))
    for piece, result in _run(tasks, study, scenes):
        plans[piece.waterbody].finish(piece, result)
        pending[piece.waterbody] -= 1
        if not pending[piece.waterbody]:
            fold(piece.waterbody)
    if share is None:
        write_root(output)
    outcome.new -= len(outcome.failures)
    for cause in list(dict.fromkeys(failure.cause for failure in outcome.failures))[:10]:
        log.error("Failed: %s", cause)
    return outcome


def plan_series(scenes: Scenes, models: Mapping[str, Model], output: PathLike) -> Iterable[Plan]:
    return (Plan(scenes, body, models, output) for body in scenes.waterbodies)


def checked_models(scenes: Scenes, models: Model | Iterable[Model]) -> dict[str, Model]:
    listed = list(models) if isinstance(models, Iterable) else [models]
    if not all(isinstance(model, Model) for model in listed):
        raise InputError("`models` should be what `train`, `formula_model` or `load_model` returns")
    check_target_names([model.target for model in listed])
    layers = {*scenes.bands, *(angle for tile in scenes.tiles for angle in tile.angles)}
    for model in listed:
        model.check_imagery(scenes.sensor, scenes.reflectance, layers)
    return {model.target: model.without_evidence() for model in listed}


def check_target_names(targets: list[str]) -> None:
    """Each target becomes several variables of one Dataset, which must not collide."""
    taken = Counter(["time", "x", "y", "spatial_ref", *(t + end for t in targets for end in ("", *SUFFIXES))])
    if clash := next((name for name, count in taken.items() if count > 1), None):
        raise InputError(f"the name {clash!r} would be used twice in the series; rename that target")


def _tasks(plans: Iterable[Plan], share: tuple[int, int] | None) -> list[list[Piece]]:
    """Pieces gathered by pass and neighbourhood; a neighbourhood's passes come together."""
    groups: dict[Any, list[Piece]] = defaultdict(list)
    for plan in plans:
        for piece in plan.pieces:
            first = piece.overpass.tiles[0]
            # Blocks along a neighbourhood's edge are decoded twice, so small pieces get wide ones.
            side = 2 * TILE if max(piece.window.shape) <= BLOCK else TILE
            groups[first.place, side, _cell(piece, side), first.time, first.id].append(piece)
    for pieces in groups.values():
        pieces.sort(key=partial(_cell, side=BLOCK))
    if share is None:
        return [groups[key] for key in sorted(groups)]
    # By the task's own key, so that shares agree however much is done when each one starts.
    return [groups[key] for key in sorted(groups) if int(fingerprint(key), 16) % share[1] == share[0]]


def _cell(piece: Piece, side: int) -> tuple[str, int, int]:
    """The square of its first tile that holds a piece's centre."""
    window, tile = piece.window, piece.overpass.tiles[0].grid
    return window.crs, *window.square_of(window.height // 2, window.width // 2, side, tile)


def _run(tasks: list[list[Piece]], study: Study, scenes: Scenes) -> Iterable[tuple[Piece, Any]]:
    if not tasks:
        return
    largest = max(task_bytes(study, pieces) for pieces in tasks)
    with scenes.runner(largest) as runner, progress("Mapping", sum(map(len, tasks))) as advance:
        shared = runner.share(study)
        calls = ((pieces, map_pieces, (shared, pieces)) for pieces in tasks)
        for pieces, results in runner.results(calls, keep_going=True):
            if isinstance(results, InputError | WriteError):
                raise results
            if isinstance(results, Exception):
                results = [WqscaleError(redacted(f"{type(results).__name__}: {results}"))] * len(pieces)
            yield from zip(pieces, results, strict=True)
            advance(len(pieces))
