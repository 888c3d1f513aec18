"""Progress of long steps: a bar on a terminal, occasional log lines elsewhere."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("wqscale")
terminal: ContextVar["Console | None"] = ContextVar("terminal", default=None)
"""Where bars are drawn. The command line sets it when it runs on a terminal."""

SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(step: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done."""
    console = terminal.get()
    if console is None:
        yield _line_logger(step, total)
        return
    from rich import progress as bars

    label = bars.TextColumn("{task.description}", markup=False)
    columns = label, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(step, total=total)
        yield lambda amount: bar.advance(task, amount)


def _line_logger(step: str, total: int) -> Callable[[int], None]:
    done, last_line = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d", step, done, total)
            last_line = time.monotonic()

    return advance
