"""Parse the regular stretches of a text file at once, and leave any other to the careful parser."""

import io
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, cast

import numpy as np

from siggen.storage._body import Body, Parsed
from siggen.storage._dates import plain

if TYPE_CHECKING:
    import polars as pl

THREADS = 2  # Polars spreads each piece over all cores; these keep it fed


def with_numpy(body: Body, pieces: Iterable[str], separator: str) -> Iterator[tuple[str, Parsed | None]]:
    """Each piece with its columns, if it holds numbers only."""
    return ((piece, _numbers(body, piece, separator)) for piece in pieces)


def with_polars(body: Body, pieces: Iterable[str], separator: str) -> Iterator[tuple[str, Parsed | None]]:
    """Each piece with its columns of any kind, parsed a little ahead."""
    from concurrent.futures import ThreadPoolExecutor

    def oldest() -> tuple[str, Parsed | None]:
        piece, marks, parsing = ahead.popleft()
        return piece, parsing.result() if marks == body.marks else _any(body, piece, separator)

    ahead: deque = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for piece in pieces:
            ahead.append((piece, dict(body.marks), pool.submit(_any, body, piece, separator)))
            if len(ahead) > THREADS:
                yield oldest()
        while ahead:
            yield oldest()


def _numbers(body: Body, piece: str, separator: str) -> Parsed | None:
    marks, spaced = set(body.marks.values()), separator == " "
    if len(body.marks) < len(body.kinds) or len(marks) > 1 or piece.isspace():
        return None
    if marks == {","}:
        if "." in piece or separator == ",":
            return None
        piece = piece.replace(",", ".")
    try:
        columns = None if spaced else list(body.kinds)
        table = np.loadtxt(
            io.StringIO(piece), float, None, None if spaced else separator, usecols=columns, ndmin=2
        )
    except ValueError:
        return None
    if table.shape[1] != len(body.kinds) or not (
        spaced or piece.count(separator) == len(table) * (body.grid.width - 1)
    ):
        return None
    return Parsed(piece.count("\n"), dict(zip(body.kinds, table.T, strict=True)), {})


def _any(body: Body, piece: str, separator: str) -> Parsed | None:
    import polars as pl

    marks = set(body.marks.values())
    if len(marks) > 1 or piece.isspace():
        return None
    content = _single_spaced(piece.encode()) if separator == " " else piece.encode()
    schema = {str(i): pl.Float64 if i in body.marks else pl.String for i in range(body.grid.width)}
    try:
        frame = pl.read_csv(
            content, has_header=False, separator=separator, schema=schema, decimal_comma=marks == {","}
        )
    except pl.exceptions.PolarsError:
        return _numbers(body, piece, separator)  # which allows blanks after a number
    if not _regular(frame, body, content, separator):
        return None
    parsed = Parsed(len(frame), {}, {})
    for i, held in body.kinds.items():
        cells = frame[:, i] if i < frame.width else pl.repeat(None, len(frame), eager=True)
        if held == "number":
            parsed.columns[i] = cells.cast(pl.Float64).to_numpy()
            continue
        cells = cells.cast(pl.String).fill_null("")
        if held == "text":
            distinct = cells.unique(maintain_order=True)
            parsed.labels[i] = distinct.to_list()
            parsed.columns[i] = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        else:
            width = min(max(cast(int, cells.str.len_chars().max()), 1), 64)
            padded = cells.str.slice(0, width).str.pad_end(width).str.join("").item()
            parsed.columns[i] = body.encode(i, np.frombuffer(plain(padded), f"S{width}"))
    return parsed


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
