"""Progress of long steps: a bar on a terminal or in a notebook, occasional log lines elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("wqscale")
terminal: ContextVar["Console | None"] = ContextVar("terminal", default=None)
"""Where bars are drawn. The command line sets it when it runs on a terminal."""

Advance = Callable[[int], None]
SECONDS_BETWEEN_LINES = 10
SECONDS_BETWEEN_DRAWINGS = 0.5


@contextmanager
def progress(step: str, total: int) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done."""
    shown: AbstractContextManager[Advance]
    if console := terminal.get():
        shown = _terminal_bar(step, total, console)
    elif _in_notebook():
        shown = _notebook_bar(step, total)
    else:
        lines = _every(SECONDS_BETWEEN_LINES, lambda done: log.info("%s: %d of %d", step, done, total))
        shown = nullcontext(lines)
    with shown as advance:
        yield advance


@contextmanager
def _terminal_bar(step: str, total: int, console: "Console") -> Iterator[Advance]:
    from rich import progress as bars

    label = bars.TextColumn("{task.description}", markup=False)
    columns = label, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(step, total=total)
        yield lambda amount: bar.advance(task, amount)


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") and threading.current_thread() is threading.main_thread()


@contextmanager
def _notebook_bar(step: str, total: int) -> Iterator[Advance]:
    """Plain HTML, since rich and tqdm need ipywidgets for theirs. A quick step shows nothing."""
    from IPython.display import DisplayHandle

    handle, is_shown = DisplayHandle(), False

    def draw(done: int) -> None:
        nonlocal is_shown
        bar = f'{step} <progress value="{done}" max="{total}"></progress> {done:,} of {total:,}'
        (handle.update if is_shown else handle.display)({"text/html": bar}, raw=True)
        is_shown = True

    try:
        yield _every(SECONDS_BETWEEN_DRAWINGS, draw)
    finally:
        if is_shown:
            handle.update({"text/html": ""}, raw=True)


def _every(seconds: float, show: Callable[[int], None]) -> Advance:
    """Add up the work done, and `show` the sum at most this often."""
    done, last = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last
        done += amount
        if time.monotonic() - last >= seconds:
            show(done)
            last = time.monotonic()

    return advance
