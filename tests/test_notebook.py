"""What a notebook shows, and the mistakes that are made in one."""

import subprocess
import sys

import pandas as pd
import pytest

import wqscale as wq
from tests.support.scenes import WATER, raster

PROGRESS = """
from IPython import InteractiveShell
from IPython.utils.capture import capture_output
from wqscale.core import progress

InteractiveShell.instance().kernel = object()
progress.SECONDS_BETWEEN_DRAWINGS = 0
with capture_output() as shown, progress.progress("Mapping", 3) as advance:
    advance(1)
    advance(2)
for output in shown.outputs:
    print(output.update, output.data["text/html"][-6:])
"""


@pytest.fixture
def scenes(tmp_path):
    raster(tmp_path / "20210601.tif", WATER)
    return wq.find_scenes(tmp_path / "20210601.tif", scale=0.0001)


def test_progress_is_one_bar_that_goes_away():
    result = subprocess.run([sys.executable, "-c", PROGRESS], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == ["False 1 of 3", "True 3 of 3", "True "]


def test_a_pass_is_shown_in_a_line(scenes):
    assert repr(scenes[0]) == "<Overpass 20210601T000000: 20210601>"


def test_arguments_of_the_wrong_kind_are_named(scenes, tmp_path):
    with pytest.raises(wq.InputError, match="find_scenes"):
        wq.match(pd.DataFrame({"lon": [15.0], "lat": [52.3]}), scenes)
    with pytest.raises(wq.InputError, match="load_model"):
        wq.map_series(scenes, "models/chl_a", tmp_path / "out")
