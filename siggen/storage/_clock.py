"""Find a file's time base: its time columns, or a sample period among its settings."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from siggen.core import units
from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.storage import _dates as dates
from siggen.storage._cells import parse
from siggen.storage._options import Reading
from siggen.storage._sheet import Column, Sheet, find, plain_key

_TIME = re.compile(r"(date)?time(stamp)?|date|datum|zeit|tiempo|tempo|tijd|czas|время|时间|時間|xvalue|tout")
_TIME_WORD = re.compile(rf"{_TIME.pattern}|t|temps|elapsed|epoch|uptime|seconds?|secs?|millis|micros|ms")
_PERIODS = re.compile(
    r"sampl(e|ing)(period|time)|(sampl(e|ing)|time|t)?interval|delta[xt]|x?increment|[xt]inc|hresolution"
    r"|timestep|dt|ts"
)
_FRACTION = re.compile(r"ms|msec|millitm|milliseconds?|(fractionalseconds)")
_RATES = re.compile(r"((analog)?sampl(e|ing)|scan)(rate|frequency|freq)(hz)?|fs|sr|rate")


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2] or name)
    return re.findall(r"[^\W\d_]+", units.fold(spaced))


def is_time_name(name: str) -> bool:
    """
    >>> [is_time_name(name) for name in ("sampling_time", "t2", "elapsedMs", "temp")]
    [True, True, True, False]
    """
    words = _words(name)
    return bool(_TIME.fullmatch("".join(words))) or any(
        _TIME_WORD.fullmatch(word) and (i == 0 or len(word) > 2) for i, word in enumerate(words)
    )


def is_timing_setting(name: str) -> bool:
    return bool(_PERIODS.fullmatch(plain_key(name)) or _RATES.fullmatch(plain_key(name)))


def stated_rate(sheet: Sheet) -> float | None:
    """The sample rate in Hz that the file's settings give."""
    if "rate" in sheet.own:
        return float(sheet.own["rate"])
    for key in sorted(filter(is_timing_setting, sheet.settings), key=len, reverse=True):
        match = re.match(
            r"(?:\w+:)?([-+]?[\d.,]+(?:e[-+]?\d+)?) *([^\d\s.,;]*)(\s|$|[,;]|(?<=[a-z])\.)",
            sheet.settings[key],
            re.I,
        )
        number = match and (parse(match[1], ".") if "," not in match[1] else parse(match[1], ","))
        if match and number and 0 < number[0] < np.inf:
            if _PERIODS.fullmatch(key) and (scale := units.seconds(match[2] or "s")):
                return float(f"{1 / (number[0] * scale):.14g}")
            base, scale = units.resolve(match[2] or "Hz")
            if _RATES.fullmatch(key) and base == "Hz":
                return number[0] * scale
    return None


def assign_times(sheet: Sheet, reading: Reading) -> list[Column]:
    """Take the time columns out of the sheet and give each other column its `times`. Returns the former."""
    columns = sheet.columns
    if reading.time in ("none", False):
        clocks = []
    elif reading.time is not None:
        clocks = _joined([find(columns, reading.time)], columns)
    else:
        rate = stated_rate(sheet)
        clocks = _chosen(_joined([c for c in columns if _is_clock(c, rate)], columns), columns)
    for clock in clocks:
        _to_seconds(clock, reading.time_unit, sheet.notes)
    if len(clocks) == 1 and clocks[0].kind != "number":
        columns = [column for column in columns if not _refines(clocks[0], column)]
    for earlier, clock in pairwise(clocks):
        if np.array_equal(earlier.values, clock.values, equal_nan=True):
            clock.values = earlier.values
    sheet.columns = [c for c in columns if c not in clocks and c.kind in ("number", "text")]
    for column in sheet.columns if clocks else ():
        column.times = next((c for c in clocks[::-1] if c.number < column.number), clocks[0]).values
    if not clocks and reading.time is None and not stated_rate(sheet):
        for column in [
            c for c in sheet.columns if c.labels[1:] and c.kind == "text" and is_time_name(c.name)
        ]:
            sheet.notes.append(
                f"Column {column.title!r} has {column.labels[0]!r}, which was not understood as a time; "
                "write it like 2024-03-01 14:30:00."
            )
        for column in [c for c in sheet.columns if c.kind == "number" and (_steps(c) > 0).all()][:1]:
            sheet.notes.append(
                f"Column {column.title} rises throughout; if it is time, give --time {column.number} "
                "and --time-unit."
            )
    return clocks


def _refines(clock: Column, column: Column) -> bool:
    """Add `column` to a clock of whole seconds, if it has the parts of a second that the clock lacks."""
    named = _FRACTION.fullmatch(plain_key(column.name))
    if not named or column.kind != "number" or np.nansum(clock.values % 1):
        return False
    parts = np.nan_to_num(column.values) / (1 if named[1] else 1000)
    if parts.min() < 0 or parts.max() >= 1:
        return False
    clock.values = clock.values + parts
    return True


def _steps(column: Column) -> Array:
    """A sample of the steps from row to row; a column of one value has a step of zero."""
    values = column.values
    at = np.arange(0, len(values) - 1, 1 + len(values) // 100_000)
    steps = (
        values[at + 1] - values[at] if np.isfinite(values[at]).all() else np.diff(values[np.isfinite(values)])
    )
    return steps[np.isfinite(steps)] if len(steps) else np.zeros(1)


def _is_clock(column: Column, rate: float | None) -> bool:
    if column.kind != "number":
        return column.kind != "text"
    if column.unit and not units.seconds(column.unit):
        return False
    if _TIME.fullmatch("".join(_words(column.name))):
        return True
    if not (column.unit or is_time_name(column.name) or (column.number == 1 and rate)):
        return False
    steps = _steps(column)
    typical = float(np.median(steps))
    steady = typical > 0 and np.mean(np.abs(steps - typical) < typical / 4) > 0.9
    if _words(column.name)[:1] == ["t"] and column.name[0] == "T" and not column.unit:
        return bool(steady)  # or else a temperature
    if column.unit or is_time_name(column.name):
        return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.95 and np.mean(steps != 0) > 1e-3)
    return bool(column.number == 1 and steady and rate and rate != 1 and abs(typical * rate - 1) < 0.01)


def _joined(clocks: list[Column], columns: Sequence[Column]) -> list[Column]:
    """`clocks`, with a column of days added to the column of clock times beside it."""
    for pair in pairwise(columns):
        day, clock = sorted(pair, key=lambda column: column.kind != "date")
        wanted = (day.kind, clock.kind) == ("date", "clock") and (day in clocks or clock in clocks)
        if wanted and not np.nansum(day.values % 86400):
            day.values = day.values + clock.values
            clocks = [*(c for c in clocks if c not in pair), day]
    return sorted(clocks, key=lambda column: column.number)


def _chosen(clocks: list[Column], columns: Sequence[Column]) -> list[Column]:
    """All `clocks`, if they are alike and each leads its own channels; or else the best one."""
    alike = len({(clock.kind, *_words(clock.name)[:1]) for clock in clocks}) == 1
    ends = [*(clock.number for clock in clocks), np.inf]
    channels = [column.number for column in columns if column.kind == "number" and column not in clocks]
    if alike and all(any(a < number < b for number in channels) for a, b in pairwise(ends)):
        return clocks

    def merit(clock: Column) -> tuple[bool, bool, bool]:
        named = clock.kind != "number" or is_time_name(clock.name)
        return named, bool((_steps(clock) != 0).mean() > 0.5), clock.kind != "number" or bool(clock.unit)

    return sorted(clocks, key=merit, reverse=True)[:1]


def _to_seconds(clock: Column, given: str | None, notes: list[str]) -> None:
    if clock.kind == "text":
        raise InputError(f"column {clock.title!r} holds text such as {clock.labels[0]!r}, which is no time.")
    clock.values[np.isinf(clock.values)] = np.nan
    if clock.kind == "clock":
        known = np.flatnonzero(~np.isnan(clock.values))
        midnights = np.cumsum(np.diff(clock.values[known]) < -43200)
        clock.values[known[1:]] += 86400 * midnights
        if midnights.any():
            notes.append("The clock passes midnight, and was counted on.")
    if clock.kind != "number":
        return
    first = float(np.fmin.reduce(clock.values))
    scale = units.seconds(given or clock.unit or "".join(_words(clock.name)[-1:]))
    since_1970 = [unit for unit in ("s", "ms", "us", "ns") if 9e8 < first * (units.seconds(unit) or 0) < 4e9]
    if scale is None and _counts_days(clock, first):
        notes.append(f"Time column {clock.title!r} was taken as a spreadsheet's days (--time-unit).")
        clock.values = ((clock.values - 25569) * 86400).round(4)
        clock.kind = "date"
        return
    if scale is None and 1.97e13 < first < 2.1e13:
        notes.append(f"Time column {clock.title!r} was taken as dates, YYYYMMDDhhmmss (--time-unit).")
        clock.values, clock.kind = dates.unpacked(clock.values), "date"
        return
    if scale is None:
        unit = since_1970[0] if since_1970 else "s"
        scale = units.seconds(unit) or 1.0
        if clock.name != "X_Value":
            notes.append(f"Time column {clock.title!r} has no unit, and was taken as {unit} (--time-unit).")
    clock.values /= 1 / scale
    clock.kind = "date" if 9e8 < first * scale < 4e9 else "number"


def _counts_days(clock: Column, first: float) -> bool:
    """Whether the values are a spreadsheet's dates: days since 1900, with steps that are round in seconds."""
    if not 30_000 < first < 60_000:
        return False
    steps = _steps(clock)
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
    in_days, in_seconds = (abs(float(f"{size:.2g}") / size - 1) for size in (step, step * 86400))
    dated = _words(clock.name)[:1] in (["date"], ["datum"], ["datetime"])
    return dated or (in_seconds < 2e-3 and in_seconds < in_days / 2 and in_days > 1e-5)
