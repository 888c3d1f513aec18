import threading

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wqscale import InputError
from wqscale.core.files import as_path, safe_name, write_csv
from wqscale.core.grid import Grid
from wqscale.core.runner import TASKS_PER_THREAD, Runner
from wqscale.core.sensors import get_sensor


@given(st.text(), st.text())
def test_file_names_are_harmless_and_distinct(one, other):
    name = safe_name(one)
    assert name
    assert not set(name) & set('/\\.:*?"<>| \0')
    assert len(name.encode()) < 255
    assert (name.lower() == safe_name(other).lower()) == (one == other)


def test_a_spreadsheet_will_not_run_our_tables(tmp_path):
    table = pd.DataFrame({"=head": ["=cmd|x", "@sum", "-1+2", "-3.5", "Lac Léman"], "value": -1.0})
    write_csv(as_path(tmp_path / "table.csv"), table)
    read = pd.read_csv(tmp_path / "table.csv")
    assert list(read["'=head"]) == ["'=cmd|x", "'@sum", "'-1+2", "-3.5", "Lac Léman"]
    assert (read["value"] == -1).all()


@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(1, 40), st.integers(1, 40), st.integers(3, 20))
def test_blocks_cover_a_grid_once_and_follow_the_anchor(row, col, height, width, size):
    anchor = Grid("EPSG:32633", 300_000.0, 5e6, 10.0, 10.0, 1, 1)
    grid = anchor.window(row, col, height, width)
    covered = np.zeros(grid.shape, int)
    for block in grid.blocks(size, anchor):
        covered[block.slices_in(grid)] += 1
        top, left = block.offset_in(anchor)
        assert (top // size, left // size) == (
            (top + block.height - 1) // size,
            (left + block.width - 1) // size,
        )
    assert (covered == 1).all()


@pytest.mark.parametrize("spelling", ["B04", "b4", "red", "SR_B4", "Band 4"])
def test_a_band_has_many_spellings(spelling):
    assert get_sensor("Sentinel_2").find(spelling) == "B04"


def test_roles_follow_wavelength_not_band_number():
    assert get_sensor("landsat").find("nir") == "B05"
    assert get_sensor("superdove").find("red") == "B06"
    assert get_sensor("landsat").find("rededge1") is None


def test_a_badly_declared_sensor_shows_the_form():
    with pytest.raises(InputError, match="centre and width"):
        get_sensor({"name": "camera", "bands": ["B01"]})


@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_runner_keeps_a_bounded_window(on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    started = []

    def calls(shared):
        for number in range(100):
            started.append(number)
            yield number, dict.get, (shared, number)

    with Runner() as runner:
        for done, (tag, result) in enumerate(
            runner.results(calls(runner.share({n: -n for n in range(100)})))
        ):
            assert result == -tag
            assert len(started) - done <= TASKS_PER_THREAD * runner.threads
    assert done == 99


def test_a_task_makes_its_own_calls_in_turn():
    def nested():
        with Runner() as inner:
            return next(inner.results([(0, threading.get_ident, ())]))[1] == threading.get_ident()

    with Runner() as runner:
        assert next(runner.results([(0, nested, ())]))[1]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_waiting_calls_overlap_and_fail_alone(on_cluster, request, tmp_path):
    if on_cluster:
        request.getfixturevalue("client")

    def meet(folder, number):
        import time

        (folder / str(number)).touch()
        while len(list(folder.iterdir())) < 4:  # never, unless four run at once
            time.sleep(0.01)
        return 1 / number

    with Runner(overlap=4) as runner:
        shared = runner.share(tmp_path)
        found = dict(runner.results(((n, meet, (shared, n)) for n in range(5)), keep_going=True))
    assert isinstance(found.pop(0), ZeroDivisionError)
    assert found == {n: 1 / n for n in range(1, 5)}


def test_a_few_waiting_calls_still_reach_every_worker(client, tmp_path):
    def meet(number):
        import os
        import time

        (tmp_path / str(number)).touch()
        while len(list(tmp_path.iterdir())) < 4:
            time.sleep(0.01)
        return os.getpid()

    with Runner(overlap=8) as runner:
        assert len({pid for _, pid in runner.results((n, meet, (n,)) for n in range(4))}) == 2


def test_a_call_that_kills_its_worker_fails_alone():
    from distributed import Client

    def work(number):
        import os

        return number or os._exit(1)

    one_worker = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        Client(**one_worker),
        Runner(most_tasks=1, overlap=3) as runner,  # Dask also blames what was queued on the worker
    ):
        found = dict(runner.results(((n, work, (n,)) for n in range(3)), keep_going=True))
    assert "died" in str(found.pop(0))
    assert found == {1: 1, 2: 2}
