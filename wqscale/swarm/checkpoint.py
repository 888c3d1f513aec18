"""Records of the losses found so far, from which an interrupted search resumes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from upath import UPath

from wqscale import __version__
from wqscale.core import files

SECONDS_BETWEEN_WRITES = 2.0

_active: ContextVar[tuple[UPath, set[UPath]] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def checkpoints(folder: files.PathLike) -> Iterator[None]:
    """Let searches in this block record their progress in `folder`, and resume from what is there.

    Their records are removed when the block ends without an error, so save their results inside it.
    """
    used: set[UPath] = set()
    token = _active.set((files.as_path(folder), used))
    try:
        yield
    finally:
        _active.reset(token)
    for path in used:
        path.unlink(missing_ok=True)


class Record:
    """One search's evaluations by candidate, and its clock. Outside `checkpoints` it is the clock alone.

    A search follows from its seed and its losses, so answering it from the record restores its state.
    """

    def __init__(self, *problem: Any) -> None:
        self._path: UPath | None = None
        self._evaluations: dict[str, Any] = {}
        self._began = self._written = time.monotonic()
        self._changed = False
        if active := _active.get():
            folder, used = active
            # The version is part of the name: another release may give the same candidate another loss.
            self._path = folder / f"search-{_digest(__version__, *problem)}.json"
            used.add(self._path)
            if self._path.exists():
                stored = files.read_json(self._path)
                self._evaluations = stored["evaluations"]
                self._began -= stored["seconds"]
        self.earlier = len(self._evaluations)
        """How many candidates the interrupted run had evaluated."""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def recall(self, candidate: dict[str, Any]) -> Any:
        return self._evaluations.get(_digest(candidate)) if self.earlier else None

    def add(self, candidate: dict[str, Any], evaluation: Any) -> None:
        if self._path:
            self._evaluations[_digest(candidate)] = evaluation
            self._changed = True

    def save(self, *, now: bool = False) -> None:
        due = now or time.monotonic() - self._written >= SECONDS_BETWEEN_WRITES
        if self._path and self._changed and due:
            files.write_json(self._path, {"seconds": self.seconds, "evaluations": self._evaluations})
            self._written, self._changed = time.monotonic(), False


def _digest(*values: Any) -> str:
    from dask.tokenize import tokenize

    return str(tokenize(*values))
