"""Read the arrays in NumPy, MATLAB and HDF5 files. Sizes are checked first, and nothing is unpickled."""

import math
import struct
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from siggen.core.errors import InputError
from siggen.storage._options import Reading, check_claim, check_size
from siggen.storage._sheet import Sheet
from siggen.storage._variables import sheet_of

DEEPEST = 16  # structures within structures


def read_npy(path: Path, reading: Reading) -> Sheet:
    with path.open("rb") as file:
        return sheet_of(dict(flatten("", _npy(file, path.stat().st_size, 0))), reading)


def read_npz(path: Path, reading: Reading) -> Sheet:
    variables: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                array = _npy(file, member.file_size, sum(value.size for value in variables.values()))
            variables.update(flatten(member.filename.removesuffix(".npy"), array))
    return sheet_of(variables, reading)


def _npy(file: IO[bytes], size: int, earlier: int) -> NDArray[Any]:
    formats = np.lib.format
    old = formats.read_magic(file) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError("it holds Python objects, and loading them could run code; save plain arrays.")
    check_claim(math.prod(shape) * dtype.itemsize, size - file.tell(), "bytes")
    check_size(earlier + math.prod(shape) * math.ceil(dtype.itemsize / 8))
    file.seek(0)
    return formats.read_array(file, allow_pickle=False)


def flatten(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The arrays inside dicts, lists of structures and record arrays, under names joined by points."""
    if depth > DEEPEST:
        raise InputError(f"{name[:60]!r} is nested past the limit of {DEEPEST} levels; save plain arrays.")
    parts: Any
    if isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, np.ndarray) and value.dtype.names:
        parts = ((field, value[field]) for field in value.dtype.names)
    elif isinstance(value, list | np.ndarray) and np.ndim(_first(value)) + isinstance(_first(value), dict):
        parts = enumerate(np.ravel(value) if isinstance(value, np.ndarray) else value, 1)
    else:
        yield name, value.astype(str) if getattr(value, "dtype", np.dtype(float)).kind == "S" else value
        return
    for key, part in parts:
        yield from flatten(f"{name}.{key}" if name else str(key), part, depth + 1)


def _first(cells: Any) -> Any:
    """The first cell of a cell array; None for a plain array."""
    if isinstance(cells, list):
        return cells[0] if cells and not isinstance(cells[0], list | tuple) else None
    return cells.flat[0] if cells.dtype.hasobject and cells.size else None


def read_mat(path: Path, reading: Reading) -> Sheet:
    """MATLAB's versions 4 to 7."""
    from scipy.io import loadmat, whosmat

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header, size = file.read(128), path.stat().st_size
        while header.startswith(b"MATLAB") and len(tag := file.read(8)) == 8:
            (length,) = struct.unpack("<4xI" if header.endswith(b"IM") else ">4xI", tag)
            check_claim(file.seek(length, 1), size, "bytes")
        check_size(sum(math.prod(shape) for _, shape, _ in whosmat(file)))
        content = loadmat(file, simplify_cells=True)
    variables = {
        name: value for name, value in content.items() if not name.startswith("__") and name != "None"
    }
    return sheet_of(dict(flatten("", variables)), reading)


def read_hdf5(path: Path, reading: Reading) -> Sheet:
    """HDF5, and MATLAB's version 7.3. Links to other files are not followed."""
    import h5py

    variables: dict[str, Any] = {}
    stated: dict[str, str] = {}
    with h5py.File(path, "r") as file:
        items = {"": file}
        file.visititems(lambda name, item: None if name.startswith("#") else items.update({name: item}))
        arrays = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset) and item.size}
        check_size(sum(item.size * math.ceil(item.dtype.itemsize / 8) for item in arrays.values()))
        for place, item in items.items():
            name = place.replace("/", ".")
            for key, value in _attributes(item):
                if key.lower() in ("unit", "units"):
                    stated[name] = str(value)
                else:
                    variables[f"{name}.@{key}" if name else key] = value
            if place in arrays and not (item.external or item.is_virtual or "MATLAB_empty" in item.attrs):
                variables.update(flatten(name, _dataset(item, name)))
    return sheet_of(variables, reading, stated)


def _attributes(item: Any) -> Iterator[tuple[str, Any]]:
    for key in item.attrs:
        if not key.startswith("MATLAB") and item.attrs.get_id(key).shape in ((), (1,)):
            value = np.asarray(item.attrs[key]).item()
            if isinstance(value, bytes | str | int | float):
                yield key, value.decode(errors="replace") if isinstance(value, bytes) else value


def _dataset(item: Any, name: str) -> Any:
    import h5py

    written = item.id.get_storage_size()
    if not written or not item.id.get_create_plist().get_nfilters():
        check_claim(item.size if item.dtype.hasobject else item.nbytes, written, "bytes", repr(name))
    matlab = item.attrs.get("MATLAB_class")
    if h5py.check_string_dtype(item.dtype):
        return np.asarray(item.asstr(errors="replace")[()], str)
    if item.dtype.hasobject or "MATLAB_object_decode" in item.attrs:
        return np.empty(0)
    if matlab == b"char":
        return item[()].T.astype("<u2").tobytes().decode("utf-16-le", errors="replace")
    return item[()] if matlab is None else item[()].T  # MATLAB stores columns first
