"""A small simulated study, and what it takes to compare and to disturb its runs."""

import hashlib
import json
import re
import subprocess
import time
from contextlib import contextmanager

import psutil

from tests.support.servers import PROGRAMS
from wqscale.core.files import as_path

FORMULA = {"ndci": {"formula": "ndci"}}
TRAINED = {
    "chl_a": {
        "units": "mg m-3",
        "model": "svr",
        "features": ["ndci", "B03"],
        "search": {"max_evals": 10, "birds": 5},
        "split": {"folds": 2, "inner_folds": 2},
        "map": "always",
    }
}


def write_pipeline(folder, study, targets=FORMULA, **keys):
    """A pipeline file in `folder`, over the study's scenes. JSON is YAML."""
    content = {"area": str(study / "lakes.geojson"), "imagery": str(study / "items.json"), "targets": targets}
    if "chl_a" in targets:
        content["samples"] = str(study / "samples.csv")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pipeline.yaml").write_text(json.dumps(content | keys))
    return folder / "pipeline.yaml"


def write_catalog(path, study, link):
    """The study's items, with each file behind `link(its path within the study)`."""
    catalog = json.loads((study / "items.json").read_text())
    for item in catalog["features"]:
        for asset in item["assets"].values():
            asset["href"] = link(asset["href"])
    path.write_text(json.dumps(catalog))
    return str(path)


def results(output):
    """A digest of every file of the series and its tables, so a stray file counts as a difference too.

    Fingerprints are left out, since those of local scenes hold their files' dates.
    """

    def plain(content):
        return re.sub(rb'(?<=[_"/])[0-9a-f]{8,16}(?=[_."/])', b"", content)

    def digest(name):
        content = root.fs.cat_file(name)
        return hashlib.sha256(plain(content) if name.endswith(".json") else content).hexdigest()

    root = as_path(output)
    root.fs.invalidate_cache()
    names = [*root.fs.find((root / "maps").path), *((root / n).path for n in ("series.csv", "pixels.csv"))]
    return sorted((plain(name.removeprefix(root.path).encode()), digest(name)) for name in names)


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return outcome


@contextmanager
def started(*arguments):
    """wqscale in a process group of its own, as at a terminal."""
    command = [PROGRAMS / "wqscale", *map(str, arguments)]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def workers_of(driver):
    """A local cluster's workers are the children of the driver's fork server."""
    return [worker for child in driver.children() for worker in child.children()]


def rasters(output):
    return set(output.glob("maps/*/*/*/*[!s].tif"))
