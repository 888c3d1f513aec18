import os
import ssl
import subprocess
import sys
from contextlib import ExitStack, chdir

import pytest
from distributed import Client, LocalCluster, Security
from threadpoolctl import threadpool_info

import wqscale
from tests.clusters.support import TRAINED, results, write_pipeline
from wqscale.core import resources
from wqscale.core.errors import InputError, WqscaleError
from wqscale.core.files import as_path
from wqscale.core.runner import Runner
from wqscale.core.workers import current_workers
from wqscale.pipeline.clusters import ClusterSettings, admission, cluster_when_needed, local
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.locking import locked
from wqscale.pipeline.run import run_pipeline, run_share

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (" Slurm", {"kind": "slurm"}),
        ("tcp://head:8786", {"kind": "scheduler", "address": "tcp://head:8786"}),
        ({"Scheduler-File": "a.json"}, {"kind": "scheduler", "scheduler_file": "a.json"}),
        ("{Kind: PBS, walltime: 1-02:30:00}", {"kind": "pbs", "walltime": 95400}),
        ({"memory": "16 GB", "wait": "2 hours"}, {"memory": 16e9, "wait": 7200}),
        ({"setup": "module load gdal\nulimit -c 0\n"}, {"setup": ["module load gdal", "ulimit -c 0"]}),
    ],
)
def test_settings(given, expected):
    assert ClusterSettings.model_validate(given).model_dump(exclude_unset=True) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kind": "slrum"}, "did you mean 'slurm'"),
        ({"wall_time": "1h"}, "did you mean 'walltime'"),
        ({"walltime": 30}, "write it as 90min"),
        ({"memory": 16}, "with its unit"),
        ({"kind": "scheduler"}, "an `address` or a `scheduler_file`"),
        ({"kind": "slurm", "address": "tcp://head:8786"}, "and no other"),
        ({"queue": "long\n#SBATCH --exclusive"}, "is not a name"),
        ({"directives": ["--hold\nrm x"]}, "one line of options"),
    ],
)
def test_mistakes_in_settings(given, message):
    with pytest.raises(InputError, match=message):
        ClusterSettings.parse(given)


def test_a_local_cluster_keeps_to_what_the_job_was_given(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 128)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1500")
    assert local.size(ClusterSettings()) == (3, 1200 << 20)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    assert local.size(ClusterSettings()) == (1, 800 << 20)


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_the_limit_of_a_parent_cgroup_counts(membership, file, tmp_path):
    contents = {
        "proc/self/cgroup": membership,
        f"sys/fs/cgroup/{file}": "4096\n",
        "sys/fs/cgroup/memory.max": "max",
    }
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert resources.cgroup_limits(tmp_path) == [4096]


def one_result(function):
    with Runner() as runner:
        return next(runner.results([(None, function, ())], keep_going=True))[1]


def test_a_local_cluster_is_private_and_single_threaded(tmp_path, monkeypatch):
    def threads():
        import numba
        import sklearn.svm  # noqa: F401

        return {numba.config.NUMBA_NUM_THREADS, *(pool["num_threads"] for pool in threadpool_info())}

    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    with cluster_when_needed(ClusterSettings(workers=1), as_path(tmp_path)):
        assert one_result(threads) == {1}
        address = current_workers().client.scheduler.address
        assert address.startswith("tls://127.0.0.1:")
        with pytest.raises(OSError) as refusal:
            Client(address, security=Security.temporary(), timeout=2, set_as_default=False)
        assert "certificate" in str(refusal.value).lower() or isinstance(
            refusal.value.__cause__, ssl.SSLError
        )
        assert "for lack of memory" in str(one_result(lambda: os._exit(1)))


def test_tasks_get_one_thread_whatever_their_worker_allows(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info()}

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with LocalCluster(n_workers=1, threads_per_worker=1, **ON_LOOPBACK) as cluster, Client(cluster) as client:
        if client.submit(threads).result() == {1}:
            pytest.skip("needs two cores, and OpenBLAS")
        assert one_result(threads) == {1}


def joined(tmp_path, **settings):
    return cluster_when_needed(ClusterSettings.parse(settings), as_path(tmp_path / "out"))


def test_a_scheduler_file_is_joined(client, study, clean, tmp_path):
    client.write_scheduler_file(tmp_path / "scheduler.json")
    run_pipeline(read_pipeline(write_pipeline(tmp_path, study, cluster="scheduler.json")), "map")
    assert results(tmp_path / "out") == clean


def test_workers_with_another_wqscale_are_refused(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(wqscale, "__version__", "99")
    admission.build.cache_clear()
    with (
        joined(tmp_path, address=cluster.scheduler_address),
        pytest.raises(WqscaleError, match=r"wqscale 99 .* runs 0\."),
    ):
        one_result(int)
    admission.build.cache_clear()


def test_workers_that_see_another_folder_are_refused(cluster, tmp_path):
    if not os.path.exists("/proc/self/cwd"):
        pytest.skip("needs a path that means something else in each process")
    settings = ClusterSettings(address=cluster.scheduler_address)
    with (
        chdir(tmp_path),
        cluster_when_needed(settings, as_path("/proc/self/cwd/out")),
        pytest.raises(WqscaleError, match="does not see the files"),
    ):
        one_result(int)


def test_a_cluster_that_has_no_workers_or_goes_away(tmp_path):
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, processes=False, **ON_LOOPBACK))
        address = cluster.scheduler_address
        with (
            joined(tmp_path, address=address, wait="1s"),
            pytest.raises(WqscaleError, match="no workers for 1 s; start"),
        ):
            one_result(int)
        cluster.scale(1)
        with (
            joined(tmp_path, address=address, wait="3s"),
            Runner() as runner,
            pytest.raises(WqscaleError, match="scheduler has stopped"),
        ):
            for _ in runner.results(iter(lambda: (None, int, ()), None), keep_going=True):
                stack.close()
    with (
        joined(tmp_path, address=address, wait="1s"),
        pytest.raises(WqscaleError, match="no Dask scheduler answers"),
    ):
        one_result(int)


def test_a_second_run_declines_and_shares_exclude_only_other_runs(study, tmp_path):
    file, output = (
        read_pipeline(write_pipeline(tmp_path, study), cluster="threads"),
        as_path(tmp_path / "out"),
    )
    with locked(output), pytest.raises(WqscaleError, match="another run is working"):
        run_pipeline(file)
    with locked(output, share=(0, 2)):
        with pytest.raises(WqscaleError, match="another run is working"):
            run_pipeline(file)
        assert not (output / "maps").exists()
        run_share(file, (1, 2))
    assert list(output.glob("maps/**/*.tif"))


def test_a_share_never_trains(study, tmp_path):
    with pytest.raises(WqscaleError, match="no model yet"):
        run_share(read_pipeline(write_pipeline(tmp_path, study, TRAINED), cluster="threads"), (0, 2))


def test_ctrl_c_inside_a_destructor_is_not_lost():
    script = """
import signal, time
from wqscale.pipeline.stopping import Stopped, stop_on_signals
class Future:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
stop_on_signals()
try:
    Future()
    for _ in range(600):
        time.sleep(0.1)
except Stopped as cause:
    print(cause)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("Ctrl-C\n", "")
