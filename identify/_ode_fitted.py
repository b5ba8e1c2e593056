"""Fitted equations on new data: their free run and their predictions, from the state that a warm-up shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import ModelError
from siggen.core.waveform import Hold
from siggen.identify._ode_errors import Errors
from siggen.identify._ode_problem import Point, Problem
from siggen.identify._ode_shooting import Shooting
from siggen.identify._ode_track import Segments, Track
from siggen.identify._residuals import chi_square_tail
from siggen.models._ode import Model
from siggen.models._recursion import convolve
from siggen.models._simulate import integrate

_WINDOW_ROWS = 2**20


class Fitted(NamedTuple):
    """The `model` at the `point` that was found. The other fields are those of `OdeFit`."""

    model: Model
    point: Point
    hold: Hold
    at_rest: bool
    gain: Array | None
    noise: Array
    spread: Array
    typical: Array

    def simulate(self, data: Data, warmup: int) -> Array:
        problem, point = self._problem(data, warmup, warmup), self.point
        x, y = problem.model.x0, np.full(data.y.shape, np.nan)
        first = warmup if self.gain is not None else 0  # an observer must carry the state through the warm-up
        if warmup:
            stage = self._warmed(problem, warmup)
            x = stage.best.nodes[0]
            if first:
                run = stage.errors.raw(point, stage.best.nodes, stage.scheme)[1]
                x, y[:first] = run.x[-1], run.y
        if first < len(data):
            intervals, at = problem.track.intervals(np.arange(first, len(data)), self.point.delay)
            run_y = np.full((len(intervals.clock), self.model.outputs), np.nan)
            reached = integrate(
                problem.model.equations, point.theta, x, intervals._replace(measured=run_y, restart=run_y)
            ).y
            run_y[: len(reached)] = reached
            y[first:] = run_y[at]
        return y + self.point.offset

    def predict(self, data: Data, steps: int, warmup: int) -> Array:
        if self.gain is None:
            return self.simulate(data, warmup)
        problem, point = self._problem(data, warmup, len(data)), self.point
        nodes = self._warmed(problem, warmup).best.nodes if warmup else problem.model.x0[None]
        stage = Shooting(problem, problem.track.whole(), replace(point, known=np.zeros(1, int), states=nodes))
        stage.tune(0.01)
        errors, run = stage.errors.raw(point, nodes, stage.scheme)
        y = run.y + self.point.offset
        if steps == 1:
            return y - np.column_stack(
                [convolve(*pair, 1) for pair in zip(list(point.whitener), errors.T, strict=True)]
            )
        states, chunk = stage.errors.states(run, nodes), max(1, _WINDOW_ROWS // steps)
        for first in range(0, len(data), chunk):
            ends = np.arange(first, min(first + chunk, len(data)))
            begins = np.maximum(ends - steps + 1, 0)
            windows = Errors(replace(problem, gain=None), Segments.of(begins, ends - begins + 1), self.spread)
            ahead = windows.raw(point, states[begins], stage.scheme)[1].y
            y[ends] = ahead[np.cumsum(windows.lengths) - 1] + self.point.offset
        return y

    def _problem(self, data: Data, warmup: int, seen: int) -> Problem:
        """The fitted model on `data`, of whose outputs it is shown the first `seen`."""
        y = np.where(np.arange(len(data))[:, None] < seen, data.y, np.nan)
        resting = not warmup or self.at_rest
        unknown = (
            data.t - data.t[0] < self.point.delay + 1 / data.rate
        )  # they answer to input before the record
        if self.point.delay > 0 and not resting and warmup > 2 * unknown.sum():
            y[unknown] = np.nan
        track = Track([data.replace(y=y)], self.hold, [resting], self.spread)
        return Problem(self.model, track, (self.point.delay, self.point.delay), offset=True, gain=self.gain)

    def _warmed(self, problem: Problem, warmup: int) -> Shooting:
        """The first `warmup` samples from the state that fits them best; from rest, if that fits as well."""
        segment, first = Segments(np.arange(warmup), np.zeros(1, int)), np.zeros(1, int)

        def fitted(state: Array, at_rest: bool = False) -> Shooting:
            start = replace(self.point, known=first, states=state[None])
            stage = Shooting(replace(problem, at_rest=at_rest), segment, start)
            stage.errors.scale, stage.tolerance = np.maximum(self.noise, 1e-9 * self.spread), 1e-8
            stage.tune(0.01)
            stage.renew()
            for _ in range(4):
                stage.settle()
                if not stage.tune(0.01 / np.sqrt(warmup)):
                    break
            return stage

        x0, found = problem.model.x0, []
        for state in (x0, *self.typical):
            try:
                found.append(fitted(state))
            except ModelError:  # no run from this state lasts the warm-up
                continue
            if found[-1].best.cost < 2 * found[-1].counts.sum() and warmup > 100:
                break
        if not found:
            return Shooting(replace(problem, at_rest=True), segment, self.point)
        best = min(found, key=lambda stage: stage.best.cost)
        if self.at_rest:
            resting = fitted(x0, at_rest=True)
            if chi_square_tail(max(resting.best.cost - best.best.cost, 0), len(x0)) > 0.005:
                return resting
        return best
