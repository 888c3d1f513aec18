"""Starting or joining whichever cluster the settings name."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from upath import UPath

from wqscale.core.errors import InputError, WqscaleError
from wqscale.core.progress import log
from wqscale.core.words import counted
from wqscale.core.workers import Workers, cluster_on_demand
from wqscale.pipeline.clusters import local
from wqscale.pipeline.clusters.admission import admit
from wqscale.pipeline.clusters.settings import ClusterSettings
from wqscale.pipeline.locating import LocatedError

CONNECT_SECONDS = 15


@contextmanager
def cluster_when_needed(settings: ClusterSettings, output: UPath) -> Iterator[None]:
    """Within this block, the first task starts or joins the cluster, whose workers must reach `output`."""

    @cache
    def connect() -> Workers | None:
        try:
            return _connect(settings, output, stack)
        except InputError as error:  # no fault of the stage that happens to have the first task
            raise LocatedError(f"cluster: {error}") from None

    with ExitStack() as stack, cluster_on_demand(connect):
        yield


def _connect(settings: ClusterSettings, output: UPath, stack: ExitStack) -> Workers | None:
    if settings.kind == "threads":
        return None
    if settings.kind == "local":
        return local.start(settings, stack)
    if settings.kind == "scheduler":
        workers = _join(settings, stack)
    elif settings.kind == "allocation":
        from wqscale.pipeline.clusters import allocation

        workers = allocation.start(settings, output, stack)
    else:
        from wqscale.pipeline.clusters import jobqueue

        workers = jobqueue.start(settings, output, stack)
    workers.admit = partial(admit, workers.client, output)
    workers.wait_for_one()
    return workers


def _join(settings: ClusterSettings, stack: ExitStack) -> Workers:
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    # A scheduler that was started a moment ago may not be there yet.
    seconds = settings.wait if "wait" in settings.model_fields_set else CONNECT_SECONDS
    file, deadline = settings.scheduler_file, time.monotonic() + seconds
    while file and not Path(file).exists():
        if time.monotonic() > deadline:
            raise WqscaleError(
                f"there is no scheduler file {file}; start `dask scheduler --scheduler-file` first"
            )
        time.sleep(0.2)
    stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
    place = settings.address or f"the address in {file}"
    try:
        client = stack.enter_context(Client(settings.address, scheduler_file=file, timeout=seconds))
    except OSError:
        raise WqscaleError(
            f"no Dask scheduler answers at {place}; start it, or use `--cluster local`"
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot connect to {place}: {error}") from None
    address, count = client.scheduler.address, len(client.nthreads())
    advice = f"start some with `dask worker {address}`"
    has = counted(count, "worker") if count else f"no workers yet; {advice}"
    log.info("Joined the scheduler at %s, which has %s", address, has)
    return Workers(client, settings.wait, advice)
