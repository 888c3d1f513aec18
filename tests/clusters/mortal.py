"""Runs pipelines that are killed at a chosen step, each in a fork, so that the imports are paid once.

Each line of input is `[pipeline, step]`. A step renames or removes a file, and SIGKILL strikes just
before it. The answer is `[exit code, the file of each step taken]`.
"""

import json
import os
import signal
import sys
import tempfile
import traceback
from importlib import import_module

from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.run import run_pipeline
from wqscale.swarm import checkpoint


def run(pipeline, fatal_step, journal):
    file, steps = read_pipeline(pipeline, cluster="threads"), iter(range(sys.maxsize))

    def watch(event, arguments):
        if event in ("os.rename", "os.remove", "os.rmdir"):
            if next(steps) == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)
            os.write(journal.fileno(), f"{arguments[event == 'os.rename']}\n".encode())

    sys.addaudithook(watch)
    run_pipeline(file, "map")


if __name__ == "__main__":
    checkpoint.SECONDS_BETWEEN_WRITES = 0
    for module in ("geopandas", "pyogrio", "pystac_client", "dask.system", *sys.argv[1:]):
        import_module(module)
    for line in sys.stdin:
        with tempfile.TemporaryFile("w+") as journal:
            if (child := os.fork()) == 0:
                try:
                    run(*json.loads(line), journal)
                    os._exit(0)
                finally:
                    traceback.print_exc()
                    os._exit(1)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            journal.seek(0)
            print(json.dumps([code, journal.read().splitlines()]), flush=True)
