"""What every format is read into, before time, units and tags are understood."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from siggen.core import units
from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.storage._options import Key

Kind: TypeAlias = Literal["number", "date", "clock", "text"]

OWN_COMMENT = "# siggen: "  # starts the comment in which siggen keeps what a format has no place for


@dataclass(eq=False)
class Column:
    """One column. `name` is "" where it has no heading, and `number` is its place in the file, from 1.

    Dates are seconds since 1970 and clock times seconds since midnight. A text cell's value is its place
    in `labels`. An empty cell is NaN. `times` has each value's time in seconds, once that is known.
    """

    name: str
    number: int
    values: Array
    unit: str = ""
    kind: Kind = "number"
    labels: tuple[str, ...] = ()
    times: Array | None = None
    words: Array | None = None  # the places in `labels` of the cells of a numeric column that are words

    @property
    def title(self) -> str:
        return self.name or str(self.number)


@dataclass
class Sheet:
    """The columns of a file, its settings under `plain_key` names, and what was done to read it.

    `own` is what siggen itself wrote into the file: the rate, the hold, the recipe and the channels' roles.
    """

    columns: list[Column]
    settings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    own: dict[str, Any] = field(default_factory=dict)


def plain_key(text: str) -> str:
    """
    >>> plain_key("#Sample_Rate ")
    'samplerate'
    """
    return re.sub(r"[\W_]", "", units.fold(text))


def find(columns: Sequence[Column], key: Key) -> Column:
    """The column that `key` names: as written, in any letter case or with its unit, or by its number."""
    text = str(key).strip()
    bare = units.fold(units.split_heading(text)[0])
    for matches in (
        [column for column in columns if column.title == text],
        [column for column in columns if units.fold(column.title) == units.fold(text)],
        [column for column in columns if str(column.number) == text],
        [column for column in columns if units.fold(column.title) == bare],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{text!r} could be {listing(matches)}; give the column's number.")
    raise InputError(f"there is no column {text!r}; choose from {listing(columns)}.")


def listing(columns: Sequence[Column], most: int = 20) -> str:
    names = [f"{c.name!r} ({c.number})" if c.name else str(c.number) for c in columns[:most]]
    return ", ".join(names) + (f" and {len(columns) - most} more" if len(columns) > most else "")


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(2, "row")
    ('1 row', '2 rows')
    """
    return f"{count} {noun}{'' if count == 1 else 's'}"
