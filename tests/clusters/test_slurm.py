"""Against a real Slurm, which .ci/services starts."""

import os
import re
import subprocess

import pytest

from tests.clusters.support import TRAINED, results, until, write_pipeline
from tests.support.servers import PROGRAMS
from wqscale.core.files import as_path
from wqscale.pipeline.locking import locked

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("WQSCALE_TEST_SLURM" not in os.environ, reason="needs Slurm: source .ci/services"),
]
SMALL = {"kind": "slurm", "cores": 1, "memory": "2GB", "walltime": "20min"}


@pytest.fixture
def slurm(tmp_path):
    """Runs a command on the login node."""
    environment = os.environ | {"HOME": str(tmp_path), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}

    def call(*command, check=True):
        entered = [*os.environ["WQSCALE_TEST_SLURM"].split(), *map(str, command)]
        result = subprocess.run(entered, capture_output=True, text=True, env=environment, cwd=tmp_path)
        assert not (check and result.returncode), result.stderr
        return result

    yield call
    call("scancel", "--partition=tests")


def submitted(result):
    return re.findall(r"job (\d+)", result.stdout)


def outcomes(slurm, job):
    """Once a job has left the queue: the state and restarts of each of its parts."""
    until(lambda: not slurm("squeue", "--noheader", f"--jobs={job}").stdout, 300)
    return re.findall(r"JobState=(\w+).*?Restarts=(\d+)", slurm("scontrol", "show", "job", job).stdout, re.S)


def logs(folder):
    return "".join(path.read_text() for path in sorted(folder.rglob("*.log")))


def test_a_signalled_job_requeues_itself_and_finishes(slurm, study, clean, tmp_path):
    folder = tmp_path / 'it\'s a $(touch ran) 100%j "lake"'
    pipeline = write_pipeline(folder, study, cluster=SMALL)
    with locked(as_path(folder / "out")):  # holds the job up until it has been signalled
        (job,) = submitted(slurm("wqscale", "submit", pipeline))
        until(lambda: "Waiting for another run" in logs(folder))
        slurm("scancel", "--batch", "--signal=USR1", job)
        until(lambda: "Stopped by SIGTERM" in logs(folder))
    assert outcomes(slurm, job) == [("COMPLETED", "1")], logs(folder)
    assert "Started 1 local worker with 1.6 GB" in logs(folder)
    assert results(folder / "out") == clean
    assert not list(tmp_path.rglob("ran"))


def test_an_array_trains_once_maps_in_shares_and_reports(slurm, study, clean_trained, tmp_path):
    pipeline = write_pipeline(tmp_path, study, TRAINED, cluster=SMALL)
    jobs = submitted(slurm("wqscale", "submit", pipeline, "--array", 2))
    done = ("COMPLETED", "0")
    assert [outcomes(slurm, job) for job in jobs] == [[done], [done, done], [done]], logs(tmp_path)
    assert logs(tmp_path).count("Training chl_a") == 1
    *shares, last = map(int, re.findall(r"Made (\d+) maps", logs(tmp_path)))
    assert (len(shares), sum(shares), last) == (2, 24, 0) and all(shares)
    assert results(tmp_path / "out") == clean_trained
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize("script", ["submit", "deploy/slurm.sh"])
def test_every_task_of_an_allocation_is_a_worker(script, slurm, study, clean, tmp_path, request):
    pipeline = write_pipeline(tmp_path, study, cluster=SMALL | {"workers": 2})
    by_hand = (
        "sbatch",
        "--ntasks=2",
        "--cpus-per-task=1",
        "--output=job.log",
        request.config.rootpath / script,
    )
    (job,) = submitted(slurm(*(("wqscale", "submit") if script == "submit" else by_hand), pipeline))
    assert outcomes(slurm, job) == [("COMPLETED", "0")], logs(tmp_path)
    assert len(set(re.findall(r"Start Nanny at: 'tls://127.0.0.1:(\d+)", logs(tmp_path)))) == 2
    assert results(tmp_path / "out") == clean
    assert not list(tmp_path.glob(".wqscale-keys-*"))


def test_workers_come_from_the_queue_and_go_back(slurm, study, clean, tmp_path):
    folder = tmp_path / "two words"
    pipeline = write_pipeline(
        folder, study, cluster=SMALL | {"workers": 2, "setup": "echo prepared", "interface": "lo"}
    )
    assert "distributed" not in slurm("wqscale", "map", pipeline).stderr
    assert "prepared" in logs(folder) and re.search(r"Registered to: +tls://127.0.0.1", logs(folder))
    assert results(folder / "out") == clean
    until(lambda: not slurm("squeue", "--noheader").stdout)


LONGER_THAN_A_WALLTIME = """
import os, time, psutil
from wqscale.core.files import as_path
from wqscale.core.runner import Runner
from wqscale.pipeline.clusters import ClusterSettings, cluster_when_needed

def where():
    time.sleep(0.5)
    assert {c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    return os.environ["SLURM_JOB_ID"]

settings = ClusterSettings.parse({"kind": "slurm", "cores": 2, "walltime": "1min"})
with cluster_when_needed(settings, as_path("out")), Runner() as runner:
    seen = []
    calls = iter(lambda: (None, where, ()) if len(set(seen)) < 2 else None, None)
    seen += (job for _, job in runner.results(calls))
    print(seen[0], os.popen(f"squeue --noheader --format=%T --jobs={seen[0]}").read())
"""


def test_a_job_of_workers_is_replaced_before_its_walltime(slurm):
    _, state = slurm("python", "-c", LONGER_THAN_A_WALLTIME).stdout.split()
    assert state == "RUNNING"


def test_workers_that_never_arrive_and_a_job_that_is_refused(slurm, study, tmp_path):
    held = write_pipeline(tmp_path, study, cluster=SMALL | {"directives": "--hold", "wait": "2s"})
    result = slurm("wqscale", "map", held, check=False)
    assert result.returncode == 1
    assert "no workers for 2 s; if their jobs are still queued, raise `wait`" in result.stderr
    assert not slurm("squeue", "--noheader").stdout
    refused = write_pipeline(tmp_path, study, cluster=SMALL | {"queue": "nowhere"})
    for command in ("map", "submit"):
        result = slurm("wqscale", command, refused, check=False)
        assert result.returncode == 1
        assert "sbatch refused" in result.stderr and "invalid partition" in result.stderr
        assert "Traceback" not in result.stderr
