"""Multiple shooting: least squares over θ, with the first state of every segment projected out.

Short segments keep a run near the data whatever θ is, so that the cost has few local minima. With each
experiment as one segment, this is the free run from an unknown initial state.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.errors import FitError
from siggen.identify._descent import Descent
from siggen.identify._estimate import Estimate, regress
from siggen.identify._ode_errors import Errors, Linearised
from siggen.identify._ode_problem import Point, Problem
from siggen.identify._ode_track import Index, Segments
from siggen.identify._rows import compress
from siggen.identify._wander import independent
from siggen.models._integrate import MOST_SUBSTEPS, refine

FLOOR = 1e-9  # spreads of the output: smaller residuals are rounding error
_RIDGE = 1e-13
_RANK = 1e-6  # singular values of an integrated Jacobian below this share are its own error
_PATIENCE = 9  # evaluations that gain nothing


class _Stalled(Exception):
    """Ends a descent early."""


class _Shot(NamedTuple):
    """The errors at `z` from the first states `nodes`. `moments` are each segment's ∂ŷ/∂node times `rows`."""

    z: Array
    nodes: Array
    found: Linearised
    moments: Array

    @property
    def cost(self) -> float:
        return float(self.found.costs.sum())


class Shooting:
    """The search for `problem` on `segments`, from `start`. It keeps the best point that it has met."""

    def __init__(self, problem: Problem, segments: Segments, start: Point) -> None:
        self.problem, self.segments, self.scheme = problem, segments, start.scheme
        self.errors = Errors(problem, segments, problem.track.spread)
        self.counts = self.errors.seen.sum(axis=0)
        self.damping = np.full(len(segments.starts), _RIDGE)
        self.tolerance = 1e-3
        self._slope: Array | None = None
        z = problem.pack(start)
        self.best = self.latest = self._shoot(z, self._guess(problem.unpack(z), start))

    @property
    def point(self) -> Point:
        found = self.problem.unpack(self.best.z)
        return replace(found, known=self.segments.samples, states=self.best.found.states, scheme=self.scheme)

    @property
    def residuals(self) -> Array:
        """In the units of the outputs, and NaN where unseen."""
        return np.where(self.errors.seen, self.best.found.rows[-1] * self.errors.scale, np.nan)

    @property
    def noise(self) -> Array:
        """The root mean square of each output's residuals."""
        power = (self.best.found.rows[-1] ** 2).sum(axis=0) / np.maximum(self.counts, 1)
        return np.maximum(np.sqrt(power) * self.errors.scale, FLOOR * self.problem.track.spread)

    @property
    def score(self) -> float:
        """−2 log likelihood for white residuals, up to a constant."""
        return float(2 * self.errors.present.sum(axis=0) @ np.log(self.noise))

    @property
    def worth(self) -> float:
        """How many independent values the residuals are worth."""
        return len(self.counts) * independent(self.best.found.rows[-1]) * float(self.errors.seen.mean())

    @property
    def floor(self) -> float:
        """The cost that rounding error alone would give."""
        return float(self.counts @ (FLOOR * self.problem.track.spread / self.errors.scale) ** 2)

    @property
    def growth(self) -> float:
        """The largest factor by which a segment magnifies an error in its first state."""
        flows = self.best.found.flows
        if self.best.found.diverged or not np.isfinite(flows).all():
            return np.inf
        return float(np.abs(np.linalg.eigvals(flows)).max())

    def tune(self, share: float, most: int = MOST_SUBSTEPS) -> bool:
        """Choose the scheme whose error is `share` of the residuals. Says whether it has changed."""
        point, nodes, spread = self.problem.unpack(self.best.z), self.best.nodes, self.problem.track.spread
        noise = np.minimum(self.noise / spread, 1.0)

        def error(coarse: Array, fine: Array) -> float:
            kept = ~np.isnan(fine)  # a wrong θ may truly diverge here and there
            gap = (coarse - fine) * (noise.min() / (noise * spread))
            return float(np.sqrt(np.mean(gap[kept] ** 2))) if kept.mean() > 0.8 else np.nan

        scheme, _ = refine(
            lambda scheme: self.errors.raw(point, nodes, scheme)[0],
            error,
            max(share * noise.min(), FLOOR / 2),
            self.scheme.coarser(),
            most,
        )
        changed = scheme.cost > self.scheme.cost or 2 * scheme.cost < self.scheme.cost
        if changed:
            self.scheme = scheme
            self.renew()
        return changed

    def balance(self) -> None:
        """Weight each of several outputs by its own residuals."""
        if len(self.counts) > 1:
            self.errors.scale = self.noise
            self.renew()

    def renew(self) -> None:
        """Evaluate the best point again, after a change of the scheme or the weights."""
        self._keep(self._shoot(self.best.z, self.best.nodes))

    def settle(self) -> None:
        """Fit the first states alone."""
        self._keep(self._settled(self.best, 12))

    def descend(self, tolerance: float, iterations: int, held: int | None = None) -> bool:
        """Step until the share `tolerance` of the cost is left to gain. The coordinate `held` stays put.

        Says whether it got there, or to where a cost that is not smooth yields no more.
        """
        self.tolerance = tolerance
        self.settle()
        low, high = (side.copy() for side in self.problem.axes.bounds)
        if held is not None:
            low[held] = high[held] = self.best.z[held]
        floor, mark, idle = self.floor, self.best.cost, 0

        def evaluate(z: Array) -> tuple[float, Array]:
            nonlocal mark, idle
            residuals = self.at(z)
            mark, idle = (self.best.cost, 0) if self.best.cost < mark * (1 - tolerance) else (mark, idle + 1)
            if idle > _PATIENCE:
                raise _Stalled
            return self.latest.cost + floor / tolerance, residuals

        search = Descent(evaluate, lambda _, r: compress(self.jacobian(), r, None), self.best.z, low, high)
        try:
            search.run(tolerance, iterations)
        except _Stalled:
            return True
        return search.converged

    def at(self, z: Array) -> Array:
        """The scaled residuals at `z`, with the first states fitted."""
        best = self.latest = self.best
        if (z != best.z).any():
            if self._slope is None:
                self._slope = self._solve(best, self.damping)[:, :, : len(z)]
            self.latest = self._settled(self._shoot(z, best.nodes - self._slope @ (z - best.z)), 3, best.cost)
            if self.latest.cost < best.cost:
                self._keep(self.latest)
        return self.latest.found.rows[-1]

    def linearised(self, columns: Index | slice = slice(None), coloured: bool = True) -> Estimate:
        """The Gauss-Newton step from the best point in these coordinates, with its covariance."""
        residuals = np.where(self.errors.seen, self.at(self.best.z), np.nan)
        if not (jacobian := self.jacobian(damped=False)[..., columns]).any():
            raise FitError("No parameter changes the output here; check that the input drives the plant.")
        return regress(jacobian, residuals, coloured=coloured, rank=_RANK)

    def jacobian(self, damped: bool = True) -> Array:
        """∂ŷ/∂z where `at` was last called, less what the first states can take up: (samples, outputs, z)."""
        shot, size = self.latest, len(self.latest.z)
        rows, solved = shot.found.rows, self._solve(shot, self.damping if damped else np.full(1, _RIDGE))
        jacobian = rows[:size].copy()
        for i, by_state in enumerate(rows[size:-1]):
            jacobian -= by_state * np.repeat(solved[:, i, :size].T, self.errors.lengths, axis=1)[:, :, None]
        left, whole = (np.einsum("ijk,ijk->i", part, part) for part in (jacobian, rows[:size]))
        jacobian[left < (1e-6 if self.problem.secants else 1e-12) * whole] = 0  # only their own error is left
        return np.moveaxis(jacobian, 0, 2)

    def _keep(self, shot: _Shot) -> None:
        self.best = self.latest = shot
        self._slope = None

    def _guess(self, point: Point, start: Point) -> Array:
        """For each segment the best of: rest, the state found before, and the state in a run from rest."""
        rest = np.tile(self.problem.model.x0, (len(self.segments.starts), 1))
        if self.problem.at_rest:
            return rest
        if start.known is not None and start.states is not None:
            firsts = self.segments.samples[self.segments.starts]
            at = np.minimum(np.searchsorted(start.known, firsts), len(start.known) - 1)
            other = start.states[at]
            if (start.known[at] == firsts).all() and np.isfinite(other).all():
                return other
        else:
            running = np.full(rest.shape, np.nan)
            running[0] = rest[0]
            other = self.errors.raw(point, running, self.scheme)[1].x[self.segments.starts - 1]
        other = np.where(np.isfinite(other), other, rest)
        costs = [self.errors.costs(self.errors.raw(point, nodes, self.scheme)[0]) for nodes in (rest, other)]
        return np.where((costs[1] < costs[0])[:, None], other, rest)

    def _shoot(self, z: Array, nodes: Array) -> _Shot:
        found = self.errors.linearise(z, nodes, self.scheme)
        flat, starts = found.rows.reshape(len(found.rows), -1), self.segments.starts * len(self.counts)
        if len(starts) == 1:
            return _Shot(z, nodes, found, (flat[len(z) : -1] @ flat.T)[None])
        moments = [np.add.reduceat(by_state * flat, starts, axis=1) for by_state in flat[len(z) : -1]]
        return _Shot(z, nodes, found, np.stack(moments).transpose(2, 0, 1))

    def _solve(self, shot: _Shot, damping: Array) -> Array:
        """The damped regression of every row on ∂ŷ/∂node: shape (segments, states, rows)."""
        moments = np.where(np.isfinite(shot.moments), shot.moments, 0.0)
        square = moments[:, :, len(shot.z) : -1]
        diagonal = np.einsum("sii->si", square)
        size = diagonal + np.sort(diagonal, axis=0)[len(diagonal) // 2]
        size[size == 0] = 1
        return np.linalg.solve(square + np.eye(size.shape[1]) * (damping[:, None] * size)[:, None], moments)

    def _settled(self, shot: _Shot, passes: int, rival: float = np.inf) -> _Shot:
        """Levenberg-Marquardt steps on the first states, for all segments at once."""
        for _ in range(passes):
            step = self._solve(shot, self.damping)[:, :, -1]
            gains = np.einsum("si,si->s", step, shot.moments[:, :, -1])
            if not gains.sum() > self.tolerance * shot.cost / 3 or shot.cost - 2 * gains.sum() > rival:
                break
            trial = self._shoot(shot.z, shot.nodes + step)
            better = trial.found.costs < shot.found.costs
            failed = ~better & (gains > self.tolerance * shot.cost / (3 * len(gains)))
            self.damping = np.where(failed, np.maximum(self.damping * 100, 1e-4), self.damping / 30)
            self.damping = self.damping.clip(_RIDGE, 1e4)
            shot = trial if not failed.any() and trial.cost < shot.cost else self._mixed(better, trial, shot)
        return shot

    def _mixed(self, better: NDArray[np.bool_], new: _Shot, old: _Shot) -> _Shot:
        """The segments of `new` that are `better`, and the rest from `old`."""
        sample, a, b = np.repeat(better, self.errors.lengths)[:, None], new.found, old.found
        one, two = better[:, None], better[:, None, None]
        rows = np.where(sample, a.rows, b.rows)
        diverged = (a.diverged and better.any()) or (b.diverged and not better.all())
        parts = (
            np.minimum(a.costs, b.costs),
            np.where(sample, a.states, b.states),
            np.where(two, a.flows, b.flows),
        )
        found = Linearised(rows, *parts, bool(diverged))
        return _Shot(
            new.z, np.where(one, new.nodes, old.nodes), found, np.where(two, new.moments, old.moments)
        )
