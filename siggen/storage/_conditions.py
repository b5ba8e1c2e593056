"""Which samples are fit to use: time windows, and conditions on other columns."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core import units
from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.storage import _dates as dates
from siggen.storage._cells import kind, parse
from siggen.storage._options import listed
from siggen.storage._sheet import Column, find

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    column: Column
    sign: str
    wanted: list[float]
    text: str

    def met(self, values: Array) -> NDArray[np.bool_]:
        if self.sign in _ORDER:
            return _ORDER[self.sign](values, self.wanted[0])
        return np.isin(values, self.wanted, invert=self.sign == "!=") & ~np.isnan(values)


def conditions(
    where: Mapping[Any, Any] | str | Sequence[str] | None, columns: Sequence[Column]
) -> list[Condition]:
    """Read ``{"mode": "auto"}``, or texts such as ``mode=auto``, ``mode=1|2`` and ``flow>0.5``."""
    if isinstance(where, Mapping):
        where = [f"{key}={'|'.join(map(str, listed(value)))}" for key, value in where.items()]
    found = []
    for text in listed(where):
        match = re.fullmatch(r"(.+?)(!=|<=|>=|==?|<|>)(.+)", text)
        if not match:
            raise InputError(f"the condition {text!r} is unclear; write it like mode=auto or flow>0.5.")
        column = find(columns, match[1])
        if column.kind == "text" and match[2] in _ORDER:
            raise InputError(f"column {column.title!r} holds text; compare it with = or !=.")
        wanted = [code for word in match[3].split("|") for code in _codes(column, word)]
        found.append(Condition(column, match[2], wanted, text))
    return found


def _codes(column: Column, word: str) -> list[float]:
    if column.kind == "text":
        if codes := [
            float(i) for i, label in enumerate(column.labels) if units.fold(label) == units.fold(word)
        ]:
            return codes
        raise InputError(
            f"column {column.title!r} is never {word!r}; it holds {', '.join(column.labels[:10])}."
        )
    if not (number := parse(word, ".")):
        raise InputError(f"column {column.title!r} holds numbers, and {word!r} is none.")
    return [number[0] * units.resolve(number[1])[1]]


def windows(window: Any, start: float, dated: bool) -> list[tuple[float, float]]:
    """Pairs (from, to) in the file's seconds. In a dated file a plain number counts from `start`."""
    pairs = listed(window)
    if pairs and not isinstance(pairs[0], list | tuple):
        pairs = [pairs]
    if any(len(listed(pair)) != 2 for pair in pairs):
        raise InputError(f"the window is {window!r}; give a start and an end.")
    return [(_moment(a, start, dated, -np.inf), _moment(b, start, dated, np.inf)) for a, b in pairs]


def _moment(given: Any, start: float, dated: bool, open_end: float) -> float:
    text = str(given).strip()
    if given is None or text in ("start", "end"):
        return open_end
    if kind(text) == "clock" or (dated and re.match(r"\d{4}-", text)):
        seconds = float(dates.readings([text], ["ymd"])[0, 0])
        seconds += start // 86400 * 86400 if kind(text) == "clock" and dated else 0
    elif number := parse(text, "."):
        seconds = number[0] * (units.seconds(number[1] or "s") or np.nan)
        seconds += start if dated and seconds < start else 0
    else:
        seconds = np.nan
    if np.isnan(seconds):
        raise InputError(
            f"the window's {text!r} is no time in this file; give seconds"
            f"{', or a date like 2024-03-01T14:30' if dated else ''}."
        )
    return seconds
