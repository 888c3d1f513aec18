"""A Dask client's workers, as they come and go."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wqscale.core.errors import WqscaleError
from wqscale.core.progress import log

if TYPE_CHECKING:
    from distributed import Client

PATIENCE = 1800.0
SECONDS_BETWEEN_COUNTS = 1.0
SECONDS_BEFORE_NOTICE = 15.0


@dataclass
class Workers:
    client: "Client"
    patience: float = PATIENCE
    """Seconds that there may be no worker at all before the work is given up."""
    advice: str = "check that workers were started, and read their logs"
    expected: int = 0
    """The threads to which an adaptive cluster grows when it is offered the work."""
    admit: Callable[[list[str]], None] | None = None
    """Given the addresses of new workers, raises if they are unfit."""
    _threads: dict[str, int] = field(default_factory=dict, init=False)
    _counted: float = field(default=-SECONDS_BETWEEN_COUNTS, init=False)
    _deserted: float = field(default=0.0, init=False)

    def threads(self) -> int:
        """How many tasks can run at once. Call it often: it is also what notices a cluster's end."""
        elapsed = time.monotonic() - self._counted
        if elapsed >= SECONDS_BETWEEN_COUNTS:
            self._count(min(elapsed, 2 * SECONDS_BETWEEN_COUNTS))
        return sum(self._threads.values())

    def wait_for_one(self) -> None:
        while not self.threads():
            time.sleep(0.1)

    def _count(self, elapsed: float) -> None:
        try:
            if self.client.status != "running":
                raise ConnectionError
            present = self.client.nthreads()
        except OSError:
            raise scheduler_lost() from None
        if self.admit and (new := [address for address in present if address not in self._threads]):
            self.admit(new)
        before, self._deserted = self._deserted, 0 if present else self._deserted + elapsed
        self._threads, self._counted = present, time.monotonic()
        if self._deserted > self.patience:
            raise WqscaleError(
                f"the cluster has had no workers for {self.patience:g} s; {self.advice}. "
                "Finished work is kept for the next run"
            )
        if before < SECONDS_BEFORE_NOTICE <= self._deserted:
            log.info("Waiting up to %g s for workers", self.patience)


def scheduler_lost() -> WqscaleError:
    return WqscaleError("the Dask scheduler has stopped, or cancelled the work; run again to finish it")


_connect: ContextVar[Callable[[], Workers | None] | None] = ContextVar("connect", default=None)


@contextmanager
def cluster_on_demand(connect: Callable[[], Workers | None]) -> Iterator[None]:
    """Let runners call `connect` when they first have work, so that an idle run starts no cluster."""
    token = _connect.set(connect)
    try:
        yield
    finally:
        _connect.reset(token)


def current_workers() -> Workers | None:
    if connect := _connect.get():
        return connect()
    if "distributed" not in sys.modules:
        return None
    try:
        return Workers(sys.modules["distributed"].Client.current())
    except ValueError:
        return None
