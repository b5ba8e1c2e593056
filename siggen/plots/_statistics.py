"""Pictures of estimates: how precise they are, how they hang together, and how they scatter."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from siggen.core.checks import Array
from siggen.plots._canvas import COLOURS, MEASURED, literal, logarithmic, panels, span

MOST_PANELS = 12


def precision(
    seconds: ArrayLike, relative: Mapping[str, ArrayLike], target: float | Mapping[str, float] | None = None
) -> Figure:
    """Each parameter's `relative` standard error after `seconds` of bench time, and the `target` for it.

    Beyond the last point a dotted line falls as 1/√time, which is what more of the same signal would give.
    """
    figure, grid = panels([3.0], right=0.8 + span([*relative, "target"]))
    axes, times = grid[0, 0], np.atleast_1d(seconds).astype(float)
    ahead = times[-1] * np.array([1, 100 if len(times) == 1 else 2])
    asked = target if isinstance(target, Mapping) else dict.fromkeys(relative, target)
    levels = {share for share in asked.values() if share}
    for (name, shares), colour, marker in zip(relative.items(), cycle(COLOURS), cycle("osD^v"), strict=False):
        percent = 100 * np.array(shares, float, ndmin=1)
        percent[~(np.isfinite(percent) & (percent > 0))] = np.nan
        axes.plot(times, percent, marker=marker, markersize=5, color=colour, label=literal(f" {name}"))
        axes.plot(ahead, percent[-1] * np.sqrt(times[-1] / ahead), ":", color=colour)
        if len(levels) > 1 and (share := asked.get(name)):
            axes.axhline(100 * share, color=colour, linestyle="--", linewidth=1)
    if len(levels) == 1:
        axes.axhline(100 * min(levels), color="black", linestyle="--", linewidth=1, label=" target")
    axes.update_datalim([(times[0], 1), (ahead[-1], 1)], updatey=False)
    axes.set(xscale="log", yscale="log", xlabel="bench time (s)", ylabel="standard error (% of the value)")
    logarithmic(axes.xaxis, axes.yaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return figure


def correlation_matrix(correlation: Array, names: Sequence[str]) -> Figure:
    """The lower triangle of the `correlation` between the parameters `names`."""
    count = len(names) - 1
    side = min(1.0 + 0.45 * count, 6.0)
    upright, margin = max(map(len, names)) > 4 or count > 12, 0.3 + span(names)
    figure, grid = panels(
        [side], width=side + 1.6 + margin, left=margin, top=0.15, bottom=margin if upright else 0.4
    )
    axes = grid[0, 0]
    lower = np.where(np.tri(count, dtype=bool), correlation[1:, :-1], np.nan)
    figure.colorbar(axes.imshow(lower, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.8, ticks=[-1, 0, 1])
    ticks, labels = range(0, count, -(-count // 30)), [literal(name) for name in names]
    axes.set_xticks(ticks, [labels[i] for i in ticks], rotation=90 * upright)
    axes.set_yticks(ticks, [labels[i + 1] for i in ticks])
    axes.grid(False)
    if count <= 12:
        for row, column in np.argwhere(np.isfinite(lower)):
            value = lower[row, column]
            ink = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=9, color=ink)
    return figure


def histograms(scores: Mapping[str, Array]) -> Figure:
    """The density of each of the first twelve sets of `scores`, under that of the standard normal."""
    shown = list(scores.items())[:MOST_PANELS]
    columns = max(min(len(shown), 4), 1)
    figure, grid = panels(
        [2.0] * max(-(-len(shown) // columns), 1),
        columns,
        11.0 if columns == 4 else 9.0,
        share=False,
        left=0.7,
        between=0.6,
    )
    z = np.linspace(-4, 4, 200)
    for axes, (name, draws) in zip(grid.flat, shown, strict=False):
        if len(seen := draws[np.isfinite(draws)]):
            axes.hist(seen, int(np.clip(np.sqrt(len(seen)), 5, 50)), density=True, color=COLOURS[0])
        axes.plot(z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), color=MEASURED)
        axes.set_xlabel(literal(name))
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    grid[0, 0].set_ylabel("density")
    return figure


def marginals(theta: Array, u: Array) -> Figure:
    """Draws of parameters `theta` (draws, d_θ) as histograms, and of inputs `u` (draws, d_u) as one map."""
    shown = theta.T[:4]
    figure, grid = panels([2.8], len(shown) + 1, 3.0 * len(shown) + 4, share=False, left=0.8, right=0.6)
    for i, (axes, draws) in enumerate(zip(grid[0], shown, strict=False), 1):
        axes.hist(draws, 30, density=True, color=COLOURS[0])
        axes.set_xlabel(f"θ{i}")
    grid[0, 0].set_ylabel("density")
    coordinates = np.broadcast_to(np.arange(1, u.shape[1] + 1), u.shape)
    edges = np.arange(u.shape[1] + 1) + 0.5
    grid[0, -1].hist2d(coordinates.ravel(), u.ravel(), [edges, 24], cmap="Blues", vmin=0)
    grid[0, -1].set(xlabel="coordinate of the input (darker: more draws)", ylabel="value")
    return figure


def estimates(values: Mapping[str, Array], std: Mapping[str, Array]) -> Figure:
    """Each of the first twelve parameters along the rows of a batch, with two standard errors a side."""
    shown = list(values)[:MOST_PANELS]
    figure, grid = panels([1.3] * max(len(shown), 1))
    for axes, name in zip(grid[:, 0], shown, strict=False):
        rows, widths = np.arange(1, len(values[name]) + 1), np.nan_to_num(2 * std[name], posinf=0)
        axes.errorbar(rows, values[name], widths, fmt=".", color=COLOURS[0], ecolor=MEASURED, elinewidth=0.6)
        axes.set_ylabel(literal(name))
    grid[-1, 0].set_xlabel("row of the table")
    grid[-1, 0].locator_params(axis="x", integer=True)
    return figure
