"""Tables that are in memory already: arrays, dicts, data frames and python-control's time responses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from siggen.core.errors import InputError
from siggen.storage._containers import flatten
from siggen.storage._options import Reading
from siggen.storage._sheet import Column, Sheet
from siggen.storage._variables import sheet_of


def read_object(source: Any, reading: Reading) -> Sheet:
    if hasattr(source, "ninputs") and hasattr(source, "t"):
        return _response(source)
    if hasattr(source, "to_frame"):
        source = source.to_frame()
    if hasattr(source, "columns"):
        source = _frame(source)
    elif isinstance(source, Mapping):
        source = {str(name): value for name, value in source.items()}
    return sheet_of(dict(flatten("", source if isinstance(source, dict) else np.asarray(source))), reading)


def _frame(frame: Any) -> dict[str, Any]:
    """The columns of a pandas or Polars frame. An index counts if it has a name or holds times."""
    index = getattr(frame, "index", None)
    if index is not None and (any(index.names) or index.dtype.kind in "mM"):
        frame = frame.reset_index(names=None if any(index.names) else "time")
    if len(set(frame.columns)) < len(frame.columns):
        raise InputError("two of its columns have one name; rename one.")
    counted = list(frame.columns) == list(range(len(frame.columns)))
    columns = {str(name + 1) if counted else _heading(name): frame[name] for name in frame.columns}
    return {
        name: np.asarray(column.dt.tz_convert(None) if getattr(column.dtype, "tz", None) else column)
        for name, column in columns.items()
    }


def _heading(name: Any) -> str:
    return ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _response(response: Any) -> Sheet:
    """The outputs and inputs of a response, whose roles need no guessing."""
    if response.ntraces > 1:
        raise InputError(f"it holds {response.ntraces} traces; simulate one input at a time.")
    sheet = Sheet([Column("time", 1, np.array(response.t, float), "s")])
    for role, labels, values in (
        ("inputs", response.input_labels, response.u),
        ("outputs", response.output_labels, response.y),
    ):
        rows: Any = [] if values is None else np.reshape(values, (-1, len(response.t)))
        sheet.own[role] = list(labels or [f"{role[:-1]}{i + 1}" for i in range(len(rows))])[: len(rows)]
        for name, row in zip(sheet.own[role], rows, strict=True):
            sheet.columns.append(Column(name, len(sheet.columns) + 1, np.array(row, float)))
    return sheet
