"""Data and signals from wherever the user keeps them: a run folder or any readable file."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from siggen import storage
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.run import Run
from siggen.core.signal import Signal
from siggen.storage import _layout as layout
from siggen.storage._options import READING_OPTIONS, listed
from siggen.storage._sheet import Column, Sheet, listing
from siggen.storage._table import Keys, Table, longest, naming
from siggen.storage._timing import same_rate


def is_run(path: Any) -> bool:
    """Whether `path` is to be opened as a run: any folder, or a run's header."""
    return isinstance(path, str | os.PathLike) and (Path(path).is_dir() or Path(path).name == layout.HEADER)


def load_experiments(
    path: Any, input: Keys = None, output: Keys = None, rate: float | None = None, **options: Any
) -> list[Data]:
    """The unbroken stretches of a run or of a file.

    The options are those of `siggen.read` and of `Table.experiments`, and `input_file`: another file that
    has the input. A run knows its input, output and rate.
    """
    options = {name: value for name, value in options.items() if value is not None}
    reading = {name: options.pop(name) for name in READING_OPTIONS if name in options}
    if "input_file" in options:
        options["input_table"] = storage.read(options.pop("input_file"), **reading)
    if not (isinstance(path, Run) or is_run(path)):
        return storage.read(path, **reading).experiments(input, output, rate, **options)
    run = path if isinstance(path, Run) else storage.load(path)
    data = run.data.replace(notes=(*run.data.notes, *run.flags))
    if not (listed(input) or listed(output) or rate or options):
        return [data]
    parts = table_of(data, str(run.folder or "The run")).experiments(input, output, rate, **options)
    return [
        part.replace(aligned=data.aligned, period=data.period if len(part) == len(data) else None)
        for part in parts
    ]


def load_data(
    path: Any, input: Keys = None, output: Keys = None, rate: float | None = None, **options: Any
) -> Data:
    """The longest of `load_experiments`; a run or a tidy file has only one."""
    return longest(load_experiments(path, input, output, rate, **options))


def table_of(data: Data, source: str) -> Table:
    """The inputs and then the outputs of `data` as channels."""
    times = data.t
    columns = [
        Column(name, number, values, data.units.get(name, ""), times=times)
        for number, (name, values) in enumerate(
            zip((*data.inputs, *data.outputs), (*data.u.T, *data.y.T), strict=True), 1
        )
    ]
    own = {"inputs": data.inputs, "outputs": data.outputs, "hold": data.hold}
    return Table(
        source, Sheet(columns, {}, list(data.notes), own), [Column("time", 0, times)], data.rate, False
    )


def read_signal(
    path: Any, rate: float | None = None, hold: str | None = None, column: Keys = None, **options: Any
) -> Signal:
    """The signal in a run or in any readable file, whose `column` is chosen where it has several.

    `rate` (Hz) and `hold` are for files that do not give them; the hold is then "zoh" by default. Nothing is
    resampled or filled in: a file with uneven time stamps or a missing sample is refused.
    """
    if is_run(path):
        signal = storage.load(path).signal
        source, values = os.fspath(path), signal.values
        own_rate: float | None = signal.rate
        own: Any = {"hold": signal.hold, "recipe": signal.recipe}
    else:
        table = storage.read(path, **options)
        source, own_rate, own = table.source, table.rate, table.own
        with naming(source):
            values = _samples(table, column)
    with naming(source):
        if rate and own_rate and not same_rate(rate, own_rate):
            raise InputError(
                f"it is at {own_rate:g} Hz and the rate given is {rate:g} Hz; leave the rate out, or give "
                "--time none to play its samples at another speed."
            )
        if rate is None and own_rate is None:
            raise InputError("it gives no sample rate; give --rate in Hz, or name its --time column.")
        recipe = own.get("recipe") if own.get("samples", len(values)) == len(values) else None
        return Signal(
            values, own_rate or 0 if rate is None else rate, hold or own.get("hold") or "zoh", recipe
        )


def _samples(table: Table, column: Keys) -> Any:
    numeric = [c for c in table.columns if c.kind == "number"]
    chosen = table.pick(table.own.get("inputs") if column is None else column) or numeric
    if len(chosen) > 1 and column is None and "inputs" not in table.own:
        raise InputError(f"say with --column which to play; it has {listing(numeric)}.")
    if table.clocks and table.rate is None:
        raise InputError("its time stamps are uneven; give --time none and --rate to play the rows evenly.")
    if skipped := [note for note in table.notes if "skipped" in note or "left out" in note]:
        raise InputError(f"it has rows that are no samples, and nothing is played from it. {skipped[0]}")
    return np.column_stack([c.values for c in chosen])
