"""Write signals and data for other programs, in the format that the file's ending names."""

import csv
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from siggen.core.checks import Array, choice
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.files import Place, replacing
from siggen.core.signal import Signal
from siggen.storage._disk import plain
from siggen.storage._sheet import OWN_COMMENT

ROWS = 20_000  # of text, written at a time
_INTERSAMPLE = {"zoh": "zoh", "linear": "foh", "bandlimited": "bl"}


@dataclass
class _Export:
    """`arrays` has u, y or both. `own` says what they mean, with a name and a unit for each column."""

    arrays: dict[str, Array]
    rate: float
    times: Array | None
    own: dict[str, Any]

    @property
    def description(self) -> str:
        return json.dumps(self.own)

    def timed(self) -> dict[str, Array]:
        return self.arrays if self.times is None else {"t": self.times[:, None], **self.arrays}


def write_signal(signal: Signal, path: Place) -> None:
    """Write CSV, WAV, MAT, NPZ or HDF5. `read_signal` gives back the same samples, rate, hold and recipe."""
    names = ["u"] if signal.channels == 1 else [f"u{i + 1}" for i in range(signal.channels)]
    own = {"hold": signal.hold, "inputs": names, "recipe": signal.recipe}
    write_table(path, {"u": signal.values}, signal.rate, None, own, [(name, "") for name in names])


def write_data(data: Data, path: Place) -> None:
    """Write inputs and outputs as CSV, WAV, MAT (ready for ``iddata(y, u, Ts)``), NPZ or HDF5."""
    channels = [(name, data.units.get(name, "")) for name in (*data.inputs, *data.outputs)]
    own = {"hold": data.hold, "inputs": data.inputs, "outputs": data.outputs, "notes": data.notes}
    write_table(path, {"u": data.u, "y": data.y}, data.rate, data.times, own, channels)


def write_table(
    place: Place,
    arrays: dict[str, Array],
    rate: float,
    times: Array | None,
    own: dict[str, Any],
    channels: list[tuple[str, str]],
) -> None:
    """`channels` has a name and a unit for each column of `arrays`, and `own` what else describes them."""
    path = Path(place)
    writer = _WRITERS[choice(path.suffix.lower(), f"ending of {path}", _WRITERS)]
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if times is not None and writer is not _wav:
        channels = [("time", "s"), *channels]
    own = {"rate": rate, "samples": max(map(len, arrays.values())), **own, "channels": channels}
    with replacing(path, parents=True) as temporary:
        writer(temporary, _Export(arrays, rate, times, plain(own)))


def _csv(path: Path, export: _Export) -> None:
    count, start = export.own["samples"], export.own.get("start", 0.0)
    channels = export.own.pop("channels")[export.times is not None :]
    with path.open("w", encoding="utf-8", newline="") as file:
        if "recipe" in export.own:  # a spreadsheet must find no cell that starts inside a string
            description = re.sub(r'"(\\.|[^"\\])*"', _without_separators, export.description)
            file.write(f"{OWN_COMMENT}{description}\n")
        csv.writer(file, lineterminator="\n").writerow(["time (s)", *(_heading(*c) for c in channels)])
        for first in range(0, count, ROWS):
            rows = slice(first, min(first + ROWS, count))
            times = (
                start + np.arange(rows.start, rows.stop) / export.rate
                if export.times is None
                else export.times[rows]
            )
            block = np.column_stack([times, *(array[rows] for array in export.arrays.values())])
            file.write(_lines(block))


def _without_separators(string: re.Match[str]) -> str:
    return string[0].replace(",", r"\u002c").replace(";", r"\u003b")


def _heading(name: str, unit: str) -> str:
    return as_text(f"{name} ({unit})" if unit else name)


def as_text(cell: str) -> str:
    """A spreadsheet takes a cell that starts with one of = + - @ for a formula, unless ' comes first.

    >>> as_text("=1+1")
    "'=1+1"
    """
    return re.sub(r"(^|;)(?= ?[=+\-@])", r"\1'", " ".join(cell.split()))


def _lines(block: Array) -> str:
    """The shortest text that reads back as the same numbers, at the speed of a JSON encoder."""
    import msgspec

    text = np.frombuffer(bytearray(msgspec.json.encode(block.ravel().tolist())), np.uint8)[1:]
    text[np.flatnonzero(text == ord(","))[block.shape[1] - 1 :: block.shape[1]]] = text[-1] = ord("\n")
    return text.tobytes().decode().replace("null", "NaN")


def _wav(path: Path, export: _Export) -> None:
    from siggen.storage._wav import write_wav

    if export.times is not None:
        raise InputError(
            "The samples are unevenly spaced, which WAV cannot hold; write CSV, MAT, NPZ or HDF5."
        )
    write_wav(path, np.hstack(list(export.arrays.values())), export.rate, export.own)


def _npz(path: Path, export: _Export) -> None:
    content: dict[str, Any] = {**export.timed(), "rate": export.rate, "siggen": export.description}
    np.savez(path, **content)


def _mat(path: Path, export: _Export) -> None:
    from scipy.io import savemat

    if max(array.nbytes for array in export.arrays.values()) >= 1 << 31:
        raise InputError(
            "A MAT file holds no array of 2 GiB or more; write HDF5, which MATLAB's h5read opens."
        )
    content: dict[str, Any] = {**export.timed(), "Ts": 1 / export.rate, "siggen": export.description}
    unit = dict(export.own["channels"])
    for role in ("Input", "Output"):
        if names := export.own.get(f"{role.lower()}s"):
            content[f"{role}Name"] = np.array(names, object)[:, None]
            content[f"{role}Unit"] = np.array([unit[name] for name in names], object)[:, None]
    content["InterSample"] = _INTERSAMPLE[export.own.get("hold") or "zoh"]
    savemat(path, content, appendmat=False)


def _hdf5(path: Path, export: _Export) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.attrs.update(rate=export.rate, siggen=export.description)
        for name, array in export.timed().items():
            file[name] = array


_WRITERS: dict[str, Callable[[Path, _Export], None]] = {
    ".csv": _csv,
    ".wav": _wav,
    ".mat": _mat,
    ".npz": _npz,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
}
