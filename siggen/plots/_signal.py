"""An input in time, and its spectrum."""

import numpy as np
from matplotlib.figure import Figure

from siggen.core.checks import Array
from siggen.plots._canvas import COLOURS, line, logarithmic, panels


def signal(times: Array, values: Array, held: bool, frequencies: Array, amplitudes: Array) -> Figure:
    """`values` and `amplitudes` have one column a channel."""
    figure, grid = panels([2.4, 2.4], share=False, between=0.65)
    above, below = grid[:, 0]
    for i in range(values.shape[1]):
        style = {"color": COLOURS[i % len(COLOURS)], "label": f"channel {i + 1}"}
        line(above, times, values[:, i], drawstyle="steps-post" if held else "default", **style)
        line(below, frequencies[1:], amplitudes[1:, i], **style)
    top = max(np.max(amplitudes[1:], initial=0), 1e-300)
    above.set(xlabel="time (s)", ylabel="input")
    below.set(
        xlabel="frequency (Hz)", ylabel="amplitude", xscale="log", yscale="log", ylim=(top / 1e4, top * 2)
    )
    logarithmic(below.xaxis, below.yaxis)
    if values.shape[1] > 1:
        above.legend(loc="upper right")
    return figure
