"""Cut lines of text into cells, and find what separates them."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from siggen.core.errors import InputError
from siggen.storage._cells import SHAPE, VALUES, kind
from siggen.storage._grid import Row, locate
from siggen.storage._options import LONGEST_LINE

_QUOTED = re.compile(r'(?<![^,;\t\n])"[^"]{0,500}"(?![^,;\t\n])')


def lines_of(text: str) -> list[str]:
    """The lines of `text`. A line break inside a quoted cell becomes a space."""
    if '"' in text:
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), text)
    lines = text.removesuffix("\n").split("\n")
    if max(map(len, lines)) >= LONGEST_LINE:
        raise InputError(
            f"it has a line past the limit of {LONGEST_LINE:,} characters; give each sample a row."
        )
    return lines


def split(line: str, separator: str) -> Row:
    """The cells of a line. The separator " " stands for any run of blanks."""
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    if separator == " ":
        line = line.strip().replace("\t", " ")
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


class _Score(NamedTuple):
    digits: int  # inside cells that hold values
    cut: int  # lines that hold values and have several cells
    lines: int  # that hold values
    words: int  # cells of text in those lines


def _score(shapes: Counter[str], separator: str) -> _Score:
    digits = cut = lines = words = 0
    for shape, count in shapes.items():
        cells = split(shape, separator)
        # Under commas, "1,5 200,5" must not pass as three numbers of which one has spaced thousands.
        spaced = re.compile(r"\s*[-+]?0+ 0+\s*" if separator == "," else "$^")
        values = [cell for cell in cells if kind(cell) in VALUES and not spaced.fullmatch(cell)]
        if values:
            digits += count * "".join(values).count("0")
            cut, lines = cut + count * (len(cells) > 1), lines + count
            words += count * (sum(kind(cell) not in ("empty", "missing") for cell in cells) - len(values))
    return _Score(digits, cut, lines, words)


def find_separator(lines: Sequence[str], decimal: str | None) -> str:
    """The separator that leaves most of the digits inside numbers and dates."""
    last = [line for line in lines if re.search(r"\d", line)][-200:]
    shapes = Counter(line[:2000].translate(SHAPE) for line in last)
    quoted = any('"' in shape for shape in shapes)
    scores = {s: _score(shapes, s) for s in "\t;|," if s != decimal or quoted}
    best = max(scores, key=lambda s: scores[s][:2])
    marked, blank = scores[best], _score(shapes, " ")
    if 2 * marked.cut <= marked.lines:
        return " " if blank.digits >= marked.digits and (2 * blank.cut > blank.lines or not quoted) else best
    wordy = blank.words == marked.words >= marked.lines  # a log, with a word in every line
    clearer = blank.digits > marked.digits and (blank.words < marked.words or wordy)
    return " " if clearer or blank.digits > 2 * marked.digits else best


def refuse_if_recut(rows: Sequence[Row]) -> None:
    """A spreadsheet that opens tabs and decimal commas as CSV cuts every number in two, and saves it so."""
    halves = [cell for cell in rows[len(rows) * 2 // 3] if re.fullmatch(r"\s*\d[-+\dEe]*\t+-?\d+\s*", cell)]
    for cell in halves + [row[0] for row in rows if row and row[0].startswith("X_Value\t")]:
        raise InputError(
            f"the cell {cell.strip()[:40]!r} has a tab in it, so the numbers seem to have been cut at their "
            "decimal commas; read the file as it was first written, with --separator tab."
        )


def commas_are_decimal(rows: Sequence[Row]) -> bool:
    """Whether lines such as 1,5 are one number each. Refuses a file that does not tell."""
    if not all(re.fullmatch(r"[-+\deE\s]*", cell) for cell in rows[len(rows) * 2 // 3]):
        return False
    grid = locate(rows)
    body = [row for row in rows[grid.start :] if len(row) == grid.width]
    if not all(re.fullmatch(r"\s*[-+]?\d+([eE][-+]?\d+)?\s*", cell) for row in body for cell in row):
        return False
    above = next((row for row in rows[: grid.start][::-1] if "".join(row).strip()), [])
    names = sum(bool(cell.strip()) for cell in above)
    if names >= grid.width or not all(re.match(r"\d", row[-1]) for row in body):
        return False
    fractions = any(re.match(r"0\d", cell) for row in body for cell in row[1:])
    if grid.width == 2 and fractions:
        return True
    if fractions or (2 * names == grid.width and rows[grid.start - 1] == above):
        raise InputError(
            f"the commas in {','.join(body[0])!r} may separate columns or mark decimals; give --separator , "
            "for the first, or save it with semicolons between the columns (for one column, --decimal ,)."
        )
    return False
