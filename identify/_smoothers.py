"""Curves with no parameters: ĝ(x) = Σ C(x, x_k) y_k, a weighted mean of the points near x."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from siggen.core.checks import Array, choice, columns, positive, whole
from siggen.core.errors import InputError
from siggen.identify._curve_fit import picture, places, points
from siggen.identify._fit import Band, Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each is a function of the squared distance in bandwidths, and zero beyond one bandwidth.
KERNELS = {
    "parabola": lambda square: np.maximum(1 - square, 0),
    "pulse": lambda square: (square <= 1).astype(float),
    "tricube": lambda square: np.maximum(1 - square**1.5, 0) ** 3,
}
CHOSEN_ON = 1500  # points; the best width for more follows from the known rate at which it narrows
BLOCK = 2_000_000  # weights at once


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Smoother(Fit):
    """The points `x` and `y` of `reliability`, sorted by the first regressor. Call it for its values.

    With several regressors, distances are counted in the standard deviations `scale` of each.
    Where no point lies within a kernel's bandwidth, the value is NaN.
    """

    x: Array
    y: Array
    reliability: Array
    scale: Array

    def __call__(self, x: ArrayLike) -> Array:
        return self._smooth(places(x, self.x.shape[1]))[0]

    def band(self, x: ArrayLike, level: float = 0.95) -> Band:
        """The curve at `x`, with the band of its variance λ Σ C². The bias of smoothing is not in it."""
        value, variance, _ = self._smooth(places(x, self.x.shape[1]))
        std = self.noise * np.sqrt(variance)
        return Band(value, std, self.reach(level) * std)

    def plot(self, path: str | Path | None = None) -> Figure:
        """The points, the curve and its 95% band."""
        return picture(self, self.x, self.y, self.label, path)

    def _smooth(self, x: Array) -> Array:
        """At each x: the value, its variance for unit noise, and the sum of the weights."""
        if self.family == "neighbours" and x.shape[1] == 1:
            return self._along(x[:, 0], self.orders["count"])
        result = np.full((3, len(x)), np.nan)
        for rows, near, closeness in self._windows(x / self.scale):
            weights = closeness * self.reliability[near]
            total = weights.sum(axis=1)
            with np.errstate(invalid="ignore"):
                result[:, rows] = (
                    (weights * self.y[near]).sum(axis=1) / total,
                    (weights * closeness).sum(axis=1) / total**2,
                    total,
                )
        return result

    def _along(self, x: Array, count: int) -> Array:
        """The same for one regressor, where the nearest points are a stretch, by running sums."""
        known, level = self.x[:, 0], self.y.mean()
        first = np.searchsorted((known[count:] + known[: len(known) - count]) / 2, x)
        # Points at the same x count alike, even if that makes them more.
        first, last = (
            np.searchsorted(known, known[first]),
            np.searchsorted(known, known[first + count - 1], "right"),
        )
        sums = np.zeros((2, len(known) + 1))
        np.cumsum([self.reliability, self.reliability * (self.y - level)], axis=1, out=sums[:, 1:])
        total, moment = sums[:, last] - sums[:, first]
        return np.array([level + moment / total, 1 / total, total])

    def _windows(self, x: Array) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], Array]]:
        """For each block of rows of x: the rows, the points near them, and how near."""
        known, order = self.x / self.scale, np.argsort(x[:, 0])
        if self.family == "neighbours":
            from scipy.spatial import KDTree

            tree, k = KDTree(known), self.orders["count"]
            for rows in np.array_split(order, len(x) * k // BLOCK + 1):
                yield rows, tree.query(x[rows], k)[1].reshape(len(rows), k), np.ones((len(rows), k))
            return
        width, shape = self.orders["bandwidth"], KERNELS[self.options["shape"]]
        for rows in np.array_split(order, len(x) // min(BLOCK // len(known) + 1, 200) + 1):
            if len(rows):
                ends = x[rows[0], 0] - 1.001 * width, x[rows[-1], 0] + 1.001 * width
                near = np.arange(*np.searchsorted(known[:, 0], ends))
                yield rows, near[None], shape((((x[rows, None] - known[near]) / width) ** 2).sum(axis=2))

    def _assess(self) -> tuple[float, float, float]:
        """The leave-one-out error, the noise variance and the effective dimension, from up to 1500 points."""
        rows = slice(None, None, len(self.y) // CHOSEN_ON + 1)
        y, weights = self.y[rows], self.reliability[rows]
        value, variance, total = self._smooth(self.x[rows])
        own = np.minimum(weights / total, 1.0)  # the share that each point has in its own value
        alone = own > 1 - 1e-9
        left_out = np.where(alone, y - self.y.mean(), (y - value) / np.where(alone, 1.0, 1 - own))
        spare = np.sum(1 - 2 * own + weights * variance)
        noise = np.sum(weights * (y - value) ** 2) / spare if spare > 1e-9 else np.nan
        return float(np.mean(weights * left_out**2)), float(noise), float(own.mean() * len(self.y))


def kernel(
    x: ArrayLike,
    y: ArrayLike,
    bandwidth: float | None = None,
    shape: str = "parabola",
    weights: ArrayLike | None = None,
) -> Smoother:
    """The mean of the points within `bandwidth` of x, weighted by `shape`: "parabola", "pulse" or "tricube".

    By default the bandwidth is the one that best predicts each point from the others. `weights` is each
    point's reliability.

    >>> kernel([0, 1, 2, 3], [0, 2, 4, 9], bandwidth=1, shape="pulse")([1.0])
    array([2.])
    """
    whole_set = replace(_collect("kernel", x, y, weights), options={"shape": choice(shape, "shape", KERNELS)})
    if bandwidth is None:
        few, share = _thinned(whole_set)
        span = float(np.linalg.norm(np.ptp(few.x / few.scale, axis=0))) or 1.0
        widths = np.geomspace(span / len(few.y) ** (1 / few.x.shape[1]), span, 30).tolist()
        best = min(widths, key=lambda width: replace(few, orders={"bandwidth": width})._assess()[0])
        bandwidth = best * share ** (1 / (4 + few.x.shape[1]))
    return _finished(whole_set, {"bandwidth": positive(bandwidth, "bandwidth")})


def neighbours(
    x: ArrayLike, y: ArrayLike, count: int | None = None, weights: ArrayLike | None = None
) -> Smoother:
    """The mean of the `count` points nearest to x; by default as many as best predict each point."""
    whole_set = _collect("neighbours", x, y, weights)
    if count is None:
        few, share = _thinned(whole_set)
        counts = np.unique(np.geomspace(2, len(few.y), 30).round().astype(int)).tolist()
        best = min(counts, key=lambda k: replace(few, orders={"count": k})._assess()[0])
        count = round(best / share ** (4 / (4 + few.x.shape[1])))
    return _finished(whole_set, {"count": whole(count, "count", 1, len(whole_set.y))})


def _collect(family: str, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> Smoother:
    regressors, values = points(x, y)
    reliability = np.ones(len(values)) if weights is None else columns(weights, "weights").ravel()
    if len(reliability) != len(values) or reliability.min() < 0:
        raise InputError(f"weights needs one number of at least 0 for each of the {len(values)} points.")
    kept = np.argsort(regressors[:, 0], kind="stable")
    kept = kept[np.isfinite(values[kept]) & (reliability[kept] > 0)]
    if len(kept) < 3:
        raise InputError(f"{len(kept)} points are too few to smooth; give at least 3.")
    spread = regressors.std(axis=0) if regressors.shape[1] > 1 else np.ones(1)
    return Smoother(
        family=family,
        names=(),
        theta=np.zeros(0),
        covariance=np.zeros((0, 0)),
        noise=np.zeros(1),
        samples=len(kept),
        dimension=0.0,
        x=regressors[kept],
        y=values[kept],
        reliability=reliability[kept],
        scale=np.where(spread > 0, spread, 1.0),
    )


def _thinned(smoother: Smoother) -> tuple[Smoother, float]:
    """The smoother on at most `CHOSEN_ON` of its points, and their share."""
    rows = slice(None, None, len(smoother.y) // CHOSEN_ON + 1)
    few = replace(smoother, x=smoother.x[rows], y=smoother.y[rows], reliability=smoother.reliability[rows])
    return few, len(few.y) / len(smoother.y)


def _finished(smoother: Smoother, orders: dict[str, float]) -> Smoother:
    smoother = replace(smoother, orders=orders)
    _, variance, dimension = smoother._assess()
    return replace(smoother, noise=np.sqrt([variance]), dimension=dimension)
