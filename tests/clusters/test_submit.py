"""The scripts of `wqscale submit`, run by bash with a stand-in for Python."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.clusters.support import until, write_pipeline
from tests.support.servers import wqscale
from wqscale.pipeline import submit
from wqscale.pipeline.clusters import ClusterSettings
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.submit import Submission

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
JOB = {"cores": 8, "memory": "16GiB", "walltime": "90min", "queue": "long", "account": "lakes"}


def scripts(folder, shares=None, **cluster):
    pipeline = write_pipeline(folder, folder, cluster=cluster)
    return {job.name: job.script for job in Submission(read_pipeline(pipeline), shares).jobs()}


def program(path, body):
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (
            "slurm",
            [
                "--cpus-per-task=8",
                "--mem=16G",
                "-t 01:30:00",
                "-p long",
                "-A lakes",
                "--array=1-5",
                "USR1@300",
            ],
        ),
        ("pbs", ["ncpus=8:mem=16GB", "walltime=01:30:00", "-q long", "-A lakes", "-J 1-5", "sleep 5100"]),
        ("sge", ["-pe smp 8", "h_rt=01:30:00", "-q long", "-P lakes", "-t 1-5", "exit 99"]),
        ("lsf", ["-n 8", "-W 01:30", "-q long", '-P "lakes"', "[1-5]", "brequeue"]),
    ],
)
def test_each_queue_gets_its_own_directives(kind, expected, tmp_path):
    written = scripts(tmp_path, 5, kind=kind, **JOB)
    assert list(written) == ["train", "map", "report"]
    assert [part for part in expected if part not in written["map"]] == []
    checker = ["shellcheck", "-"] if shutil.which("shellcheck") else ["bash", "-n"]
    for script in written.values():
        subprocess.run(checker, input=script, text=True, check=True)


def test_a_users_text_stays_text(tmp_path, monkeypatch):
    folder = tmp_path / "a 'b' \"c\" $(touch ran) `touch ran` {d}\n#SBATCH --e"
    monkeypatch.setattr(sys, "executable", program(tmp_path / "my python", 'printf "%s\\0" "$@" >given'))
    script = scripts(folder, 3, kind="slurm", tls=False)["map"]
    subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=os.environ | {"SLURM_ARRAY_TASK_ID": "2"}, check=True
    )
    _, _, command, pipeline, _, _, output, _, cluster, _, share, _ = (
        (tmp_path / "given").read_text().split("\0")
    )
    assert (command, pipeline, output, share) == ("map", f"{folder}/pipeline.yaml", f"{folder}/out", "2/3")
    assert json.loads(cluster) == {"kind": "local", "tls": False}
    assert not list(tmp_path.rglob("ran"))
    assert "--e" not in script.partition("\n\n")[0]


def test_a_job_that_keeps_running_out_of_time_gives_up(tmp_path, monkeypatch):
    monkeypatch.setattr(submit, "MOST_STOPS", 2)
    monkeypatch.setattr(sys, "executable", program(tmp_path / "python", "touch begun; exec sleep 60"))
    program(tmp_path / "scontrol", 'echo "$@" >>requeued')
    script = scripts(tmp_path, 9, kind="slurm")["map"]
    ids = {"SLURM_JOB_ID": "70", "SLURM_ARRAY_JOB_ID": "70", "SLURM_ARRAY_TASK_ID": "9"}
    for _ in range(3):
        environment = ids | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        with subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=environment) as job:
            until((tmp_path / "begun").exists)
            (tmp_path / "begun").unlink()
            job.send_signal(signal.SIGUSR1)
        assert job.returncode == 1
    assert (tmp_path / "requeued").read_text() == "requeue 70_9\n" * 2


@pytest.mark.parametrize(
    ("kind", "name", "answer", "after"),
    [
        ("pbs", "qsub", "41[].head", "-W depend=afterany:41[].head"),
        ("sge", "qsub", 'Your job-array 41.1-2:1 ("wqscale-map") has been submitted', "-hold_jid 41"),
        ("lsf", "bsub", "Job <41> is submitted to queue <q2>.", "-w ended(41)"),
    ],
)
def test_each_job_waits_for_the_one_before(kind, name, answer, after, tmp_path, monkeypatch):
    program(tmp_path / name, f"echo \"$@\" >>'{tmp_path}/asked'; echo '{answer}'")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    Submission(read_pipeline(write_pipeline(tmp_path, tmp_path, cluster=kind)), 2).submit()
    assert (tmp_path / "asked").read_text().splitlines() == ["", after, after]


def test_more_workers_than_one_job_holds(tmp_path):
    script = scripts(tmp_path, kind="slurm", workers=30, interface="ib0", **JOB)["run"]
    assert "--ntasks=4" in script and "--mem-per-cpu=2048M" in script and "--mem=" not in script
    assert '{"kind": "allocation", "interface": "ib0"}' in script
    driver = scripts(tmp_path, kind="pbs", workers=30, **JOB)["run"]
    passed = ClusterSettings.model_validate(driver.partition("--cluster '")[2].partition("'")[0])
    assert passed == ClusterSettings.parse({"kind": "pbs", "workers": 30, **JOB})


def test_a_dry_run_writes_nothing(tmp_path):
    result = wqscale("submit", write_pipeline(tmp_path, tmp_path, cluster="slurm"), "--dry-run")
    assert result.returncode == 0 and result.stdout.startswith("#!/bin/bash\n#SBATCH")
    assert os.listdir(tmp_path) == ["pipeline.yaml"]
