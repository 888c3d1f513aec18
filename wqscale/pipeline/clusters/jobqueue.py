"""Workers as batch jobs, asked for as the work needs them and replaced before their walltime."""

import math
import shlex
import time
from contextlib import ExitStack
from typing import Any

from distributed import Client, Status
from tornado.ioloop import PeriodicCallback
from upath import UPath

from wqscale.core.errors import WqscaleError
from wqscale.core.progress import log
from wqscale.core.workers import Workers
from wqscale.pipeline.clusters import environment, private, queues
from wqscale.pipeline.clusters.settings import ClusterSettings

SECONDS_BETWEEN_CHECKS = 1
GONE_SECONDS = 15
"""A job without workers for this long has ended; a nanny restarts a worker sooner."""
IDLE_SECONDS = 120
"""A job with nothing to do for this long is given back; the gaps between stages are shorter."""


def start(settings: ClusterSettings, output: UPath, stack: ExitStack) -> Workers:
    queue, logs = queues.installed(settings.kind), queues.jobs_folder(output) / "workers"
    cluster_class = queues.cluster_class(settings.kind)
    logs.mkdir(parents=True, exist_ok=True)

    class Job(cluster_class.job_cls):  # type: ignore[name-defined]
        submit_command = shlex.join(
            ["sh", "-c", 'cd "$0" && exec "$@"', str(logs), *queues.submit_command(settings.kind, logs)]
        )

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # which dask-jobqueue leaves out, and a closing cluster asserts

    lifetime = settings.walltime - settings.margin
    worker = private.remote_worker_options(settings, stack)
    worker += [f"--lifetime={lifetime}s", f"--lifetime-stagger={settings.margin / 5}s"]
    exports = (f"export {name}={shlex.quote(value)}" for name, value in environment.REMOTE_VARIABLES.items())
    cluster = cluster_class(
        **queues.job_options(settings.kind, settings, "wqscale-worker"),
        job_cls=Job,
        job_script_prologue=[*settings.setup, *exports],
        worker_extra_args=list(map(shlex.quote, worker)),
        interface=settings.interface,
        protocol=private.protocol(settings),
        scheduler_options=private.scheduler_options(settings, stack) | private.reachable(settings),
        silence_logs=False,
    )
    stack.enter_context(cluster)
    client = stack.enter_context(Client(cluster))
    staffing = Staffing(cluster, settings.jobs, settings.job_cores, lifetime - settings.margin)
    try:
        cluster.sync(staffing.start)
    except RuntimeError as error:
        raise WqscaleError(f"{queue.submit} refused the workers' job: {_refusal(error)}") from None
    stack.callback(cluster.sync, staffing.stop)
    log.info("Asking %s for up to %d jobs of %d workers", queue.name, settings.jobs, settings.job_cores)
    advice = (
        f"if their jobs are still queued, raise `wait`; else read their logs in {logs}, and if they "
        f"cannot reach {cluster.scheduler_address}, set `interface`"
    )
    return Workers(client, settings.wait, advice, expected=settings.jobs * settings.job_cores)


def _refusal(error: RuntimeError) -> str:
    """The queue's own words, from dask-jobqueue's account of the command."""
    return str(error).rpartition("stderr:")[2].strip()


class Staffing:
    """Keeps as many jobs as the tasks call for. It runs on the scheduler's event loop.

    Dask's own `adapt` counts a job that has ended among those it has, and so does not replace it.
    """

    def __init__(self, cluster: Any, most_jobs: int, workers_per_job: int, replace_after: float) -> None:
        self.cluster, self.most_jobs = cluster, most_jobs
        self.workers_per_job, self.replace_after = workers_per_job, replace_after
        self.arrived: dict[str, float] = {}
        self.seen: dict[str, float] = {}
        self.busy: dict[str, float] = {}
        self._checks = PeriodicCallback(self._check, SECONDS_BETWEEN_CHECKS * 1000)

    async def start(self) -> None:
        await self.adjust()
        self._checks.start()

    async def stop(self) -> None:
        self._checks.stop()

    async def _check(self) -> None:
        try:
            await self.adjust()
        except RuntimeError as error:
            # A queue limits each user's jobs. Those that it took go on, and a place may come free.
            log.warning("The queue refused a job: %s", _refusal(error))
            refused = [name for name, job in self.cluster.workers.items() if job.job_id is None]
            await self.cluster.scale_down(refused)
            self._checks.callback_time = 60_000

    async def adjust(self) -> None:
        cluster, now = self.cluster, time.monotonic()
        for worker in cluster.scheduler.workers.values():
            job = worker.name.rpartition("-")[0] if self.workers_per_job > 1 else worker.name
            self.arrived.setdefault(job, now)
            self.seen[job] = now
            if worker.processing or job not in self.busy:
                self.busy[job] = now
        wanted = min(self.most_jobs, max(1, math.ceil(len(cluster.scheduler.tasks) / self.workers_per_job)))
        gone = [job for job in cluster.worker_spec if now - self.seen.get(job, now) > GONE_SECONDS]
        lasting = [
            job
            for job in cluster.worker_spec
            if job not in gone and now - self.arrived.get(job, now) < self.replace_after
        ]
        idle = [job for job in lasting if now - self.busy.get(job, now) > IDLE_SECONDS]
        if leaving := gone + idle[: max(len(lasting) - wanted, 0)]:
            await cluster.scale_down(leaving)
        if wanted > len(lasting):
            for _ in range(wanted - len(lasting)):
                cluster.worker_spec.update(cluster.new_worker_spec())
            await cluster
