"""Named arrays as the columns of a table: the contents of a MAT, HDF5 or NumPy file, or of a dict."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siggen.core import units
from siggen.core.errors import InputError
from siggen.storage import _dates as dates
from siggen.storage._cells import kind, parse
from siggen.storage._clock import is_time_name
from siggen.storage._options import Reading, check_width
from siggen.storage._sheet import Column, Sheet, plain_key

OWN = "siggen"  # the variable in which siggen keeps, as JSON, what its own arrays mean


def sheet_of(
    variables: Mapping[str, Any], reading: Reading, stated: Mapping[str, str] | None = None
) -> Sheet:
    """The arrays of the length that holds most values, and any others that bring their own times.

    Nested names are joined by points. `stated` has units by name. Single values become settings.
    """
    if own := _own_sheet(variables):
        return own
    sheet = Sheet([])
    groups: dict[int, dict[str, NDArray[Any]]] = defaultdict(dict)
    left_out = []
    for name, value in variables.items():
        array = np.asarray(value).squeeze()
        if array.size == 1:
            sheet.settings.setdefault(plain_key(name.rpartition(".")[2]), str(array.item()))
        elif not _within(name, reading.sheet):
            continue
        elif array.ndim in (1, 2) and array.size and array.dtype.kind in "biufmMUO":
            groups[max(array.shape)][name] = array
        elif array.size:
            left_out.append(name)
    if not groups:
        names = ", ".join(list(variables)[:20]) or "none"
        inside = "" if reading.sheet is None else f" under {reading.sheet!r}"
        raise InputError(
            f"it holds no vector or matrix of real numbers{inside} (its names: {names}); "
            "save the samples as plain arrays, not as a table, timeseries or iddata object."
        )
    main = max(groups.values(), key=lambda group: sum(array.size for array in group.values()))
    for group in groups.values():
        if group is main or (len(group) > 1 and any(map(is_time_name, group))):
            for name in sorted(group, key=lambda name: not is_time_name(name) if len(groups) > 1 else 0):
                alone = len(main) == 1 and group is main
                sheet.columns += _columns(
                    name, group[name], alone, (stated or {}).get(name, ""), reading, sheet
                )
        else:
            left_out += [name for name, array in group.items() if array.dtype.kind not in "UO"]
    for number, column in enumerate(sheet.columns, 1):
        column.number = number
    if left_out:
        sheet.notes.append(f"Left out, for another length or type: {', '.join(left_out[:20])} (--sheet).")
    return sheet


def _own_sheet(variables: Mapping[str, Any]) -> Sheet | None:
    """The columns of a file that siggen wrote, unless its arrays were changed since."""
    if not str(variables.get(OWN)).startswith("{"):
        return None
    own = json.loads(str(variables[OWN]))
    arrays = [np.asarray(variables[name], float) for name in ("t", "u", "y") if name in variables]
    if sum(array.size for array in arrays) != own["samples"] * len(own["channels"]):
        return None
    vectors = np.hstack([array.reshape(own["samples"], -1) for array in arrays]).T
    return Sheet([Column("", number, vector) for number, vector in enumerate(vectors, 1)], own=own)


def _within(name: str, chosen: str | int | None) -> bool:
    prefix = units.fold(str(chosen)).strip("/").replace("/", ".")
    return chosen is None or f"{units.fold(name)}.".startswith(f"{prefix}.")


def _columns(
    heading: str, array: NDArray[Any], alone: bool, unit: str, reading: Reading, sheet: Sheet
) -> Iterator[Column]:
    name, written = units.split_heading(heading)
    wide = array.ndim == 2 and array.shape[0] < array.shape[1]
    vectors = list(np.atleast_2d(array) if wide or array.ndim == 1 else array.T)
    check_width(len(sheet.columns) + len(vectors))
    # Simulink's "To File" block writes the time, from zero, as the first row of a wide matrix.
    if wide and alone and name and vectors[0][0] == 0 and (np.diff(vectors[0]) > 0).all():
        sheet.notes.append(f"The first row of {name!r} was taken as time in seconds, as Simulink saves it.")
        yield Column("time", 0, vectors.pop(0).astype(float), "s")
    for i, vector in enumerate(vectors, 1):
        title = name if len(vectors) == 1 else "" if alone else f"{name}{'_' * name[-1:].isdigit()}{i}"
        yield _column(title, vector, unit or written, reading, sheet.notes)


def _column(name: str, vector: NDArray[Any], unit: str, reading: Reading, notes: list[str]) -> Column:
    if vector.dtype.kind == "M":
        return Column(name, 0, (vector - np.datetime64(0, "s")) / np.timedelta64(1, "s"), kind="date")
    if vector.dtype.kind == "m":
        return Column(name, 0, vector / np.timedelta64(1, "s"), "s")
    if vector.dtype.kind not in "UO":
        return Column(name, 0, vector.astype(float), unit)
    cells = [re.sub(r"^(<NA>|NaT|None|nan)$", "", str(cell).strip()) for cell in vector.tolist()]
    example = next(filter(None, cells), "")
    if (held := kind(example)) in ("date", "clock"):
        orders = dates.orders_to_try(example, reading.dates)
        seconds = dates.settle(dates.readings(cells, orders), orders, example, notes)
        return Column(name, 0, seconds, kind="date" if held == "date" else "clock")
    numbers = {cell: parse(cell, reading.decimal or ".") for cell in cells}
    if all(number and not number[1] for number in numbers.values()):
        return Column(name, 0, np.array([(numbers[cell] or (np.nan,))[0] for cell in cells]), unit)
    places = {cell: place if cell else np.nan for place, cell in enumerate(numbers)}
    return Column(name, 0, np.array([places[cell] for cell in cells], float), "", "text", tuple(places))
