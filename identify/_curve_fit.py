"""The result of fitting a curve, and the checks of its points."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from siggen import plots
from siggen.core.checks import Array, columns
from siggen.core.errors import InputError
from siggen.identify import _bases
from siggen.identify._fit import Band, Fit, restored, stored
from siggen.identify._formula import Formula

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def points(x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """x as (points, regressors) and y as (points,), in which NaN is a missing value."""
    regressors, values = columns(x, "x"), columns(y, "y", missing=True)
    if values.shape != (len(regressors), 1):
        raise InputError(
            f"x has {len(regressors)} points and y has shape {np.shape(y)}; give one y for each row of x."
        )
    if np.isnan(values).all():
        raise InputError("Every y is missing; give at least one number.")
    return regressors, values[:, 0]


def places(x: ArrayLike, regressors: int) -> Array:
    """The points at which a curve is asked for, as (points, regressors)."""
    given = columns(np.atleast_2d(x) if regressors > 1 else np.atleast_1d(x), "x")
    if given.shape[1] != regressors:
        raise InputError(
            f"x has {given.shape[1]} columns and the curve has {regressors} regressors; give as many."
        )
    return given


def picture(curve: Any, x: Array, y: Array, label: str, path: str | Path | None) -> Figure:
    """The points with the curve and its 95% band; with several regressors, against the fitted value."""
    if x.shape[1] == 1:
        grid = np.linspace(x.min(), x.max(), 500)
        band = curve.band(grid)
        return plots.saved(plots.curve(x[:, 0], y, grid, band.value, band.width, label, "x"), path)
    band = curve.band(x)
    order = np.argsort(band.value)
    return plots.saved(
        plots.curve(
            band.value, y, band.value[order], band.value[order], band.width[order], label, "fitted value"
        ),
        path,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CurveFit(Fit):
    """A curve `model` fitted to the points `x` (points, regressors) and `y`. Call it for its values.

    `scores` has the mean square error on validation data of each size that was tried.
    """

    model: _bases.Family
    x: Array
    y: Array
    spread: Array  # a root of the covariance, which keeps the digits that a band needs
    scores: Mapping[int, float] = field(default_factory=dict)

    unstored: ClassVar[tuple[str, ...]] = ("model", "scores")

    def __call__(self, x: ArrayLike) -> Array:
        return self.model.values(places(x, self.x.shape[1]), self.theta)

    @property
    def residuals(self) -> Array:
        return self.y - self(self.x)

    def band(self, x: ArrayLike, level: float = 0.95, *, new: bool = False) -> Band:
        """The curve at `x` with its pointwise confidence band; with `new`, the band for a new measurement."""
        slopes = self.model.slopes(places(x, self.x.shape[1]), self.theta)
        std = np.sqrt(np.sum((slopes @ self.spread) ** 2, axis=1) + new * self.noise**2)
        return Band(self(x), std, self.reach(level) * std)

    def plot(self, path: str | Path | None = None) -> Figure:
        """The points, the curve and its 95% band."""
        return picture(self, self.x, self.y, self.label, path)

    def to_record(self) -> dict[str, Any]:
        model = self.model
        structure = {"kind": "Formula", "flat": model.flat} if isinstance(model, Formula) else stored(model)
        return super().to_record() | {"structure": structure}

    @classmethod
    def _restore(cls, values: dict[str, Any], model: Any) -> Self:
        if (structure := values.pop("structure"))["kind"] == "Formula":
            return cls(model=Formula(model or _absent, values["names"], structure["flat"]), **values)
        kinds = "Powers", "Rational", "Fourier", "Pulses", "Bumps"
        return cls(model=restored(structure, _bases, kinds), **values)


def _absent(x: Any, theta: Any) -> Any:
    raise InputError("A stored curve does not hold your function; pass it as model= when loading.")
