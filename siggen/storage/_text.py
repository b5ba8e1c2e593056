"""Read a table from a text file, in pieces, so that memory holds little besides the numbers."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import chardet

from siggen.core.errors import InputError
from siggen.storage import _fast as fast
from siggen.storage._body import Body, sheet_of_rows
from siggen.storage._decorations import undecorated
from siggen.storage._delimited import commas_are_decimal, find_separator, lines_of, split
from siggen.storage._grid import Row, lies_across, locate
from siggen.storage._headings import Headings
from siggen.storage._options import LONGEST_LINE, Reading
from siggen.storage._sheet import OWN_COMMENT, Sheet

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
SMALL = 1 << 23  # bytes that NumPy parses sooner than Polars is imported
HEAD = 1 << 16  # characters in which the table must start
PIECE = 1 << 23


def read_text(path: Path, reading: Reading) -> Sheet:
    add_regular = fast.with_numpy if path.stat().st_size <= SMALL else fast.with_polars
    with path.open(encoding=reading.encoding or _encoding(path), errors="replace") as file:
        pieces = _pieces(file, reading)
        first_line, head = reading.lines[0] if reading.lines else 1, next(pieces, "")
        head, cleaned, labels = undecorated(head.lstrip("\ufeff"), reading)
        lines = lines_of(head)
        rows, separator = _rows(lines, reading)
        if lies_across(rows):
            rows += [split(line, separator) for piece in pieces for line in lines_of(piece)]
            return sheet_of_rows(rows, reading, separator, first_line)
        grid = locate(rows)
        headings = Headings(rows, grid, lines, spaced=separator == " ")
        if 0 < len(labels) <= len(grid.core):
            headings.names.update(zip(grid.core[-len(labels) :], labels, strict=True))
        body = Body(rows, grid, headings, reading, separator, len(rows) * path.stat().st_size // len(head))
        if not head.endswith("\n") and _is_cut(lines[-1], body, separator, first_line + len(lines) - 1):
            rows.pop()
        body.add_rows(rows[grid.start :], first_line + grid.start)
        first_line += len(lines)
        for piece in pieces:
            first_line += _add_piece(body, cleaned(piece), separator, first_line, add_regular)
    sheet = body.sheet()
    for line in lines[: grid.start]:
        if line.startswith(OWN_COMMENT):
            sheet.own = json.JSONDecoder().raw_decode(line[len(OWN_COMMENT) :])[0]
    return sheet


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        found = chardet.detect(file.read(SMALL), max_bytes=SMALL, include_encodings=ENCODINGS)["encoding"]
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
        yield piece.rstrip("\0\x1a")  # loggers pad their files with these
        size = PIECE


def _add_piece(body: Body, piece: str, separator: str, first_line: int, add_regular: fast.Parser) -> int:
    """Returns the number of its lines."""
    if not piece.endswith("\n"):
        rest, _, last = piece.rpartition("\n")
        piece = rest if _is_cut(last, body, separator, first_line + piece.count("\n")) else piece
    if (
        piece
        and not piece.isspace()
        and not body.new_headings
        and (count := add_regular(body, piece, separator))
    ):
        return count
    lines = lines_of(piece)
    body.add_rows([split(line, separator) for line in lines], first_line)
    return len(lines)


def _rows(lines: list[str], reading: Reading) -> tuple[list[Row], str]:
    told = reading.separator or (lines[0][4] if re.fullmatch(r"sep=[,;|\t]", lines[0]) else None)
    separator = told or find_separator(lines, reading.decimal)
    rows = [split(line, separator) for line in lines]
    if separator == "," and not (told or reading.decimal or lies_across(rows)) and commas_are_decimal(rows):
        return [[line] for line in lines], ";"
    return rows, separator


def _is_cut(line: str, body: Body, separator: str, number: int) -> bool:
    """Whether a last line that has no line end lacks cells, as when a logger is stopped in mid-line."""
    cut = len(split(line, separator)) <= body.grid.core[-1] and bool(re.match(r"\s*[-+.\d]", line))
    if cut:
        body.note("An unfinished last row was skipped", number)
    return cut
