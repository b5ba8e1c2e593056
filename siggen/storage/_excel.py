"""Read a table from a workbook: XLSX, XLSB, XLS or ODS."""

import re
import zipfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from siggen.core import units
from siggen.core.errors import InputError
from siggen.storage._body import sheet_of_rows
from siggen.storage._delimited import find_separator, split
from siggen.storage._grid import Row
from siggen.storage._options import Reading
from siggen.storage._sheet import Sheet

LARGEST_UNPACKED = 1 << 30  # bytes
MOST_CELLS = 30_000_000  # in the rectangle that a worksheet spans, which is read whole


def read_workbook(path: Path, reading: Reading) -> Sheet:
    if zipfile.is_zipfile(path):
        _check_packed(path)
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names if reading.sheet is None else [_chosen(book.sheet_names, reading.sheet)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        cells = {name: found.to_python(skip_empty_area=False) for name, found in sheets.items()}
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read ({error}); save it again.") from None
    numbers = {
        name: sum(isinstance(c, int | float) for row in rows for c in row) for name, rows in cells.items()
    }
    name = max(names, key=lambda name: (numbers[name], len(cells[name])))
    first, last = reading.lines or (1, None)
    sheet = _table([[_text(cell) for cell in row] for row in cells[name][first - 1 : last]], reading, first)
    if others := [repr(other) for other in names if other != name and numbers[other]]:
        sheet.notes.append(f"Sheet {name!r} was read, and not {', '.join(others)} (--sheet).")
    return sheet


def _table(rows: list[Row], reading: Reading, first_line: int) -> Sheet:
    separator = None
    if rows and all(len(row) == 1 for row in rows):  # a CSV file that Excel put into one column
        separator = reading.separator or find_separator([row[0] for row in rows], reading.decimal or ",")
        rows = [split(row[0], separator) for row in rows]
    return sheet_of_rows(rows, reading, separator, first_line)


def _chosen(names: list[str], key: str | int) -> str:
    by_number = [name for number, name in enumerate(names, 1) if str(number) == str(key)]
    for name in [name for name in names if units.fold(name) == units.fold(str(key))] + by_number:
        return name
    raise InputError(f"there is no sheet {key!r}; choose from {', '.join(map(repr, names))}.")


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell).removesuffix(".0").replace("\n", " ")


def _check_packed(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > LARGEST_UNPACKED:
            raise InputError(
                f"it unpacks to {unpacked:,} bytes, above the limit of {LARGEST_UNPACKED:,}; save it as CSV."
            )
        for name in archive.namelist():
            with archive.open(name) as member:
                span = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            width = sum(26**i * (letter - 64) for i, letter in enumerate(span[1][::-1])) if span else 0
            if span and width * int(span[2]) > MOST_CELLS:
                raise InputError(
                    f"a sheet reaches to cell {(span[1] + span[2]).decode()}, above the limit of "
                    f"{MOST_CELLS:,} cells; delete stray cells, or save it as CSV."
                )
