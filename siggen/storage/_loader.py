"""Open a run folder, and name any damage."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import InputError, StorageError
from siggen.core.files import Place
from siggen.core.recording import Channel, Recording
from siggen.core.run import Run
from siggen.core.signal import Signal
from siggen.storage import _layout as layout
from siggen.storage._disk import crc32, read_document
from siggen.storage._stored_data import join, recover
from siggen.storage._stream import StoredStream

REMEDY = "Restore it from a copy, or save what is intact with 'siggen export --salvage'."


def load(folder: Place, salvage: bool = False) -> Run:
    """Open a stored run. No code in the folder is ever executed.

    A run that was cut off opens with all that had been written, and `complete` false. A file that fails its
    checksum raises `StorageError`: here, or on first use if it is larger than 32 MiB. With `salvage`, such
    a run opens as incomplete, from the raw recording up to the first damage.
    """
    stored = _Folder(Path(folder), salvage)
    return Run(
        stored.signal,
        stored.data,
        recording=stored.recording,
        played=partial(stored.signal, "played") if "played" in stored.header else None,
        transcript=stored.transcript,
        complete=stored.header["complete"],
        folder=stored.path,
        flags=stored.header["flags"],
        provenance=stored.header["provenance"],
    )


def runs_in(folder: Place) -> list[Run]:
    """The run in `folder`, and those up to two folders below it."""
    headers = [path for depth in range(3) for path in sorted(Path(folder).glob("*/" * depth + layout.HEADER))]
    return [load(path.parent) for path in headers] or [load(folder)]


class _Folder:
    def __init__(self, path: Path, salvage: bool) -> None:
        path = path.parent if path.name == layout.HEADER else path
        if not (path / layout.HEADER).is_file():
            lack = f"it has no {layout.HEADER}" if path.is_dir() else "there is no such folder"
            if inside := min(path.glob(f"*/{layout.HEADER}"), default=None):
                lack = f"name one of the runs in it, such as {inside.parent}"
            raise InputError(f"{path} is not a run: {lack}.")
        self.path = path.absolute()
        self.header = read_document(path / layout.HEADER, layout.FORMAT, layout.VERSION)
        self._unchecked = set(self.header["files"])
        self._stream: StoredStream | None = None
        self._frames = 0
        if described := self.header.get("recording"):
            dtype = np.dtype(described["dtype"])
            if dtype.kind not in "iuf":
                raise StorageError(f"{path / layout.HEADER} is damaged: the codes' type is {dtype}.")
            self._stream = StoredStream(self.path, dtype, len(described["channels"]), described["timed"])
        self._open_files(salvage)
        self._open_recording(salvage)
        if not self.header["complete"] and "frames" not in self.header:
            self.header["flags"].append("The run was cut off without warning, or is still being recorded.")

    def _open_files(self, salvage: bool) -> None:
        for name, stated in self.header["files"].items():
            try:
                self._check(name, content=salvage or stated["bytes"] <= layout.SMALL)
            except StorageError:
                if not salvage or name == "signal.npy":
                    raise
                self._give_up(f"{name} is damaged and was left out.")
                self.header.pop(Path(name).stem, None)

    def _open_recording(self, salvage: bool) -> None:
        """Check the end of the recording, which is where a power cut does its harm."""
        if self._stream is None:
            return
        self._frames, fault = self._stream.intact(None if salvage else layout.SMALL)
        closed_with = self.header.get("frames")
        if closed_with is not None and self._frames >= closed_with:
            self._frames = closed_with
        elif closed_with is not None and not salvage:
            raise self._damage(fault or layout.BLOCKS, f"{self._frames} of {closed_with} frames are intact")
        elif fault or closed_with is not None:
            self._give_up(
                f"{fault or layout.BLOCKS} is damaged after frame {self._frames}, and was cut there."
            )

    def _give_up(self, sentence: str) -> None:
        self.header.update(complete=False, data=None, flags=[*self.header["flags"], sentence])

    def _damage(self, name: str, how: str) -> StorageError:
        return StorageError(f"{self.path / name} is damaged: {how}. {REMEDY}")

    def _check(self, name: str, content: bool = True) -> None:
        path, stated = self.path / name, self.header["files"][name]
        if path.parent != self.path or not path.is_file():
            raise self._damage(name, "it is missing")
        if path.stat().st_size != stated["bytes"]:
            raise self._damage(name, f"it holds {path.stat().st_size} bytes of the {stated['bytes']} stated")
        if content and name in self._unchecked:
            if crc32(path) != stated["crc32"]:
                raise self._damage(name, "its checksum differs")
            self._unchecked.remove(name)

    def _array(self, name: str) -> Array:
        self._check(name)
        large = self.header["files"][name]["bytes"] > layout.SMALL
        try:
            return np.load(self.path / name, mmap_mode="r" if large else None, allow_pickle=False)
        except (ValueError, MemoryError) as error:  # the latter for a shape that the file does not hold
            raise self._damage(name, str(error)) from None

    def signal(self, name: str = "signal") -> Signal:
        return Signal(self._array(f"{name}.npy"), **self.header[name])

    def recording(self) -> Recording | None:
        if self._stream is None or not self._frames:
            return None
        if self._frames * self._stream.frame_bytes[layout.CODES] > layout.SMALL:
            frames, fault = self._stream.intact()
            if fault and frames < self._frames:
                raise self._damage(fault, f"{frames} of {self._frames} frames are intact")
        fields: dict[str, Any] = dict(self.header["recording"])
        del fields["dtype"], fields["timed"]
        for name in ("channels", "sources"):
            fields[name] = tuple(Channel(**channel) for channel in fields.get(name, ()))
        codes, times = self._stream.arrays(self._frames)
        return Recording(codes=codes, times=times, **fields)

    def data(self) -> Data:
        if fields := self.header.get("data"):
            stored = [name for name in layout.DATA_ARRAYS if f"{name}.npy" in self.header["files"]]
            return Data(**(fields | {name: self._array(f"{name}.npy") for name in stored}))
        return join(recover(self.signal(), self.recording(), self.path))

    def transcript(self) -> list[str]:
        path = self.path / layout.TRANSCRIPT
        return path.read_bytes().decode(errors="replace").split("\n")[:-1] if path.is_file() else []
