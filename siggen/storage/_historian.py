"""Logs with a row for each reading: time, tag, value and quality."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from siggen.core import units
from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.storage._options import Reading, check_width
from siggen.storage._sheet import Column, Sheet, counted, find, listing, plain_key

_TAG = re.compile(
    r"(tag|point|signal|var(iable)?|sensor|channel|item|parameter|metric|entity|field)(name|id)?|name"
)
_QUALITY = re.compile(r"(opc|data)?quality(code|status)?|status(code)?|validity|q")
_VALUE = re.compile(r"(var|tag)?value")
_GOOD = re.compile(r"(good|ok|valid|normal|raw)(?!.*(interpol|held|hold|substit|fill|calcul|override)).*")


def split_tags(sheet: Sheet, reading: Reading) -> bool:
    """Give each tag its own column, if the sheet is such a log. Readings that are not good become NaN."""
    quality = next((c for c in sheet.columns if _QUALITY.fullmatch(plain_key(c.name))), None)
    tag = _tag_column([c for c in sheet.columns if c is not quality], reading)
    if tag is None:
        return False
    value = _value_column([c for c in sheet.columns if c not in (tag, quality)])
    unit = next(
        (c for c in sheet.columns if plain_key(c.name) in ("unit", "units", "uom") and c.labels), None
    )
    bad = np.zeros(len(tag.values), bool) if quality is None else ~_good(quality, reading.good)
    assert value.times is not None
    order = np.argsort(tag.values, kind="stable")
    tags, starts = np.unique(tag.values[order], return_index=True)
    check_width(len(tags))
    sheet.columns = []
    clocks: dict[bytes, Array] = {}  # tags that are read together share one
    for code, rows in zip(tags, np.split(order, starts[1:]), strict=True):
        if np.isnan(code):
            sheet.notes.append(f"{counted(len(rows), 'row')} without a tag were left out.")
            continue
        name = tag.labels[int(code)] if tag.labels else f"{code:.15g}"
        times = clocks.setdefault(value.times[rows].tobytes(), value.times[rows])
        stated = unit.labels[int(unit.values[rows[0]])] if unit and unit.values[rows[0]] >= 0 else value.unit
        values = np.where(bad[rows], np.nan, value.values[rows])
        words = value.words[rows] if value.words is not None else None
        column = Column(name, len(sheet.columns) + 1, values, stated, times=times)
        if words is not None and not np.isnan(words).any() and np.isnan(value.values[rows]).all():
            column.values, column.kind, column.labels = words, "text", value.labels
        elif bad[rows].any():
            sheet.notes.append(
                f"{name}: {counted(bad[rows].sum(), 'reading')} not of good quality, now missing."
            )
        sheet.columns.append(column)
    texts = sum(len(column.values) for column in sheet.columns if column.kind == "text")
    if value.words is not None and texts == np.isfinite(value.words).sum():  # each word is a tag's value
        sheet.notes = [
            note for note in sheet.notes if not note.startswith(f"Words in column {value.title!r}")
        ]
    sheet.notes.append(
        f"The rows were sorted into {counted(len(sheet.columns), 'channel')} by {tag.title!r}."
    )
    return True


def _tag_column(columns: Sequence[Column], reading: Reading) -> Column | None:
    if reading.tag == "none":
        return None
    times = columns[0].times if columns else None
    if reading.tag is not None:
        if times is None:
            raise InputError("--tag needs a time column; give --time.")
        return find(columns, reading.tag)
    words = [column for column in columns if column.kind == "text"]
    numbers = [column for column in columns if column.kind == "number"]
    if times is None or not (len(numbers) == 1 or _named_value(numbers)):
        return None
    for column in words:
        steps = np.diff(times)[np.diff(column.values) != 0]
        shared_stamps = (steps == 0).sum() > 0.2 * len(times)
        one_after_another = 0 < len(steps) < len(column.labels) and (steps < 0).all()
        if _TAG.fullmatch(plain_key(column.name)) or shared_stamps or one_after_another:
            return column
    return None


def _named_value(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if _VALUE.fullmatch(plain_key(column.name))]


def _value_column(columns: Sequence[Column]) -> Column:
    numbers = [column for column in columns if column.kind == "number"]
    named = _named_value(numbers)
    if len(named or numbers) != 1:
        raise InputError(
            f"it is unclear which of {listing(columns)} holds the values; name that one 'value'."
        )
    return (named or numbers)[0]


def _good(quality: Column, given: Sequence[str]) -> NDArray[np.bool_]:
    codes = np.unique(quality.values[~np.isnan(quality.values)])
    words = [units.fold(quality.labels[int(code)] if quality.labels else f"{code:.15g}") for code in codes]
    if given:
        good = [word in map(units.fold, given) for word in words]
    elif quality.labels:
        good = [bool(_GOOD.fullmatch(word)) for word in words]
    elif codes.max(initial=0) >= 1 << 30:  # OPC UA: the two top bits are clear
        good = list(codes < 1 << 30)
    else:  # classic OPC: the bits of 192 are set. A code that never changes tells nothing.
        good = list((codes.astype(int) & 192 == 192) | (len(codes) == 1))
    if words and not any(good):
        raise InputError(
            f"it is unclear which values of {quality.title!r} mean a good reading ({', '.join(words[:8])}); "
            "give --good."
        )
    return np.isin(quality.values, codes[np.array(good, bool)]) | np.isnan(quality.values)
