"""`wqscale submit`: a pipeline as batch jobs that stop before their walltime and requeue themselves."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from datetime import datetime
from typing import Any, NamedTuple

from wqscale.core.errors import InputError, WqscaleError
from wqscale.core.files import as_path, writing
from wqscale.pipeline.clusters import queues
from wqscale.pipeline.clusters.settings import QUEUES, ClusterSettings
from wqscale.pipeline.file import PipelineFile

MOST_STOPS = 50
"""A job that has reached its walltime this often is not getting anywhere."""

SCRIPT = """\
#!/bin/bash
{header}

{setup}
stops={stops}
stop() {{
    kill -TERM "$run"
    wait "$run" && exit
    date >>"$stops"
    if (($(wc -l <"$stops") > {most_stops})); then
        echo "Stopped {most_stops} times; ask for a longer walltime, and submit again." >&2
    else
        {requeue}
    fi
    exit 1
}}

# SIGUSR1 warns of the walltime. Finished work is kept, and the requeued job does the rest.
trap stop USR1
{command} &
run=$!
{timer}wait "$run"
"""
TIMER = """\
(sleep {seconds} && kill -USR1 $$) &>/dev/null &
timer=$!
trap 'pkill -P "$timer"' EXIT
"""


class Job(NamedTuple):
    name: str
    script: str


class Submission:
    """One job; or with `shares`, a job that trains, an array that maps, and a job that reports."""

    def __init__(self, file: PipelineFile, shares: int | None = None) -> None:
        self.file, self.settings, self.shares = file, file.settings.cluster, shares
        if shares and not file.settings.imagery:
            raise InputError("`--array` shares out the maps, and this pipeline has no `imagery` to map")
        self.kind = self.settings.kind if self.settings.kind in QUEUES else _system_here()
        self.queue = queues.SYSTEMS[self.kind]
        self.folder = queues.jobs_folder(as_path(file.settings.output)) / f"{datetime.now():%Y%m%d-%H%M%S-%f}"

    def jobs(self) -> list[Job]:
        """In order: each waits for the one before, however that ends, so one bad scene holds up nothing."""
        return [self._job(name) for name in (("train", "map", "report") if self.shares else ("run",))]

    def submit(self) -> dict[str, str]:
        """Returns the jobs' ids, by name."""
        queues.installed(self.kind)
        ids: dict[str, str] = {}
        after: list[str] = []
        for job in self.jobs():
            path = self.folder / f"{job.name}.sh"
            with writing(path):
                self.folder.mkdir(parents=True, exist_ok=True)
                path.write_text(job.script, "utf-8")
            # Every system takes a script on its standard input.
            answer = subprocess.run(
                [*queues.submit_command(self.kind, self.folder), *after],
                input=job.script,
                cwd=self.folder,
                capture_output=True,
                text=True,
            )
            # PBS answers with the id alone, which holds its server's name; the others with a sentence.
            found = re.findall(r"^\d\S*$" if self.kind == "pbs" else r"[Jj]ob\D*(\d+)", answer.stdout, re.M)
            if answer.returncode or not found:
                queued = f"; job {' and '.join(ids.values())} is queued already" if ids else ""
                reason = (answer.stderr or answer.stdout).strip()
                raise WqscaleError(f"{self.queue.submit} refused {path}{queued}: {reason}")
            ids[job.name] = found[-1]
            after = self.queue.after.format(found[-1]).split()
        return ids

    def _job(self, name: str) -> Job:
        settings, queue, is_array = self.settings, self.queue, name == "map"
        command = [sys.executable, "-m", "wqscale", name, os.path.abspath(self.file.path), "--wait"]
        command += ["--output", self.file.settings.output, "--cluster", self._cluster(name)]
        stops = shlex.quote(str(self.folder / f"{name}.stops"))
        timer = TIMER.format(seconds=round(settings.walltime) - settings.margin)
        script = SCRIPT.format(
            header=self._header(name),
            setup="\n".join([*settings.setup, f"mkdir -p {shlex.quote(str(self.folder))}"]),
            stops=stops + f'"-${queue.number}"' * is_array,
            most_stops=MOST_STOPS,
            requeue=self._requeue(name),
            command=shlex.join(command) + f' --share "${queue.number}/{self.shares}"' * is_array,
            timer="" if queue.warning else timer,
        )
        return Job(name, script)

    def _tasks(self, name: str) -> int:
        """Shares and the report take one node each; more workers than that are an allocation's tasks."""
        return self.settings.jobs if self.kind == "slurm" and name in ("run", "train") else 1

    def _header(self, name: str) -> str:
        settings, queue = self.settings, self.queue
        options = queues.job_options(self.kind, settings, f"wqscale-{name}")
        first = [queue.warning.format(settings.margin)] if queue.warning else []
        first += [queue.array.format(self.shares)] if name == "map" else []
        if (tasks := self._tasks(name)) > 1:
            per_cpu = -(-settings.job_memory // (settings.job_cores << 20))
            first += [f"--ntasks={tasks}", f"--mem-per-cpu={per_cpu}M"]
            options["job_directives_skip"] = ["#SBATCH -n 1", "#SBATCH --mem="]
        options["job_extra_directives"][:0] = first
        job = queues.cluster_class(self.kind).job_cls(name=name, **options)
        return str(job.job_header)

    def _cluster(self, name: str) -> str:
        """What the job runs on, as `--cluster` takes it."""
        settings = self.settings
        if settings.kind in ("threads", "scheduler"):
            return _spelled(settings, settings.kind, "address", "scheduler_file", "wait")
        if self._tasks(name) > 1 or settings.kind == "allocation":
            return _spelled(settings, "allocation", "interface", "tls", "dashboard")
        if settings.jobs > 1 and name in ("run", "train"):
            return _spelled(settings, self.kind, *ClusterSettings.model_fields)
        fits = settings.workers and settings.workers <= settings.job_cores
        return _spelled(settings, "local", "tls", "dashboard", "memory", *["workers"] * bool(fits))

    def _requeue(self, name: str) -> str:
        if self.queue.requeue:
            return self.queue.requeue
        if name in ("run", "report"):
            return f"cd {shlex.quote(str(self.folder))} && {self.queue.submit} {name}.sh"
        return 'echo "The job that reports will do the rest." >&2'


def _system_here() -> str:
    """SGE and PBS share `qsub`. A dry run on a laptop shows Slurm's script."""
    programs = {"slurm": "sbatch", "lsf": "bsub", "sge": "qconf", "pbs": "qsub"}
    return next((kind for kind, program in programs.items() if shutil.which(program)), "slurm")


def _spelled(settings: ClusterSettings, kind: str, *keys: str) -> str:
    given: dict[str, Any] = settings.model_dump(include=set(keys) - {"kind"}, exclude_unset=True)
    given |= {key: f"{given[key]:.0f}s" for key in ("wait", "walltime") if key in given}
    return json.dumps({"kind": kind, **given}, ensure_ascii=False) if given else kind
