"""Whatever goes wrong, a reader sees whole maps of one model, and the next run ends as a clean one does."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import rasterio

import wqscale as wq
from tests.clusters.support import (
    TRAINED,
    rasters,
    results,
    started,
    until,
    workers_of,
    write_catalog,
    write_pipeline,
)
from tests.support.servers import PROGRAMS, file_server, wqscale

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")]
KILLED = -signal.SIGKILL


@pytest.fixture(scope="module")
def run():
    """`run(pipeline, step)` gives the exit code, and the steps taken before the kill."""
    command = [sys.executable, Path(__file__).with_name("mortal.py"), "sklearn.svm", "numba", "pint"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(pipeline, fatal_step=None):
            print(json.dumps([str(pipeline), fatal_step]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def readable(output):
    """Each lake's series as a reader finds it now, having decoded every raster that is there at all."""
    for path in output.rglob("*.tif"):
        with rasterio.open(path) as raster:
            raster.read()
    indexes = (json.loads(path.read_text()) for path in output.glob("maps/*/index.json"))
    return {i["waterbody"]: wq.open_series(output, i["waterbody"]).compute() for i in indexes if i["series"]}


def finishes_as(clean, run, pipeline):
    assert run(pipeline)[0] == 0
    assert results(pipeline.parent / "out") == clean
    assert not list(pipeline.parent.rglob("*.partial"))


def test_a_driver_killed_during_its_first_run(run, study, clean, tmp_path):
    pipeline, output = write_pipeline(tmp_path, study), tmp_path / "out"
    steps, whole = len(run(pipeline)[1]), readable(output)
    for step in random.Random(0).sample(range(steps), 14):
        shutil.rmtree(output)
        assert run(pipeline, step)[0] == KILLED
        assert all(series.identical(whole[lake]) for lake, series in readable(output).items()), step
        finishes_as(clean, run, pipeline)


def test_a_driver_killed_while_a_new_model_takes_over(run, study, clean, tmp_path):
    output, before = tmp_path / "out", tmp_path / "before"
    assert run(write_pipeline(tmp_path, study, {"ndci": {"formula": "B05/B04"}}))[0] == 0
    old = readable(shutil.copytree(output, before))
    pipeline = write_pipeline(tmp_path, study)
    steps, new = run(pipeline)[1], readable(output)
    assert not old["west"].equals(new["west"])
    # The moments around the last index's replacement are too few to be left to chance.
    switch = max(step for step, path in enumerate(steps) if path.endswith("index.json"))
    for step in [switch, switch + 1, *random.Random(1).sample(range(len(steps)), 10)]:
        shutil.rmtree(output)
        shutil.copytree(before, output)
        assert run(pipeline, step)[0] == KILLED
        seen = readable(output)
        assert all(seen[lake].identical(old[lake]) or seen[lake].identical(new[lake]) for lake in old), step
        finishes_as(clean, run, pipeline)


def test_a_killed_search_resumes_from_its_last_generation(run, study, clean_trained, tmp_path):
    def generations(steps):
        return [step for step, path in enumerate(steps) if "/searches/search-" in path]

    pipeline = write_pipeline(tmp_path, study, TRAINED)
    steps = run(pipeline)[1]
    saved = next(step for step, path in enumerate(steps) if path.endswith("model.json"))
    searching, scores = generations(steps[:saved]), (tmp_path / "out/scores.csv").read_text()
    for step in (searching[len(searching) // 2], saved):
        shutil.rmtree(tmp_path / "out")
        assert run(pipeline, step)[0] == KILLED
        code, resumed = run(pipeline)
        assert code == 0
        assert len(generations(resumed)) < len(generations(steps))
        assert results(tmp_path / "out") == clean_trained
        assert (tmp_path / "out/scores.csv").read_text() == scores


def test_errors_truncated_bodies_and_expired_links(run, study, clean, tmp_path):
    root, rng = shutil.copytree(study, tmp_path / "served"), random.Random(2)
    needed = sorted(path for band in ("SCL", "B04", "B05") for path in root.glob(f"*/{band}.tif"))
    for path in rng.sample(needed, 12):
        faults = rng.choices([429, 500, 503, 403, "truncate"], k=rng.choice([1, 2]))
        Path(f"{path}.faults").write_text(json.dumps(faults))
    lasting = Path(f"{sorted(root.glob('*/SCL.tif'))[3]}.faults")
    lasting.write_text(json.dumps(["truncate"] * 100))
    (root / "token").write_text("fresh")
    with file_server(root) as url:

        def signed(expired):
            def link(path):
                return f"{url}/{path}?sig={'stale' if path.startswith(expired) else 'fresh'}"

            return write_pipeline(
                tmp_path, study, imagery=write_catalog(tmp_path / "items.json", study, link)
            )

        pipeline = signed("SIMULATED_201907")
        assert run(pipeline)[0] == 1
        failed = [
            line for line in wqscale("status", pipeline).stdout.splitlines() if line.startswith("Failed")
        ]
        assert {line.partition("SIMULATED_")[2][:6] for line in failed} == {"201904", "201907"}
        assert "sig=" not in "".join(failed)
        assert set(readable(tmp_path / "out")) == {"west", "east"}
        lasting.unlink()
        finishes_as(clean, run, signed("none"))


def test_killed_workers_are_replaced(study, clean, slow_catalog, tmp_path):
    pipeline, rng = (
        write_pipeline(tmp_path, study, imagery=slow_catalog, cluster={"workers": 2}),
        random.Random(3),
    )
    with started("map", pipeline) as driver:
        for _ in range(3):
            so_far = len(rasters(tmp_path / "out"))
            until(lambda so_far=so_far: len(rasters(tmp_path / "out")) > so_far)
            rng.choice(until(lambda: workers_of(driver))).kill()
        _, log = driver.communicate()
    assert driver.returncode == 0, log
    assert "distributed" not in log
    assert results(tmp_path / "out") == clean


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_driver_leaves_no_process_and_no_lock(number, run, study, clean, slow_catalog, tmp_path):
    with started("map", write_pipeline(tmp_path, study, imagery=slow_catalog)) as driver:
        until(lambda: rasters(tmp_path / "out"))
        family = driver.children(recursive=True)
        listening = [
            c.laddr.ip for p in (driver, *family) for c in p.net_connections() if c.status == "LISTEN"
        ]
        (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
        _, log = driver.communicate()
    assert set(listening) == {"127.0.0.1"}
    until(lambda: not any(map(is_alive, family)), 30)
    if number == signal.SIGINT:
        assert driver.returncode == 1
        assert log.partition(" GB each\n")[2].startswith("Stopped by Ctrl-C. Finished work is kept")
        assert log.count("\n") == 3, log
    finishes_as(clean, run, write_pipeline(tmp_path, study))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_full_disk_ends_the_run_with_one_message(study, clean, tmp_path):
    private = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace for a small disk")
    write_pipeline(tmp_path, study, output="disk/out")
    script = """
        mkdir disk && mount -t tmpfs -o size=160k tmpfs disk || exit
        "$0" map . 2>full.log; echo $? >full.code; cp -r disk/out full
        mount -o remount,size=20m disk && "$0" map . --cluster threads && cp -r disk/out out
    """
    subprocess.run([*private, "sh", "-c", script, PROGRAMS / "wqscale"], cwd=tmp_path, check=True)
    assert (tmp_path / "full.code").read_text() == "1\n"
    (message,) = (tmp_path / "full.log").read_text().partition(" GB each\n")[2].splitlines()
    assert message.startswith("Error: cannot write") and "No space left on device; make room" in message
    assert rasters(tmp_path / "full") and readable(tmp_path / "full") == {}
    assert results(tmp_path / "out") == clean
