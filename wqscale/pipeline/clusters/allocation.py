"""Workers on every task of the Slurm allocation that this run is in."""

import os
import subprocess
import sys
from contextlib import ExitStack

from distributed import Client, LocalCluster
from upath import UPath

from wqscale.core.errors import InputError
from wqscale.core.progress import log
from wqscale.core.resources import granted, slurm_memory
from wqscale.core.workers import Workers
from wqscale.pipeline.clusters import environment, private, queues
from wqscale.pipeline.clusters.settings import ClusterSettings

START_SECONDS = 300
"""The nodes are ours already, so workers that take longer than this are not coming."""
END_SECONDS = 5


def start(settings: ClusterSettings, output: UPath, stack: ExitStack) -> Workers:
    if not granted("SLURM_JOB_ID"):
        raise InputError("`allocation` runs only inside a Slurm job; use `wqscale submit`, or sbatch")
    if granted("SLURM_STEP_NUM_TASKS") > 1:
        raise InputError("start wqscale once, without srun: it starts a worker on each task by itself")
    options = private.remote_worker_options(settings, stack)
    steps = stack.enter_context(ExitStack())  # ends after the scheduler, which sends the workers home
    cluster = LocalCluster(
        n_workers=0,
        protocol=private.protocol(settings),
        scheduler_kwargs=private.scheduler_options(settings, stack),
        silence_logs=False,
        **private.reachable(settings),
    )
    client = stack.enter_context(Client(stack.enter_context(cluster)))

    tasks = granted("SLURM_NTASKS") or granted("SLURM_JOB_NUM_NODES")
    here = granted("SLURM_CPUS_ON_NODE")
    cores = granted("SLURM_CPUS_PER_TASK") or (1 if granted("SLURM_NTASKS") else here)
    options += [f"--nworkers={cores}", "--nthreads=1", f"--memory-limit={slurm_memory() // here}"]
    options += [f"--interface={settings.interface}"] if settings.interface else []
    # A lost node must not end the others, and the driver's own step shares its CPUs.
    srun = ["srun", f"--ntasks={tasks}", f"--cpus-per-task={cores}", "--overlap", "--no-kill", "--wait=0"]
    worker = [
        sys.executable,
        "-m",
        "distributed.cli.dask_worker",
        cluster.scheduler_address,
        "--death-timeout=60",
    ]
    logs = queues.jobs_folder(output) / "workers" / f"allocation-{granted('SLURM_JOB_ID')}.log"
    logs.parent.mkdir(parents=True, exist_ok=True)
    with logs.open("ab") as file:
        step = subprocess.Popen(
            [*srun, "--kill-on-bad-exit=0", *worker, *options],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=os.environ | environment.REMOTE_VARIABLES,
        )
    steps.callback(_end, step)
    log.info("Starting %d workers on the %d tasks of this allocation", tasks * cores, tasks)
    advice = f"read {logs}, and if they cannot reach {cluster.scheduler_address}, set `interface`"
    return Workers(client, min(settings.wait, START_SECONDS), advice)


def _end(step: "subprocess.Popen[bytes]") -> None:
    try:
        step.wait(END_SECONDS)
    except subprocess.TimeoutExpired:
        step.terminate()
        step.wait()
