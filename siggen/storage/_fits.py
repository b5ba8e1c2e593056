"""A stored analysis: one JSON document of plain values and arrays, in a folder."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from siggen.core.errors import InputError, StorageError
from siggen.core.files import Place
from siggen.storage import _layout as layout
from siggen.storage._disk import read_document, write_document

FORMAT = "siggen-fit"
VERSION = 1


def write_fit(folder: Place, record: Mapping[str, Any]) -> None:
    """Store `record`, which holds JSON's types and NumPy arrays, in place of any that the folder has."""
    write_document(_file(folder), FORMAT, VERSION, _encode(record), parents=True)


def has_fit(folder: Place) -> bool:
    return _file(folder).is_file()


def read_fit(folder: Place) -> dict[str, Any]:
    """The record that `write_fit` stored, bit for bit."""
    if not has_fit(folder):
        raise InputError(f"{folder} holds no fit; store one with 'siggen fit --out'.")
    try:
        return _decode(read_document(_file(folder), FORMAT, VERSION))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{_file(folder)} is damaged: {error}.") from None


def _file(folder: Place) -> Path:
    """A path that ends in .json is the file itself."""
    return Path(folder) if Path(folder).suffix == ".json" else Path(folder, layout.FIT)


def _encode(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item) for item in value]
    if isinstance(value, np.ndarray):
        parts = np.ravel(value).view(value.real.dtype) if value.dtype.kind == "c" else np.ravel(value)
        return {"$dtype": value.dtype.name, "shape": value.shape, "values": _encode(parts.tolist())}
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return {"$float": str(value)}
    return value


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$float" in value:
        return float(value["$float"])
    if "$dtype" in value:
        dtype = np.dtype(value["$dtype"])
        if dtype.kind not in "biufc":
            raise TypeError(f"an array has the type {dtype}")
        parts = np.array(_decode(value["values"]), np.empty(0, dtype).real.dtype)
        return parts.view(dtype).reshape(value["shape"])
    return {key: _decode(item) for key, item in value.items()}
