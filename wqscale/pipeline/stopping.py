"""Ending a command cleanly on Ctrl-C, or when a queue says that its time is up."""

import signal
import sys
import threading
from typing import Any

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]


class Stopped(BaseException):
    """Like KeyboardInterrupt it is no `Exception`, so nothing takes it for one scene's failure."""


def stop_on_signals() -> None:
    """Raise `Stopped` in the main thread. A second Ctrl-C ends the process at once, which is as safe."""
    for number in _SIGNALS:
        signal.signal(number, _stop)
    sys.unraisablehook = _stop_again


def _stop(number: int, _: object) -> None:
    for other in _SIGNALS:
        signal.signal(other, signal.SIG_DFL if other == signal.SIGINT else signal.SIG_IGN)
    raise Stopped("Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name)


def _stop_again(lost: Any) -> None:
    """Python drops an exception that strikes inside a destructor, and every future has one."""
    if not isinstance(lost.exc_value, Stopped):
        sys.__unraisablehook__(lost)
        return
    stop_on_signals()
    threading.Timer(0.05, signal.raise_signal, [getattr(signal, str(lost.exc_value), signal.SIGINT)]).start()
