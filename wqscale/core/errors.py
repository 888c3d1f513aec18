"""The errors that wqscale raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class WqscaleError(Exception):
    """A failure whose message is meant for the user: the command line shows it without a traceback."""


class InputError(WqscaleError, ValueError):
    """A mistake in a file, setting or argument. The message names the cause and the fix."""


class ReadError(WqscaleError, OSError):
    """Imagery or a catalog that could not be read, even after retries."""


class WriteError(WqscaleError, OSError):
    """An output that takes no more files. Unlike a bad scene, it ends the run."""


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, suggesting the nearest one."""
    known = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = get_close_matches(str(name).casefold(), known, n=1)
    if nearest:
        return InputError(f"unknown {kind} {name!r}; did you mean {known[nearest[0]]!r}?")
    listed = ", ".join(list(known.values())[:30]) + (", ..." if len(known) > 30 else "")
    return InputError(f"unknown {kind} {name!r}; choose from: {listed}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'this needs {module}; install it from the wqscale folder with: pip install ".[{extra}]"'
        ) from error
