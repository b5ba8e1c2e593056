"""Find the table in the first rows of a text file or a worksheet, whoever wrote it.

The commonest pattern of values in a row marks the table. Headings and settings lie above it or beside it.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TypeAlias

from siggen.core.errors import InputError
from siggen.storage._cells import VALUES, CellKind, kind
from siggen.storage._options import check_width

Row: TypeAlias = list[str]

COMMENTS = ("#", "%", "//", ";", "```")
SEARCHED = 2000  # rows within which the table must start


@dataclass(frozen=True)
class Grid:
    """The table starts at row `start`, and a typical row has `width` cells, of the given `kinds`.

    `core` has the columns that hold a value in a typical row. `beside` has three columns for each block
    of settings: their names, their values and their units.
    """

    start: int
    width: int
    kinds: dict[int, CellKind]
    core: tuple[int, ...]
    beside: tuple[range, ...]


def cell_at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].lstrip().startswith(COMMENTS) and kind(row[0]) != "missing"


def locate(rows: Sequence[Row]) -> Grid:
    rows = rows[:SEARCHED]
    check_width(max(map(len, rows), default=0))
    patterns = [() if is_comment(row) else tuple(map(kind, row)) for row in rows]
    counts = {p: count for p, count in Counter(patterns).items() if any(cell in VALUES for cell in p)}
    if not counts:
        raise InputError("it holds no table of numbers; check that it is the file you mean.")
    # Lines of prose that hold a number can outnumber the rows of a short table.
    typical = max(counts, key=lambda p: counts[p] * sum(c in VALUES for c in p) / (1 + p.count("text")))
    core = tuple(i for i, cell in enumerate(typical) if cell in VALUES)
    start = _start(rows, patterns, typical, core)
    body = {p: count for p, count in Counter(patterns[start:]).items() if _belongs(p, typical, core)}
    beside = _beside(list(body), typical)
    first = islice((pattern for pattern in patterns[start:] if pattern in body), 20)
    kinds: dict[int, CellKind] = {}
    for column in range(max(len(typical), *map(len, first))):
        if column in core or not any(column in block for block in beside):
            kinds[column] = typical[column] if column in core else _commonest(body, column)
    return Grid(start, len(typical), kinds, core, beside)


def _commonest(patterns: Mapping[tuple, int], column: int) -> CellKind:
    seen: Counter[CellKind] = Counter()
    for pattern, count in patterns.items():
        if column < len(pattern) and pattern[column] not in ("empty", "missing"):
            seen[pattern[column]] += count
    return seen.most_common(1)[0][0] if seen else "empty"


def _belongs(pattern: Sequence[str], typical: Sequence[str], core: Sequence[int]) -> bool:
    """Whether a row could be one of the table's, with cells missing or spoiled."""
    if len(pattern) <= core[-1]:
        return False
    right = [pattern[i] == typical[i] for i in core]
    spoiled = sum(pattern[i] == "text" for i in core)
    return right[0] or (not spoiled and any(pattern[i] != "empty" for i in core))


def _start(rows: Sequence[Row], patterns: Sequence[tuple], typical: tuple, core: Sequence[int]) -> int:
    @cache
    def full(pattern: tuple) -> bool:
        margin = [pattern[i] for i in range(min(core[0], len(pattern))) if typical[i] == "empty"]
        prose = pattern.count("text") > typical.count("text") + 1
        return (
            all(pattern[i : i + 1] == typical[i : i + 1] for i in core) and "text" not in margin and not prose
        )

    def heads(k: int) -> bool:
        cells = [cell_at(rows[k], i) for i in core]
        return all(kind(cell) == "text" for cell in cells) and len(set(cells)) == len(core)

    def spoiled(k: int) -> bool:
        """Whether a row just above the table is its first, with a typing error or a word for a value."""
        if len(patterns[k]) != len(typical) or not any(patterns[k][i] == typical[i] for i in core):
            return False
        typed = all(re.search(r"(^|\s)[-+(]?\d", rows[k][i]) for i in core)
        return typed or (k > 0 and heads(k - 1) and not all(rows[k][i].strip().isdigit() for i in core[1:]))

    found = [k for k, pattern in enumerate(patterns) if pattern and full(pattern)]
    start = found[0]
    # A few rows of numbers above the headings are settings, unless they have headings of their own kind.
    for before, k in enumerate(found[1:12], start=1):
        between = [j for j in range(found[before - 1] + 1, k) if heads(j)]
        labelled = all("text" in patterns[j] for j in found[:before])
        if between and rows[between[-1]] not in rows[:start] and (labelled or (before < 3 and len(core) > 1)):
            start = k
    for k in range(start - 1, -1, -1):
        if not any(cell.strip(" -") for cell in rows[k]):
            continue
        # A name in the margin makes the row a setting, unless there is room for settings beside the table.
        setting = core[0] < 3 and typical[0] == "empty" and patterns[k][:1] == ("text",)
        setting = setting and not rows[k][0].endswith("values")  # a margin may also head the samples
        if setting or not (_belongs(patterns[k], typical, core) or spoiled(k)):
            break
        start = k
    return start + _numbered(rows[start], rows[start + 1 : start + 2])


def _numbered(row: Row, following: Sequence[Row]) -> bool:
    """Whether `row` is the headings 0, 1, ... that pandas gives to unnamed columns."""
    cells = [cell.strip() for cell in row]
    indexed = cells[0] == ""
    if len(cells) < 2 or not following or cells[indexed:] != [str(i) for i in range(len(cells) - indexed)]:
        return False
    return following[0][0] == "0" if indexed else not any(cell.strip().isdigit() for cell in following[0])


def _beside(body: Sequence[tuple], typical: tuple) -> tuple[range, ...]:
    """Columns of names, followed by one of values and one of units or nothing, that end before the table.

    They start in its first row, or anywhere beyond an empty column, as notes in a worksheet do. Where the
    columns were reversed, they run from the right.
    """

    def cells(pattern: tuple, block: range) -> list[str]:
        return [pattern[i] if i < len(pattern) else "empty" for i in block]

    def named(pattern: tuple, block: range) -> bool:
        name, value, unit = cells(pattern, block)
        return name == "text" and value != "empty" and unit in ("empty", "text")

    def apart(block: range) -> bool:
        return block[0] > 0 and all(set(pattern[block[0] - 1 : block[0]]) <= {"empty"} for pattern in body)

    width = max(map(len, body))
    rightwards, leftwards = (
        [block for block in blocks if set(cells(typical, block)) == {"empty"}]
        for blocks in (
            [range(i, i + 3) for i in range(width)],
            [range(i, i - 3, -1) for i in range(2, width)],
        )
    )
    if not any(named(body[0], block) for block in rightwards) and (
        mirrored := tuple(block for block in leftwards if named(body[0], block))
    ):
        return mirrored
    return tuple(
        block
        for block in rightwards
        if named(body[0], block) or (apart(block) and any(named(pattern, block) for pattern in body))
    )


def lies_across(rows: Sequence[Row]) -> bool:
    """Whether each row is a channel: there are few, and all are long and hold values after their names."""
    filled = [row for row in rows if any(row)]
    return (
        len({len(row) for row in filled}) == 1
        and len(filled[0]) >= max(30, 10 * len(filled))
        and all(kind(cell) in VALUES for row in filled for cell in row[1:10])
    )
