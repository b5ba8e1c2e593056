"""Write a run, a signal or a user's file in another format."""

from pathlib import Path
from typing import Any

import numpy as np

from siggen import storage
from siggen.core.checks import choice
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.core.recording import Recording
from siggen.core.signal import Signal
from siggen.storage._export import write_data, write_signal, write_table
from siggen.storage._options import READING_OPTIONS
from siggen.storage._sources import is_run, load_experiments, read_signal
from siggen.storage._table import longest

PARTS = ("data", "signal", "played", "recording", "run")


def export(
    source: Place,
    out: Place,
    part: str | None = None,
    salvage: bool = False,
    **options: Any,
) -> tuple[str, tuple[str, ...]]:
    """Write `source` to `out`, in the format of its ending. Returns what was written, and any notes.

    `part` is "data" (the default for a run, and for a file whose input and output are known), "signal",
    "played", the raw "recording" in its units, or a copy of the whole "run" as a folder. With `salvage`, a
    damaged run gives what is intact. `options` are those of `load_experiments`.
    """
    if Path(out).exists() and Path(source).exists() and Path(out).samefile(source):
        raise InputError(f"{out} is the file being read; choose another name.")
    part = part and choice(part, "part", PARTS)
    if not is_run(source):
        if part not in (None, "data", "signal"):
            raise InputError(f"{source} is a file, and only a run has the part {part!r}.")
        return _from_file(source, out, part, options)
    run = storage.load(source, salvage)
    if part == "run":
        return repr(storage.save_run(run, out)), run.flags
    if part in ("signal", "played"):
        return _signal(getattr(run, part), out)
    if part == "recording":
        return _recording(run.recording, source, out), run.flags
    return _data(longest(load_experiments(run, **options)), out)


def _from_file(
    source: Any, out: Any, part: str | None, options: dict[str, Any]
) -> tuple[str, tuple[str, ...]]:
    reading = {name: value for name, value in options.items() if name in READING_OPTIONS}
    choices = options.keys() - {*reading, "rate", "hold"}
    if part is None and not choices:
        table = storage.read(source, **reading)
        part = (
            "data"
            if table.own.get("outputs")
            else "signal"
            if len(table.channels) == 1 or table.own
            else "data"
        )
    if part != "signal":
        return _data(longest(load_experiments(source, **options)), out)
    column = options.get("input")
    return _signal(read_signal(source, options.get("rate"), options.get("hold"), column, **reading), out)


def _signal(signal: Signal, out: Any) -> tuple[str, tuple[str, ...]]:
    write_signal(signal, out)
    return repr(signal), ()


def _data(data: Data, out: Any) -> tuple[str, tuple[str, ...]]:
    write_data(data, out)
    return repr(data), data.notes


def _recording(recording: Recording | None, source: Any, out: Any) -> str:
    if recording is None:
        raise InputError(f"{source} holds no recording.")
    channels = recording.channels
    values = np.column_stack([channel.values(recording.codes[:, i]) for i, channel in enumerate(channels)])
    names = [(channel.name, channel.unit) for channel in channels]
    write_table(out, {"y": values}, recording.rate, recording.times, {"start": recording.start}, names)
    return f"Recording({len(values)} frames at {recording.rate:g} Hz)"
