"""Text files, workbooks, Parquet files and point layers as plain cells."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd
from bs4.dammit import UnicodeDammit
from upath import UPath

from wqscale.core.errors import InputError, unknown

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
MAX_CELLS = 30_000_000
MAX_COLUMNS = 16_384
HEADER_WITHIN = 100
"""Rows from the top"""

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LAYERS = (".shp", ".gpkg", ".geojson", ".json", ".fgb", ".kml", ".zip")
# GB18030's common subset comes before Windows-1252, and the whole after it, since it would accept `Zürich`.
ENCODINGS = ["utf-8", "gb2312", "cp1252", "gb18030"]
_INVISIBLE = "\0\u200b\ufeff"
# A spreadsheet would run text that starts with one of these signs, so writers put an apostrophe before it.
_GUARDED = ("'=", "'+", "'-", "'@")

Cell = str | float
"""Stripped text, which is empty for a blank, or a number that the file itself stores as one."""


@dataclass
class Sheet:
    label: str
    """The file and the sheet, for messages"""
    name: str
    rows: dict[int, list[Cell]]
    """By the number that an editor shows, without the empty ones"""
    separator: str | None = None


def check_size(label: str, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    if size > MAX_BYTES or rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{label} is too large: the limits are {MAX_BYTES // 10**6} MB, {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells; keep only the rows and columns that you need"
        )


def as_cell(value: Any) -> Cell:
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", value).strip(_INVISIBLE).strip()
        return text[1:] if text.startswith(_GUARDED) else text
    if isinstance(value, float):
        return float(value) if value == value else ""
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if pd.api.types.is_number(value) and not pd.api.types.is_bool(value):
        return float(value) if value == value else ""
    return str(value)


def as_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else str(cell).removesuffix(".0")


def read_text(path: UPath, encoding: str | None, score: Callable[[list[Cell]], int]) -> Sheet:
    """Delimited text. `score` counts the familiar headers in a row, and so picks the separator."""
    label, content = str(path), path.read_bytes()
    check_size(label, rows=content.count(b"\n"))
    text = UnicodeDammit(content, user_encodings=[encoding] if encoding else ENCODINGS).unicode_markup or ""
    # One look at the whole text usually spares each cell the rest of `as_cell`.
    plain = unicodedata.is_normalized("NFC", text) and not any(c in text for c in (*_INVISIBLE, *_GUARDED))
    clean: Callable[[str], Cell] = str.strip if plain else as_cell
    lines = io.StringIO(text, newline=None)

    rows, number = {}, 1
    try:
        separator = max("\t;,| ", key=lambda separator: _merit(lines, separator, score))
        reader = _split_lines(lines, separator)
        for row in reader:
            if reader.line_num > number and any(_holds_rows(cell, separator) for cell in row):
                raise csv.Error("a quotation mark is never closed")
            cells = list(map(clean, row))
            if any(cells):
                rows[number] = cells
            check_size(label, len(rows), len(cells))
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {number}: {error}; check the quotation marks from there on") from None
    return Sheet(label, "", rows, separator)


def _split_lines(lines: io.StringIO, separator: str) -> Any:
    lines.seek(0)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _merit(lines: io.StringIO, separator: str, score: Callable[[list[Cell]], int]) -> tuple[int, int]:
    """How many familiar headers a separator yields, and how many rows of one width."""
    top = list(islice(_split_lines(lines, separator), HEADER_WITHIN))
    widths = Counter(len(row) for row in top if len(row) > 1)
    names = max(map(score, top)) if widths else 0
    if separator == " ":  # any sentence splits at spaces, so they are the last resort
        return min(names, 1), 0
    return names, max(widths.values(), default=0)


def _holds_rows(cell: str, separator: str) -> bool:
    return any(len(re.findall(rf"{re.escape(separator)}\S", line)) > 1 for line in cell.split("\n")[1:])


def read_workbook(path: UPath, only: str | None) -> list[Sheet]:
    """The visible sheets, with a merged cell's value in every cell that it covers."""
    import python_calamine as calamine

    content = io.BytesIO(path.read_bytes())
    try:
        _check_unpacked_size(content, str(path))
        book = calamine.CalamineWorkbook.from_filelike(content)
        shown = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        names = [_pick("sheet", only, book.sheet_names, path)] if only else shown
        return [
            _sheet(book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods"), path)
            for name in names
        ]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}); save it again as .xlsx") from None


def _check_unpacked_size(content: io.BytesIO, label: str) -> None:
    """A sheet is loaded as a full rectangle, so one stray far-off cell could take all the memory."""
    if zipfile.is_zipfile(content):
        with zipfile.ZipFile(content) as archive:
            check_size(label, size=sum(part.file_size for part in archive.infolist()))
            for part in archive.namelist():
                with archive.open(part) as xml:
                    corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', xml.read(2000))
                if corner:
                    columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                    # Formatting alone can stretch a sheet to the last row, so only the area counts here.
                    rows = min(int(corner[2]), MAX_ROWS)
                    check_size(
                        f"{label}, which reaches cell {(corner[1] + corner[2]).decode()},", rows, columns
                    )
    content.seek(0)


def _sheet(sheet: Any, path: UPath) -> Sheet:
    label = f"{path}, sheet {sheet.name!r}"
    check_size(label, sheet.height, sheet.width)
    grid = [list(map(as_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in grid[top : bottom + 1]:
            for column in range(left, min(right + 1, len(row))):
                row[column] = grid[top][left]
    rows = {number: row for number, row in enumerate(grid, 1) if row.count("") < len(row)}
    return Sheet(label, sheet.name, rows)


def read_parquet(path: UPath) -> pd.DataFrame:
    import pyarrow.parquet as pq

    content = io.BytesIO(path.read_bytes())
    try:
        about = pq.read_metadata(content)
        check_size(str(path), about.num_rows, about.num_columns)
        if b"geo" not in (about.metadata or {}):
            return pd.read_parquet(content)
        import geopandas

        return geopandas.read_parquet(content)
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}); export it again") from None


def read_layer(path: UPath, only: str | None) -> pd.DataFrame:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        layers = dict(pyogrio.list_layers(str(path)))
        points = [name for name, kind in layers.items() if "Point" in str(kind)] or list(layers)
        if len(points) != 1 and not only:
            raise InputError(f"{path} has several layers ({', '.join(points)}); name one with `sheet`")
        layer = _pick("layer", only, layers, path) if only else points[0]
        about = pyogrio.read_info(str(path), layer=layer)
        check_size(str(path), about["features"], len(about["fields"]))
        return pyogrio.read_dataframe(str(path), layer=layer)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{path} cannot be read as a point layer ({error}); export it again") from None


def _pick(kind: str, wanted: str, names: Iterable[str], path: UPath) -> str:
    by_plain_name = {name.strip().casefold(): name for name in names}
    if wanted.casefold() not in by_plain_name:
        raise InputError(f"{path}: {unknown(kind, wanted, by_plain_name.values())}")
    return by_plain_name[wanted.casefold()]
