"""Why samples, pixels and scenes went unused."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from wqscale.core.flags import MASKING
from wqscale.monitor.study import Study

REASONS = {
    "ok": "Matched with reflectance",
    "used": "Used",
    "n_pixels": "Mapped",
    "no_scene": "No pass near enough in time",
    "outside_area": "Outside every water body",
    "patchy": "Pixels around it too varied",
    "too_deep": "Taken below the surface layer",
    "no_value": "Not measured",
    "outside_range": "Outside the target's range",
    "features_undefined": "A feature has no value",
    "read_failed": "Its scene could not be read",
    "no_data": "No data in the scene",
    "cloud_margin": "Near cloud",
    "shadow": "Cloud shadow",
    "snow_ice": "Snow or ice",
    "dark": "Too dark: failed atmospheric correction",
    "no_retrieval": "No valid retrieval",
}


class Tally(NamedTuple):
    title: str
    rows: list[tuple[str, int, float]]
    """What was kept, then each reason, with its count and share."""


def tallies(study: Study) -> list[Tally]:
    found = []
    if study.matchups is not None:
        found.append(_tally("Field samples", study.matchups["status"].value_counts().to_dict(), "ok"))
    for target, model in study.models.items():
        if "left_out" in model.evidence:
            reasons = Counter(model.evidence["left_out"]["reason"], used=model.about["samples"])
            found.append(_tally(f"Matched samples for {target}", reasons, "used"))
    for target, pixels in study.pixels.groupby("target", sort=False):
        counts = pixels[["n_pixels", *(flag.label for flag in MASKING)]].sum().to_dict()
        found.append(_tally(f"Pixels of {target}, over all passes", counts, "n_pixels"))
    return found


def _tally(title: str, counts: Mapping[str, int], kept: str) -> Tally:
    lost = sorted(
        (reason for reason in counts if counts[reason] and reason != kept), key=lambda r: -counts[r]
    )
    total = sum(counts.values()) or 1
    amounts = {reason: int(counts.get(reason, 0)) for reason in (kept, *lost)}
    return Tally(
        title, [(REASONS.get(r, r.replace("_", " ").capitalize()), n, n / total) for r, n in amounts.items()]
    )
