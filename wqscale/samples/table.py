"""A user's table, from any kind of file, with its columns sorted into roles and the rest."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from wqscale.core.errors import InputError, unknown
from wqscale.core.files import PathLike, as_path
from wqscale.core.progress import log
from wqscale.samples import files
from wqscale.samples.headers import header_score, name_columns, split_sheet
from wqscale.samples.names import BARE_DEPTHS, LONG_ROLES, SAMPLE_LABELS, named, ranked_role, squash
from wqscale.samples.numbers import decimal_marks, is_gap
from wqscale.samples.settings import TableSettings

Source: TypeAlias = PathLike | pd.DataFrame
_DATE_IN_TITLE = re.compile(
    r"(?<!\d)(?:(?:19|20)\d\d(?:\s*[-./年_]\s*\d\d?\s*[-./月_]\s*\d\d?|[01]\d[0-3]\d)"
    r"|\d\d?[-.]\d\d?[-.](?:19|20)\d\d)(?!\d)"
)


def each(cells: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """`function` of every cell, called once for each distinct one."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    results = np.fromiter(map(function, distinct.tolist()), dtype=object, count=len(distinct))
    return pd.Series(results[codes], index=cells.index, dtype=object)


@dataclass
class Table:
    label: str
    cells: pd.DataFrame
    """Of `files.Cell`, with a RangeIndex"""
    roles: dict[str, str]
    """The header of the column that plays each role"""
    sheets: np.ndarray
    rows: np.ndarray
    """With `sheets`, where each row stands in the file"""
    settings: TableSettings
    crs: Any = None
    """Of a point layer"""
    lenient: bool = False
    """Unreadable values are gaps, because the table is a download that its user cannot correct"""
    beside: list["Table"] = field(default_factory=list)
    """The workbook's other sheets"""

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> pd.Series:
        if role not in self.roles:
            return pd.Series("", index=self.cells.index, dtype=object)
        return self.cells[self.roles[role]]

    def text(self, role: str) -> pd.Series:
        return each(self[role], files.as_text)

    @property
    def others(self) -> list[str]:
        taken = set(self.roles.values())
        return [header for header in self.cells if header not in taken]

    @cached_property
    def marks(self) -> frozenset[str]:
        """The decimal marks that the table's numbers plainly use."""
        labels = {self.roles.get(role) for role in ("date", "time", "site")}
        marks = {mark for h in self.cells if h not in labels for mark in decimal_marks(self.cells[h])}
        # No latitude has thousands, so even 47,316 tells.
        if not self.settings.crs and any(re.fullmatch(r"-?\d\d?,\d+", str(c)) for c in self["lat"].unique()):
            marks.add(",")
        return frozenset(marks)

    def where(self, row: int) -> str:
        return f"{self.sheets[row]}, row {self.rows[row]}"

    def refuse(self, wrong: pd.Series, role: str, complaint: str) -> None:
        """Raise for the first row that is `wrong`, if any is."""
        if wrong.any():
            row = int(wrong.idxmax())
            cell = files.as_text(self[role][row])
            raise InputError(f"{self.where(row)}: {cell!r:.60} in column {self.roles[role]!r} {complaint}")

    def lacks(self, what: str, fix: str) -> InputError:
        shown = ", ".join(self.cells.columns[:15]) + (", ..." if self.cells.shape[1] > 15 else "")
        hint = "" if shown.isascii() else " (if these look garbled, set `encoding`, such as gb18030)"
        return InputError(f"{self.label} has no {what}; {fix}. Its columns are: {shown!s:.400}{hint}")

    def fill_merged_cells(self) -> None:
        """Saved as CSV, a merged cell leaves its value in the first row and blanks below."""
        filled: list[str] = []
        starts = ~pd.Series(self.sheets).duplicated()
        for role in ("waterbody", "date", "site", "lon", "lat", "x", "y"):
            blank = self[role] == ""
            # Coordinates repeat only where the site does, or along the results of a long table.
            repeats = "site" in filled or ("value" in self and "site" not in self)
            if (role in ("lon", "lat", "x", "y") and not repeats) or blank[starts].any():
                continue
            if blank.sum() > 1 and (blank | blank.shift(-1, fill_value=False)).all():
                above = pd.Series(blank.index).mask(blank).ffill().astype(int)
                self.cells[self.roles[role]] = self[role].to_numpy()[above]
                filled.append(role)
        if filled:
            log.info(
                "%s: blank cells of %s are read as repeating the one above", self.label, ", ".join(filled)
            )

    def label_sites(self) -> None:
        """Let a sample's name or number stand for its site, if nothing else does."""
        labels = [header for name in SAMPLE_LABELS for header in self.others if squash(header) == name]
        if labels and "site" not in self:
            self.roles["site"] = labels[0]


def load_table(source: Source, settings: TableSettings, *, strict: bool = True) -> Table:
    """Read a file. Unless `strict`, it may lack columns that `settings` names, as a site list does."""
    if isinstance(source, pd.DataFrame):
        tables = [_from_frame(source, "the sample table", settings)]
    else:
        tables = _from_file(source, settings)
    table = _join_sheets([table for table in tables if len(table.cells)] or tables[:1])
    if table.cells.empty:
        raise InputError(f"{table.label} holds no samples: it needs a header and at least one row below it")
    for role, wanted in settings.columns:
        if strict and wanted and not named(wanted, table.cells):
            raise InputError(f"{table.label}: columns.{role}: {unknown('column', wanted, table.cells)}")
    return table


def _from_file(source: PathLike, settings: TableSettings) -> list[Table]:
    path = as_path(source)
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    files.check_size(str(path), size=path.stat().st_size)
    declared = {squash(header) for _, header in settings.columns if header}
    suffix = path.suffix.lower()
    try:
        if suffix in files.LAYERS:
            return [_from_frame(files.read_layer(path, settings.sheet), str(path), settings)]
        if suffix in (".parquet", ".pq", ".geoparquet"):
            return [_from_frame(files.read_parquet(path), str(path), settings)]
        if suffix in files.WORKBOOKS:
            sheets = files.read_workbook(path, settings.sheet)
        else:
            sheets = [files.read_text(path, settings.encoding, partial(header_score, declared=declared))]
    except PermissionError:
        raise InputError(f"{path} may not be read; close it in other programs, or check its rights") from None
    return [_from_sheet(sheet, declared, settings) for sheet in sheets]


def _from_sheet(sheet: files.Sheet, declared: set[str], settings: TableSettings) -> Table:
    title, cells = split_sheet(sheet, declared)
    table = _table(sheet.label, cells, settings)
    dated = "date" in table or "year" in table or table.text("time").str.contains(r"\d{4}\D|\d{5}").any()
    if not dated and (day := _day_of_sheet(sheet.name, title)):
        table.cells["date"], table.roles["date"] = day, "date"
    return table


def _day_of_sheet(name: str, title: str) -> str | None:
    """The day of sampling in a sheet's title or name. Other dates in a title may be those of a report."""
    stated = re.search(r"(?i)(?:采样|监测|取样|sampl\w+ )(?:日期|时间|date|on)\W*(.{8,14})", title)
    headline = re.search(r"\d{4}年\d\d?月\d\d?日(?=\w*(?:监测|采样|水质))", title)
    year = re.search(r"20\d\d年", title)
    for text in (stated and stated[1], name, year and year[0] + name, headline and headline[0]):
        if day := _DATE_IN_TITLE.search(text or ""):
            return day[0]
    return None


def _from_frame(frame: pd.DataFrame, label: str, settings: TableSettings) -> Table:
    files.check_size(label, *frame.shape)
    frame = frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
    points = frame.geometry if getattr(frame, "active_geometry_name", None) else None
    if points is not None:
        frame = pd.DataFrame(frame.drop(columns=points.name))
    cells = pd.DataFrame(
        {at: _as_cells(frame.iloc[:, at]) for at in range(frame.shape[1])}, index=frame.index
    )
    cells = name_columns(cells, [str(name) for name in frame.columns], label).set_axis(frame.index + 1)
    table = _table(label, cells, settings)
    if points is not None:
        _place_at(table, points)
    return table


def _as_cells(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f" or (column.dtype.kind in "iu" and not (column.abs() > 2**53).any()):
        return column.astype(float).astype(object).where(column.notna(), "")
    if column.dtype.kind in "iu":
        return column.astype(str)
    return pd.Series(list(map(files.as_cell, column)), index=column.index, dtype=object)


def _place_at(table: Table, points: Any) -> None:
    """Take the coordinates from a layer's geometry, whatever its attributes say."""
    absent = points.isna() | points.is_empty
    single = points.geom_type.isin(["Point", "MultiPoint"]) & (points.count_geometries() == 1)
    if not (single | absent).all():
        row = int((single | absent).idxmin())
        raise InputError(f"{table.where(row)} is a {points.geom_type[row]}; each sample must be one point")
    corners = points.bounds
    for role, axis in (("lon", "minx"), ("lat", "miny")):
        table.cells = table.cells.drop(columns=table.roles.get(role, []))
        table.cells[role], table.roles[role] = _as_cells(corners[axis]), role
    table.roles = {role: header for role, header in table.roles.items() if role not in ("x", "y")}
    table.crs = points.crs


def _table(label: str, cells: pd.DataFrame, settings: TableSettings) -> Table:
    sheets, rows = np.full(len(cells), label, dtype=object), cells.index.to_numpy()
    cells = cells.reset_index(drop=True)
    return Table(label, cells, _find_roles(cells, settings), sheets, rows, settings)


def _find_roles(cells: pd.DataFrame, settings: TableSettings) -> dict[str, str]:
    roles = {role: found[0] for role, name in settings.columns if name and (found := named(name, cells))}
    candidates = [(header, meant) for header in cells if (meant := ranked_role(header))]
    # An empty column yields to a filled one with a less telling name.
    candidates.sort(key=lambda item: (all(map(is_gap, cells[item[0]])), item[1][1]))
    for header, (role, _) in candidates:
        if header not in roles.values():
            roles.setdefault(role, header)
    unused: list[str] = []
    if not {"parameter", "value"} <= roles.keys():
        unused += LONG_ROLES
    elif "depth" not in roles and (
        depth := [header for name in BARE_DEPTHS for header in named(name, cells)]
    ):
        roles["depth"] = depth[0]
    if "date" in roles or not {"year", "month", "day"} <= roles.keys():
        unused += ["year", "month", "day"]
    if {"lon", "lat"} <= roles.keys() or not {"x", "y"} <= roles.keys():
        unused += ["x", "y"]
    return {role: header for role, header in roles.items() if role not in unused}


def _join_sheets(tables: list[Table]) -> Table:
    """One table from the sheets that hold samples, such as one for each date."""
    if len(tables) == 1:
        return tables[0]
    placed = [table for table in tables if table.roles.keys() & {"site", "lon", "x", "wavelength"}]
    dated = [table for table in placed if table.roles.keys() & {"date", "time", "year"}]
    chosen = dated or placed or tables
    first = chosen[0]
    beside = [table for table in tables if not any(table is other for other in chosen)]
    rivals = chosen + [table for table in beside if set(table.others) & set(first.others) and table.roles]
    if any(table.roles.keys() != first.roles.keys() for table in rivals):
        layouts = "; ".join(f"{table.label} has {', '.join(table.roles) or 'none'}" for table in rivals[:6])
        raise InputError(
            f"the sheets differ in their columns ({layouts}); name one with `sheet`, or align them"
        )
    for table in beside:
        log.info("%s is not read as samples", table.label)
    parts = [
        table.cells.rename(columns={header: first.roles[role] for role, header in table.roles.items()})
        for table in chosen
    ]
    label = first.label.rpartition(", sheet ")[0]
    files.check_size(label, sum(map(len, parts)), len(set().union(*parts)))
    cells = pd.concat(parts, ignore_index=True)
    sheets = np.concatenate([table.sheets for table in chosen])
    rows = np.concatenate([table.rows for table in chosen])
    return Table(
        label, cells.where(cells.notna(), ""), first.roles, sheets, rows, first.settings, beside=beside
    )
