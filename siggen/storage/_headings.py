"""The names and units of a table's columns, and the settings above and beside it."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile

from siggen.core import units
from siggen.storage._cells import VALUES, kind
from siggen.storage._clock import is_time_name
from siggen.storage._grid import Grid, Row, cell_at
from siggen.storage._sheet import plain_key

FARTHEST = 40  # rows between the names and the table

_NAME_KEYS = ("source", "tracename", "channelname")
_UNIT_KEYS = ("verticalunits", "verticalunit", "vunit", "yunitlabel", "yunits", "unit", "units")
_LEAD = re.compile(r"\s*(?:[#%]+|//)\s*(?=\S)|[^\s,;]+:\s+")  # a comment's mark, or a label such as "Data:"


class Headings:
    """`names` and `units` by column, and `settings`. `lines` has the rows as they were in a text file."""

    def __init__(
        self, rows: Sequence[Row], grid: Grid, lines: Sequence[str] | None = None, spaced: bool = False
    ) -> None:
        self._grid, self._spaced = grid, spaced
        self._wanted = [i for i, cells in grid.kinds.items() if cells != "empty"]
        self.rows = self._heading_rows(rows, lines)
        self._whole: dict[int, str] = {}
        self.names: dict[int, str] = {}
        self.units: dict[int, str] = {}
        self.settings: dict[str, str] = {}
        names, unit_row = self._names_and_units()
        for i in range(max(grid.width, len(names))):
            self._name(i, cell_at(names, i).strip(), cell_at(unit_row, i).strip())
            if i not in self._wanted and kind(cell_at(unit_row, i)) == "number":  # a setting over its value
                self._keep(cell_at(names, i), unit_row[i])
        for row, line in zip(rows[: grid.start], lines or map("\t".join, rows), strict=False):
            if row != names and row != unit_row:
                self._from_row(row)
            for key, value in _pairs(row, line):
                self._keep(key, value)
        for block in grid.beside:
            onward = range(block[0] + block.step, grid.width if block.step > 0 else -1, block.step)
            own = takewhile(lambda i: all(i != other[0] for other in grid.beside), onward)
            columns = [i for i in own if i in grid.core]
            for row in rows[grid.start : grid.start + 100]:
                key, value = cell_at(row, block[0]), cell_at(row, block[1])
                self._keep(key, value)
                self._from_setting([value], key, columns)

    def _heading_rows(self, rows: Sequence[Row], lines: Sequence[str] | None) -> list[Row]:
        """Up to three rows just above the table that have a word for most of its columns, top first."""
        above = list(islice(self._upwards(rows, lines), FARTHEST))
        found = list(takewhile(bool, above[:3]))[::-1]
        # Rows of descriptions or settings may lie between the table and names that start with the time.
        for k, row in enumerate(above):
            if self._is_full(row) and is_time_name(row[self._wanted[0]]) and not self._is_unit_row(row):
                nearer = [other for other in above[:k][::-1] if other]
                if not any(self._is_full(other) and not self._is_unit_row(other) for other in nearer):
                    return [row, *filter(self._is_unit_row, nearer)][:2]
        return found

    def _upwards(self, rows: Sequence[Row], lines: Sequence[str] | None) -> Iterator[Row]:
        """Each row above the table, nearest first, cut into headings; empty where it has none."""
        widths = (self._grid.width, self._wanted[-1] + 1)
        for k in range(self._grid.start - 1, -1, -1):
            if re.search(r"[^\s,;|=_+:-]", "".join(rows[k])):
                row = rows[k]
                if lines and lines[self._grid.start].startswith('"1"') and len(row) == widths[0] - 1:
                    row = ["", *row]  # R numbers the rows, and gives those no heading
                splits = [row] if lines is None else _splits(row, lines[k], widths, self._spaced)
                yield next(filter(self._heads, splits), [])

    def _is_full(self, row: Row) -> bool:
        return all(cell_at(row, i).strip() for i in self._wanted)

    def _heads(self, row: Row) -> bool:
        cells = [cell_at(row, i).strip() for i in self._wanted]
        kinds = [kind(cell) for cell in cells]
        # Channels may be headed by their numbers, or by words such as ON that are also values.
        numbered = r"\d+" if units.seconds(units.split_heading(cells[0])[1]) else r"\d\d?|\d+ ?[(\[].*"
        if any(
            k in VALUES and not re.fullmatch(rf"{numbered}|[a-zA-Z]+", c)
            for k, c in zip(kinds, cells, strict=True)
        ):
            return False
        filled = len(cells) - kinds.count("empty")
        if self._is_unit_row(row):
            return True
        words = [cell for cell, held in zip(cells, kinds, strict=True) if held == "text"]
        if len(words) > 1 and len(set(words)) == 1:
            return False  # a setting, repeated for each channel
        spanning = filled > 1 or (len(row) >= self._grid.width and not cell_at(row, 0).strip())
        return "text" in kinds and (filled == len(cells) or (spanning and 2 * filled >= len(cells)))

    def _is_unit_row(self, row: Row) -> bool:
        cells = [cell for i in self._wanted if (cell := cell_at(row, i).strip())]
        known = sum(map(units.is_unit, cells))
        return known > 0 and (2 * known >= len(cells) or any(map(units.seconds, cells)))

    def _names_and_units(self) -> tuple[Row, Row]:
        for k in range(len(self.rows) - 1, 0, -1):
            if self._is_unit_row(self.rows[k]):
                return self.rows[k - 1], self.rows[k]
        if self.rows and all(not units.split_heading(cell)[0] for cell in self.rows[-1]):
            return [], self.rows[-1]
        return (self.rows[-1] if self.rows else []), []

    def _name(self, column: int, heading: str, stated: str) -> None:
        heading = re.sub(r"^'(?=[=+\-@])", "", heading)  # the mark that keeps it text in a spreadsheet
        name, unit = units.split_heading(heading)
        if stated:
            bare, inside = units.split_heading(stated)
            stated = stated if bare else inside
            name = name if units.fold(unit) == units.fold(stated) else heading
        self.names[column], self.units[column] = name, unit if stated in ("", "Value") else stated
        self._whole[column] = heading

    def _keep(self, key: str, value: str) -> None:
        name, unit = units.split_heading(key)
        if plain_key(name) and value.strip():
            self.settings.setdefault(plain_key(name), f"{value.strip()} {unit}".strip())

    def _from_row(self, row: Row) -> None:
        """A setting with a value for each channel. Its name may stand again before each value."""
        key, core = cell_at(row, 0), self._grid.core
        firsts = [i for i, cell in enumerate(row) if cell == key]
        if len(firsts) > 1 and all(i + 1 in core for i in firsts):
            for i in firsts:
                name = "source" if plain_key(key) == "name" else key
                self._from_setting([cell_at(row, i + 1)], name, [j for j in core if i <= j <= i + 1])
        elif row and plain_key(row[-1]).endswith("units") and is_time_name(self.names[core[-1]]):
            self._from_setting(row[-2::-1], row[-1], core[::-1])  # the columns were reversed
        else:
            remarks = [i for i, held in self._grid.kinds.items() if held == "text" and i > core[-1]]
            values = [cell for i, cell in enumerate(row) if cell != key and i not in remarks]
            self._from_setting(values, key, core)

    def _from_setting(self, values: list[str], key: str, columns: Sequence[int]) -> None:
        """Take names or units from a setting that has one for each channel, or one unit for all."""
        key, values = plain_key(key), [value.strip() for value in values if value.strip(" ,;")]
        if not values or len(values) > len(columns):
            return
        if key == "horizontalunits" and units.seconds(values[0]) and len(columns) > 1:
            self.units[columns[0]] = self.units[columns[0]] or values[0]
            self.names[columns[0]] = self.names[columns[0]] or "time"
        elif key in _NAME_KEYS:
            for column, name in zip(columns[-len(values) :], values, strict=True):
                self.names[column] = self.names[column] or name
        elif key in _UNIT_KEYS and ":" not in values[0]:
            spread = values * max(1, len(columns) - 1) if len(values) == 1 else values
            for column, unit in zip(columns[-len(spread) :], spread, strict=True):
                if key == "yunitlabel" or not self.units[column]:
                    self._name(column, self._whole[column] or self.names[column], unit)


def _splits(row: Row, line: str, widths: Sequence[int], spaced: bool) -> Iterator[Row]:
    """The ways to cut a line of headings, which may be a comment or be separated unlike the table."""
    cutters: tuple[Callable[[str], Row], ...] = (
        lambda text: re.split(r"\s*\t\s*|\s{2,}", text),
        lambda text: re.split(r"\s*[,;]\s*", text),
        lambda text: re.split(r"\s+(?![(\[]|[^(]*\))", text),
    )
    if len(row) > 1 and not spaced:
        yield [re.sub(r"^\s*(#+|//)\s*(?=\S)", "", row[0]), *row[1:]]
    elif widths[-1] == 1:
        if not re.fullmatch(r"#.*[:=].*|.*:\s*", line):  # a setting
            yield [line.strip().lstrip("#").strip('" ')]
    else:
        lead = _LEAD.match(line)
        for text in (line[lead.end() :], line) if lead else (line,):
            cuts = [[cell.strip('"') for cell in cut(text.strip())] for cut in cutters]
            for cells in (*cuts, row if text is line else []):
                if len(cells) in widths and not any(cell.endswith((":", ";")) for cell in cells[:2]):
                    yield cells


def _pairs(row: Row, line: str) -> Iterator[tuple[str, str]]:
    """Whatever reads as a name and a value in a line above the table."""
    for part in (line, *row):
        if match := re.fullmatch(r"([^:=\t,;]{1,60})[:=][\s,;\"]*(.*?)[\s,;\"]*", part[:200]):
            yield match[1], match[2]
    for cells in (row, re.split(r"[\t,;]", line)):
        if len(cells) > 1:
            yield cells[0], " ".join([cells[1], *filter(units.is_unit, cells[2:3])])
    if match := re.fullmatch(r"(\D{1,60}?)\s+([-+.\d].*)", line[:200]):
        yield match[1], match[2]
