"""The errors of a model over segments that each start from their own state, and their derivatives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.identify._ode_problem import Point, Problem
from siggen.identify._ode_track import Segments
from siggen.models._integrate import Scheme
from siggen.models._sweep import Intervals, Sweep, sweep

LOST = 1e3  # spreads of the output: a run that strays further has diverged, and its error is held there
_SECANT = 3e-3  # spreads of the output by which a secant's step moves it


class Linearised(NamedTuple):
    """`rows` holds ∂ŷ/∂z, then ∂ŷ/∂(the segment's first state), then the residuals; each (samples, outputs).

    `costs` are the sums of squares of the segments, `states` the state at each sample, and `flows` the
    derivative of each segment's last state by its first.
    """

    rows: Array
    costs: Array
    states: Array
    flows: Array
    diverged: bool


class Errors:
    """Evaluates `problem` on `segments`. Residuals are divided by `scale`, and are zero where unseen."""

    def __init__(self, problem: Problem, segments: Segments, scale: Array) -> None:
        self.problem, self.segments, self.scale = problem, segments, scale
        self.lengths = segments.lengths
        self.y = problem.track.y[segments.samples]
        self.present = self.seen = ~np.isnan(self.y)
        if problem.lags:  # the noise model needs a past, and one without gaps unless that leaves too little
            inside = np.arange(len(self.y)) - np.repeat(segments.starts, self.lengths) >= problem.lags
            gaps = np.cumsum(~self.present, axis=0)
            whole = self.present & (gaps == np.roll(gaps, problem.lags + 1, axis=0))
            self.seen = (whole if 2 * whole.sum() > self.present.sum() else self.present) & inside[:, None]
        self.cap = LOST * problem.track.spread
        self.work = 0.0
        self._laid: tuple[float, Intervals, np.ndarray | slice] | None = None

    def raw(
        self, point: Point, nodes: Array, scheme: Scheme, derivatives: bool = False
    ) -> tuple[Array, Sweep]:
        """Measured minus modelled, NaN where the run has diverged, and the sweep at the samples."""
        if self._laid is None or self._laid[0] != point.delay:
            self._laid = point.delay, *self.problem.track.intervals(self.segments.samples, point.delay)
        _, intervals, at = self._laid
        count, measured = len(intervals.clock), self.y - point.offset
        restart, fed = np.full((count, nodes.shape[1]), np.nan), np.full((count, measured.shape[1]), np.nan)
        firsts = self.segments.starts if isinstance(at, slice) else at[self.segments.starts]
        restart[firsts], fed[at] = nodes, measured
        intervals = intervals._replace(measured=fed, restart=restart)
        run = sweep(
            self.problem.model.equations, point.theta, intervals, scheme, derivatives, self.problem.gain
        )
        if not isinstance(at, slice):
            ends = np.append(at[1:], count) - 1
            run = Sweep(run.y[at], run.x[ends], run.dy[at], run.flow[ends])
        tangents = len(point.theta) + nodes.shape[1] if derivatives else 0
        self.work += 1e4 + count * (scheme.cost + 2) * nodes.shape[1] * (1 + tangents / 4)
        errors = np.where(self.present, measured - run.y, 0.0)
        errors[~(np.abs(errors) < self.cap)] = np.nan
        return errors, run

    def costs(self, errors: Array) -> Array:
        """The sum of squares of each segment, for errors from `raw`."""
        squares = (np.where(np.isnan(errors), self.cap, errors) / self.scale) ** 2
        return np.add.reduceat(squares.sum(axis=1), self.segments.starts)

    def states(self, run: Sweep, nodes: Array) -> Array:
        """The state at each sample."""
        states = np.roll(run.x, 1, axis=0)
        states[self.segments.starts] = nodes
        return states

    def linearise(self, z: Array, nodes: Array, scheme: Scheme) -> Linearised:
        problem = self.problem
        point, d, shown = problem.unpack(z), len(problem.model.names), len(problem.names)
        errors, run = self.raw(point, nodes, scheme, derivatives=True)
        lost = np.isnan(errors)
        rows = np.zeros((len(z) + nodes.shape[1] + 1, *errors.shape))
        dy = np.moveaxis(run.dy, 2, 0)
        rows[:d], rows[len(z) : -1] = dy[:d], dy[d:]
        if problem.delayed:
            step = 1e-5 * problem.track.dt[0]
            rows[d] = (errors - self.raw(replace(point, delay=point.delay + step), nodes, scheme)[0]) / step
        for i in range(problem.offset * errors.shape[1]):
            rows[d + problem.delayed + i] = self._by_offset(i, point, nodes, scheme, errors)
        if problem.secants:
            rows[:d], rows[len(z) : -1] = np.split(self.secants(point, nodes, scheme, dy), [d])
        if problem.at_rest:
            rows[len(z) : -1] = 0
        rows[:shown] *= problem.axes.slope(z)[:shown, None, None]
        rows[-1] = errors
        if not self.present.all() or not np.isfinite(rows.sum()):
            rows[~np.isfinite(rows) | lost | ~self.present] = 0
            rows[-1] += lost * self.cap
        if problem.lags:
            self._whiten(rows, point.whitener, shown, len(z))
        rows /= self.scale
        costs = np.add.reduceat(np.einsum("ij,ij->i", rows[-1], rows[-1]), self.segments.starts)
        flows = run.flow[self.segments.starts + self.lengths - 1]
        return Linearised(rows, costs, self.states(run, nodes), flows, bool(lost.any()))

    def secants(self, point: Point, nodes: Array, scheme: Scheme, dy: Array) -> Array:
        """∂ŷ/∂(θ, first states) by central differences, with steps sized from the derivatives `dy`.

        A derivative does not see that a jump of the model, as of dry friction, comes sooner or later.
        """
        d, prior = len(point.theta), self.problem.model.prior
        size = np.sqrt(np.mean(np.nan_to_num(dy / self.problem.track.spread) ** 2, axis=(1, 2)))
        most = (
            0.01
            * np.r_[np.abs(point.theta) + 1e-3 * (prior.high - prior.low), np.abs(nodes).max(axis=0) + 0.1]
        )
        found = np.empty(dy.shape)
        for i, move in enumerate(np.diag(_SECANT / np.maximum(size, _SECANT / most))):
            less, more = (
                self.raw(
                    replace(point, theta=point.theta + side * move[:d]), nodes + side * move[d:], scheme
                )[0]
                for side in (-1, 1)
            )
            found[i] = (less - more) / (2 * move[i])
        return found

    def _by_offset(self, i: int, point: Point, nodes: Array, scheme: Scheme, errors: Array) -> Array:
        unit = np.eye(errors.shape[1])[i]
        if self.problem.gain is None:
            return unit
        step = 1e-7 * self.problem.track.spread[i]
        return (errors - self.raw(replace(point, offset=point.offset + step * unit), nodes, scheme)[0]) / step

    def _whiten(self, rows: Array, whitener: Array, first: int, last: int) -> None:
        """Filter all rows by D(q), and fill those from `first` to `last` with the derivatives by D."""
        samples, lags = rows.shape[1], whitener.shape[1]
        for i, taps in enumerate(whitener):
            for lag in range(1, lags + 1):  # the coordinates of D span 2
                rows[first + i * lags + lag - 1, lag:, i] = -2 * rows[-1, :-lag, i]
            for row in (*rows[:first, :, i], *rows[last:, :, i]):
                row[:] = np.convolve(row, np.r_[1, taps])[:samples]
        rows *= self.seen
