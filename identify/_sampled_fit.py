"""What the fits in discrete time share: records on an even grid, and a start that a warm-up determines."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import FitError, InputError
from siggen.identify._dynamic import DynamicFit, Experiments
from siggen.identify._estimate import Criterion, solve
from siggen.identify._records import Records, even


def prepared(data: Experiments, like: "SampledFit | None" = None) -> Records:
    """The experiments with their levels kept, refused if a channel is constant or unlike those of a fit."""
    records = Records(data, offset=False)
    if like:
        like._on_grid(like._accept(records.data[0]))
    records.require_change(inputs=True)
    return records


def far_from_zero(signals: Array) -> Array:
    """The mean of each row that stays far from zero, as about an operating point; zero for the others."""
    mean = signals.mean(axis=1)
    return np.where(np.abs(mean) > 3 * signals.std(axis=1), mean, 0.0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampledFit(DynamicFit):
    """A discrete-time fit. A family supplies `_free_run` and, if it can, `_ahead`; both get even samples."""

    def _free_run(self, data: Data, warmup: int) -> Array:
        raise NotImplementedError

    def _ahead(self, data: Data, steps: int, warmup: int) -> Array:
        return self._free_run(data, warmup)

    def _at(self, theta: Array) -> Self:
        return replace(self, theta=theta)

    def _neighbours(self) -> Iterable[Self]:
        steps = 1e-3 * np.sqrt(self.covariance.diagonal())
        moves = () if self.white else np.diag(np.where(np.isfinite(steps), steps, 0.0))
        return (self._at(self.theta + move) for move in moves if move.any())

    def _simulate(self, data: Data, warmup: int) -> Array:
        grid = self._on_grid(data)
        with np.errstate(all="ignore"):
            return _at_times(data, grid, self._free_run(grid, _rows_before(data, grid, warmup)))

    def _predict(self, data: Data, steps: int, warmup: int) -> Array:
        grid = self._on_grid(data)
        with np.errstate(all="ignore"):
            return _at_times(data, grid, self._ahead(grid, steps, _rows_before(data, grid, warmup)))

    def _on_grid(self, data: Data) -> Data:
        if not math.isclose(data.rate, self.rate, rel_tol=1e-3):
            raise InputError(
                f"The model is for {self.rate:g} Hz and the data are at {data.rate:g} Hz; resample them."
            )
        return even(data)

    @staticmethod
    def _initial(
        residuals: Callable[[Array], Array], jacobian: Callable[[Array], Array], guess: Array
    ) -> Array:
        """The initial state that fits a warm-up best; `guess` where the warm-up does not show it."""
        if not len(guess):
            return guess
        try:
            near = Criterion(regularize=1e-10, centre=guess)
            return solve(residuals, jacobian, guess, near, tolerance=1e-6, iterations=20).theta
        except (FitError, InputError):  # the run diverges within the warm-up, or no output in it is measured
            return guess


def _rows_before(data: Data, grid: Data, warmup: int) -> int:
    """The rows of the even `grid` that need no more than the first `warmup` outputs of `data`."""
    if data.times is None or not warmup:
        return warmup
    return int((data.times[warmup - 1] - data.times[0]) * grid.rate) + 1


def _at_times(data: Data, grid: Data, values: Array) -> Array:
    if data.times is None:
        return values
    return np.column_stack([np.interp(data.times - data.times[0], grid.t, column) for column in values.T])
