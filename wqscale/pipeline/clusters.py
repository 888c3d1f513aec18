"""The cluster that a pipeline runs on."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, model_validator

from wqscale.core.errors import WqscaleError
from wqscale.core.runner import cluster_on_demand
from wqscale.core.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


class ClusterSettings(Settings):
    """A bare string is a `kind`, or a scheduler's address."""

    kind: Literal["local", "threads", "scheduler"] = "local"
    address: str | None = None
    workers: int | None = Field(None, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return {"kind": "scheduler", "address": given} if ":" in given else {"kind": given.lower()}


@contextmanager
def cluster_when_needed(settings: ClusterSettings) -> Iterator[None]:
    """Within this block, the first task starts or joins the cluster."""
    with ExitStack() as stack, cluster_on_demand(cache(lambda: _connect(settings, stack))):
        yield


def _connect(settings: ClusterSettings, stack: ExitStack) -> "Client | None":
    if settings.kind == "threads":
        return None
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    if settings.address:
        try:
            return stack.enter_context(Client(settings.address, timeout=15))
        except OSError:
            raise WqscaleError(f"no Dask scheduler answers at {settings.address}") from None
    workers = settings.workers or CPU_COUNT
    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    log.info("Started a local cluster of %d workers", workers)
    return stack.enter_context(Client(stack.enter_context(cluster)))
