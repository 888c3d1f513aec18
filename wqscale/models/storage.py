"""A model's folder: `model.json`, and the arrays that it names."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from upath import UPath

from wqscale.core.errors import InputError
from wqscale.core.files import check_format, read_json, update_bytes, write_json
from wqscale.models.retrieval import Arrays

FORMAT = 1
DESCRIPTION = "model.json"


def write_model(
    folder: UPath, description: Mapping[str, Any], arrays: Arrays, tables: Mapping[str, pd.DataFrame]
) -> None:
    """Arrays are named by their content and the description comes last, so a reader sees a whole model."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, and a model is saved as a folder; choose another path")
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    name = f"arrays-{hashlib.sha256(buffer.getvalue()).hexdigest()[:16]}.npz"
    update_bytes(folder / name, buffer.getvalue())
    evidence = {title: _table_to_json(table) for title, table in tables.items()}
    write_json(folder / DESCRIPTION, {"format": FORMAT, **description, "arrays": name, "evidence": evidence})
    for stale in folder.glob(f"arrays-{'?' * 16}.npz"):
        if stale.name != name:
            stale.unlink()


def read_model(folder: UPath) -> tuple[dict[str, Any], Arrays, dict[str, pd.DataFrame]]:
    folder = folder.parent if folder.name == DESCRIPTION else folder
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"no saved model at {folder}; name the folder that holds its {DESCRIPTION}")
    stored = read_json(folder / DESCRIPTION)
    check_format(stored.get("format") if isinstance(stored, dict) else None, FORMAT, folder)
    try:
        with np.load(io.BytesIO((folder / UPath(stored["arrays"]).name).read_bytes())) as archive:
            arrays = dict(archive)
        tables = {title: _table_from_json(table) for title, table in stored["evidence"].items()}
    except (KeyError, OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"the model in {folder} is damaged ({error}); copy it whole, or train it again"
        ) from None
    return stored, arrays, tables


def _table_to_json(table: pd.DataFrame) -> dict[str, Any]:
    return {
        column: {
            "type": str(values.dtype),
            "values": json.loads(values.to_json(orient="values", date_format="iso", double_precision=15)),
        }
        for column, values in table.items()
    }


def _table_from_json(columns: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(c["values"], dtype=c["type"]) for name, c in columns.items()})
