"""Running the report's jobs: only those whose inputs have changed."""

import threading
from collections.abc import Sequence

from wqscale.core.progress import progress
from wqscale.core.runner import Runner
from wqscale.monitor.jobs import LakeJob, ModelJob, Result
from wqscale.monitor.memo import Receipt

Job = LakeJob | ModelJob
_importing = threading.Lock()


def results_of(jobs: Sequence[Job]) -> list[Result]:
    keys = [job.key for job in jobs]
    results = [_receipt(job).result(key) or {} for job, key in zip(jobs, keys, strict=True)]
    if stale := [number for number, result in enumerate(results) if not result]:
        with Runner() as runner, progress("Reporting", len(stale)) as advance:
            for number, result in runner.results((number, _report, (jobs[number],)) for number in stale):
                _receipt(jobs[number]).write(keys[number], result)
                results[number] = result
                advance(1)
    return results


def _receipt(job: Job) -> Receipt:
    return Receipt(job.state / "done.json", job.output)


def _report(job: Job) -> Result:
    with _importing:  # two threads that enter Matplotlib by different modules meet it half imported
        from wqscale.monitor.evidence import report_model
        from wqscale.monitor.lake import report_lake

    receipt = _receipt(job)
    earlier = receipt.read()
    # A job that is cut short has replaced some of the files that its receipt stood for.
    receipt.path.unlink(missing_ok=True)
    return report_lake(job, earlier.get("rasters", {})) if isinstance(job, LakeJob) else report_model(job)
