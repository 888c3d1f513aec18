"""Saying why none of a source's scenes was wanted."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import shapely

from wqscale.imagery.area import WaterBody


class Missed(NamedTuple):
    time: datetime
    footprint: shapely.Geometry | None
    in_area: bool
    in_time: bool


def why_missed(scenes: Sequence[Missed], bodies: Sequence[WaterBody]) -> str:
    """Of `area`, `time` and `max_cloud`, the first that leaves nothing."""
    if not scenes:
        return "check `time`, and that `area` has longitude before latitude"
    over = [scene for scene in scenes if scene.in_area]
    if any(scene.in_time for scene in over):
        return "all those of the `area` and `time` exceed `max_cloud`"
    if over:
        times = sorted(scene.time for scene in over)
        return (
            f"those of the area are from {times[0]:%Y-%m-%d} to {times[-1]:%Y-%m-%d}, and none is in `time`"
        )
    theirs, ours = shapely.centroid(scenes[0].footprint), bodies[0].lonlat.centroid
    swapped = shapely.transform(bodies[0].lonlat, lambda points: points[:, ::-1])
    is_swapped = swapped.intersects([scene.footprint for scene in scenes]).any()
    advice = "; give longitude before latitude" if is_swapped else ""
    return (
        f"none covers the `area`. The first is near lon {theirs.x:.2f}, lat {theirs.y:.2f}, and "
        f"{bodies[0].name!r} is near lon {ours.x:.2f}, lat {ours.y:.2f}{advice}"
    )
