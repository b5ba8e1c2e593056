"""Parse a regular stretch of a text file at once.

Both parsers add the rows of `piece` to `body` and return the number of its lines. If any row needs a closer
look, they add none and return 0.
"""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from siggen.storage._body import Body

if TYPE_CHECKING:
    import polars as pl

Parser = Callable[[Body, str, str], int]


def with_numpy(body: Body, piece: str, separator: str) -> int:
    """For a table of numbers only."""
    marks, spaced = set(body.marks.values()), separator == " "
    if len(body.marks) < len(body.kinds) or len(marks) > 1:
        return 0
    if marks == {","}:
        if "." in piece or separator == ",":
            return 0
        piece = piece.replace(",", ".")
    try:
        columns = None if spaced else list(body.kinds)
        table = np.loadtxt(
            io.StringIO(piece), float, None, None if spaced else separator, usecols=columns, ndmin=2
        )
    except ValueError:
        return 0
    if table.shape[1] != len(body.kinds) or not (
        spaced or piece.count(separator) == len(table) * (body.grid.width - 1)
    ):
        return 0
    for i, values in zip(body.kinds, table.T, strict=True):
        body.add(i, values)
    return piece.count("\n") or 1


def with_polars(body: Body, piece: str, separator: str) -> int:
    """For any table, on all cores."""
    import polars as pl

    marks = set(body.marks.values())
    if len(marks) > 1:
        return 0
    content = _single_spaced(piece.encode()) if separator == " " else piece.encode()
    schema = {str(i): pl.Float64 if i in body.marks else pl.String for i in range(body.grid.width)}
    try:
        frame = pl.read_csv(
            content, has_header=False, separator=separator, schema=schema, decimal_comma=marks == {","}
        )
    except pl.exceptions.PolarsError:
        return with_numpy(body, piece, separator)  # which allows blanks after a number
    if not _regular(frame, body, content, separator):
        return 0
    for i, held in body.kinds.items():
        cells = frame[:, i] if i < frame.width else pl.repeat(None, len(frame), eager=True)
        if held == "number":
            body.add(i, cells.cast(pl.Float64).to_numpy())
            continue
        cells = cells.cast(pl.String).fill_null("")
        if held == "text":
            distinct = cells.unique(maintain_order=True)
            body.add(i, body.encode(i, distinct.to_list())[cells.cast(pl.Enum(distinct)).to_physical()])
        else:
            body.add(i, body.encode(i, cells.to_list()))
    return len(frame)


def _regular(frame: "pl.DataFrame", body: Body, content: bytes, separator: str) -> bool:
    first, last = (frame[:, body.grid.core[i]] for i in (0, -1))
    if first.has_nulls() or (separator == " " and last.has_nulls()):
        return False
    words = [column for column in frame if int(column.name) not in body.marks]
    if any(column.count() and int(column.name) not in body.kinds for column in words):
        return False
    if 0 not in body.marks:  # then a comment or a summary would pass as a row
        start = r"^\s*\D" if body.kinds.get(0) in ("date", "clock") else r"(?i)^\W*(#|total|sum|mean|av)"
        if frame[:, 0].str.contains(start).any():
            return False
    # Beside decimal commas a point separates thousands, and Polars would take it for a decimal mark.
    return "," not in body.marks.values() or content.count(b".") == sum(
        column.str.count_matches(".", literal=True).sum() for column in words
    )


def _single_spaced(content: bytes) -> bytes:
    """One space between cells, and none at either end of a line."""
    letters = np.frombuffer(content.replace(b"\t", b" "), np.uint8)
    letters = letters[(letters != ord(" ")) | np.r_[False, letters[:-1] > ord(" ")]]
    return letters.tobytes().replace(b" \n", b"\n").rstrip(b" ")
