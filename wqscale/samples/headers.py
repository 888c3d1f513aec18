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
from wqscale.samples.numbers import is_gap
from wqscale.samples.units import known_unit, split_header

_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|mean|average|合计|总计|平均值?|均值")


def header_score(row: list[Cell], declared: Collection[str]) -> int:
    """How many of a row's cells are familiar column names, or those that the user declared."""
    texts = {cell for cell in row[:300] if isinstance(cell, str) and re.search(r"[^\W\d]", cell)}
    return sum(bool(role_of(text) or squash(text) in declared or _is_measurement(text)) for text in texts)


def _is_measurement(text: str) -> bool:
    familiar = quantity_of(text) or re.fullmatch(r"(?i)b\d\d?a?|(rrs|lt)_?\d+", text)
    return bool(familiar) and not known_unit(text)


def split_sheet(sheet: Sheet, declared: Collection[str]) -> tuple[str, pd.DataFrame]:
    """The text above the header, and the cells below it, indexed by row number."""
    numbers, rows = list(sheet.rows), list(sheet.rows.values())
    if not rows:
        return "", pd.DataFrame()
    first = _header_row(rows, declared)
    if first and _is_upper_header(rows[first - 1], rows[first]):
        first -= 1
    names = [as_text(cell).removeprefix("#").strip() for cell in rows[first]]
    units = [""] * len(names)
    start = first + 1
    while start < min(first + 3, len(rows) - 1) and _continues_header(rows[start], names):
        for part in (names, units):
            part += [""] * (len(rows[start]) - len(part))
        _extend_header(names, units, rows[start])
        start += 1

    body = dict(zip(numbers[start:], rows[start:], strict=True))
    body = _without_notes(body, rows[first], sheet.label)
    width = len(names)
    check_size(sheet.label, len(body), width)
    for number, row in body.items():
        if len(row) == width:
            continue
        if sheet.separator and any(row[width:]):
            raise InputError(
                f"{sheet.label}, row {number} has {len(row)} cells, but the header has {width}; "
                f"put quotation marks around any cell that holds {sheet.separator!r}"
            )
        body[number] = row[:width] + [""] * (width - len(row))
    cells = pd.DataFrame(list(body.values()), index=list(body), columns=range(width), dtype=object)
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


def _is_upper_header(above: list[Cell], header: list[Cell]) -> bool:
    """Whether `above` holds names that were merged over both rows, and so is no title."""
    merged = any(upper != "" and lower in ("", upper) for upper, lower in zip(above, header, strict=False))
    return merged and _filled(above) > 2 and _continues_header(header, list(map(as_text, above)))


def _continues_header(row: list[Cell], names: list[str]) -> bool:
    """Whether a row holds units or finer names, rather than a sample."""
    pairs = zip_longest(names, map(as_text, row), fillvalue="")
    changed = [(name, cell) for name, cell in pairs if cell not in ("", name)]
    for name, cell in changed:
        role = role_of(name)
        is_number = re.match(r"[<>+-]?\s*\.?\d", cell) and cell != "1/sr"
        is_label = role in ("site", "waterbody", "parameter") and not (is_gap(cell) or role_of(cell))
        if is_number or is_label or (role in ("date", "lon", "lat") and re.search(r"\d", cell)):
            return False
    return bool(changed)


def _extend_header(names: list[str], units: list[str], row: list[Cell]) -> None:
    group = ""
    spans = Counter(names)
    for index, (name, cell) in enumerate(zip(names, map(as_text, row), strict=False)):
        group = name or group
        if cell in ("", name):
            continue
        shared = not name or spans[name] > 1 or names[index + 1 : index + 2] == [""]
        if known_unit(cell) or not (shared or quantity_of(cell)):
            measured = role_of(name) in (None, "value", "depth")
            if measured and not is_gap(cell) and (known_unit(cell) or not split_header(name)[1]):
                units[index] = cell.strip("()[]（）")
        elif shared and quantity_of(f"{group} {cell}"):  # COD over Cr and Mn
            names[index] = f"{group} {cell}"
        else:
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
        footnote = _filled(row) == 1 and _filled(header) > 1 and re.search(r"[^\d.,<>+-]", lead)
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
        if name and counts[name] > 1:
            # Each of several parameters may have a column called `unit` or `flag` beside it.
            if role_of(name) not in ("units", "qualifier", "limit"):
                if all(column.equals(cells.iloc[:, at]) for at, other in enumerate(names) if other == name):
                    columns[name] = column
                    continue
                if role_of(name):
                    raise InputError(f"{label} has {counts[name]} columns called {name!r}; keep one")
            name = f"{name} (column {index + 1})"
        columns[name or f"column {index + 1}"] = column
        if unit:
            columns[f"{name}_units"] = pd.Series(unit, index=cells.index, dtype=object)
    return pd.DataFrame(columns, index=cells.index)
