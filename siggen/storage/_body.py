"""Turn the rows of a table into columns, a batch at a time, and account for every odd row and cell."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from siggen.core import units
from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.storage import _dates as dates
from siggen.storage._cells import PREFIXES, VALUES, kind, marks_by_column, parse
from siggen.storage._grid import SEARCHED, Grid, Row, cell_at, is_comment, lies_across, locate
from siggen.storage._headings import Headings
from siggen.storage._options import MOST_VALUES, Reading, check_size
from siggen.storage._sheet import Column, Kind, Sheet, counted

_WORD = re.compile(r"^\s*$|[^\W\d]")
_PHRASE = re.compile(r"[^\W\d]{2,} [^\W\d]{2,}")  # such as a historian's "[-11059] No Good Data"
_SUMMARY = re.compile(
    r"\W*((grand |sub)?total|sum|mean|average|avg|median|min|max|std|count)\w{0,4}\W*", re.I
)


class Parsed(NamedTuple):
    """The `columns` of so many `lines`. A column of text holds places in its own `labels`."""

    lines: int
    columns: dict[int, NDArray[Any]]
    labels: dict[int, list[str]]


class _Buffer:
    """A growing array. Room that is never written to takes no memory."""

    def __init__(self, room: int) -> None:
        self._room = np.empty(room + room // 2)
        self.values = self._room[:0]

    def extend(self, values: Array) -> None:
        start, end = len(self.values), len(self.values) + len(values)
        if end > len(self._room):
            self._room = np.empty(2 * end)
            self._room[:start] = self.values
        self._room[start:end] = values
        self.values = self._room[:end]


class Body:
    """`separator` is None for a worksheet, and " " where runs of blanks separate the cells.

    `expected` is a rough number of rows, so that the columns are seldom moved as they grow.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        grid: Grid,
        headings: Headings,
        reading: Reading,
        separator: str | None,
        expected: int = 0,
    ) -> None:
        self.grid, self._headings, self._separator = grid, headings, separator
        named = [i for i, name in headings.names.items() if name]
        self.kinds = {
            i: cast(Kind, "number" if cells == "empty" else cells)
            for i, cells in grid.kinds.items()
            if (cells != "empty" or (i in named and i < grid.width))
            and (i < grid.width or i in named or cells == "text")
        }
        self._buffers = {i: _Buffer(min(expected, MOST_VALUES // len(self.kinds))) for i in self.kinds}
        self._labels: dict[int, dict[str, int]] = defaultdict(dict)
        self._words: dict[int, dict[int, float]] = defaultdict(dict)
        self._odd: dict[str, list[int]] = defaultdict(list)
        self._above = {tuple(row) for row in rows[: grid.start]}
        self.new_headings: int | None = None  # the line of any that differ from the first
        self._values = 0
        below = rows[grid.start :]
        sample = [*below[:SEARCHED], *below[SEARCHED :: 1 + len(below) // SEARCHED]]
        sample = [row for row in sample if not is_comment(row) and self._holds_values(row)]
        cells = {i: [cell_at(row, i) for row in sample] for i in self.kinds}
        numbers = {i: cells[i] for i, held in self.kinds.items() if held == "number"}
        self.marks = dict.fromkeys(numbers, reading.decimal or ".")
        self._whole_so_far = not reading.decimal
        self._settle_marks(numbers)
        # 250m is a quarter, as LabVIEW and SPICE write it, unless the whole column is in metres.
        self._metres = {
            i
            for i, column in numbers.items()
            if headings.units.get(i) == "m"
            or all(cell.rstrip().endswith("m") for cell in column if kind(cell) == "number")
        }
        self._examples = {
            i: next(cell for cell in cells[i] if kind(cell) == held)
            for i, held in self.kinds.items()
            if held in ("date", "clock")
        }
        self._orders = {i: dates.orders_to_try(cell, reading.dates) for i, cell in self._examples.items()}

    def add_rows(self, rows: Sequence[Row], first_line: int) -> None:
        anchor, width = self.grid.core[0], self.grid.width
        expected = self.kinds[anchor]
        lines = []
        for line, row in enumerate(rows, first_line):
            usual = len(row) == width and kind(row[anchor]) == expected and not (anchor and self._aside(row))
            if usual or self._keeps(row, line):
                if self.new_headings:
                    raise InputError(
                        f"a second table starts at line {self.new_headings}; choose with --lines FIRST LAST."
                    )
                lines.append(line)
        if not lines:
            return
        cells = list(zip_longest(*(rows[line - first_line] for line in lines), fillvalue=""))
        self._settle_marks({i: cells[i] for i in self.marks if i < len(cells)})
        for i, held in self.kinds.items():
            column = cells[i] if i < len(cells) else ("",) * len(lines)
            self._add(i, self._numbers(i, column, lines) if held == "number" else self.encode(i, column))

    def add_parsed(self, parsed: Parsed) -> None:
        for i, values in parsed.columns.items():
            self._add(i, self.encode(i, parsed.labels[i])[values] if i in parsed.labels else values)

    def _add(self, column: int, values: Array) -> None:
        self._values += len(values)
        check_size(self._values)
        self._buffers[column].extend(values.ravel())

    def encode(self, column: int, cells: Sequence[str] | NDArray[Any]) -> Array:
        """Dates as their possible readings, and text as places in the column's labels."""
        if column in self._orders:
            return dates.readings(cells, self._orders[column])
        labels = self._labels[column]
        places = {
            cell: labels.setdefault(cell.strip(), len(labels)) if cell.strip() else np.nan
            for cell in dict.fromkeys(cells)
        }
        return np.fromiter(map(places.__getitem__, cells), float, len(cells))

    def note(self, sentence: str, line: int) -> None:
        self._odd[sentence].append(line)

    def sheet(self) -> Sheet:
        notes = [
            f"{sentence}: line {lines[0]}"
            + (f" and {counted(len(lines) - 1, 'other')}." if lines[1:] else ".")
            for sentence, lines in self._odd.items()
        ]
        columns = []
        for i, held in self.kinds.items():
            values = self._buffers[i].values
            if i in self._orders:
                readings = values.reshape(-1, len(self._orders[i]))
                values = dates.settle(readings, self._orders[i], self._examples[i], notes)
            name, unit = self._headings.names.get(i, ""), self._headings.units.get(i, "")
            number = i + 1 - sum(j < min(self.kinds) for j in range(i))  # a margin is not counted
            columns.append(Column(name, number, values, unit, held, tuple(self._labels[i])))
            if words := self._words[i]:
                columns[-1].words = places = np.full(len(values), np.nan)
                places[list(words)] = list(words.values())
        return Sheet(columns, self._headings.settings, notes)

    def _settle_marks(self, columns: Mapping[int, Sequence[str]]) -> None:
        """Decide the decimal marks at the first cells that are not whole numbers."""
        if self._whole_so_far and any(re.search("[.,]", "".join(cells)) for cells in columns.values()):
            self.marks |= marks_by_column(columns, self._separator)
            self._whole_so_far = False

    def _holds_values(self, row: Row) -> bool:
        return any(kind(cell_at(row, i)) in VALUES for i in self.kinds)

    def _aside(self, row: Row) -> bool:
        return not self.grid.beside and (is_comment(row) or bool(_SUMMARY.fullmatch(row[0])))

    def _keeps(self, row: Row, line: int) -> bool:
        """Whether a row that is not like the others holds samples."""
        cells = [kind(cell_at(row, i)) for i in self.grid.core]
        if not any(cell.strip() for cell in row) or (is_comment(row) and not self.grid.beside):
            return False
        if tuple(row) in self._above:
            self.note("Repeated headings were skipped", line)
            return False
        if self._aside(row):
            self.note("A summary row was skipped", line)
            return False
        short = len(row) <= self.grid.core[-1]
        if (not self._holds_values(row) and set(cells) != {"missing"}) or (short and "text" in cells):
            if (
                set(cells) == {"text"}
                and len(row) == self.grid.width
                and len(set(row)) > 1
                and all(map(_WORD.search, row))
            ):
                self.new_headings = line
            elif set(cells) == {"text"} and len(row) == self.grid.width and len(row[0].split()) < 2:
                return True  # a word such as ERR, or a misspelt number, in place of each value
            self.note("Text between or below the rows was skipped", line)
            return False
        extra = [cell for cell in row[max(self.kinds) + 1 :] if kind(cell) in VALUES]
        if (extra and not self.grid.beside) or (short and self._separator == " "):
            raise InputError(
                f"line {line} has {counted(len(row), 'cell')} where the others have {self.grid.width}, so "
                "its columns cannot be told; mend or delete it, or choose the --lines to read."
            )
        return True

    def _numbers(self, column: int, cells: Sequence[str], lines: Sequence[int]) -> Array:
        mark, text = self.marks[column], "\n".join(cells)
        if "_" not in text and (mark == "." or "." not in text):
            try:
                return np.array(cells if mark == "." else text.replace(",", ".").split("\n"), float)
            except ValueError:
                pass
        rows = enumerate(zip(cells, lines, strict=True), len(self._buffers[column].values))
        return np.array([self._number(column, cell, line, row) for row, (cell, line) in rows])

    def _number(self, column: int, cell: str, line: int, row: int) -> float:
        found = parse(cell, self.marks[column])
        title = self._headings.names.get(column) or column + 1
        if found is None:
            if re.search(r"\d", cell) and not _PHRASE.search(cell):
                raise InputError(
                    f"line {line} has {cell.strip()[:40]!r} in column {title!r}, which is not a number with "
                    f"the decimal mark {self.marks[column]!r}; mend it, empty it, or give --decimal."
                )
            self.note(f"Words in column {title!r} are no samples", line)
            self._words[column][row] = self.encode(column, [cell])[0]
            return np.nan
        value, unit = found
        if not unit:
            return value
        if unit in PREFIXES and cell.strip()[-2] != " " and not (unit == "m" and column in self._metres):
            self.note(f"Letters after the numbers in column {title!r} were read as SI prefixes", line)
            return value * PREFIXES[unit]
        stated = self._headings.units[column] = self._headings.units.get(column) or unit
        (base, scale), (wanted, wanted_scale) = units.resolve(unit), units.resolve(stated)
        if units.fold(base) != units.fold(wanted):
            raise InputError(f"line {line} has {cell.strip()!r} in a column of {stated}; give it one unit.")
        return value * (scale / wanted_scale)


def sheet_of_rows(rows: list[Row], reading: Reading, separator: str | None, first_line: int) -> Sheet:
    """The table in `rows`, which are all that a file has."""
    if across := lies_across(rows):
        rows = [list(cells) for cells in zip_longest(*filter(any, rows), fillvalue="")]
    grid = locate(rows)
    body = Body(rows, grid, Headings(rows, grid), reading, separator)
    body.add_rows(rows[grid.start :], first_line + grid.start)
    sheet = body.sheet()
    sheet.notes += ["Each row was read as a channel."] * across
    return sheet
