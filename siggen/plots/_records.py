"""Pictures of signals, data and runs as they are, with no model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import StorageError
from siggen.core.run import Run
from siggen.core.signal import Signal
from siggen.plots._canvas import COLOURS, line, literal, panels, saved, thin

BLOCK = 1 << 20  # rows thinned at a time, so that a mapped file is never copied whole
MOST_CHANNELS = 16


def channels(
    traces: Sequence[tuple[str, Array | None, Array]], rate: float | None = None, held: int = 0
) -> Figure:
    """One panel for each of the first 16 (title, times, values). The first `held` are drawn as steps.

    Values without times are spaced by `rate` in Hz, or counted if there is none.
    """
    traces = traces[:MOST_CHANNELS]
    figure, grid = panels([max(3.0 / len(traces), 1.1)] * len(traces))
    for i, (axes, (title, times, values)) in enumerate(zip(grid[:, 0], traces, strict=True)):
        blocks = [(first, values[first : first + BLOCK]) for first in range(0, len(values), BLOCK)]
        kept = [first + thin(np.arange(len(block), dtype=float), block)[0] for first, block in blocks]
        rows = np.concatenate(kept).astype(int)
        at = rows / (rate or 1) if times is None else times[rows]
        line(axes, at, values[rows], color=COLOURS[0], drawstyle="steps-post" if i < held else "default")
        axes.set_ylabel(literal(title))
    grid[-1, 0].set_xlabel("time (s)" if rate or traces[0][1] is not None else "sample")
    return figure


def record(shown: Signal | Data | Run, path: str | Path | None = None) -> Figure:
    """Every channel against time."""
    shown = _best_of(shown) if isinstance(shown, Run) else shown
    if isinstance(shown, Signal):
        titles = ["input"] if shown.channels == 1 else [f"input {i + 1}" for i in range(shown.channels)]
        times, inputs, outputs = None, list(shown.values.T), []
    else:
        units = shown.units
        titles = [
            f"{name} ({units[name]})" if units.get(name) else name for name in shown.inputs + shown.outputs
        ]
        times, inputs, outputs = shown.times, list(shown.u.T), list(shown.y.T)
    traces = [(title, times, values) for title, values in zip(titles, inputs + outputs, strict=True)]
    return saved(channels(traces, shown.rate, len(inputs) * (shown.hold == "zoh")), path)


def _best_of(run: Run) -> Signal | Data:
    """A run that was cut off before its first sample has only its signal to show."""
    try:
        return run.data
    except StorageError:
        if run.complete:
            raise
        return run.signal
