"""The regular stretches of a large text file, parsed by Polars on all cores."""

import numpy as np
import polars as pl

from siggen.storage._body import Body


def add_regular(body: Body, piece: str, separator: str) -> bool:
    """Add the rows of `piece` to `body`. If any needs a closer look, add none and return False."""
    marks = set(body.marks.values())
    if len(marks) > 1 or not piece:
        return False
    content = _single_spaced(piece.encode()) if separator == " " else piece.encode()
    schema = {str(i): pl.Float64 if i in body.marks else pl.String for i in range(body.grid.width)}
    try:
        frame = pl.read_csv(
            content, has_header=False, separator=separator, schema=schema, decimal_comma=marks == {","}
        )
    except pl.exceptions.PolarsError:
        return False
    if not _regular(frame, body, content, separator):
        return False
    for i in body.kinds:
        if i >= frame.width:
            body.add(
                i, body.encode(i, [""] * len(frame)) if i not in body.marks else np.full(len(frame), np.nan)
            )
        elif i in body.marks:
            body.add(i, frame[:, i].to_numpy())
        elif body.kinds[i] == "text":
            cells = frame[:, i].fill_null("")
            distinct = cells.unique(maintain_order=True)
            body.add(i, body.encode(i, distinct.to_list())[cells.cast(pl.Enum(distinct)).to_physical()])
        else:
            body.add(i, body.encode(i, frame[:, i].fill_null("").to_list()))
    return True


def _regular(frame: pl.DataFrame, body: Body, content: bytes, separator: str) -> bool:
    first, last = (frame[:, body.grid.core[i]] for i in (0, -1))
    if first.has_nulls() or (separator == " " and last.has_nulls()):
        return False
    words = [column for column in frame if column.dtype == pl.String]
    if any(column.count() and int(column.name) not in body.kinds for column in words):
        return False
    if frame[:, 0].dtype == pl.String and frame[:, 0].str.contains(r"(?i)^\W*(#|total|sum|mean|av)").any():
        return False
    # Beside decimal commas a point separates thousands, and Polars would take it for a decimal mark.
    return "," not in body.marks.values() or content.count(b".") == sum(
        column.str.count_matches(".", literal=True).sum() for column in words
    )


def _single_spaced(content: bytes) -> bytes:
    """One space between cells, and none at either end of a line."""
    letters = np.frombuffer(content.replace(b"\t", b" "), np.uint8)
    letters = letters[(letters != ord(" ")) | np.r_[False, letters[:-1] > ord(" ")]]
    return letters.tobytes().replace(b" \n", b"\n")
