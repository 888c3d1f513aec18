"""Running calls as Dask futures on the current client, or on local threads when there is none."""

import pickle
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Self
from uuid import uuid4

from wqscale.core.errors import WqscaleError
from wqscale.core.resources import cpu_count, one_thread
from wqscale.core.workers import Workers, current_workers, scheduler_lost

TASKS_PER_THREAD = 4
"""Enough in flight to hide the scheduler's latency; few enough that its load is independent of the job."""

Call = tuple[Any, Callable[..., Any], tuple[Any, ...]]
"""A tag that comes back with the result, a function, and its arguments."""

_thread = threading.local()


class Runner:
    """A bounded window of tasks. Use it in a `with` block, whose end cancels what is left.

    Tasks never submit tasks: inside one, a runner simply makes its calls in turn.
    """

    def __init__(self, most_tasks: int | None = None, *, waiting: bool = False) -> None:
        """`waiting` says that the tasks spend much of their time on a server, so that more fit on a CPU."""
        self._threads_per_cpu = 2 if waiting else 1
        self._most_tasks = most_tasks or sys.maxsize
        self._waiting: deque[Call] = deque()
        self._running: dict[Any, Any] = {}
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._cleanup = ExitStack()
        self._nested = _inside_task()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._running and self._workers and self._workers.client.status == "running":
            with suppress(OSError):  # a lost scheduler has cancelled them already
                self._workers.client.cancel(list(self._running))
        self._cleanup.close()

    def share(self, value: Any) -> Any:
        """Send a large argument to the cluster once. Pass the result to tasks, as a whole argument."""
        if self._workers is None:
            return value
        # Unlike scattered data, a task's result is made again when its worker dies.
        return self._workers.client.submit(pickle.loads, _pickled(value), key=f"shared-{uuid4().hex}")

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
            try:
                future = self._finished.get(timeout=1)
            except queue.Empty:
                continue
            tag = self._running.pop(future)
            try:
                result = future.result()
            except Exception as error:
                if future.cancelled():
                    raise scheduler_lost() from None
                result = _explained(error)
                if not keep_going:
                    raise result from result.__cause__
            yield tag, result

    @property
    def threads(self) -> int:
        """How many tasks can run at once: just now, or once an adaptive cluster has grown."""
        if self._workers:
            return max(1, self._workers.threads(), self._workers.expected)
        return self._local_threads

    @property
    def _window(self) -> int:
        return min(self._most_tasks, TASKS_PER_THREAD * self.threads)

    @cached_property
    def _local_threads(self) -> int:
        return 1 if self._nested else cpu_count() * self._threads_per_cpu

    @cached_property
    def _workers(self) -> Workers | None:
        return None if self._nested else current_workers()

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        self._cleanup.enter_context(one_thread())  # BLAS has one setting for all threads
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
        elif self._workers:
            future = _submit(self._workers, function, arguments)
        else:
            future = self._pool.submit(_call, function, arguments)
        self._running[future] = tag
        future.add_done_callback(self._finished.put)


def _submit(workers: Workers, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """As bytes, which Dask neither searches for tasks nor unpickles in the scheduler."""
    from distributed import Future

    places = [place for place, argument in enumerate(arguments) if isinstance(argument, Future)]
    own = [None if place in places else argument for place, argument in enumerate(arguments)]
    # A random key: hashing the arguments is slow, and nothing of them belongs in a task's name.
    key = f"{getattr(function, '__name__', 'task').strip('_')}-{uuid4().hex}"
    shared = (arguments[place] for place in places)
    return workers.client.submit(_call_pickled, _pickled((function, own, places)), *shared, key=key)


def _pickled(value: Any) -> bytes:
    from distributed.protocol.pickle import dumps  # also takes what was defined in a notebook

    return bytes(dumps(value))


def _call_pickled(call: bytes, *shared: Any) -> Any:
    function, arguments, places = pickle.loads(call)
    for place, value in zip(places, shared, strict=True):
        arguments[place] = value
    return _call(function, arguments)


def _call(function: Callable[..., Any], arguments: Iterable[Any]) -> Any:
    with one_thread():
        return function(*arguments)


def _explained(error: Exception) -> Exception:
    if isinstance(error, getattr(sys.modules.get("distributed"), "KilledWorker", ())):
        return WqscaleError(
            "every worker that tried this task died, most likely for lack of memory; "
            "give the cluster more `memory` or fewer workers"
        )
    return error


def _mark_task_thread() -> None:
    _thread.runs_tasks = True


def _inside_task() -> bool:
    worker = sys.modules.get("distributed.worker")
    return hasattr(_thread, "runs_tasks") or hasattr(getattr(worker, "thread_state", None), "execution_state")
