"""Keeping a cluster to ourselves: on a shared machine, whoever can reach a scheduler can run code as us."""

import logging
import socket
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Security
from distributed.utils import silence_logging_cmgr

from wqscale.core.errors import require
from wqscale.core.progress import log
from wqscale.pipeline.clusters import environment
from wqscale.pipeline.clusters.settings import ClusterSettings

LOOPBACK = "127.0.0.1"


def scheduler_options(settings: ClusterSettings, stack: ExitStack) -> dict[str, Any]:
    """Also configures Dask, and silences it, for as long as `stack` lasts: what matters is raised."""
    stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
    config = dict(environment.CONFIG)
    if settings.dashboard:
        require("bokeh", "dashboard")
        log.info("The dashboard is at http://%s:%d", LOOPBACK, settings.dashboard)
    else:
        config["distributed.scheduler.http.routes"] = []
    stack.enter_context(dask.config.set(config))
    # Without an address, Dask serves HTTP on every interface even when it has no dashboard.
    return {
        "dashboard": bool(settings.dashboard),
        "dashboard_address": f"{LOOPBACK}:{settings.dashboard or 0}",
    }


def protocol(settings: ClusterSettings) -> str:
    return "tls" if settings.tls else "tcp"


def reachable(settings: ClusterSettings) -> dict[str, str]:
    """Where a scheduler listens for other nodes: on one network, not on all."""
    return {"interface": settings.interface} if settings.interface else {"host": socket.gethostname()}


def remote_worker_options(settings: ClusterSettings, stack: ExitStack) -> list[str]:
    """Options of `dask worker` on another node. Schedulers and clients made within `stack` share its key."""
    options = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    options += [] if settings.interface else [f"--preload-nanny={environment.__name__}"]
    if not settings.tls:
        return options
    # Only its owner can enter this folder, and nodes share their homes.
    folder = Path(stack.enter_context(TemporaryDirectory(prefix=".wqscale-keys-", dir=Path.home())))
    made = Security.temporary()
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    certificate.write_text(made.tls_ca_file)
    key.write_text(made.tls_worker_key)
    pair = {"cert": str(certificate), "key": str(key)}
    config = {f"distributed.comm.tls.{role}": pair for role in ("scheduler", "client")}
    trust = {"distributed.comm.tls.ca-file": str(certificate), "distributed.comm.require-encryption": True}
    stack.enter_context(dask.config.set({**config, **trust}))
    return [*options, f"--tls-ca-file={certificate}", f"--tls-cert={certificate}", f"--tls-key={key}"]
