"""The processors and memory that this job was given, which may be far less than its machine has."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

ONE_THREAD = {
    f"{library}_NUM_THREADS": "1"
    for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR", "GDAL")
} | {"VECLIB_MAXIMUM_THREADS": "1"}
"""The environment of a worker. Tasks are the unit of parallelism; threads inside them would only compete."""

# Slurm, PBS Pro, Torque, SGE and LSF. Not every site also enforces what it grants.
_GRANTED_CPUS = ("SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC")
_MEBIBYTE = 1 << 20


def granted(variable: str) -> int:
    """The number in an environment variable; 0 if there is none."""
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def cpu_count() -> int:
    from dask.system import CPU_COUNT  # respects affinity and CPU quotas

    return int(min(filter(None, [CPU_COUNT, *map(granted, _GRANTED_CPUS)])))


def memory_limit() -> int:
    """In bytes."""
    from distributed.system import MEMORY_LIMIT

    return int(min(filter(None, [MEMORY_LIMIT, slurm_memory(), *cgroup_limits()])))


def slurm_memory() -> int:
    """The bytes that Slurm granted on this node; 0 if it did not say."""
    by_cpu = granted("SLURM_MEM_PER_CPU") * granted("SLURM_CPUS_ON_NODE")
    return (granted("SLURM_MEM_PER_NODE") or by_cpu) * _MEBIBYTE


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The memory limits of this process's cgroup and its parents. Dask looks only at the topmost one."""
    limits = []
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = PurePosixPath(group.lstrip("/"))
            files = (root / "sys/fs/cgroup" / controllers / folder / name for folder in (own, *own.parents))
            limits += [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(limit) for limit in limits if limit.isdecimal()]


@cache
def lasting_threads(count: int, name: str, start: Callable[[], None] | None = None) -> ThreadPoolExecutor:
    """Threads that are kept for next time, with their connections and the memory that they have freed."""
    return ThreadPoolExecutor(count, name, start)


def forget_on_fork(cached: Any) -> None:
    """A forked process has none of its parent's threads, and must not share its connections."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=cached.cache_clear)


forget_on_fork(lasting_threads)


def keep_freed_memory() -> None:
    """Spare tasks most of their page faults.

    glibc hands freed memory back to the system beyond twice the largest block that was ever freed, up to a
    block of 32 MiB. So one of about that size is made, and never touched.
    """
    bytes(31 * _MEBIBYTE)


def one_thread() -> AbstractContextManager[Any]:
    """Hold BLAS and OpenMP to one thread, which also makes results independent of the number of cores."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> "ThreadpoolController":
    """Finding the pools takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
