"""A run's samples on the signal's grid, written piece by piece."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from siggen.core import sampling
from siggen.core.data import Data
from siggen.core.errors import StorageError
from siggen.core.files import replacing
from siggen.core.recording import Recording
from siggen.core.signal import Signal
from siggen.storage import _layout as layout
from siggen.storage._disk import CHUNK


def recover(signal: Signal, recording: Recording | None, folder: os.PathLike[str] | None) -> Iterator[Data]:
    """The samples of a run that was cut off before it could store them."""
    pieces = iter(()) if recording is None else sampling.pieces(signal, recording)
    first = next(pieces, None)
    if first is None:
        raise StorageError(f"{folder or 'The run'} holds no samples: it ended before any were recorded.")
    yield first
    yield from pieces


def _arrays(data: Data) -> dict[str, Any]:
    return {name: getattr(data, name) for name in layout.DATA_ARRAYS if getattr(data, name) is not None}


def _fields(piece: Data, earlier: dict[str, Any] | None) -> dict[str, Any]:
    """What describes the pieces so far: the last one's fields, with the notes of all."""
    fields = {name: value for name, value in vars(piece).items() if name not in layout.DATA_ARRAYS}
    return fields | {"notes": tuple(dict.fromkeys((*(earlier or {}).get("notes", ()), *piece.notes)))}


def join(pieces: Iterable[Data]) -> Data:
    """Consecutive pieces as one record."""
    fields: dict[str, Any] = {}
    parts: dict[str, list[Any]] = {}
    for piece in pieces:
        fields = _fields(piece, fields)
        for name, values in _arrays(piece).items():
            parts.setdefault(name, []).append(values)
    fields.update((name, np.concatenate(values)) for name, values in parts.items())
    return Data(**fields)


def store_data(folder: Path, pieces: Iterable[Data]) -> tuple[dict[str, Any] | None, list[Path]]:
    """Store each array as NAME.npy. Returns the other fields (None if there was no piece) and the files."""
    fields = None
    files: dict[str, IO[bytes]] = {}
    rows = 0
    with ExitStack() as stack:
        for piece in pieces:
            fields, rows = _fields(piece, fields), rows + len(piece)
            for name, values in _arrays(piece).items():
                if name not in files:
                    temporary = stack.enter_context(replacing(folder / f"{name}.npy"))
                    files[name] = stack.enter_context(temporary.open("wb"))
                _extend(files[name], values, rows)
    return fields, [folder / f"{name}.npy" for name in files]


def _extend(file: IO[bytes], values: Any, rows: int) -> None:
    """Append to an NPY file. NumPy pads the header so that the first axis can grow in place."""
    file.seek(0)
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": (rows, *values.shape[1:])}
    )
    file.seek(0, os.SEEK_END)
    step = max(1, CHUNK // values[:1].nbytes)
    for at in range(0, len(values), step):
        file.write(np.ascontiguousarray(values[at : at + step], "<f8").data)
