"""One run at a time for each output. The shares of a job array exclude other runs, but not one another."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from upath import UPath

from wqscale.core.errors import WqscaleError
from wqscale.core.files import is_remote, writing
from wqscale.core.progress import log
from wqscale.maps.index import file_names

RENEW_SECONDS = 4.0
LAPSE_SECONDS = 20.0
POLL_SECONDS = 0.5


@contextmanager
def locked(output: UPath, *, share: tuple[int, int] | None = None, wait: bool = False) -> Iterator[None]:
    """Hold `output`. If another run has it, raise, or with `wait` take it when that one ends."""
    folder = output / ".state" / "locks"
    kind = _Lease if is_remote(output) else _DiskLock
    with ExitStack() as stack:
        if share:
            # Shares that start together meet at the main lock for a moment, so they always wait for it.
            with _holding(kind(folder / "run"), output, wait=True):
                stack.enter_context(_holding(kind(folder / "share-{}-of-{}".format(*share)), output, wait))
        else:
            stack.enter_context(_holding(kind(folder / "run"), output, wait))
            for lock in [kind(folder / name) for name in file_names(folder) if name.startswith("share-")]:
                with _holding(lock, output, wait):
                    pass
        yield


@contextmanager
def _holding(lock: "_DiskLock | _Lease", output: UPath, wait: bool) -> Iterator[None]:
    with writing(output):
        if not lock.take():
            if not wait:
                raise WqscaleError(
                    f"another run is working on {output}, so this one did nothing; `--wait` queues behind it"
                )
            log.info("Waiting for another run on %s", output)
            while not lock.take():
                time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


class _DiskLock:
    """The operating system releases it when its process ends, however that happens."""

    def __init__(self, path: UPath) -> None:
        self._lock = FileLock(Path(str(path)))
        self.release = self._lock.release

    def take(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True


class _Lease:
    """An object that its holder keeps rewriting. It lapses when it stops changing, whatever clocks say."""

    def __init__(self, path: UPath) -> None:
        self._path, self._name = path, uuid4().hex.encode()
        self._seen, self._since = self._read(), time.monotonic()
        self._released = threading.Event()
        self._renewal = threading.Thread(target=self._renew, daemon=True)

    def take(self) -> bool:
        """Watches a holder until it shows itself alive or dead."""
        while (found := self._read()) is not None:
            if found != self._seen:
                self._seen, self._since = found, time.monotonic()
                return False
            if time.monotonic() - self._since > LAPSE_SECONDS:
                self._path.unlink(missing_ok=True)
            else:
                time.sleep(POLL_SECONDS)
        try:
            self._path.fs.pipe_file(self._path.path, self._name, mode="create")
        except FileExistsError:
            return False
        self._renewal.start()
        return True

    def release(self) -> None:
        self._released.set()
        self._renewal.join()
        with suppress(OSError):  # then it lapses
            if (self._read() or b"").startswith(self._name):
                self._path.unlink()

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(Exception):  # a store that is away for a moment is tried again
                if not (self._read() or self._name).startswith(self._name):
                    log.error("This run was out of touch for so long that another has taken over its output")
                    signal.raise_signal(signal.SIGTERM)
                    return
                self._path.write_bytes(self._name + uuid4().hex.encode())

    def _read(self) -> bytes | None:
        try:
            return bytes(self._path.fs.cat_file(self._path.path))
        except FileNotFoundError:
            return None
