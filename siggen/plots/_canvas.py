"""Figures that need no screen and leave pyplot's state alone, and lines that keep their peaks."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from siggen.core.checks import Array
from siggen.core.errors import InputError, StorageError

MEASURED = "#8a8a8a"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart by the colour-blind
ROOM = {"left": 1.0, "right": 0.3, "top": 0.35, "bottom": 0.55, "between": 0.2}  # inches beside the axes
LOG_STEPS = {300: (1,), 20: (1, 3), 5: (1, 2, 5)}  # the ticks a decade, on an axis wider than each ratio
POINTS = 4000  # a longer line is thinned to its extremes


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def panels(
    heights: list[float], columns: int = 1, width: float = 9.0, share: Any = "col", **room: float
) -> tuple[Figure, Any]:
    """A figure with a grid of axes (rows, columns). `heights`, `width` and `room` are in inches.

    `room` overrides some of `ROOM`. Margins that matplotlib measures would double the time of drawing.
    """
    room, height, rows = ROOM | room, sum(heights) + 0.7, len(heights)
    between = room["left"] * (columns - 1), room["between"] * (rows - 1)
    height += max(room["top"] + room["bottom"] + between[1] - 1.2, 0)
    wide, high = (
        width - room["left"] - room["right"] - between[0],
        height - room["top"] - room["bottom"] - between[1],
    )
    places = {
        "left": room["left"] / width,
        "right": 1 - room["right"] / width,
        "bottom": room["bottom"] / height,
        "top": 1 - room["top"] / height,
        "wspace": room["left"] * columns / wide,
        "hspace": room["between"] * rows / high,
    }
    figure = Picture(figsize=(width, height), dpi=110)
    grid = figure.subplots(
        rows, columns, sharex=share, squeeze=False, height_ratios=heights, gridspec_kw=places
    )
    for axes in grid.flat:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        axes.ticklabel_format(axis="y", scilimits=(-3, 5))  # so that the numbers fit their margin
        axes.yaxis.set_label_coords((0.25 - room["left"]) * columns / wide, 0.5)
    return figure, grid


def logarithmic(*axes: Axis) -> None:
    """Label logarithmic axes, once their limits are known, in plain numbers and without minor ticks."""
    for axis in axes:
        low, high = axis.get_view_interval()
        steps: Any = next((steps for ratio, steps in LOG_STEPS.items() if high > ratio * low), "all")
        axis.set_major_locator(LogLocator(subs=steps))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())


def span(names: Iterable[str]) -> float:
    """About the inches that the longest of `names` takes, and no more than three."""
    return min(0.095 * max(map(len, names), default=0), 3)


def literal(text: str) -> str:
    """`text` as it must be given to matplotlib so that no part is read as a formula."""
    return text.replace("$", r"\$")


def thin(x: Array, y: Array, points: int = POINTS) -> tuple[Array, Array]:
    """About `points` samples of a line: the lowest and the highest of each stretch, in their order.

    >>> thin(np.arange(8.0), np.array([0.0, 9, 1, 1, 1, -9, 2, 3]), 4)[1]
    array([ 0.,  9., -9.,  3.])
    """
    if len(y) <= points:
        return x, y
    size = -(-2 * len(y) // points)
    stretches = np.pad(y, (0, -len(y) % size), mode="edge").reshape(-1, size)
    missing = np.isnan(stretches)
    ends = np.where(missing, np.inf, stretches).argmin(1), np.where(missing, -np.inf, stretches).argmax(1)
    kept = (np.sort(ends, axis=0) + size * np.arange(len(stretches))).T.ravel().clip(max=len(y) - 1)
    return x[kept], y[kept]


def line(axes: Axes, x: Array, y: Array, **style: Any) -> None:
    axes.plot(*thin(x, y), **{"linewidth": 1.0, **style})


def saved(figure: Figure, path: str | Path | None) -> Figure:
    """`figure`, after writing it to `path` (PNG, SVG or PDF, by the ending) if one is given."""
    if path is not None:
        try:
            figure.savefig(path)
        except ValueError as error:
            raise InputError(f"Cannot draw {path}: {error}.") from None
        except OSError as error:
            raise StorageError(f"Cannot write {path}: {error.strerror}.") from None
    return figure
