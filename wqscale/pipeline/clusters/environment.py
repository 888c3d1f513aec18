"""How the workers of a cluster that wqscale starts are set up."""

from typing import Any

from wqscale.core.resources import ONE_THREAD

CONFIG = {
    # Workers hold no results, so they have nothing to spill, and one that paused would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # A worker's pages would not be behind TLS.
    "distributed.worker.http.routes": [],
}
VARIABLES = ONE_THREAD | {
    # With Dask's own threshold, glibc returns every array to the system and faults it in again.
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    # Or each thread that has waited for a server would keep that much to itself.
    "MALLOC_ARENA_MAX": "1",
}
REMOTE_VARIABLES = VARIABLES | {
    f"DASK_{key.replace('.', '__').upper()}": repr(value) for key, value in CONFIG.items()
}
"""For `dask worker` on another node, which does not inherit this process's configuration."""


def dask_setup(nanny: Any) -> None:
    """Runs in a nanny on another node. Its worker, too, is to listen only on the scheduler's network."""
    nanny.worker_kwargs["host"] = nanny.ip
