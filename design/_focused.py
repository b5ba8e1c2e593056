"""The focused invariant measure, siggen's extension of the paper's `elementwise`, and draws from it."""

import secrets
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, columns, positive, whole
from siggen.core.errors import InputError
from siggen.core.signal import Signal
from siggen.design import _sampler
from siggen.design._classical import generator
from siggen.design._information import log_information
from siggen.design._langevin import wander
from siggen.design._problem import Aims, Problem
from siggen.design._search import GLANCE, WHOLE
from siggen.design._threads import in_batches, together

FOCUS = 100.0

_POPULATION_UP_TO = 12  # coordinates for which a population samples the whole measure
_PEAKED_FROM = 4.0  # the focus from which a chain must be started on the highest peak
_CUSHION, _CUSHION_HEIGHT = 0.01, 10.0  # the share of each limit over which a wall rises, and its log height
_STEPS_FROM_NOISE, _STEPS_FROM_PEAK = 600, 150
_LEVELS, _CELLS = 32, 1024


class Focused:
    """log π(u) = Σ ½ E[log M_uu[i, i]] + (d_θ / 2 + focus · d_u) Φ(u), with Φ = E[log det M_θθ] / d_θ.

    E is the mean over 32 Sobol points of the prior. The measure is unchanged by any smooth change of θ and
    of each sample alone, at every `focus`, and its draws fall short of the D-optimal information by about
    1 / focus.
    """

    def __init__(
        self, model: Any, samples: int, rate: float, limits: Any, focus: float = FOCUS, **aims: Unpack[Aims]
    ) -> None:
        self.focus = positive(focus, "focus") if focus != 0 else 0.0
        self._problem = problem = Problem(model, samples, rate, limits, **aims)
        problem.require_identifiable()
        self._space, self._frame, self._information = problem.space, problem.frame, problem.information
        free = self._frame.samples * self._frame.channels
        if self._frame.lines is not None:
            free = (2 * len(self._frame.lines) - 1) * self._frame.channels
        self._power = len(problem.model.names) / 2 + self.focus * free
        self._score = problem.score(problem.criterion("D"))

    def log_density(self, u: ArrayLike) -> float:
        """The natural log of the density at the period `u` (samples, channels), unnormalised."""
        period = columns(u, "u")
        if period.shape != self._frame.shape:
            raise InputError(f"u has shape {period.shape}; give {self._frame.shape}.")
        values = self._frame.arrange(period)
        self._information.calibrate(values, 1e-10)
        return float(self._log_densities(values[None])[0])

    def sample(self, draws: int = 1, seed: int | None = None) -> list[Signal]:
        """Signals drawn from the measure; see `invariant` for what is guaranteed."""
        seed = secrets.randbits(32) if seed is None else seed
        draws, rng, space = whole(draws, "draws"), generator(seed), self._space
        if self._frame.samples * self._frame.channels <= _POPULATION_UP_TO and not space.walls:
            found = _sampler.sample(self._on_cube, int(np.prod(self._frame.shape)), draws, rng)
            vectors = list(2 * found.points.reshape(-1, *self._frame.shape) - 1)
        else:
            probe = self._problem.probe()  # so that the two compile side by side
            together(lambda: self._score(probe, GLANCE), lambda: self._information.reach(probe[None], GLANCE))
            # A loose draw gives away more than a long search would gain.
            effort = min(1.0, self.focus / FOCUS)
            peak = self._problem.best(self._score, rng, effort) if self.focus >= _PEAKED_FROM else None
            warp = _Warp(self._natural_density(rng), 1 / (1 + self.focus)) if space.bound == 1 else None
            vectors = [self._chain(peak, warp, rng) for _ in range(draws)]
        recipe = {"kind": "invariant", "model": self._problem.model.name, "focus": self.focus, "seed": seed}
        return [self._frame.signal(space.final(z), **recipe) for z in vectors]

    def _log_densities(self, values: Array) -> Array:
        roots, reach = self._information.stacked_roots(values), self._information.reach(values)
        logs = reach.sum(axis=(1, 2)) + self._power * log_information(roots)
        return np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)

    def _on_cube(self, cube: Array) -> Array:
        values = self._space.period(2 * cube.reshape(-1, *self._frame.shape) - 1)
        if self._frame.length != self._frame.samples:
            values = np.stack([self._frame.arrange(period) for period in values])
        return in_batches(self._log_densities, values, 128) if len(cube) else np.zeros(0)

    def _natural_density(self, rng: np.random.Generator) -> Array:
        """The measure's first term as a function of one sample's level, on a grid: (levels, channels)."""
        frame, rows = self._frame, []
        marked = rng.permutation(frame.samples)[: max(1, frame.samples // 4)]
        z = rng.uniform(-1, 1, frame.shape)
        for level in np.linspace(-1, 1, _LEVELS):
            z[marked] = level
            rows.append(
                self._information.reach(self._space.values(z)[None], chunks=1)[0, frame.fade + marked]
            )
        logs = np.nan_to_num(np.mean(rows, axis=1), nan=-np.inf)
        return np.maximum(logs - logs.max(axis=0), -10)

    def _chain(self, peak: Array | None, warp: "_Warp | None", rng: np.random.Generator) -> Array:
        """One draw. The chain runs in coordinates in which the measure's first term is nearly flat."""
        space, frame, warp = self._space, self._frame, warp or _Warp(None, 0)
        stiffness = 2 * _CUSHION_HEIGHT / _CUSHION**2

        def evaluate(w: Array) -> tuple[float, Array]:
            z, stretch, lean = warp.outward(w)
            values = space.values(z)
            penalty, push, excess = space.penalty(values, _CUSHION, weighted=False)
            if not excess <= 0:
                return -np.inf, np.zeros_like(w)
            height, rise = self._score(values, WHOLE)
            level = self._information.reach(values[None]).sum() + self._power * height
            level += np.log(stretch).sum() - stiffness * penalty
            slope = space.pull_back(self._power * rise - stiffness * push)
            return -np.inf if np.isnan(level) else level, np.nan_to_num((slope + lean) * stretch)

        z = warp.outward(rng.uniform(-1, 1, frame.shape))[0] if peak is None else peak
        if space.walls:
            period = space.period(z) if peak is not None else frame.slewed(space.period(z))
            z = space.vector(
                frame.shrunk(period, lambda one: space.excess(space.vector(one)) < -_CUSHION / 2)
            )
        steps = _STEPS_FROM_NOISE if peak is None else _STEPS_FROM_PEAK
        return warp.outward(wander(evaluate, warp.inward(z), space.bound, steps, rng))[0]


class _Warp:
    """A piecewise linear map of each channel of (-1, 1), under which `logs` times `share` becomes flat."""

    def __init__(self, logs: Array | None, share: float) -> None:
        self.edges, self.tables = np.linspace(-1, 1, _CELLS + 1), []
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        for column in () if logs is None else logs.T:
            # The root is interpolated, which follows a double zero such as that of a cubic actuator.
            smooth = 2 * np.log(np.interp(middles, np.linspace(-1, 1, len(column)), np.exp(column / 2)))
            total = np.r_[0, np.cumsum(np.exp(share * smooth))]
            self.tables.append((2 * total / total[-1] - 1, (1 - share) * np.gradient(smooth, middles)))

    def inward(self, z: Array) -> Array:
        w = z.copy()
        for i, (knots, _) in enumerate(self.tables):
            w[:, i] = np.interp(z[:, i], self.edges, knots)
        return w

    def outward(self, w: Array) -> tuple[Array, Array, Array]:
        """z, dz/dw, and the slope by z of the part of `logs` that the map leaves."""
        z, stretch, lean = w.copy(), np.ones_like(w), np.zeros_like(w)
        for i, (knots, slope) in enumerate(self.tables):
            cell = np.clip(np.searchsorted(knots, w[:, i]) - 1, 0, _CELLS - 1)
            z[:, i] = np.interp(w[:, i], knots, self.edges)
            stretch[:, i], lean[:, i] = 2 / _CELLS / np.diff(knots)[cell], slope[cell]
        return z, stretch, lean


def invariant(
    model: Any,
    samples: int,
    rate: float,
    limits: Any,
    *,
    seed: int | None = None,
    focus: float = FOCUS,
    **aims: Unpack[Aims],
) -> Signal:
    """One random signal that is nearly as informative as the best, drawn from the `Focused` measure.

    The signal always keeps `limits`, and one `seed` gives one signal; without a seed each call draws afresh,
    and the recipe records the seed. Up to 12 samples under amplitude limits, draws follow the measure.
    Otherwise a Metropolis chain that leaves the measure unchanged runs for a fixed number of steps: from
    noise, or from focus 4 up from the highest peak that a search finds, so that the peaks are not weighed.
    """
    return Focused(model, samples, rate, limits, focus, **aims).sample(1, seed)[0]
