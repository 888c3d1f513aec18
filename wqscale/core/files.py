"""Files that appear whole or not at all, on a disk or in an object store."""

import errno
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upath import UPath

from wqscale.core.errors import InputError, WqscaleError, WriteError, require

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str] | UPath


def as_path(path: PathLike) -> UPath:
    """An absolute path or a URL, so that it means the same on every worker."""
    if str(path).startswith("s3://"):
        require("s3fs", "s3")
    return UPath(path) if is_remote(path) else UPath(os.path.abspath(os.path.expanduser(str(path))))


def is_remote(path: PathLike) -> bool:
    return "://" in str(path)


def write_bytes(path: UPath, content: bytes) -> None:
    """Replace `path` in one step. An object store does that by itself."""
    with writing(path):
        if is_remote(path):
            path.fs.pipe_file(path.path, content)
            return
        final = Path(str(path))
        final.parent.mkdir(parents=True, exist_ok=True)
        partial = final.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(final)
        except BaseException:
            with suppress(OSError):
                partial.unlink()
            raise


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Make a failure to write say where, and what to do."""
    try:
        yield
    except WqscaleError:
        raise
    except Exception as error:
        if is_remote(path):  # each kind of store has errors of its own
            raise WriteError(
                f"cannot write {path}: {error}; check the bucket, the keys and the endpoint"
            ) from None
        if not isinstance(error, OSError):
            raise
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = (
            "make room, and run again: finished work is kept" if is_full else "check the path and its rights"
        )
        raise WriteError(f"cannot write {path}: {error.strerror or error}; {advice}") from None


def remove_partial_files(folder: UPath) -> None:
    """Those that `write_bytes` was filling when its process was killed."""
    for partial in Path(str(folder)).rglob(f".{'[0-9a-f]' * 32}.partial"):
        partial.unlink(missing_ok=True)


def update_bytes(path: UPath, content: bytes) -> None:
    """As `write_bytes`, but a file that already holds `content` keeps its date."""
    if not (path.exists() and path.read_bytes() == content):
        write_bytes(path, content)


def write_json(path: UPath, content: Any) -> None:
    update_bytes(path, json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode())


def read_json(path: UPath) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def write_csv(path: UPath, table: "pd.DataFrame") -> None:
    """Write a table whose text a spreadsheet will show, and never run as a formula."""
    shown = table.rename(columns=_inert)
    for column in shown.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        shown[column] = shown[column].map(_inert)
    update_bytes(path, shown.to_csv(index=False, lineterminator="\n").encode())


def _inert(cell: Any) -> Any:
    runs = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
    return f"'{cell}" if runs and not re.fullmatch(r"[+-]?[\d.,]*", cell) else cell


def fingerprint(*parts: Any) -> str:
    """A short, stable digest of JSON-like values; anything else counts as its `str`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def safe_name(name: str) -> str:
    """A file name for a user's text, distinct for distinct texts even where letter case is ignored."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,47}", name) and not re.fullmatch(
        r"con|prn|aux|nul|(com|lpt)\d", name
    ):
        return name
    readable = re.sub(r"\W+", "-", name.lower()).strip("-")[:40]
    return f"{readable}-{fingerprint(name)[:8]}".lstrip("-")


def check_format(found: Any, supported: int, path: PathLike) -> None:
    """Refuse a stored model or series that a later wqscale wrote."""
    if not isinstance(found, int):
        raise InputError(f"{path} was not written by wqscale: it has no format version")
    if found > supported:
        raise InputError(
            f"{path} has format version {found}, and this wqscale reads up to {supported}; upgrade wqscale"
        )
