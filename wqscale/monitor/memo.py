"""What spares the next report its work. Nothing is lost if any of it is deleted."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from wqscale import __version__
from wqscale.core.files import fingerprint, read_json, write_bytes, write_json
from wqscale.maps.index import file_names

Arrays = dict[str, NDArray[Any]]
EDITION = __version__, 2
"""Raise the number when a change alters the report: what was remembered then counts as stale."""


class Memo:
    """Arrays in a folder, each set under the fingerprint of what it was made from."""

    def __init__(self, folder: UPath) -> None:
        self.folder, self._stored = folder, file_names(folder)
        self._used: set[str] = set()

    def get(self, key: str, make: Callable[[], Arrays]) -> Arrays:
        name = f"{fingerprint(EDITION, key)}.npz"
        self._used.add(name)
        if name in self._stored:
            return dict(np.load(io.BytesIO((self.folder / name).read_bytes())))
        arrays, buffer = make(), io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        write_bytes(self.folder / name, buffer.getvalue())
        return arrays

    def forget_unused(self) -> None:
        for name in self._stored - self._used:
            (self.folder / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class Receipt:
    """The result of a piece of work, whose `files` are paths within `output`."""

    path: UPath
    output: UPath

    def read(self) -> dict[str, Any]:
        self.path.fs.invalidate_cache()
        return read_json(self.path) if self.path.exists() else {"key": None, "files": []}

    def result(self, key: str) -> dict[str, Any] | None:
        """The stored result, if it is of the same inputs and its files are all there."""
        stored = self.read()
        return stored if stored["key"] == key and self._all_exist(stored["files"]) else None

    def write(self, key: str, result: dict[str, Any]) -> None:
        write_json(self.path, result | {"key": key})

    def _all_exist(self, files: Iterable[str]) -> bool:
        by_folder = defaultdict(set)
        for file in files:
            folder, _, name = file.rpartition("/")
            by_folder[folder].add(name)
        return all(
            names <= file_names(self.output / folder if folder else self.output)
            for folder, names in by_folder.items()
        )
