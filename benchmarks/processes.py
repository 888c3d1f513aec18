"""The time and memory of a command, with all the processes that it starts."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    driver_cpu_seconds: float
    driver_megabytes: list[float]
    """Ten times a second."""
    worker_megabytes: float

    @property
    def megabytes(self) -> float:
        """The peak of the largest process."""
        return max(self.worker_megabytes, *self.driver_megabytes)


def measure_python(*arguments: object, cwd: Path | None = None) -> Measured:
    command = [sys.executable, *map(str, arguments)]
    cpu, driver_memory, worker_memory, began = {}, [], 0, time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        psutil.Popen(command, stdout=log, stderr=log, cwd=cwd) as driver,
    ):
        while driver.poll() is None:
            with suppress(psutil.Error):
                driver_memory.append(driver.memory_info().rss / 1e6)
                for process in (driver, *driver.children(recursive=True)):
                    cpu[process.pid] = sum(process.cpu_times()[:2])
                    worker_memory = max(worker_memory, process.memory_info().rss * (process is not driver))
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        if driver.returncode:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
    return Measured(seconds, sum(cpu.values()), cpu[driver.pid], driver_memory, worker_memory / 1e6)
