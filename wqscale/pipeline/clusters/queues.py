"""What differs between batch systems."""

import shlex
import shutil
import signal
import sys
from pathlib import Path
from typing import Any, NamedTuple

from upath import UPath

from wqscale.core.errors import InputError, require
from wqscale.core.files import fingerprint, is_remote
from wqscale.pipeline.clusters.settings import ClusterSettings


class Queue(NamedTuple):
    """`{}` stands for the number of shares, a job's id, or the seconds of warning."""

    name: str
    """As dask-jobqueue spells it."""
    submit: str
    usual: str
    """Options of every job: its log, and the environment that it was submitted from."""
    array: str
    number: str
    """The variable that numbers an array's jobs, from 1."""
    after: str
    requeue: str | None
    """Keeps the job's id, and so the jobs that wait for it. None where users may not requeue."""
    warning: str | None = None
    """Asks for SIGUSR1 before the walltime. Elsewhere the script keeps its own clock."""


# The bare id of an array's last job stands for the whole array.
_SLURM_REQUEUE = (
    'scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"'
)
# fmt: off
SYSTEMS = {
    "slurm": Queue("SLURM", "sbatch", "--output=%x-%j.log --open-mode=append", "--array=1-{}",
                   "SLURM_ARRAY_TASK_ID", "--dependency=afterany:{}", _SLURM_REQUEUE,
                   "--requeue --signal=B:USR1@{}"),
    "pbs": Queue("PBS", "qsub", "-j oe -V", "-r y -J 1-{}",
                 "PBS_ARRAY_INDEX", "-W depend=afterany:{}", None),
    "sge": Queue("SGE", "qsub", "-S /bin/bash -V", "-t 1-{}",
                 "SGE_TASK_ID", "-hold_jid {}", "exit 99"),
    "lsf": Queue("LSF", "bsub", "-o wqscale-%J-%I.log", '-J "wqscale-map[1-{}]"',
                 "LSB_JOBINDEX", "-w ended({})", 'brequeue "${LSB_JOBID}[${LSB_JOBINDEX:-0}]"'),
}
# fmt: on


def installed(kind: str) -> Queue:
    queue = SYSTEMS[kind]
    if not shutil.which(queue.submit):
        raise InputError(
            f"there is no `{queue.submit}` here, so no {queue.name} job can be submitted; "
            "run this on a login node, or run on this machine with `--cluster local`"
        )
    return queue


def submit_command(kind: str, logs: Path) -> list[str]:
    """To be run in `logs`, where every system then puts the job's log. No directive can quote any name."""
    if kind == "slurm" and "%" in str(logs):  # Slurm reads even its working folder as a pattern
        return ["sbatch", f"--output={str(logs).replace('%', '%%')}/%x-%j.log"]
    return [SYSTEMS[kind].submit]


def job_options(kind: str, settings: ClusterSettings, name: str) -> dict[str, Any]:
    """The keywords of dask-jobqueue that describe one job."""
    minutes, seconds = divmod(round(settings.walltime), 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}"
    directives = [SYSTEMS[kind].usual, *settings.directives]
    if kind == "sge" and settings.job_cores > 1 and not any("-pe " in line for line in directives):
        directives.append(f"-pe smp {settings.job_cores}")
    return {
        "job_name": name,
        "cores": settings.job_cores,
        "processes": settings.job_cores,
        "memory": settings.job_memory,
        "walltime": clock if kind == "lsf" else f"{clock}:{seconds:02}",
        "queue": settings.queue,
        "account" if kind in ("slurm", "pbs") else "project": settings.account,
        "python": shlex.quote(sys.executable),
        "job_extra_directives": directives,
    }


def cluster_class(kind: str) -> Any:
    """That of dask-jobqueue, whose import takes over Ctrl-C and makes it exit with status 0."""
    handler = signal.getsignal(signal.SIGINT)
    module = require("dask_jobqueue", "hpc")
    signal.signal(signal.SIGINT, handler)
    return getattr(module, f"{SYSTEMS[kind].name}Cluster")


def jobs_folder(output: UPath) -> Path:
    """Where batch scripts and their logs go, which no queue can put in an object store."""
    if is_remote(output):
        return Path.cwd() / f"wqscale-jobs-{fingerprint(str(output))[:8]}"
    return Path(str(output)) / "jobs"
