"""Finding the header among titles, rows of units and footnotes."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice, zip_longest

import pandas as pd

from wqscale.core.errors import InputError
from wqscale.core.progress import log
from wqscale.samples.files import HEADER_WITHIN, Cell, Sheet, as_text, check_size
from wqscale.samples.names import quantity_of, role_of, squash
from wqscale.samples.units import known_unit

_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|mean|average|合计|总计|平均值?|均值")
_COMPANION = re.compile(r"(?i)(?:(.+?)[\s_.]*)??(?:(units?|uom|单位)|(qualifier|flag|sign|remark|符号))")


def header_score(row: list[Cell], declared: Collection[str]) -> int:
    """How many of a row's cells are familiar column names, or those that the user declared."""
    texts = {cell for cell in row[:300] if isinstance(cell, str) and re.search(r"[^\W\d]", cell)}
    return sum(bool(role_of(text) or squash(text) in declared or _is_measurement(text)) for text in texts)


def _is_measurement(text: str) -> bool:
    return bool(quantity_of(text) or re.fullmatch(r"(?i)b\d\d?a?|(rrs|lt)_?\d+", text)) and not known_unit(
        text
    )


def split_sheet(sheet: Sheet, declared: Collection[str]) -> tuple[str, pd.DataFrame]:
    """The text above the header, and the cells below it, indexed by row number."""
    numbers, rows = list(sheet.rows), list(sheet.rows.values())
    if not rows:
        return "", pd.DataFrame()
    first = _header_row(rows, declared)
    names = [as_text(cell).removeprefix("#").strip() for cell in rows[first]]
    if first and _filled(rows[first - 1]) > 1:
        # The upper row of two holds the names that were merged over both.
        names = [name or as_text(above) for name, above in zip(names, rows[first - 1] + names, strict=False)]
    units = [""] * len(names)
    start = first + 1
    while start < min(first + 3, len(rows) - 1) and _continues_header(rows[start], names):
        _extend_header(names, units, rows[start])
        start += 1

    body = dict(zip(numbers[start:], rows[start:], strict=True))
    body = _without_notes(body, rows[first], sheet.label)
    for number, row in body.items():
        if sheet.separator and any(row[len(names) :]):
            raise InputError(
                f"{sheet.label}, row {number} has {len(row)} cells, but the header has {len(names)}; "
                f"put quotation marks around any cell that holds {sheet.separator!r}"
            )
    check_size(sheet.label, len(body), len(names))
    padded = [row[: len(names)] + [""] * (len(names) - len(row)) for row in body.values()]
    cells = pd.DataFrame(padded, index=list(body), columns=range(len(names)), dtype=object)
    title = " ".join(dict.fromkeys(as_text(cell) for row in rows[:first] for cell in row))
    return title, name_columns(cells, names, sheet.label, units)


def _filled(row: list[Cell]) -> int:
    return len(set(row) - {""})


def _header_row(rows: list[list[Cell]], declared: Collection[str]) -> int:
    top = list(islice(rows, HEADER_WITHIN))
    widest = max(map(_filled, top))
    # A line of metadata such as `Date:, 2021-06-07` is narrower than the table below it.
    wide = [
        index for index, row in enumerate(top) if _filled(row) > min(widest / 3, 2) and not _has_dates(row)
    ]
    scores = {index: header_score(top[index], declared) for index in wide or [0]}
    best = max(scores, key=lambda index: scores[index])
    return best if scores[best] > 1 else next((i for i in wide if _filled(top[i]) > max(widest / 2, 1)), best)


def _has_dates(row: list[Cell]) -> bool:
    return any(re.fullmatch(r"\d{4}-\d\d-\d\d.*", as_text(cell)) for cell in row[:2])


def _continues_header(row: list[Cell], names: list[str]) -> bool:
    """Whether a row holds units or finer names, rather than a sample."""
    changed = [
        (name, as_text(cell)) for name, cell in zip(names, row, strict=False) if cell not in ("", name)
    ]
    if not changed or any(re.match(r"[<>+-]?\s*[\d.]", cell) and cell != "1/sr" for _, cell in changed):
        return False
    return any(known_unit(cell) or role_of(cell) or quantity_of(cell) or not name for name, cell in changed)


def _extend_header(names: list[str], units: list[str], row: list[Cell]) -> None:
    group = ""
    spans = Counter(names)
    for index, (name, cell) in enumerate(zip(names, map(as_text, row), strict=False)):
        group = name or group
        if cell in ("", name):
            continue
        shared = not name or spans[name] > 1 or names[index + 1 : index + 2] == [""]
        if known_unit(cell):
            units[index] = cell
        elif quantity_of(f"{group} {cell}") and shared:  # COD over Cr and Mn
            names[index] = f"{group} {cell}"
        elif shared or quantity_of(cell):
            names[index] = cell


def _without_notes(body: dict[int, list[Cell]], header: list[Cell], label: str) -> dict[int, list[Cell]]:
    """Leave out repeats of the header, comments, totals and footnotes."""
    notes = {
        number
        for number, row in body.items()
        if row == header or (as_text(row[0]).startswith("#") and _filled(row) < max(len(header) / 2, 2))
    }
    for number, row in reversed(body.items()):
        lead = as_text(next(cell for cell in row if cell != ""))
        footnote = _filled(row) == 1 and _filled(header) > 1 and re.search(r"[^\W\d]", lead)
        if not (footnote or _SUMMARY.fullmatch(lead) or number in notes):
            break
        notes.add(number)
    if notes:
        log.info(
            "%s: rows %s are notes or totals, not samples", label, ", ".join(map(str, sorted(notes)[:20]))
        )
    return {number: row for number, row in body.items() if number not in notes}


def name_columns(
    cells: pd.DataFrame, names: list[str], label: str, units: Collection[str] = ()
) -> pd.DataFrame:
    """Give every column a name of its own. A row of units becomes columns such as `chl_units`."""
    names = [" ".join(name.split()) for name in names]
    counts = Counter(names)
    columns: dict[str, pd.Series] = {}
    for index, (name, unit) in enumerate(zip_longest(names, units)):
        column = cells.iloc[:, index]
        if not name and (column == "").all():
            continue
        companion = _COMPANION.fullmatch(name)
        if companion and not companion[1] and counts[name] > 1 and columns:
            owner = next((other for other in reversed(names[:index]) if not _COMPANION.fullmatch(other)), "")
            name = f"{owner}_{'units' if companion[2] else 'qualifier'}"
        elif name and counts[name] > 1:
            if all(column.equals(cells.iloc[:, at]) for at, other in enumerate(names) if other == name):
                columns[name] = column
                continue
            if role_of(name):
                raise InputError(f"{label} has {counts[name]} columns called {name!r}; rename all but one")
            name = f"{name} (column {index + 1})"
        columns[name or f"column {index + 1}"] = column
        if unit:
            columns[f"{name}_units"] = pd.Series(unit, index=cells.index, dtype=object)
    return pd.DataFrame(columns, index=cells.index)


def companions(headers: Collection[str]) -> dict[str, dict[str, str]]:
    """For each column, those that hold its "units" and its "qualifier", such as `chl_unit` for `chl`."""
    by_plain_name = {squash(header): header for header in headers}
    found: dict[str, dict[str, str]] = {}
    for header in headers:
        if (match := _COMPANION.fullmatch(header)) and match[1]:
            owner = match[1] if match[1] in headers else by_plain_name.get(squash(match[1]))
            if owner:
                found.setdefault(owner, {})["units" if match[2] else "qualifier"] = header
    return found
