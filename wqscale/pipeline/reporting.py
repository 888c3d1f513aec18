"""The `report` stage."""

from typing import TYPE_CHECKING

from upath import UPath

from wqscale.core.files import update_bytes

if TYPE_CHECKING:
    from wqscale.pipeline.stages import Run


def write_report(run: "Run") -> UPath:
    """Write the report, and return its path."""
    import pandas as pd

    scores = pd.concat([model.scores for model in run.models.values()]).to_html(index=False)
    update_bytes(run.output / "report.html", f"<!doctype html><meta charset=utf-8>{scores}".encode())
    return run.output / "report.html"
