"""What a model does: frequency and step responses, poles and zeros, and curves, each with its band."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from siggen.core.checks import Array
from siggen.plots._canvas import COLOURS, MEASURED, POINTS, line, literal, logarithmic, panels, thin


class Response(NamedTuple):
    """Complex `values` (frequencies, outputs, inputs) at `hertz`, within ± `width` in gain and phase."""

    label: str
    hertz: Array
    values: Array
    width: Array
    measured: bool = False


def _banded(
    axes: Axes, x: Array, value: Array, low: Array, high: Array, colour: str, **style: object
) -> None:
    line(axes, x, value, **{"color": colour, "linewidth": 1.5, **style})
    rows = slice(None, None, len(x) // POINTS + 1)
    # A band that explodes must not hide the line.
    least, most = np.nanmin(value), np.nanmax(value)
    room = max(most - least, 3 * np.nanmedian(np.minimum(high - low, 1e300)) * np.isfinite(high).all())
    lower, upper = (side[rows].clip(least - room, most + room) for side in (low, high))
    axes.fill_between(x[rows], lower, upper, color=colour, alpha=0.25, linewidth=0)


def bode(
    responses: Sequence[Response],
    inputs: Sequence[str],
    outputs: Sequence[str],
    coherence: Array | None = None,
    levels: Mapping[str, Array] | None = None,
) -> Figure:
    """Gain and phase for each output and input; below them `levels` by name, or else the `coherence`.

    Both are (frequencies, outputs), at the first response's frequencies.
    """
    rows = [2.2, 1.5] + [1.6] * (coherence is not None)
    figure, grid = panels(
        rows * len(outputs),
        len(inputs),
        max(8.0, 3.5 * len(inputs)),
        between=0.4 if levels or outputs[1:] else 0.2,
    )
    for i, j in np.ndindex(len(outputs), len(inputs)):
        gain, phase, *below = grid[i * len(rows) : (i + 1) * len(rows), j]
        colours, guide = cycle(COLOURS), None
        for one in responses[::-1]:
            values, size = one.values[:, i, j], np.abs(one.values[:, i, j]) + 1e-300
            colour = MEASURED if one.measured and len(responses) > 1 else next(colours)
            style = {"marker": ".", "markersize": 3, "linewidth": 0, "zorder": 1.5} if one.measured else {}
            share = np.minimum(one.width[:, i, j] / size, 10)
            middle, low, high = 20 * np.log10(
                size * np.array([np.ones_like(share), np.maximum(1 - share, 0.1), 1 + share])
            )
            _banded(gain, one.hertz, middle, low, high, colour, label=literal(one.label), **style)
            angle, spread = (
                np.degrees(np.unwrap(np.angle(values))),
                np.degrees(np.arcsin(np.minimum(share, 1))),
            )
            if guide is not None:  # the same turn as the first curve drawn
                angle -= 360 * np.round((angle - np.interp(one.hertz, *guide)) / 360)
            guide = guide or (one.hertz, angle)
            _banded(phase, one.hertz, angle, angle - spread, angle + spread, colour, **style)
        gain.set(xscale="log", ylabel="gain (dB)", title=literal(f"{inputs[j]} to {outputs[i]}"))
        logarithmic(gain.xaxis)
        phase.set_ylabel("phase (°)")
        if levels:
            for (name, level), colour in zip(levels.items(), COLOURS, strict=False):
                decibels = 20 * np.log10(np.where(level[:, i] > 0, level[:, i], np.nan))
                line(
                    below[0], responses[0].hertz, decibels, color=colour, label=name, marker=".", markersize=3
                )
            below[0].set_ylabel("output (dB)")
            below[0].legend(
                loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=9, borderaxespad=0
            )
        elif coherence is not None:
            line(below[0], responses[0].hertz, coherence[:, i], color=COLOURS[0])
            below[0].set(ylabel="coherence", ylim=(0, 1.05))
        grid[-1, j].set_xlabel("frequency (Hz); bands: 95%")
    grid[0, 0].legend(frameon=False, fontsize=9)
    return figure


def steps(t: Array, values: Array, width: Array, inputs: Sequence[str], outputs: Sequence[str]) -> Figure:
    """Step responses (samples, outputs, inputs) within ± `width`."""
    figure, grid = panels(
        [2.8] * len(outputs), len(inputs), max(7.0, 3.5 * len(inputs)), top=0.55, between=0.6
    )
    for (i, j), axes in np.ndenumerate(grid):
        value = values[:, i, j]
        _banded(axes, t, value, value - width[:, i, j], value + width[:, i, j], COLOURS[0])
        axes.set(title=literal(f"unit step in {inputs[j]}"), ylabel=literal(outputs[i]))
    figure.supxlabel("time (s); band: 95%", fontsize=10)
    return figure


def roots(poles: Array, pole_width: Array, zeros: Array, zero_width: Array, continuous: bool) -> Figure:
    """Poles and zeros, each within a circle of its width, and the border of stability."""
    figure, ((axes,),) = panels([5.0], width=6.0)
    if continuous:
        axes.axvline(0, color=MEASURED, linewidth=1)
    else:
        axes.plot(
            *np.sin(np.linspace(0, 2 * np.pi, 200) + np.array([[np.pi / 2], [0]])),
            color=MEASURED,
            linewidth=1,
        )
    for places, widths, marker, colour, name in (
        (poles, pole_width, "x", COLOURS[0], "poles"),
        (zeros, zero_width, "o", COLOURS[1], "zeros"),
    ):
        axes.plot(places.real, places.imag, marker, color=colour, fillstyle="none", label=name)
        for place, width in zip(places[np.isfinite(widths)], widths[np.isfinite(widths)], strict=True):
            axes.add_artist(Circle((place.real, place.imag), width, color=colour, alpha=0.2, linewidth=0))
    unit = " (rad/s)" * continuous
    axes.set_aspect("equal", "datalim")
    axes.set(xlabel=f"real part{unit}; discs: 95%", ylabel=f"imaginary part{unit}")
    axes.legend(frameon=False)
    return figure


def curve(x: Array, y: Array, grid: Array, value: Array, width: Array, label: str, xlabel: str) -> Figure:
    """Points, and a curve `value` on `grid` within ± `width`."""
    figure, ((axes,),) = panels([4.0], width=7.0)
    order = np.argsort(x)
    axes.plot(*thin(x[order], y[order]), ".", color=MEASURED, markersize=4, label="measured")
    _banded(
        axes,
        grid,
        value,
        value - width,
        value + width,
        COLOURS[0],
        label=literal(f"{label}, with its 95% band"),
    )
    axes.set(xlabel=xlabel, ylabel="y")
    axes.legend(frameon=False)
    return figure
