"""Read a table from a text file, in pieces, so that memory holds little besides the numbers."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import charset_normalizer

from siggen.core.errors import InputError
from siggen.storage._body import Body
from siggen.storage._delimited import commas_are_decimal, find_separator, lines_of, split
from siggen.storage._grid import locate
from siggen.storage._headings import Headings
from siggen.storage._options import LONGEST_LINE, Reading
from siggen.storage._sheet import Sheet

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
SMALL = 3 << 20  # bytes that are parsed sooner than the fast parser is imported
HEAD = 1 << 18
PIECE = 1 << 23
OWN = "# siggen: "  # starts the comment in which siggen keeps a signal's rate, hold and recipe

# LabVIEW may repeat a block of settings, some of them numbers, before each segment of its table.
_SEGMENT = re.compile(r"^Channels\t(?:.*\n){1,30}?\*\*\*End_of_Header\*\*\*.*\nX_Value.*$", re.MULTILINE)
# Boards print "u:1.5,y:2.5" for a serial plotter.
_LABEL = re.compile(r"(?<![^\s,;])([^\W\d]\w{0,40}) ?[:=] *(?=[-+.\d])")


def read_text(path: Path, reading: Reading) -> Sheet:
    small = path.stat().st_size <= SMALL
    with path.open(encoding=reading.encoding or _encoding(path), errors="replace") as file:
        pieces = _pieces(file, SMALL if small else HEAD, reading)
        first_line, head = next(pieces, (1, ""))
        if "\0" in head.rstrip("\0"):
            raise InputError("it is neither text nor a format that siggen reads; export it as CSV.")
        head = head.lstrip("\ufeff").rstrip("\0\x1a")
        labels = _labels(head)
        lines = lines_of(_LABEL.sub("", head) if labels else _one_segment(head))
        separator = reading.separator or find_separator(lines, reading.decimal)
        rows = [split(line, separator) for line in lines]
        grid = locate(rows)
        if separator == "," and not (reading.separator or reading.decimal) and commas_are_decimal(rows, grid):
            separator, rows = ";", [[line] for line in lines]
            grid = locate(rows)
        headings = Headings(rows, grid, lines, spaced=separator == " ")
        if len(labels) == grid.width:
            headings.names.update(enumerate(labels))
        body = Body(rows, grid, headings, reading, separator)
        if not head.endswith("\n") and _is_cut(lines[-1], body, separator, first_line + len(lines) - 1):
            rows.pop()
        body.add_rows(rows[grid.start :], first_line + grid.start)
        for first_line, piece in pieces:
            piece = _LABEL.sub("", piece) if labels else piece
            _add_piece(body, piece, separator, first_line)
    sheet = body.sheet()
    for line in lines[: grid.start]:
        if line.startswith(OWN):
            sheet.own = json.JSONDecoder().raw_decode(line[len(OWN) :])[0]
    return sheet


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(SMALL)
    if len(sample) == SMALL:
        sample = sample[: (sample.rfind(b"\n") + 1) & ~1]  # whole characters, of one byte or two
    match = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=1).best()
    if match is None:
        raise InputError(
            "it is neither text nor a format that siggen reads; export it as CSV, or give --encoding."
        )
    return match.encoding


def _pieces(file: TextIO, size: int, reading: Reading) -> Iterator[tuple[int, str]]:
    """Whole lines, about `size` characters at first, each piece with the number of its first line."""
    line, last = reading.lines or (1, None)
    for _ in islice(file, line - 1):
        pass
    while (last is None or line <= last) and (piece := file.read(size) + file.readline(LONGEST_LINE)):
        count = piece.count("\n")
        if last is not None and line + count > last:
            piece = "\n".join(piece.split("\n")[: last - line + 1]) + "\n"
        yield line, piece
        line, size = line + max(count, 1), PIECE


def _labels(head: str) -> list[str]:
    """The labels that the last lines all put before their values."""
    found = {tuple(_LABEL.findall(line[:2000])) for line in head[-8000:].split("\n")[-6:-1]}
    return list(found.pop()) if len(found) == 1 and head.count("\n") > 5 else []


def _blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def _one_segment(head: str) -> str:
    first = _SEGMENT.search(head) if head.startswith("LabVIEW") else None
    return head[: first.end()] + _SEGMENT.sub(_blank, head[first.end() :]) if first else head


def _is_cut(line: str, body: Body, separator: str, number: int) -> bool:
    """Whether a last line that has no line end lacks cells, as when a logger is stopped in mid-line."""
    cut = len(split(line, separator)) <= body.grid.core[-1] and bool(re.match(r"\s*[-+.\d]", line))
    if cut:
        body.note("An unfinished last row was left out", number)
    return cut


def _add_piece(body: Body, piece: str, separator: str, first_line: int) -> None:
    from siggen.storage._fast import add_regular

    if not piece.endswith("\n"):
        rest, _, last = piece.rpartition("\n")
        piece = rest if _is_cut(last, body, separator, first_line + piece.count("\n")) else piece
    if not add_regular(body, piece, separator):
        lines = lines_of(_SEGMENT.sub(_blank, piece))
        body.add_rows([split(line, separator) for line in lines], first_line)
