"""Read a table from a text file, in pieces, so that memory holds little besides the numbers."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from siggen.core.errors import InputError
from siggen.core.text import encoding_of
from siggen.storage import _fast as fast
from siggen.storage._body import Body, sheet_of_rows
from siggen.storage._decorations import undecorated
from siggen.storage._delimited import commas_are_decimal, find_separator, lines_of, refuse_if_recut, split
from siggen.storage._grid import Row, lies_across, locate
from siggen.storage._headings import Headings
from siggen.storage._options import LONGEST_LINE, Reading
from siggen.storage._sheet import OWN_COMMENT, Sheet

PADDING = "\0\x1a"  # what loggers fill the ends of their files with
SMALL = 1 << 23  # bytes that NumPy parses sooner than Polars is imported
HEAD = 1 << 16  # characters in which the table must start
PIECE = 1 << 22

_NO_DIGITS = str.maketrans("", "", "0123456789+-")


def read_text(path: Path, reading: Reading) -> Sheet:
    size, first_line = path.stat().st_size, reading.lines[0] if reading.lines else 1
    with path.open(encoding=reading.encoding or _encoding(path), errors="replace") as file:
        pieces = _pieces(file, reading)
        head, cleaned, labels = undecorated(next(pieces, "").lstrip("\ufeff"), reading)
        lines = lines_of(head)
        rows, separator = _rows(lines[: _telling(lines)], reading)
        if lies_across(rows):
            rows += [split(line, separator) for piece in pieces for line in lines_of(piece)]
            return sheet_of_rows(rows, reading, separator, first_line)
        grid = locate(rows)
        headings = Headings(rows, grid, lines, spaced=separator == " ")
        if 0 < len(labels) <= len(grid.core):
            headings.names.update(zip(grid.core[-len(labels) :], labels, strict=True))
        body = Body(rows, grid, headings, reading, separator, len(lines) * size // len(head))
        rest = "\n".join(lines[grid.start :]) + "\n" * head.endswith("\n")
        small = SMALL if len(body.marks) == len(body.kinds) else SMALL // 16  # NumPy parses only numbers
        parser = fast.with_numpy if size <= small else fast.with_polars
        _fill(body, chain([rest], map(cleaned, pieces)), separator, first_line + grid.start, parser)
    sheet = body.sheet()
    for line in lines[: grid.start]:
        if line.startswith(OWN_COMMENT):
            sheet.own = json.JSONDecoder().raw_decode(line[len(OWN_COMMENT) :])[0]
    return sheet


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        found = encoding_of(file.read(SMALL).rstrip(PADDING.encode()))
    if found is None:
        raise InputError(
            "it is neither text nor a format that siggen reads; export it as CSV, or give --encoding."
        )
    return found


def _pieces(file: TextIO, reading: Reading) -> Iterator[str]:
    """Whole lines, a few at first."""
    first, last = reading.lines or (1, 0)
    size, wanted = HEAD, last - first + 1
    for _ in islice(file, first - 1):
        pass
    while (wanted > 0 or not last) and (piece := file.read(size) + file.readline(LONGEST_LINE)):
        if last and (wanted := wanted - piece.count("\n")) <= 0:
            piece = "\n".join(piece.split("\n")[: wanted - 1]) + "\n"
        yield piece.rstrip(PADDING)
        size = PIECE


def _fill(body: Body, pieces: Iterable[str], separator: str, line: int, parser: Callable[..., Any]) -> None:
    for piece, parsed in parser(body, _ended(pieces), separator):
        if not piece.endswith("\n") and _is_cut(piece, body, separator):
            body.note("An unfinished last row was skipped", line)
        elif parsed and not body.new_headings:
            body.add_parsed(parsed)
            line += parsed.lines
        else:
            lines = lines_of(piece)
            body.add_rows([split(one, separator) for one in lines], line)
            line += len(lines)


def _ended(pieces: Iterable[str]) -> Iterator[str]:
    """`pieces`, with a last line that has no line end as a piece of its own."""
    for piece in pieces:
        end = piece.rfind("\n") + 1
        yield from filter(None, (piece[:end], piece[end:]))


def _telling(lines: list[str]) -> int:
    """How many of the lines show the table's layout: the later ones differ from them in digits only."""
    forms = "\n".join(lines).translate(_NO_DIGITS).split("\n")
    newest = forms.index(next(reversed(dict.fromkeys(forms))))
    # Where a comma may be a decimal mark, it is the digits that tell.
    return 2 * newest + (24 if "." in forms[-1] and ";" not in forms[-1] else 300)


def _rows(lines: list[str], reading: Reading) -> tuple[list[Row], str]:
    told = reading.separator or (lines[0][4] if re.fullmatch(r"sep=[,;|\t]", lines[0]) else None)
    separator = told or find_separator(lines, reading.decimal)
    rows = [split(line, separator) for line in lines]
    if not reading.separator:
        refuse_if_recut(rows)
    if separator == "," and not (told or reading.decimal or lies_across(rows)) and commas_are_decimal(rows):
        return [[line] for line in lines], ";"
    return rows, separator


def _is_cut(line: str, body: Body, separator: str) -> bool:
    """Whether a last line lacks cells, as when a logger is stopped in mid-line."""
    return len(split(line, separator)) <= body.grid.core[-1] and bool(re.match(r"\s*[-+.\d]", line))
