"""One cell of a table: what kind of thing it holds, and the number that it spells."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

from siggen.core import units
from siggen.core.errors import InputError
from siggen.storage._dates import STAMP

CellKind: TypeAlias = Literal["number", "date", "clock", "text", "missing", "empty"]
VALUES = ("number", "date", "clock")

# A cell's kind does not depend on which digits it holds, so cells of one shape are judged once.
SHAPE = str.maketrans("123456789", "000000000")

_MISSING = re.compile(r"[-+]?nan|n/?a|null|none|[-?*.—]+|#[a-z/0]+[!?]?|-?\d\.#(ind|qnan)\d*")
_INFINITE = re.compile(r"([-+]?)(inf|infinity|∞|\d\.#inf\d*|ovld|overload|overflow|over ?range)")
PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}
_SWITCH = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}


def _pattern(mark: str) -> re.Pattern[str]:
    other = "," if mark == "." else r"\."
    digits = rf"(?:\d{{1,3}}(?:[{other} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"(?:([-+]) *)?({digits})(?:[eEdD]([-+]?\d+))?\s*([^\d\s.,:+-]\S*)?")


_NUMBER = {mark: _pattern(mark) for mark in ".,"}


def _normal(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").strip()


def parse(cell: str, mark: str) -> tuple[float, str] | None:
    """The number in `cell` and the unit beside it, where `mark` is the decimal mark.

    >>> parse("1.234,5 mV", ","), parse("1.5", ",")
    ((1234.5, 'mV'), None)
    """
    text = _normal(cell)
    word = text.casefold()
    if word in _SWITCH:
        return _SWITCH[word], ""
    if match := _INFINITE.fullmatch(word):
        return float(match[1] + "inf"), ""
    if not word or _MISSING.fullmatch(word):
        return math.nan, ""
    match = _NUMBER[mark].fullmatch(text)
    if not match or match[2].endswith(","):
        return None
    if match[4] and match[4] not in PREFIXES and not units.is_unit(match[4]):
        return None
    digits = re.sub(rf"[^\d{mark}]", "", match[2]).replace(",", ".")
    return float(f"{match[1] or ''}{digits}e{match[3] or 0}"), match[4] or ""


def kind(cell: str) -> CellKind:
    return _kind(cell.translate(SHAPE)) if len(cell) < 200 else "text"


@lru_cache(maxsize=1 << 14)
def _kind(shape: str) -> CellKind:
    text = _normal(shape)
    if not text:
        return "empty"
    if _MISSING.fullmatch(text.casefold()):
        return "missing"
    if parse(text, ".") or parse(text, ","):
        return "number"
    if match := STAMP.fullmatch(text):
        return "date" if match["a"] else "clock"
    return "text"


def _proven_marks(cells: Iterable[str]) -> tuple[set[str], str | None]:
    """The decimal marks that the cells prove, and a cell such as 1,234 that could have either."""
    proven: set[str] = set()
    doubtful = None
    # Only a leading zero tells two cells of one shape apart: 0,123 has no thousands.
    for cell in {(cell.translate(SHAPE), cell.lstrip(" +-")[:1] == "0"): cell for cell in cells}.values():
        readings = {mark: parse(cell, mark) for mark in ".,"}
        possible = [mark for mark, reading in readings.items() if reading]
        if len(possible) == 1:
            proven.add(possible[0])
        elif possible and (found := re.search(r"(\d+)([.,])\d{3}([eE])?", cell)):
            if found[1][0] == "0" or found[3]:
                proven.add(found[2])
            else:
                doubtful = cell
    return proven, doubtful


def marks_by_column(columns: Mapping[int, Sequence[str]], separator: str | None) -> dict[int, str]:
    """The decimal mark of each column: what its cells prove, or else what the other columns do."""
    evidence = {i: _proven_marks(cells) for i, cells in columns.items()}
    overall = set().union(*(proven for proven, _ in evidence.values()))
    marks = {}
    for i, (proven, doubtful) in evidence.items():
        known = proven or overall
        if len(known) == 1:
            (marks[i],) = known
        elif proven:
            text = "".join(columns[i])
            marks[i] = max(".,", key=text.count)  # the cells with the other mark are then refused by line
        elif not doubtful:
            marks[i] = "."
        else:
            marks[i] = _doubtful_mark(doubtful, columns[i], separator)
    return marks


def _doubtful_mark(example: str, cells: Sequence[str], separator: str | None) -> str:
    """The mark in a column of cells like 1.234, which is decimal only if nothing speaks for thousands."""
    mark = "," if "," in example else "."
    bare = any(cell.strip(" +-").isdigit() for cell in cells)
    trimmed = separator is None and mark == "."  # a worksheet's own numbers
    if not trimmed and ((bare and (mark == "," or separator == ";")) or (mark == "," and separator == ",")):
        raise InputError(
            f"{example.strip()!r} may have a decimal mark or a mark between thousands; give --decimal . or ,"
        )
    return mark
