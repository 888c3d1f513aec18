"""Fitting as generators that yield work and are sent its results, so that many fits advance together."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from wqscale.core.progress import progress
from wqscale.core.resources import one_thread
from wqscale.core.runner import Runner
from wqscale.swarm.driver import Problem, solve

T = TypeVar("T")


@dataclass
class Task:
    call: Callable[[], Any]
    on_result: Callable[[Any], None] | None = None
    """Called on the driver as soon as the result is back, while the rest of the step goes on."""


Plan = Generator[list[Problem | Task], list[Any], T]


def together(plans: Iterable[Plan[T]]) -> Plan[list[T]]:
    """One plan whose every step is the next step of all the unfinished `plans`."""
    active = dict(enumerate(plans))
    replies: dict[int, Any] = dict.fromkeys(active)
    finished: dict[int, T] = {}
    while True:
        steps = {}
        for index, reply in replies.items():
            try:
                steps[index] = active[index].send(reply)
            except StopIteration as end:
                finished[index] = end.value
        if not steps:
            return [finished[index] for index in active]
        results = iter((yield [work for step in steps.values() for work in step]))
        replies = {index: [next(results) for _ in step] for index, step in steps.items()}


def run(plan: Plan[T]) -> T:
    results: Any = None
    while True:
        try:
            step = plan.send(results)
        except StopIteration as end:
            return end.value
        with one_thread():
            searches = iter(solve([work for work in step if isinstance(work, Problem)]))
            done = _run_tasks({index: work for index, work in enumerate(step) if isinstance(work, Task)})
        results = [done[index] if index in done else next(searches) for index in range(len(step))]


def _run_tasks(tasks: dict[int, Task]) -> dict[int, Any]:
    done: dict[int, Any] = {}
    if tasks:
        with Runner() as runner, progress("Fitting", len(tasks)) as advance:
            for index, result in runner.results((index, task.call, ()) for index, task in tasks.items()):
                done[index] = result
                if on_result := tasks[index].on_result:
                    on_result(result)
                advance(1)
    return done
