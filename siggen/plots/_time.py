"""Pictures against time or lag: free runs, and the correlations of residuals."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from siggen.core.checks import Array
from siggen.plots._canvas import COLOURS, MEASURED, line, literal, panels


class FreeRun(NamedTuple):
    """A model's `label`, its output `y` (samples, outputs), and its `fit` in percent for each output."""

    label: str
    y: Array
    fit: Sequence[float]


def outputs(
    t: Array,
    u: Array,
    y: Array,
    runs: Sequence[FreeRun],
    inputs: Sequence[str],
    outputs: Sequence[str],
    start: int = 0,
) -> Figure:
    """Each measured output under its free runs, then their errors, then the inputs.

    The samples before `start` were not scored, and are shaded.
    """
    figure, grid = panels(
        [2.6, 1.1] * len(outputs) + [0.9] * len(inputs),
        top=0.5 + 0.2 * (len(runs) // 2),
        between=0.2 if len(outputs) == 1 else 0.5 + 0.2 * (len(runs) // 2),
    )
    axes = grid[:, 0]
    for i, name in enumerate(outputs):
        top, below = axes[2 * i : 2 * i + 2]
        line(top, t, y[:, i], color=MEASURED, linewidth=1.6, label="measured")
        low, high = top.get_ylim()
        for run, colour in zip(runs, cycle(COLOURS), strict=False):
            shown = run.y[:, i].clip(2 * low - high, 2 * high - low)  # a diverging run must not hide the rest
            score = f"free-run fit {run.fit[i]:.1f}%" if run.fit[i] > -1e4 else "diverges"
            line(top, t, shown, color=colour, label=literal(f"{run.label}: {score}"))
            line(below, t, y[:, i] - shown, color=colour, linewidth=0.7)
        if start > len(t) / 10:
            top.axvspan(t[0], t[start], color="black", alpha=0.06, linewidth=0, label="not scored")
        top.legend(
            loc="lower left",
            bbox_to_anchor=(0.05, 1),
            ncols=3 if len(runs) == 1 else 2,
            frameon=False,
            fontsize=9,
        )
        top.set_ylabel(literal(name))
        below.set_ylabel("error")
    for panel, name, values in zip(axes[2 * len(outputs) :], inputs, u.T, strict=True):
        line(panel, t, values, color="#333333", linewidth=0.7, drawstyle="steps-post")
        panel.set_ylabel(literal(name))
    axes[-1].set(xlabel="time (s)", xlim=(t[0], t[-1]))
    return figure


def correlations(
    auto: Array, cross: Array, band: float, inputs: Sequence[str], outputs: Sequence[str]
) -> Figure:
    """The residuals' `auto` (lags, outputs) and `cross` (lags, outputs, inputs), over ± `band`."""
    figure, grid = panels(
        [2.2] * len(outputs), 1 + len(inputs), max(9.0, 3.0 * (1 + len(inputs))), between=0.45
    )
    lags = np.arange(len(auto))
    for i, (row, name) in enumerate(zip(grid, outputs, strict=True)):
        row[0].vlines(lags[1:], 0, auto[1:, i], COLOURS[0], linewidth=3)
        row[0].set(title="with their own past", ylabel=literal(f"correlation of {name} residuals"))
        for j, source in enumerate(inputs):
            row[j + 1].vlines(lags, 0, cross[:, i, j], COLOURS[0], linewidth=3)
            row[j + 1].set_title(literal(f"with past {source}"))
        for axes in row:
            axes.axhspan(-band, band, color=MEASURED, alpha=0.25, linewidth=0, zorder=0)
    figure.supxlabel("lag (samples); grey: where 99% lie for a right model", fontsize=10)
    return figure
