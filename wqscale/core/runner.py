"""Running calls as Dask futures on the current client, or on local threads when there is none."""

import math
import pickle
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self
from uuid import uuid4

from wqscale.core.errors import WqscaleError
from wqscale.core.resources import cpu_count, keep_freed_memory, lasting_threads, one_thread
from wqscale.core.workers import Workers, current_workers, scheduler_lost

TASKS_PER_THREAD = 4
"""Enough in flight to hide the scheduler's latency; few enough that its load is independent of the job."""
MOST_WAITING_THREADS = 32
"""In one process. More would only queue for the interpreter."""

Call = tuple[Any, Callable[..., Any], tuple[Any, ...]]
"""A tag that comes back with the result, a function, and its arguments."""

_Bare = tuple[Callable[..., Any], Sequence[Any]]

_thread = threading.local()


class _Shared(NamedTuple):
    """Stands for an argument that the workers already hold."""

    place: int


class _Failed(NamedTuple):
    """One call's exception, which the others of its task outlive."""

    error: BaseException


class Runner:
    """A bounded window of tasks. Use it in a `with` block, whose end cancels what is left.

    Tasks never submit tasks: inside one, a runner simply makes its calls in turn.
    """

    def __init__(self, most_tasks: int | None = None, *, overlap: int = 1) -> None:
        """`overlap` calls share a CPU, as suits those that mostly wait for a server."""
        self._overlap = overlap
        self._most_tasks = most_tasks or sys.maxsize
        self._waiting: deque[Call] = deque()
        self._running: dict[Any, list[Call]] = {}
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
        remaining = self._bundled(iter(calls))
        while True:
            while not self._running or len(self._running) < self._window:
                if not (task := [self._waiting.popleft()] if self._waiting else next(remaining, None)):
                    break
                self._start(task)
            if not self._running:
                return
            try:
                future = self._finished.get(timeout=1)
            except queue.Empty:
                continue
            task = self._running.pop(future)
            try:
                outcomes = future.result()
            except Exception as error:
                if future.cancelled():
                    raise scheduler_lost() from None
                if len(task) > 1:  # one call may have killed the worker, or all of them together
                    self._waiting += task
                    continue
                outcomes = [_Failed(_explained(error))]
            for (tag, _, _), outcome in zip(task, outcomes, strict=True):
                if isinstance(outcome, _Failed) and not keep_going:
                    raise outcome.error from outcome.error.__cause__
                yield tag, outcome.error if isinstance(outcome, _Failed) else outcome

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
        return 1 if self._nested else max(cpu_count(), min(cpu_count() * self._overlap, MOST_WAITING_THREADS))

    @cached_property
    def _workers(self) -> Workers | None:
        return None if self._nested else current_workers()

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        self._cleanup.enter_context(one_thread())  # BLAS has one setting for all threads
        keep_freed_memory()
        self._cleanup.callback(lambda: wait([future for future in self._running if not future.cancel()]))
        return _task_threads(self.threads)

    def _bundled(self, calls: Iterator[Call]) -> Iterator[list[Call]]:
        """A worker's threads are not ours to choose, so there the calls that overlap travel as one task."""
        for first in calls:
            if self._overlap == 1 or not self._workers:
                yield [first]
                continue
            # Dealt out to every thread, or a short job would leave most of a cluster idle.
            threads = self.threads
            batch = [first, *islice(calls, self._overlap * threads - 1)]
            size = math.ceil(len(batch) / threads)
            yield from (batch[start : start + size] for start in range(0, len(batch), size))

    def _start(self, task: list[Call]) -> None:
        future: Any
        calls: list[_Bare] = [call[1:] for call in task]
        if self._nested:
            future = Future()
            try:
                future.set_result([function(*arguments) for function, arguments in calls])
            except Exception as error:
                future.set_exception(error)
        elif self._workers:
            future = _submit(self._workers, calls)
        else:
            future = self._pool.submit(_call, calls)
        self._running[future] = task
        future.add_done_callback(self._finished.put)


def _submit(workers: Workers, calls: list[_Bare]) -> Any:
    """As bytes, which Dask neither searches for tasks nor unpickles in the scheduler."""
    from distributed import Future

    shared = list(
        {argument: None for _, given in calls for argument in given if isinstance(argument, Future)}
    )
    own = [
        (function, [_Shared(shared.index(one)) if isinstance(one, Future) else one for one in arguments])
        for function, arguments in calls
    ]
    # A random key: hashing the arguments is slow, and nothing of them belongs in a task's name.
    key = f"{getattr(calls[0][0], '__name__', 'task').strip('_')}-{uuid4().hex}"
    return workers.client.submit(_call_pickled, _pickled(own), *shared, key=key)


def _pickled(value: Any) -> bytes:
    from distributed.protocol.pickle import dumps  # also takes what was defined in a notebook

    return bytes(dumps(value))


def _call_pickled(calls: bytes, *shared: Any) -> list[Any]:
    return _call(
        [
            (function, [shared[one.place] if isinstance(one, _Shared) else one for one in arguments])
            for function, arguments in pickle.loads(calls)
        ]
    )


def _call(calls: list[_Bare]) -> list[Any]:
    with one_thread():
        if len(calls) == 1:
            return [function(*arguments) for function, arguments in calls]
        started = [
            _task_threads(MOST_WAITING_THREADS).submit(function, *arguments) for function, arguments in calls
        ]
        return [_Failed(error) if (error := one.exception()) else one.result() for one in started]


def _explained(error: Exception) -> Exception:
    if isinstance(error, getattr(sys.modules.get("distributed"), "KilledWorker", ())):
        return WqscaleError(
            "every worker that tried this task died, most likely for lack of memory; "
            "give the cluster more `memory` or fewer workers"
        )
    return error


def _task_threads(count: int) -> ThreadPoolExecutor:
    return lasting_threads(count, "wqscale", _mark_task_thread)


def _mark_task_thread() -> None:
    _thread.runs_tasks = True


def _inside_task() -> bool:
    worker = sys.modules.get("distributed.worker")
    return hasattr(_thread, "runs_tasks") or hasattr(getattr(worker, "thread_state", None), "execution_state")
