"""Running calls as Dask futures on the current client, or on local threads when there is none."""

import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from wqscale.core.errors import WqscaleError

if TYPE_CHECKING:
    from distributed import Client

TASKS_PER_THREAD = 4
"""Enough in flight to hide the scheduler's latency; few enough that its load is independent of the job."""

WORKER_PATIENCE = 1800
"""Seconds that a cluster may have no worker at all before its tasks are given up."""

Call = tuple[Any, Callable[..., Any], tuple[Any, ...]]
"""A tag that comes back with the result, a function, and its arguments."""

_connect: ContextVar[Callable[[], "Client | None"] | None] = ContextVar("connect", default=None)
_thread = threading.local()


@contextmanager
def cluster_on_demand(connect: Callable[[], "Client | None"]) -> Iterator[None]:
    """Let runners call `connect` when they first have work, so that an idle run starts no cluster."""
    token = _connect.set(connect)
    try:
        yield
    finally:
        _connect.reset(token)


def current_client() -> "Client | None":
    if connect := _connect.get():
        return connect()
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].Client.current()
    except ValueError:
        return None


class Runner:
    """A bounded window of tasks. Use it in a `with` block, whose end cancels what is left.

    Tasks never submit tasks: inside one, a runner simply makes its calls in turn.
    """

    def __init__(self, most_tasks: int | None = None) -> None:
        self._most_tasks = most_tasks or sys.maxsize
        self._waiting: deque[Call] = deque()
        self._running: dict[Any, Any] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._cleanup = ExitStack()
        self._nested = _inside_task()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._running and self._client:
            self._client.cancel(list(self._running))
        self._cleanup.close()

    def share(self, value: Any) -> Any:
        """Send a large argument to the cluster once. Pass the result to tasks, as a whole argument."""
        if self._client is None:
            return value
        # Unlike scattered data, a task's result is made again when its worker dies.
        return self._client.submit(_Held(value), key=f"shared-{uuid4().hex}")

    def submit(self, tag: Any, function: Callable[..., Any], *arguments: Any) -> None:
        """Queue a call. This may be done while `results` is being read."""
        self._waiting.append((tag, function, arguments))

    def results(self, calls: Iterable[Call] = (), *, keep_going: bool = False) -> Iterator[tuple[Any, Any]]:
        """Yield `(tag, result)` in order of completion, for what is queued and then for `calls`.

        `calls` is consumed only as fast as tasks finish. A task's exception is raised here or, with
        `keep_going`, yielded as its result.
        """
        remaining = iter(calls)
        while True:
            while not self._running or len(self._running) < self._window:
                call = self._waiting.popleft() if self._waiting else next(remaining, None)
                if call is None:
                    break
                self._start(*call)
            if not self._running:
                return
            future = self._next_finished()
            tag = self._running.pop(future)
            try:
                result = future.result()
            except Exception as error:
                if not keep_going:
                    raise
                result = error
            yield tag, result

    @property
    def threads(self) -> int:
        """How many tasks can run at once, just now."""
        if self._client:
            return max(1, self._cluster_threads)
        return 1 if self._nested else _cpu_count()

    @property
    def _window(self) -> int:
        return min(self._most_tasks, TASKS_PER_THREAD * self.threads)

    @cached_property
    def _cluster_threads(self) -> int:
        assert self._client
        return sum(self._client.nthreads().values())

    @cached_property
    def _client(self) -> "Client | None":
        return None if self._nested else current_client()

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        from threadpoolctl import threadpool_limits

        self._cleanup.enter_context(threadpool_limits(1))
        pool = ThreadPoolExecutor(self.threads, "wqscale", initializer=_mark_task_thread)
        self._cleanup.callback(pool.shutdown, cancel_futures=True)
        return pool

    def _start(self, tag: Any, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        future: Any
        if self._nested:
            future = Future()
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)
        elif self._client:
            # A random key: hashing the arguments is slow, and nothing of them belongs in a task's name.
            name = getattr(function, "__name__", "task").strip("_")
            future = self._client.submit(function, *arguments, key=f"{name}-{uuid4().hex}")
        else:
            future = self._pool.submit(function, *arguments)
        self._running[future] = tag
        future.add_done_callback(self._finished.put)

    def _next_finished(self) -> Any:
        deserted = 0
        while True:
            try:
                return self._finished.get(timeout=1)
            except queue.Empty:
                if not self._client:
                    continue
            self.__dict__.pop("_cluster_threads", None)  # an adaptive cluster grows and shrinks
            deserted = 0 if self._cluster_threads else deserted + 1
            if deserted > WORKER_PATIENCE:
                raise WqscaleError(
                    f"the cluster has had no workers for {WORKER_PATIENCE} s; check the queue and the "
                    "workers' logs, then run again: finished work is kept"
                )


class _Held:
    """Hides a value from Dask, which would otherwise search its containers for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _cpu_count() -> int:
    from dask.system import CPU_COUNT  # respects cgroups and affinity

    return int(CPU_COUNT)


def _mark_task_thread() -> None:
    _thread.runs_tasks = True


def _inside_task() -> bool:
    worker = sys.modules.get("distributed.worker")
    return hasattr(_thread, "runs_tasks") or hasattr(getattr(worker, "thread_state", None), "execution_state")
