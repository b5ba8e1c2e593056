"""Figures that need no screen and leave pyplot's state alone, and lines that keep their peaks."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from siggen.core.checks import Array
from siggen.core.errors import InputError, StorageError

MEASURED = "#8a8a8a"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart by the colour-blind
POINTS = 4000  # a longer line is thinned to its extremes


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def panels(
    heights: list[float], columns: int = 1, width: float = 9.0, share: Any = "col"
) -> tuple[Figure, Any]:
    """A figure with a grid of axes (rows, columns). `heights` and `width` are in inches."""
    figure = Picture(figsize=(width, sum(heights) + 0.7), dpi=110, layout="constrained")
    grid = figure.subplots(len(heights), columns, sharex=share, squeeze=False, height_ratios=heights)
    for axes in grid.flat:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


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
