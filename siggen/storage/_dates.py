"""Dates and clock times as seconds. Cells that look alike are converted together."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.errors import InputError

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?P<days>\d{1,4}) days?,? )?"
    rf"(?:(?P<a>\d{{4}}|\d\d?|{_MONTH})(?:(?P<mark>[-/.])|(?<=[a-z]) +| (?=[a-z]))(?P<b>\d\d?|{_MONTH})"
    r"(?:(?(mark)(?P=mark)|,? )(?P<c>\d{4}|\d\d?))?(?:$|[T_]|,? +))?"
    r"(?:(?P<hour>\d{1,4}):(?P<minute>\d\d?)(?::(?P<second>\d\d?))?(?:[.,:](?P<fraction>\d{1,9})\d*)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|[a-z]{2,3}t)?(?:(?P<sign>[-+])(?P<east>\d\d):?(?P<minutes>\d\d)?)?)?"
    r"(?(c)|(?(a) (?P<year>\d{4})))",  # C's ctime puts the year last
    re.IGNORECASE,
)
ORDERS = ("dmy", "mdy", "ymd")

_SHAPE = bytes.maketrans(b"123456789", b"000000000")


def plain(text: str) -> bytes:
    """A byte for each character. What is not ASCII in a stamp is some kind of blank."""
    return text.encode("ascii", "replace").replace(b"?", b" ")


def readings(cells: Sequence[str] | NDArray[np.bytes_], orders: Sequence[str]) -> Array:
    """Each cell in seconds, for each order of day, month and year: shape (cells, orders), NaN if invalid."""
    text = cells if isinstance(cells, np.ndarray) else np.array([plain(cell[:64]) for cell in cells])
    text = np.strings.strip(text)
    letters = text.view(np.uint8).reshape(len(text), -1)
    keys = np.frombuffer(text.tobytes().translate(_SHAPE), text.dtype)
    changes = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    seconds = np.full((len(text), len(orders)), np.nan)
    for shape in set(keys[changes].tolist()):
        if shape and (match := STAMP.fullmatch(shape.decode("latin-1"))):
            rows = np.flatnonzero(keys == shape) if len(changes) > 1 else slice(None)
            seconds[rows] = _convert(letters[rows], match, orders)
    return seconds


def _convert(letters: NDArray[np.uint8], match: re.Match[str], orders: Sequence[str]) -> Array:
    def field(name: str) -> NDArray[np.int64]:
        if not match[name] or match[name].isalpha():
            return np.full(len(letters), MONTHS.index(match[name][:3].lower()) + 1 if match[name] else 0)
        value = np.zeros(len(letters), np.int64)
        for place in range(*match.span(name)):
            value *= 10
            value += letters[:, place] - ord("0")
        return value

    hour = field("hour")
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    clock = hour * 60 + field("minute")
    if match["second"] or not match["fraction"]:  # 01:30.5 is minutes and seconds
        clock = clock * 60 + field("second")
    zone = (field("east") * 3600 + field("minutes") * 60) * (-1 if match["sign"] == "-" else 1)
    time = 86400 * field("days") + clock - zone + field("fraction") / 10 ** len(match["fraction"] or "")
    if not match["a"]:
        return time[:, None]
    parts = [field(name) for name in ("a", "b", "c" if match["c"] else "year")]
    days = [_days(*(parts[_spelled(match, order).index(part)] for part in "ymd")) for order in orders]
    return np.transpose(days) * 86400 + time[:, None]


def _spelled(match: re.Match[str], order: str) -> str:
    """`order`, unless a four-digit year or a month's name shows another."""
    if len(match["a"]) == 4 and match["a"].isdigit():
        return "ymd"
    if match["a"].isalpha():
        return "mdy"
    if order == "ymd" and len(match["c"] or match["year"]) < 4:
        return order
    return "dmy" if match["b"].isalpha() or order == "ymd" else order


def _days(year: NDArray[np.int64], month: NDArray[np.int64], day: NDArray[np.int64]) -> Array:
    year = year + np.where(year < 70, 2000, np.where(year < 100, 1900, 0))
    months = (year - 1970) * 12 + month - 1
    starts = np.arange(months.min(), months.max() + 2).astype("M8[M]").astype("M8[D]").astype(int)
    months -= months.min()
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= np.diff(starts)[months])
    return np.where(valid, starts[months] + day - 1, np.nan)


def unpacked(stamps: Array) -> Array:
    """Numbers such as 20240314100000 in seconds."""
    year, month, day, hour, minute, second = (
        np.nan_to_num(stamps).astype(np.int64) // 100**k % (100 if k < 5 else 10_000)
        for k in range(5, -1, -1)
    )
    return _days(year, month, day) * 86400 + hour * 3600 + minute * 60 + second + stamps % 1


def orders_to_try(example: str, given: str | None) -> tuple[str, ...]:
    """The orders that dates spelled like `example` may be in. With points, the day comes first."""
    match = STAMP.fullmatch(plain(example).decode().strip())
    if given or not match or not match["a"] or match["mark"] == ".":
        return (given or "dmy",)
    orders = ORDERS if match["mark"] == "-" and match["b"].isdigit() else ORDERS[:2]
    return tuple(dict.fromkeys(_spelled(match, order) for order in orders))


def settle(seconds: Array, orders: Sequence[str], example: str, notes: list[str]) -> Array:
    """Choose among the `readings` of a column: the only valid one, or the only one without jumps."""
    invalid = np.isnan(seconds).sum(axis=0)
    left = np.flatnonzero(invalid == invalid.min())
    steps = [np.diff(seconds[~np.isnan(seconds[:, i]), i]) for i in left]
    if len(left) > 1:
        if not all(len(s) == len(steps[0]) and np.allclose(s, steps[0], atol=1e-5) for s in steps):
            left = left[[np.abs(s).max() <= 86400 and np.median(np.abs(s)) < 86400 for s in steps]]
            if len(left) != 1:
                raise InputError(
                    f"the date {example.strip()!r} may have its day or its month first; "
                    f"give --dates {' or '.join(orders)}."
                )
        notes.append(f"Dates such as {example.strip()!r} were read as {orders[left[0]]} (--dates).")
    return np.ascontiguousarray(seconds[:, left[0]])


def spell(seconds: float) -> str:
    """
    >>> spell(86400.5)
    '1970-01-02 00:00:00'
    """
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")
