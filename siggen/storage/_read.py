"""Open a user's file, whatever its format, as a `Table`."""

import os
import re
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from siggen.core import units
from siggen.core.checks import choice
from siggen.core.errors import InputError
from siggen.storage._clock import assign_times, is_timing_setting, stated_rate
from siggen.storage._historian import split_tags
from siggen.storage._options import LARGEST_FILE, READING_OPTIONS, Reading
from siggen.storage._sheet import Column, Sheet, counted, plain_key
from siggen.storage._table import Table, naming
from siggen.storage._timing import EVEN, pace

OVER_RANGE = 9.8e37  # SCPI instruments write 9.9e37 for a reading beyond their range

# How the libraries behind the formats report a damaged file.
_DAMAGE = (OSError, ValueError, TypeError, EOFError, LookupError, RuntimeError, ArithmeticError, NameError)


def read(source: Any, **options: Any) -> Table:
    """Read a file, an array, a dict of arrays, a data frame or a python-control time response.

    Files may be text tables (CSV, TSV, LabVIEW LVM, scope exports), Excel, MATLAB, WAV, NPY, NPZ or HDF5.
    Options say what a file cannot. A column is given by its name, or by its number in the file from 1.

    - `time`: the time column, or "none". `time_unit`: its unit, such as "ms".
    - `dates`: "dmy", "mdy" or "ymd", where the dates allow several.
    - `separator`, `decimal`, `encoding`: of a text file.
    - `sheet`: the worksheet, or the variable or group of a MATLAB or HDF5 file.
    - `lines`: (first, last) of the lines to read, headings included.
    - `missing`: numbers that stand for a missing sample, such as -9999.
    - `tag`: the column of tags in a log with a row for each reading. `good`: its good qualities.
    - `partial`: accept a table that has fewer rows than its header states.

    >>> table = read({"time (ms)": [0, 100, 200], "drive (mV)": [0, 500, 500], "speed": [0, 0, 3]})
    >>> table.rate, table.channels["drive"]
    (10.0, array([0. , 0.5, 0.5]))
    >>> table.data(input="drive", output="speed")
    Data(3 samples at 10 Hz, drive -> speed)
    """
    reading = Reading(**{choice(name, "option", READING_OPTIONS): value for name, value in options.items()})
    on_disk = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if on_disk else f"The {type(source).__name__}"
    with naming(name):
        try:
            if on_disk:
                sheet = _reader(Path(source))(Path(source), reading)
            else:
                sheet = import_module("siggen.storage._objects").read_object(source, reading)
        except InputError:
            raise
        except (*_DAMAGE, zipfile.BadZipFile, zlib.error, struct.error) as error:
            reason = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
            raise InputError(f"it cannot be read ({reason}); it may be damaged or cut off.") from error
        return _table(name, sheet, reading)


def _reader(path: Path) -> Callable[[Path, Reading], Sheet]:
    """The reader for the format that the file's first bytes show, whatever its ending."""
    if not path.is_file():
        lack = "it is a folder; name a file in it, or open a run with siggen.load"
        raise InputError(f"{lack if path.is_dir() else 'there is no such file'}.")
    size = path.stat().st_size
    if not size:
        raise InputError("it is empty; export it again.")
    if size > LARGEST_FILE:
        raise InputError(f"it has {size:,} bytes, above the limit of {LARGEST_FILE >> 30} GiB; split it.")
    with path.open("rb") as file:
        start = file.read(520)
    if start.startswith((b"\x1f\x8b", b"7z\xbc", b"\xfd7zXZ")):
        raise InputError("it is compressed; unpack it first.")
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            arrays = all(name.endswith(".npy") for name in archive.namelist())
        module, name = ("containers", "npz") if arrays else ("excel", "workbook")
    elif start.startswith(b"\xd0\xcf\x11\xe0"):
        module, name = "excel", "workbook"
    elif b"\x89HDF" in (start[:4], start[512:516]):
        module, name = "containers", "hdf5"
    elif start.startswith(b"\x93NUMPY"):
        module, name = "containers", "npy"
    elif b"\0" in start and (start.startswith(b"MATLAB") or path.suffix.lower() == ".mat"):
        module, name = "containers", "mat"
    elif start[8:12] == b"WAVE":
        module, name = "wav", "wav"
    else:
        module, name = "text", "text"
    return getattr(import_module(f"siggen.storage._{module}"), f"read_{name}")


def _table(source: str, sheet: Sheet, reading: Reading) -> Table:
    sheet.columns = [column for column in sheet.columns if _holds_samples(column, sheet)]
    _restore_names(sheet)
    for column, after in pairwise(sheet.columns):  # "12 ms", where blanks separate the cells
        if after.kind == "text" and not (after.name or after.labels[1:]) and units.is_unit(after.labels[0]):
            column.unit = column.unit or after.labels[0]
    clocks = assign_times(sheet, reading)
    logged = split_tags(sheet, reading)
    numeric = [column for column in sheet.columns if column.kind == "number"]
    if not numeric:
        raise InputError("it holds no column of numbers besides the time.")
    _check_length(sheet, reading)
    titles = Counter(column.title for column in sheet.columns)
    for column in sheet.columns:
        if titles[column.title] > 1 and column.name:
            column.name = f"{column.name}_{column.number}"
    for column in numeric:
        _to_base_unit(column, reading, sheet.notes)
    times, rate = numeric[0].times, stated_rate(sheet)
    if clocks and len(numeric[0].values) > 1:
        steady = pace(times) if times is not None and all(c.times is times for c in numeric) else None
        rate = steady and (rate if rate and abs(rate / steady.rate - 1) < 1e-6 else steady.rate)
        if steady and steady.jitter > EVEN:
            sheet.notes.append(f"The time stamps jitter by up to {steady.jitter:.2g} of a step.")
    return Table(source, sheet, clocks, rate, logged)


def _holds_samples(column: Column, sheet: Sheet) -> bool:
    """False for a column that is empty, counts the rows, or only states the sample period."""
    values = column.values
    if is_timing_setting(column.name) and len(values) > 1 and values[0] > 0:
        constant = np.ptp(values) == 0 and (
            plain_key(column.name) in ("ts", "dt", "fs") or "sampl" in column.name.lower()
        )
        if constant or np.isnan(values[1:]).all():
            sheet.settings.setdefault(plain_key(column.name), f"{float(values[0])!r} {column.unit}")
            sheet.notes.append(f"Column {column.title!r} holds one value, and was read as a setting.")
            return False
    if np.isnan(values[0]) and np.isnan(values).all():
        if column.name not in ("", "X_Value", "Comment") and plain_key(column.name) not in sheet.settings:
            sheet.notes.append(f"Column {column.title!r} is empty.")
        return False
    return units.fold(column.unit) != "sequence"


def _restore_names(sheet: Sheet) -> None:
    """In formats that have no room for them, siggen keeps its channels' names and units aside."""
    channels = sheet.own.get("channels", ())
    if len(channels) == len(sheet.columns):
        for column, (name, unit) in zip(sheet.columns, channels, strict=True):
            column.name, column.unit = str(name), str(unit)


def _check_length(sheet: Sheet, reading: Reading) -> None:
    rows = max(len(column.values) for column in sheet.columns)
    gated = sheet.settings.get("gating", "0.0% to 100.0%").replace(",", ".") != "0.0% to 100.0%"
    for key in () if gated or reading.lines else ("recordlength", "samples", "memorylength"):
        match = re.fullmatch(
            r"(?:\w+:)?(\d+(?:[.,]\d+e[-+]?\d+)?)(?:[.,]0+)?( points)?", sheet.settings.get(key, ""), re.I
        )
        if match and (claimed := float(match[1].replace(",", "."))) > rows:
            shortfall = f"its header claims {claimed:.0f} samples and it holds {rows}"
            if not reading.partial:
                raise InputError(
                    f"{shortfall}: it is cut off. Copy it again, or give --partial to accept that."
                )
            sheet.notes.append(f"{shortfall.capitalize()}.")


def _to_base_unit(column: Column, reading: Reading, notes: list[str]) -> None:
    values = column.values
    if reading.missing:
        values[np.isin(values, np.array(reading.missing, float))] = np.nan
    if max(np.fmax.reduce(values), -np.fmin.reduce(values)) > OVER_RANGE:
        over = np.isinf(values) | ((np.abs(values) > OVER_RANGE) & (np.abs(values) < 1e38))
        values[over] = np.copysign(np.inf, values[over])
        if over.any():
            notes.append(f"{column.title}: {counted(over.sum(), 'sample')} over range.")
    if column.unit in ("MV", "MA") and column.name.isupper():
        column.unit = f"m{column.unit[1]}"
        notes.append(f"{column.title} is headed in capitals, and its unit was taken as {column.unit}.")
    unit, scale = units.resolve(column.unit)
    if unit in ("V", "A", "s") and scale != 1:
        values /= 1 / scale
    if unit != "Hz":
        column.unit = unit
    values.flags.writeable = False
