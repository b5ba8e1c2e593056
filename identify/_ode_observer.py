"""Fitting by prediction error, for plants whose free run cannot follow the data.

An observer x ← x + K (y − ŷ) holds an unstable, integrating or chaotic model on the measurements, and an
autoregression D(q) whitens what is left. Both are monic filters of the output error, so minimising over θ
and D together is consistent under feedback for any K that is stable.
"""

from dataclasses import replace

import numpy as np

from siggen.core.checks import Array
from siggen.identify._colour import autoregression
from siggen.identify._ode_errors import Errors
from siggen.identify._ode_shooting import Shooting
from siggen.identify._ode_track import Segments

_LAGS = 16
_LINEARISED = 2048  # samples at which the model is linearised


def observed(stage: Shooting) -> Shooting:
    """The fit by prediction error on the whole track, from a fit on short segments."""
    whole = stage.problem.track.whole()
    for tolerance in (1e-2, 1e-3):
        stage = Shooting(replace(stage.problem, gain=_gain(stage), lags=0), whole, stage.point)
        stage.balance()
        stage.descend(tolerance, 15)
    filters = [autoregression(column, _LAGS)[1:] for column in stage.residuals.T]
    lags = min(max(map(len, filters)) + 2, _LAGS, int(whole.lengths.min()) // 8)
    whitener = np.array([np.pad(taps, (0, lags))[:lags] for taps in filters])
    stage = Shooting(replace(stage.problem, lags=lags), whole, replace(stage.point, whitener=whitener))
    stage.balance()
    stage.descend(1e-4, 30)
    return stage


def _gain(stage: Shooting) -> Array:
    """Of the Kalman gains of the mean linearisation for a ladder of process noises, the best predictor."""
    problem, point = replace(stage.problem, gain=None, lags=0), stage.point
    states = stage.best.found.states
    sound = np.flatnonzero(np.isfinite(states).all(axis=1))
    picked = sound[:: max(1, len(sound) // _LINEARISED)]
    singles = Segments(stage.segments.samples[picked], np.arange(len(picked)))
    _, run = Errors(problem, singles, problem.track.spread).raw(point, states[picked], point.scheme, True)
    size, noise = states[picked].std(axis=0), stage.noise
    size[size == 0] = 1
    A = np.nan_to_num(run.flow).mean(axis=0) * size / size[:, None]
    C = np.nan_to_num(run.dy[:, :, len(point.theta) :]).mean(axis=0) * size / noise[:, None]
    moves = np.nan_to_num((run.x - states[picked]) / size).var(axis=0) + 1e-12
    Q = np.logspace(-10, 0, 11)[:, None, None] * np.diag(moves)
    P = Q + np.eye(len(A))
    for _ in range(200):
        gains = np.linalg.solve(C @ P @ C.T + np.eye(len(C)), C @ P).swapaxes(1, 2)
        P = A @ (P - gains @ C @ P) @ A.T + Q
        P = ((P + P.swapaxes(1, 2)) / 2).clip(-1e12, 1e12)
    segments = problem.track.cut(4096, 4096)
    at = np.searchsorted(stage.segments.samples, segments.samples[segments.starts])
    nodes = np.nan_to_num(states[np.minimum(at, len(states) - 1)])

    def cost(gain: Array) -> float:
        errors = Errors(replace(problem, gain=gain), segments, noise)
        return float(errors.costs(errors.raw(point, nodes, point.scheme)[0]).sum())

    return min(gains * size[:, None] / noise, key=cost)
