"""What a user can tell the reader where a file cannot, and the reader's limits."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TypeAlias

from siggen.core import units
from siggen.core.checks import choice, whole
from siggen.core.errors import InputError

Key: TypeAlias = str | int  # a column's name in any letter case, or its number in the file from 1

LARGEST_FILE = 1 << 32  # bytes
MOST_VALUES = 500_000_000
MOST_COLUMNS = 2000
LONGEST_LINE = 1 << 17  # characters

SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class Reading:
    """The options of `siggen.read`, which describes them."""

    time: Key | None = None
    time_unit: str | None = None
    dates: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: Key | None = None
    lines: Sequence[int] | None = None
    missing: Sequence[float] = ()
    tag: Key | None = None
    good: Sequence[str] = ()
    partial: bool = False

    def __post_init__(self) -> None:
        if self.time_unit is not None and units.seconds(self.time_unit) is None:
            raise InputError(f"Unknown time unit {self.time_unit!r}; give one such as s, ms, us, min or h.")
        if self.dates is not None:
            choice(self.dates, "order of dates", ("dmy", "mdy", "ymd"))
        if self.decimal is not None and self.decimal not in (".", ","):
            raise InputError(f"The decimal mark is {self.decimal!r}; give '.' or ','.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"Unknown encoding {self.encoding!r}; give one such as cp1251.") from None
        if self.separator is not None:
            self.separator = SEPARATORS.get(self.separator, self.separator)
            if len(self.separator) != 1 or not self.separator.isascii():
                raise InputError(f"The separator is {self.separator!r}; give one character, tab or space.")
        if self.lines is not None:
            if len(listed(self.lines)) != 2:
                raise InputError(f"lines is {self.lines!r}; give the first and the last, counted from 1.")
            first = whole(self.lines[0], "The first line")
            self.lines = (first, whole(self.lines[1], "The last line", least=first))
        self.missing, self.good = listed(self.missing), [str(word) for word in listed(self.good)]


READING_OPTIONS = tuple(field.name for field in fields(Reading))


def listed(given: object) -> list:
    """One item or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple | range) else [given]


def check_size(values: int, what: str = "it") -> None:
    if values > MOST_VALUES:
        raise InputError(f"{what} claims {values:,} values, above the limit of {MOST_VALUES:,}; split it.")


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"it has {columns} columns, above the limit of {MOST_COLUMNS}; give each sample a row."
        )


def check_claim(claimed: int, held: int, unit: str, what: str = "its header") -> None:
    if claimed > held:
        raise InputError(
            f"{what} claims {claimed:,} {unit} and it holds {held:,}: it is cut off; copy it again."
        )
