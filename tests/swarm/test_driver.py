import math
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from wqscale.core.errors import InputError
from wqscale.swarm import SearchSettings, Space, checkpoints, minimize
from wqscale.swarm.driver import Problem, solve

SPACE = Space({"x": {"low": -5, "high": 5}, "n": {"low": 0, "high": 9, "integer": True}})
METHODS = ["default", "original", "levy", "annealed", "orthogonal", "grid", "random"]


def problem(evaluate, method="default", data=1.0, **settings):
    return Problem(evaluate, data, SPACE, SearchSettings(method=method, **settings), 0, 30)


def test_results_depend_on_the_seed_alone(request):
    def evaluate(centre, candidates):
        time.sleep(np.random.default_rng().random() / 500)  # shuffles the order of finishing
        return [(each["x"] - centre) ** 2 + each["n"] for each in candidates]

    problems = [problem(evaluate, method) for method in METHODS]
    alone = [solve([each])[0] for each in problems]
    assert solve([replace(each, batch=1) for each in problems]) == alone
    assert solve([replace(problems[0], seed=1)])[0].history != alone[0].history
    request.getfixturevalue("client")
    assert solve([replace(each, batch=3) for each in problems]) == alone


def test_minimize_runs_on_the_workers(client):
    def f(x):
        from distributed import get_worker

        return get_worker() and x[0]

    assert np.isfinite(minimize(f, [(0, 1)], 8).values).all()


def test_a_failing_candidate_spares_its_batch():
    (result,) = solve([problem(lambda _, candidates: [1 / (each["n"] % 2) for each in candidates])])
    assert len(result.history) == 30
    assert all(math.isnan(loss) == (params["n"] % 2 == 0) for params, loss in result.history)


@pytest.mark.parametrize("method", METHODS)
def test_all_failing_gives_the_first_cause(method):
    with pytest.raises(InputError, match=r"all \d+ candidates .* KeyError: 'depth'"):
        solve([problem(lambda _, candidates: [each["depth"] for each in candidates], method)])


def test_a_spent_clock_ends_the_search_after_one_generation():
    (result,) = solve(
        [problem(lambda _, candidates: [1] * len(candidates), "original", birds=7, seconds=1e-9)]
    )
    assert len(result.history) == 7


class Interruptible:
    """Counts its evaluations, and behaves as Ctrl-C does beyond `allowed`."""

    count, allowed = 0, math.inf

    def __reduce__(self):
        return Interruptible, ()

    def __call__(self, centre, candidates):
        if self.count >= self.allowed:
            raise KeyboardInterrupt
        self.count += len(candidates)
        return [(each["x"] - centre) ** 2 + each["n"] for each in candidates]


def interrupt(folder, method):
    evaluate = Interruptible()
    evaluate.allowed = 12
    with pytest.raises(KeyboardInterrupt), checkpoints(folder):
        solve([problem(evaluate, method, birds=5)])
    return evaluate.count


@pytest.mark.parametrize("method", [method for method in METHODS if method != "orthogonal"])
def test_an_interrupted_search_resumes_and_tidies_up(tmp_path, method):
    (clean,) = solve([problem(Interruptible(), method, birds=5)])
    before, evaluate = interrupt(tmp_path, method), Interruptible()
    with checkpoints(tmp_path):
        assert solve([problem(evaluate, method, birds=5)]) == [clean]
    assert before + evaluate.count == len(clean.history)
    assert not list(tmp_path.iterdir())


def test_other_data_does_not_inherit_a_record(tmp_path):
    interrupt(tmp_path, "default")
    changed = problem(Interruptible(), data=2.0, birds=5)
    with checkpoints(tmp_path):
        resumed = solve([changed])
    assert resumed == solve([changed])


KILLED_DRIVER = """
import os, signal, sys
import numpy as np
from wqscale.swarm import checkpoint, checkpoints, minimize

def f(x):
    with open("calls", "a") as calls:
        calls.write("x")
    if os.path.getsize("calls") == 25:
        os.kill(os.getpid(), signal.SIGKILL)
    return ((x - np.arange(2)) ** 2).sum()

checkpoint.SECONDS_BETWEEN_WRITES = 0
with checkpoints("records"):
    print(minimize(f, [(-3, 3)] * 2, 40, batch=None).values.tolist())
"""


def test_a_killed_driver_repeats_one_generation_at_most(tmp_path):
    killed, resumed = (
        subprocess.run([sys.executable, "-c", KILLED_DRIVER], cwd=tmp_path, capture_output=True, text=True)
        for _ in range(2)
    )
    assert killed.returncode == -signal.SIGKILL
    clean = minimize(lambda x: ((x - np.arange(2)) ** 2).sum(), [(-3, 3)] * 2, 40)
    assert resumed.stdout.strip() == str(clean.values.tolist())
    assert (tmp_path / "calls").stat().st_size <= 40 + 4
