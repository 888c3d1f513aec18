"""The settings under `cluster:`."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ByteSize, Field, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError

from wqscale.core.errors import InputError, unknown
from wqscale.core.settings import Settings, plain_key
from wqscale.core.workers import PATIENCE

Kind = Literal["local", "threads", "scheduler", "slurm", "pbs", "sge", "lsf", "allocation"]
QUEUES = ("slurm", "pbs", "sge", "lsf")
SMALLEST_MEMORY = 250_000_000
MEMORY_PER_CORE = 2 << 30
"""What a batch job asks for by default."""


def _seconds(given: Any) -> float:
    from dask.utils import parse_timedelta

    text = str(given).strip()
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
        return sum(
            int(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True)
        )
    # A bare number means minutes to one queue and seconds to another, so it is not taken.
    if span := re.fullmatch(r"(\d+\.?\d*) ?([smhd])(?:ec|econd|in|inute|our|r|ay)?s?", text.lower()):
        return float(parse_timedelta("".join(span.groups())))
    raise InputError(f"cannot read the duration {given!r}; write it as 90min, 4h or 04:00:00")


def _known_kind(kind: Any) -> str:
    if plain_key(kind) not in get_args(Kind):
        raise unknown("kind of cluster", kind, get_args(Kind))
    return plain_key(kind)


def _listed(given: Any) -> Any:
    return given.strip().splitlines() if isinstance(given, str) else given


Seconds = Annotated[float, BeforeValidator(_seconds)]
Lines = Annotated[list[str], BeforeValidator(_listed)]


class ClusterSettings(Settings):
    """A bare string is a `kind`, a scheduler's address or file, or these settings in braces."""

    kind: Annotated[Kind, BeforeValidator(_known_kind)] = "local"
    address: str | None = None
    """Of a running scheduler, such as tcp://host:8786."""
    scheduler_file: str | None = None
    """The file that `dask scheduler --scheduler-file` wrote."""
    workers: int | None = Field(None, ge=1, le=100_000)
    """Processes of one thread each. Default: one for each CPU of this machine, or of one batch job."""
    cores: int = Field(4, ge=1, le=4096)
    """Of each batch job."""
    memory: ByteSize | None = None
    """Of each batch job, or of the whole local cluster. Default: 2 GiB for each core, or all there is."""
    walltime: Seconds = 4 * 3600.0
    """Of each batch job."""
    queue: str | None = None
    account: str | None = None
    directives: Lines = Field([])
    """Further options for the queue, such as --constraint=skylake."""
    setup: Lines = Field([])
    """Shell commands with which each batch job begins, such as `module load python`."""
    interface: str | None = None
    """The network that joins the nodes, such as ib0. Default: that of this machine's host name."""
    wait: Seconds = PATIENCE
    """How long there may be no worker before the run gives up."""
    tls: bool = True
    """Whether a cluster that wqscale starts accepts only its own workers and client."""
    dashboard: int | None = Field(None, ge=1024, le=65535)
    """A port for Dask's dashboard, on 127.0.0.1."""

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, given: Any) -> Any:
        given = _expanded(str(given).strip()) if isinstance(given, str | int) else given
        if not isinstance(given, dict):
            return given
        keys = {plain_key(key) for key, value in given.items() if value is not None}
        implied = {"kind": "scheduler"} if keys & {"address", "scheduler_file"} and "kind" not in keys else {}
        return cls._known_keys(given) | implied  # type: ignore[operator]

    @field_validator("address")
    @classmethod
    def _readable_address(cls, address: str) -> str:
        if not re.fullmatch(r"\w+://\S+|[\w.-]+|\S*:\d+", address):
            raise InputError(f"cannot read {address!r}; write it as tcp://host:8786")
        return address

    @field_validator("memory")
    @classmethod
    def _enough_memory(cls, memory: int) -> int:
        if memory < SMALLEST_MEMORY:
            raise InputError(f"{memory:d} bytes is too little; write it with its unit, as in 16GB")
        return memory

    @field_validator("walltime")
    @classmethod
    def _enough_time(cls, walltime: float) -> float:
        if walltime < 60:
            raise InputError("should be at least a minute")
        return walltime

    @field_validator("queue", "account", "interface")
    @classmethod
    def _one_word(cls, name: str) -> str:
        if not re.fullmatch(r"[\w@][\w.,@:/+=-]*", name):
            raise InputError(f"{name!r} is not a name: it may hold only letters, digits and _.,@:/+=-")
        return name

    @field_validator("directives")
    @classmethod
    def _single_options(cls, directives: list[str]) -> list[str]:
        for directive in directives:
            if not (directive.startswith("-") and directive.isprintable()):
                raise InputError(f"{directive!r} should be one line of options, such as --constraint=skylake")
        return directives

    @model_validator(mode="after")
    def _one_scheduler(self) -> Self:
        if bool(self.address) + bool(self.scheduler_file) != (self.kind == "scheduler"):
            raise InputError(
                "`kind: scheduler`, and no other, takes either an `address` or a `scheduler_file`"
            )
        return self

    @property
    def job_cores(self) -> int:
        """A default never asks the queue for more cores than there will be workers."""
        return self.cores if "cores" in self.model_fields_set else min(self.cores, self.workers or self.cores)

    @property
    def job_memory(self) -> int:
        return int(self.memory or self.job_cores * MEMORY_PER_CORE)

    @property
    def jobs(self) -> int:
        """How many jobs, or tasks of one allocation, hold the workers."""
        return -(-(self.workers or 1) // self.job_cores)

    @property
    def margin(self) -> int:
        """The seconds before its walltime at which a job begins to stop."""
        return round(min(max(self.walltime / 10, 15), 300))


def _expanded(text: str) -> Any:
    if text.startswith("{"):
        try:
            return YAML(typ="safe", pure=True).load(text)  # the C parser refuses 04:00:00 in braces
        except YAMLError:
            raise InputError(f"cannot read {text!r}; write it as {{kind: local, workers: 4}}") from None
    if text.endswith(".json"):
        return {"scheduler_file": text}
    if text.isdecimal():
        raise InputError(f"for {text} workers on this machine, write {{kind: local, workers: {text}}}")
    return {"address": text} if ":" in text else {"kind": _known_kind(text)}
