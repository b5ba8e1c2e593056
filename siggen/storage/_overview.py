"""What a file or a run holds, in words and in figures."""

import os
from typing import Any, NamedTuple

from siggen import storage
from siggen.core.errors import StorageError
from siggen.core.files import Place
from siggen.core.run import Run
from siggen.storage._options import READING_OPTIONS
from siggen.storage._sheet import counted
from siggen.storage._sources import is_run, load_experiments, table_of
from siggen.storage._table import Table


class Overview(NamedTuple):
    text: str
    fields: dict[str, Any]


def overview(path: Place, **options: Any) -> Overview:
    """Describe a run or a file. With the options that choose data, describe what a fit would be given."""
    if options.keys() - {*READING_OPTIONS, "rate"}:
        parts = load_experiments(path, **options)
        best = max(parts, key=len)
        text, fields = _of_table(table_of(best, os.fspath(path)))
        text += f"\nInput: {', '.join(best.inputs)}. Output: {', '.join(best.outputs)}."
        lengths = [len(part) for part in parts]
        if len(parts) > 1:
            text += (
                f"\nThis is the longest of {len(parts)} stretches, which have {sum(lengths)} samples in all."
            )
        return Overview(text, fields | {"stretches": lengths})
    if is_run(path):
        return _of_run(storage.load(path), os.fspath(path))
    rate = options.pop("rate", None)
    table = storage.read(path, **options)
    table.rate = table.rate or (rate if table.times is None else None)
    return _of_table(table)


def _of_table(table: Table) -> Overview:
    fields = {"samples": len(table), "rate": table.rate, "channels": table.summary(), "notes": table.notes}
    return Overview(str(table), fields)


def _fit_label(run: Run) -> str | None:
    if run.folder is None or not storage.has_fit(run.folder):
        return None
    fit = storage.read_fit(run.folder)["fit"]
    return f"{fit['family']}, {counted(len(fit['names']), 'parameter')}"


def _of_run(run: Run, source: str) -> Overview:
    signal, recording = run.signal, run.recording
    try:
        text, fields = _of_table(table_of(run.data, source))
    except StorageError:
        if run.complete:
            raise
        text, fields = (
            f"{source}: no samples",
            {"samples": 0, "rate": signal.rate, "channels": [], "notes": []},
        )
    recipe = [f"{key} {value}" for key, value in signal.recipe.items() if key in ("kind", "seed", "periods")]
    frames = 0 if recording is None else len(recording.codes)
    facts = {
        "Run": f"{'complete' if run.complete else 'INCOMPLETE'}, started {run.provenance.get('started')}",
        "Bench": run.provenance.get("bench"),
        "Signal": ", ".join([counted(len(signal), "sample"), f"{signal.duration:g} s", signal.hold, *recipe]),
        "Fit": _fit_label(run),
        "Recording": recording and f"{counted(frames, 'frame')} at {recording.rate:g} Hz",
    }
    lines = [f"{name + ':':<11}{fact}" for name, fact in facts.items() if fact]
    lines += [f"{'Flag:':<11}{flag}" for flag in run.flags]
    fields |= {"complete": run.complete, "flags": run.flags, "hold": signal.hold, "frames": frames}
    return Overview(
        "\n".join([text, "", *lines]), fields | {"recipe": signal.recipe, "provenance": run.provenance}
    )
