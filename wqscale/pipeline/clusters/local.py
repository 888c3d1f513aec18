"""A cluster on this machine, within the CPUs and memory that the job was given."""

import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from wqscale.core.progress import log
from wqscale.core.resources import cpu_count, memory_limit
from wqscale.core.workers import Workers
from wqscale.pipeline.clusters import environment
from wqscale.pipeline.clusters.settings import ClusterSettings

if TYPE_CHECKING:
    from distributed import LocalCluster

LEAST_WORKER_MEMORY = 1_200_000_000
"""A task on a tile of a large water body peaks at about 0.8 GB."""
DRIVER_MEMORY = 1_000_000_000
_PRELOADED = ["distributed.nanny", "wqscale.cli", "wqscale.maps.task", "wqscale.samples.windows", __name__]
_LONGEST_TEMPORARY_FOLDER = 70
"""A socket's path has about a hundred bytes in all."""


@cache
def warm_up() -> str:
    """Begin, in the background, the imports that all workers will share. Returns how they are to start."""
    if sys.platform != "linux" or len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TEMPORARY_FOLDER:
        return "spawn"
    from multiprocessing import forkserver, resource_tracker

    forkserver.set_forkserver_preload(_PRELOADED)
    resource_tracker.ensure_running()
    # Ctrl-C reaches the whole process group, and is the driver's to handle. Children inherit the mask.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with _worker_variables():
            forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return "forkserver"


@contextmanager
def _worker_variables() -> Iterator[None]:
    """Libraries read them on import, so a new process must inherit them."""
    # A task's error is the driver's to report, so workers log nothing.
    variables = environment.VARIABLES | {"DASK_LOGGING__DISTRIBUTED": "critical"}
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def size(settings: ClusterSettings) -> tuple[int, int]:
    """How many workers, and the bytes that each may take."""
    memory = min(filter(None, [settings.memory, memory_limit()]))
    memory -= min(DRIVER_MEMORY, memory // 5)
    workers = settings.workers or max(1, min(cpu_count(), memory // LEAST_WORKER_MEMORY))
    return workers, memory // workers


def start(settings: ClusterSettings, stack: ExitStack) -> Workers:
    method = warm_up()
    import dask
    from distributed import Client, LocalCluster

    from wqscale.pipeline.clusters import private

    count, memory = size(settings)
    scheduler = private.scheduler_options(settings, stack)
    stack.enter_context(dask.config.set({"distributed.worker.multiprocessing-method": method}))
    stack.enter_context(_worker_variables())
    cluster = LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        memory_limit=memory,
        host=private.LOOPBACK,
        protocol=private.protocol(settings),
        security=settings.tls or None,
        scheduler_kwargs=scheduler,
        silence_logs=False,
        preload=[__name__],
        local_directory=stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)),
    )
    stack.enter_context(cluster)
    stack.callback(_kill_workers, cluster)
    client = stack.enter_context(Client(cluster))
    cluster.scale(count)
    cluster.sync(cluster.__aenter__)
    log.info("Started %d local worker%s with %.1f GB each", count, "s" * (count > 1), memory / 1e9)
    return Workers(client, min(settings.wait, 120), "they may lack the `memory` to start")


def dask_setup(worker: Any) -> None:
    """Runs in each worker as it starts. One that was spawned has not inherited the mask of signals."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _kill_workers(cluster: "LocalCluster") -> None:
    """Quicker than asking them, which waits for their tasks; and every file is whole or absent anyway."""
    from distributed import Status

    for nanny in list(cluster.workers.values()):
        if nanny.status == Status.running and nanny.pid:
            nanny.close_gracefully()  # or it would start another
            with suppress(ProcessLookupError):
                os.kill(nanny.pid, signal.SIGTERM)
