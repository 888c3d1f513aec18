"""The check of each worker on another machine: the same wqscale, and the same output folder."""

import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from upath import UPath

import wqscale
from wqscale.core.errors import WqscaleError
from wqscale.core.files import as_path, write_bytes

if TYPE_CHECKING:
    from distributed import Client


def admit(client: "Client", output: UPath, addresses: list[str]) -> None:
    """Raise if any of these workers would give other values than the driver, or put them elsewhere."""
    for address, found in client.run(build, workers=addresses, on_error="return").items():
        # A worker that has just left answers with an OSError, and is no one's concern.
        if found != build() and not isinstance(found, OSError):
            has = f"cannot run it ({found!r:.200})" if isinstance(found, Exception) else f"runs {found}"
            raise WqscaleError(
                f"this is wqscale {build()}, but the worker at {address} {has}; "
                "install the same wqscale everywhere, and restart the workers"
            )
    probe = output / ".state" / f"probe-{uuid4().hex}"
    write_bytes(probe, b"")
    try:
        answers = client.run(obstacle, str(probe), workers=addresses, on_error="ignore")
    finally:
        probe.unlink(missing_ok=True)
    for address, reason in answers.items():
        if reason:
            raise WqscaleError(
                f"the worker at {address} cannot write to {output}: {reason}. Put `output` on a file "
                "system that every worker mounts at that path, or on S3 with keys on every worker"
            )


@cache
def build() -> str:
    """The version, and a digest of the code, since checkouts between two releases share a version."""
    digest = hashlib.sha256()
    for file in sorted(Path(wqscale.__file__).parent.rglob("*.py"), key=lambda file: file.parts):
        digest.update(file.read_text("utf-8").encode())
    return f"{wqscale.__version__} ({digest.hexdigest()[:8]})"


def obstacle(probe: str) -> str | None:
    """On a worker: why it cannot write beside the driver's file. A folder of the same name is not enough."""
    try:
        path = as_path(probe)
        if not path.exists():
            return "it does not see the files that the driver put there"
        own = path.with_name(f"probe-{uuid4().hex}")
        write_bytes(own, b"")
        own.unlink()
    except Exception as error:  # each kind of store has errors of its own
        return str(error)
    return None
