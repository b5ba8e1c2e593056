"""Record a run so that a kill, a full disk or a fault loses nothing that had arrived."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siggen.core import __version__
from siggen.core.data import Data
from siggen.core.errors import InputError, SiggenError, StorageError
from siggen.core.files import Place, replacing, writing
from siggen.core.recording import Recording
from siggen.core.run import Run
from siggen.core.signal import Signal
from siggen.storage import _layout as layout
from siggen.storage._disk import fingerprint, plain, write_document
from siggen.storage._loader import load
from siggen.storage._stored_data import join, recover, store_data
from siggen.storage._stream import DiskStream, MemoryStream, append_to

_SOFTWARE = {"siggen": __version__, "numpy": np.__version__}


class RunWriter:
    """Claims `folder`, which must be new or empty, and stores a run there as it happens.

    With no folder the run is kept in memory. Use it as a context manager: a block that is left before
    `finish` leaves an incomplete run, which opens with all that had been appended.

    >>> from siggen.core.recording import Channel
    >>> with RunWriter(None, Signal([1, 1], rate=10)) as writer:
    ...     writer.begin(rate=10.0, channels=(Channel("y", gain=0.25),))
    ...     writer.append([[0], [2], [3]])
    ...     writer.finish(Data([1, 1, 0], [0, 0.5, 0.75], rate=10))
    Run(complete, not stored)
    """

    def __init__(
        self,
        folder: Place | None,
        signal: Signal,
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        self.folder = None if folder is None else Path(folder).absolute()
        self._signals = {"signal": signal}
        self._fields: dict[str, Any] = {}
        self._lines: list[str] = []
        self._data: Data | None = None
        self._closed = False
        self._header: dict[str, Any] = {
            "complete": False,
            "flags": [],
            "provenance": plain({"software": _SOFTWARE, "started": _now(), **(provenance or {})}),
            "files": {},
        }
        self._stream = MemoryStream() if self.folder is None else DiskStream(self.folder)
        if self.folder is not None:
            self._claim(self.folder)

    def __enter__(self) -> RunWriter:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._closed:
            return
        reason = "it was not finished" if error is None else str(error) or type(error).__name__
        # The disk may be the very cause, and the run opens without any of this.
        with suppress(SiggenError):
            self.flag(f"The run was cut off: {reason}")
        for pieces in (self._recovered(), ()):
            with suppress(SiggenError):
                self._close(pieces, complete=False)
                break
        self._stream.close()
        if error is not None and self.folder is not None and self.frames:
            error.add_note(f"The {self.frames} frames recorded so far are kept in {self.folder}.")

    @property
    def frames(self) -> int:
        """The number of frames appended so far."""
        return self._stream.frames

    @property
    def recording(self) -> Recording | None:
        """All that was appended so far, or None before the first frame."""
        if not self.frames:
            return None
        codes, times = self._stream.arrays()
        return Recording(codes=codes, times=times, **self._fields)

    @property
    def run(self) -> Run:
        """The run as it stands."""
        if self.folder is not None:
            return load(self.folder)
        return Run(
            self._signals["signal"],
            self._data or (lambda: join(self._recovered())),
            recording=self.recording,
            played=self._signals.get("played"),
            transcript=tuple(self._lines),
            **{name: self._header[name] for name in ("complete", "flags", "provenance")},
        )

    def set_played(self, signal: Signal) -> None:
        """Keep the samples that the source is sent, where they differ from the design."""
        self._signals["played"] = signal
        if self.folder is not None:
            self._store_signal(self.folder, "played")

    def describe(self, **provenance: Any) -> None:
        """Add to the provenance."""
        self._header["provenance"].update(plain(provenance))
        self._store_header()

    def flag(self, sentence: str) -> None:
        """Say, once, what went wrong or needs care."""
        if sentence not in self._header["flags"]:
            self._header["flags"].append(sentence)
            self._store_header()

    def log(self, line: str) -> None:
        """Add a line to the transcript. It is closed with the run, and later lines are dropped."""
        line = line.replace("\r", r"\r").replace("\n", r"\n")
        if self._closed:
            return
        if self.folder is None:
            self._lines.append(line)
            return
        path = self.folder / layout.TRANSCRIPT
        with writing(path), path.open("ab", buffering=0) as file:
            append_to(file, line.encode(errors="backslashreplace") + b"\n")

    def begin(self, **fields: Any) -> None:
        """Describe the frames to come by the fields of `Recording`, or revise some of those fields."""
        self._fields.update(fields)
        if self.frames:
            self._store_header()

    def append(self, codes: ArrayLike, times: ArrayLike | None = None) -> None:
        """Add a block of shape (frames, channels), with each frame's true time if the host paced them."""
        block = np.asarray(codes).reshape(-1, len(self._fields["channels"]))
        if "recording" not in self._header:
            dtype = block.dtype.newbyteorder("<")
            self._header["recording"] = {"dtype": dtype.str, "timed": times is not None}
            self._store_header()
        described = self._header["recording"]
        if described["timed"] != (times is not None):
            raise ValueError("Give a time with every frame of a recording, or with none.")
        self._stream.append(
            np.ascontiguousarray(block.astype(described["dtype"], casting="safe", copy=False)),
            None if times is None else np.ascontiguousarray(np.broadcast_to(times, len(block)), "<f8"),
        )

    def finish(self, data: Data | Iterable[Data], complete: bool = True) -> Run:
        """Store `data`, whole or in consecutive pieces, and close the run."""
        self._close([data] if isinstance(data, Data) else data, complete)
        return self.run

    def _recovered(self) -> Iterable[Data]:
        return recover(self._signals["signal"], self.recording, self.folder)

    def _releasing(self, pieces: Iterable[Data]) -> Iterable[Data]:
        for piece in pieces:
            yield piece
            self._stream.release()

    def _close(self, pieces: Iterable[Data], complete: bool) -> None:
        self._stream.sync()
        provenance = {"ended": _now(), **self._header["provenance"]}
        ending: dict[str, Any] = {"complete": complete, "provenance": provenance}
        if self.folder is None:
            self._data = join(pieces) if pieces else None
        else:
            ending["data"], paths = store_data(self.folder, self._releasing(pieces))
            paths += [self.folder / layout.TRANSCRIPT]
            ending["files"] = self._header["files"] | {path.name: fingerprint(path) for path in paths}
            ending["frames"] = self.frames
            self._store_header(**ending)
        self._header.update(ending)
        self._closed = True
        self._stream.close()

    def _claim(self, folder: Path) -> None:
        """A new folder is filled under another name and then renamed, so that it is a run once it exists."""
        require_free(folder)
        try:
            with ExitStack() as cleanup:
                place = folder
                if not folder.exists():
                    folder.parent.mkdir(parents=True, exist_ok=True)
                    scratch = tempfile.mkdtemp(prefix=".siggen-", dir=folder.parent)
                    cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
                    place = Path(scratch, "run")
                    place.mkdir()
                (place / layout.TRANSCRIPT).touch(exist_ok=False)
                self._store_signal(place, "signal")
                if place != folder:
                    place.rename(folder)
        except (OSError, StorageError) as error:
            if folder.exists() and (isinstance(error, FileExistsError) or (folder / layout.HEADER).exists()):
                raise _taken(folder) from None
            cause = error.__cause__ or error
            reason = getattr(cause, "strerror", None) or cause
            raise InputError(f"Cannot store a run in {folder}: {reason}; choose another place.") from None

    def _store_signal(self, folder: Path, name: str) -> None:
        signal, path = self._signals[name], folder / f"{name}.npy"
        with replacing(path) as temporary:
            np.save(temporary, signal.values)
        self._header[name] = {"rate": signal.rate, "hold": signal.hold, "recipe": signal.recipe}
        self._header["files"][path.name] = fingerprint(path)
        self._store_header(folder)

    def _store_header(self, folder: Path | None = None, **changes: Any) -> None:
        if folder := folder or self.folder:
            if "recording" in self._header:
                self._header["recording"].update(self._fields)
            write_document(folder / layout.HEADER, layout.FORMAT, layout.VERSION, self._header | changes)


def save_run(run: Run, folder: Place) -> Run:
    """Store `run` in a new or empty folder, and return it as stored."""
    with RunWriter(folder, run.signal, run.provenance) as writer:
        if run.played is not run.signal:
            writer.set_played(run.played)
        for line in run.transcript:
            writer.log(line)
        for sentence in run.flags:
            writer.flag(sentence)
        if run.recording is not None:
            fields = dict(vars(run.recording))
            codes, times = fields.pop("codes"), fields.pop("times")
            writer.begin(**fields)
            writer.append(codes, times)
        try:
            data: Iterable[Data] = [run.data]
        except StorageError:
            if run.complete:
                raise
            data = ()
        return writer.finish(data, run.complete)


def require_free(folder: Place) -> None:
    """Raise `InputError` unless `folder` is new or empty."""
    place = Path(folder)
    if place.exists() and (not place.is_dir() or any(place.iterdir())):
        raise _taken(place)


def _taken(folder: Path) -> InputError:
    return InputError(f"{folder} exists already, and a run is never overwritten; name a new folder.")


def folder_beside(folder: Place, suffix: str) -> Path:
    """The first unused one of FOLDER-SUFFIX-1, FOLDER-SUFFIX-2, ..."""
    place = Path(folder) if Path(folder).name not in ("", "..") else Path(folder).resolve()
    names = (place.with_name(f"{place.name}-{suffix}-{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
