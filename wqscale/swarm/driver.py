"""Evaluating the candidates of many searches together, as futures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wqscale.core.errors import InputError
from wqscale.core.progress import log, progress
from wqscale.core.resources import one_thread
from wqscale.core.runner import Runner
from wqscale.swarm.checkpoint import Record
from wqscale.swarm.search import Search
from wqscale.swarm.settings import SearchSettings
from wqscale.swarm.space import Space

Candidate = dict[str, Any]


class Evaluation(NamedTuple):
    """What `evaluate` may return for a candidate in place of a bare loss."""

    loss: float
    details: Any = None
    """Anything JSON-able that the caller wants back."""
    cause: str | None = None
    """Why the candidate failed."""


Evaluate = Callable[[Any, list[Candidate]], Any]


@dataclass
class Problem:
    """Something to minimise."""

    evaluate: Evaluate
    """`evaluate(data, candidates)` gives a loss for each. NaN or an exception marks a failed candidate."""
    data: Any
    """Sent to the cluster once."""
    space: Space
    settings: SearchSettings
    seed: int
    default_evals: int
    """The budget when the settings give none."""
    start: Candidate | None = None
    """A candidate for the default method to try first."""
    batch: int | None = None
    """Candidates in a task; by default a whole generation."""
    keep_going: bool = True
    """Without it, the first exception in `evaluate` ends the search."""


@dataclass
class Result:
    """The best candidate of a search, and how it was found."""

    params: Candidate
    loss: float
    history: list[tuple[Candidate, float]]
    """Each distinct candidate and its loss (NaN if it failed), in an order that the seed decides."""
    levels: list[dict[str, Any]] | None = None
    """For `orthogonal`, a row for each level: `factor`, `level`, its mean `loss`, `runs`, and `best`."""
    confirmation: tuple[Candidate, float] | None = None
    """For `orthogonal`, the best levels together and their loss."""
    evaluations: list[Evaluation] = field(default_factory=list, repr=False)
    """The details, or the cause of failure, for each entry of `history`."""


def solve(problems: Sequence[Problem], *, must_succeed: bool = True) -> list[Result]:
    """Run the searches side by side, each moving on as soon as its own generation is back.

    A search whose candidates all fail raises `InputError` or, without `must_succeed`, has a loss of NaN.
    """
    if not problems:
        return []
    # The swarm's own small matrices are fastest on one thread, and then round alike on any number of cores.
    with one_thread(), Runner() as runner:
        runs = [_Run(problem) for problem in problems]
        shared: dict[int, Any] = {}

        def submit(run: _Run) -> None:
            evaluate, data, keep_going = run.problem.evaluate, run.problem.data, run.problem.keep_going
            for slots in run.next_tasks():
                if id(data) not in shared:
                    shared[id(data)] = runner.share(data)
                batch = _Batch(evaluate, [run.candidates[slot] for slot in slots])
                runner.submit((run, slots), _evaluate, batch, shared[id(data)], keep_going)
            if must_succeed and not run.candidates:
                run.check_any_succeeded()

        try:
            with progress("Searching", sum(run.steps for run in runs)) as advance:
                for run in runs:
                    submit(run)
                for (run, slots), evaluations in runner.results():
                    if run.receive(slots, evaluations):
                        submit(run)
                    advance(run.new_steps())
        finally:
            for run in runs:
                run.record.save(now=True)
    return [run.result() for run in runs]


class _Run:
    """One search under way, with the generation that it is waiting for."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.search = Search(
            problem.space, problem.settings, problem.seed, problem.default_evals, problem.start
        )
        settings = problem.settings.model_dump(exclude={"space"})
        self.record = Record(problem.evaluate, problem.data, problem.space.names, settings, problem.seed)
        self.candidates: list[Candidate] = []
        self.evaluations: list[Evaluation] = []
        self._arrived: dict[int, Evaluation] = {}
        seconds = problem.settings.seconds
        self.steps = math.ceil(seconds or self.search.expected)
        self._steps_shown = 0

    def next_tasks(self) -> list[list[int]]:
        """Begin the next generation that needs evaluating, and split its candidates' numbers into tasks."""
        while not self._out_of_time() and (candidates := self.search.ask()):
            self.candidates = candidates
            recalled = enumerate(map(self.record.recall, candidates))
            self._arrived = {slot: Evaluation(*found) for slot, found in recalled if found}
            if missing := [slot for slot in range(len(candidates)) if slot not in self._arrived]:
                size = self.problem.batch or len(missing)
                return [missing[first : first + size] for first in range(0, len(missing), size)]
            self._tell()
        self.candidates = []
        self.record.save(now=True)
        return []

    def receive(self, slots: list[int], evaluations: list[Evaluation]) -> bool:
        """Take a task's evaluations, and say whether they complete the generation."""
        for slot, evaluation in zip(slots, evaluations, strict=True):
            self._arrived[slot] = evaluation
            # A failure is tried again on resuming, as its cause may have passed.
            self.record.add(self.candidates[slot], None if evaluation.cause else evaluation)
        self.record.save()
        complete = len(self._arrived) == len(self.candidates)
        if complete:
            self._tell()
        return complete

    def new_steps(self) -> int:
        """Progress since the last call: in seconds if they limit the search, else in evaluations."""
        done = self.record.seconds if self.problem.settings.seconds else len(self.evaluations)
        before = self._steps_shown
        self._steps_shown = min(int(done), self.steps) if self.candidates else self.steps
        return self._steps_shown - before

    def result(self) -> Result:
        history, analysis = self.search.history, self.search.analysis
        if causes := [each.cause for each in self.evaluations if each.cause]:
            log.info("%d of %d candidates failed; the first: %s", len(causes), len(history), causes[0])
        params, loss = min(history, key=lambda entry: (math.isnan(entry[1]), entry[1]))
        levels, confirmation = (analysis.levels, analysis.confirmation) if analysis else (None, None)
        return Result(params, loss, history, levels, confirmation, self.evaluations)

    def _tell(self) -> None:
        generation = [self._arrived[slot] for slot in range(len(self.candidates))]
        self.evaluations += generation
        self.search.tell([each.loss for each in generation])

    def _out_of_time(self) -> bool:
        settings = self.problem.settings
        must_go_on = len(self.evaluations) < max(1, self.record.earlier) or settings.method == "orthogonal"
        return not must_go_on and self.record.seconds >= (settings.seconds or math.inf)

    def check_any_succeeded(self) -> None:
        if all(each.cause for each in self.evaluations):
            raise InputError(
                f"all {len(self.evaluations)} candidates of the search failed. The first, "
                f"{self.search.history[0][0]!r:.200}, gave {self.evaluations[0].cause}"
            )


class _Batch:
    """A task's work, in an object because Dask would search a bare list for other tasks."""

    def __init__(self, evaluate: Evaluate, candidates: list[Candidate]) -> None:
        self.evaluate, self.candidates = evaluate, candidates


def _evaluate(batch: _Batch, data: Any, keep_going: bool) -> list[Evaluation]:
    try:
        outcomes = batch.evaluate(data, batch.candidates)
        return [_checked(outcome) for outcome, _ in zip(outcomes, batch.candidates, strict=True)]
    except Exception as error:
        if not keep_going:
            raise
        if len(batch.candidates) == 1:
            return [Evaluation(math.nan, cause=f"{type(error).__name__}: {error}")]
    # One at a time, so that a bad candidate does not take its neighbours with it.
    return [_evaluate(_Batch(batch.evaluate, [candidate]), data, True)[0] for candidate in batch.candidates]


def _checked(outcome: Any) -> Evaluation:
    loss, details, cause = outcome if isinstance(outcome, Evaluation) else Evaluation(outcome)
    if math.isfinite(loss):
        return Evaluation(float(loss), details)
    return Evaluation(math.nan, details, cause or f"a loss of {loss}")
