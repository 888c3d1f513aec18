"""Where a search runs: generation by generation across the cluster or, if it is brief, whole in one task."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from wqscale.models.regressors.plans import Plan, Task
from wqscale.swarm.checkpoint import Record
from wqscale.swarm.driver import Candidate, Evaluation, Problem, Result, solve
from wqscale.swarm.search import Search

BRIEF = 200_000
"""Candidates times rows. A longer search shows its progress, and resumes from its last generation."""


def searching(problem: Problem, rows: float) -> Plan[Result]:
    """`rows` is how many each candidate is scored on; infinite if candidates are slow whatever the rows.

    Generations that are one task each gain nothing from further workers. Kept together, they spare a round
    trip each, and what they share is computed once instead of on every worker.
    """
    candidates = Search(problem.space, problem.settings, problem.seed, problem.default_evals).expected
    if problem.settings.seconds or candidates * rows > BRIEF:
        (result,) = yield [problem]
        return result
    # Losses are replayed in order, so the record's name holds all that decides which candidates are asked.
    course = problem.space.dimensions, problem.start, problem.default_evals, problem.settings.model_dump()
    record = Record(problem.evaluate, problem.data, problem.space.names, course, problem.seed)
    if earlier := record.recall({}):
        replayed = replace(problem, evaluate=_replay, data=iter(earlier))
        (result,) = yield [Task(partial(_solve_alone, replayed))]
    else:
        (result,) = yield [Task(partial(_solve_alone, problem), partial(_keep, record))]
    return result


def _solve_alone(problem: Problem) -> Result:
    return solve([problem])[0]


def _keep(record: Record, result: Result) -> None:
    if not any(each.cause for each in result.evaluations):  # a failure's cause may pass
        record.add({}, result.evaluations)
        record.save(now=True)


def _replay(earlier: Iterator[Any], candidates: list[Candidate]) -> list[Evaluation]:
    """A search follows from its seed and its losses, so it asks for the same candidates in the same order."""
    return [Evaluation(*next(earlier)) for _ in candidates]
