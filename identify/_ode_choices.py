"""What an ODE fit decides from the data: the hold, a sensor offset, and whether it starts at rest."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from siggen.core.data import Data
from siggen.core.errors import ModelError
from siggen.core.waveform import HOLDS
from siggen.identify._ode_problem import Point
from siggen.identify._ode_search import Search, alike, clean
from siggen.identify._ode_shooting import Shooting
from siggen.identify._ode_track import Track
from siggen.identify._residuals import chi_square_tail
from siggen.models._jax import float64
from siggen.models._ode import Equations, Model
from siggen.models._simulate import simulate

_OFFSET = 4.0  # standard errors from zero at which an offset is taken to be there
_TWIN = 6.0  # in χ²: the data cannot rule out an optimum that is worse by less
_REST = 0.005  # the share of runs from rest that are taken not to be


def rests(records: Sequence[Data], model: Model) -> list[bool]:
    """Whether each output starts about where the model rests, as far as can be told before a fit."""
    try:
        level = simulate(model, model.prior.centre, np.zeros((1, model.inputs)), 1e9 * records[0].rate).y
    except ModelError:
        return [False] * len(records)
    seen = (data.y[~np.isnan(data.y).any(axis=1)] for data in records)
    return [len(y) > 0 and bool((np.abs(y[0] - level) <= 0.15 * np.ptp(y, axis=0)).all()) for y in seen]


def chosen(stage: Shooting, search: Search, offset_open: bool) -> Shooting:
    """The best of `stage` and its variants: with secants, with another hold, with or without an offset."""
    if not stage.problem.secants and _switches(stage.problem.model.equations) and _jumps(stage):
        stage = _again(stage, search, secants=True)
    track = stage.problem.track
    if any(data.hold is None for data in track.experiments) and stage.problem.model.equations.rate is None:
        tracks = (Track(track.experiments, hold, track.resting) for hold in HOLDS if hold != track.hold)
        rival = min((_again(stage, search, track=other) for other in tracks), key=_score)
        stage = rival if _score(rival) < _score(stage) - alike(stage) else stage
    return _offset_if_shown(stage, search) if offset_open else stage


def from_rest(stage: Shooting, search: Search, initial: str) -> Shooting:
    """`stage` with its experiments starting at rest, if `initial` says so or the data allow it."""
    problem, track = stage.problem, stage.problem.track
    if initial == "rest" or (initial == "auto" and problem.gain is None and _may_rest(stage)):
        resting = (
            Track(track.experiments, track.hold, [True] * len(track.resting)) if any(problem.delay) else track
        )
        pinned = _again(stage, search, at_rest=True, track=resting)
        if (
            initial == "rest"
            or chi_square_tail(max(_score(pinned) - stage.score, 0), stage.best.nodes.size) > _REST
        ):
            return pinned
    if (delay := stage.point.delay) <= 0:
        return stage
    # The first outputs answer to an input from before the record, which nobody knows.
    later = [
        data.replace(y=np.where((data.t - data.t[0] < delay + 1 / data.rate)[:, None], np.nan, data.y))
        for data in track.experiments
    ]
    return _again(stage, search, track=Track(later, track.hold, track.resting))


def among_rivals(stage: Shooting, search: Search) -> Shooting:
    """The best of `stage` and the search's rivals, on the terms of `stage`. Those as good stay its rivals."""
    points = [replace(stage.point, theta=point.theta, known=None) for point in search.rivals[-2:]]
    ranked = sorted([stage, *(_again(stage, search, point) for point in points)], key=_score)
    search.rivals = [one.point for one in ranked[1:] if _score(one) < ranked[0].score + _TWIN * alike(stage)]
    return ranked[0]


def _may_rest(stage: Shooting) -> bool:
    """False where the start at rest is too far off for a refit to be worth trying."""
    if clean(stage):
        return True
    rest = np.tile(stage.problem.model.x0, (len(stage.best.nodes), 1))
    return (
        stage.errors.costs(stage.errors.raw(stage.point, rest, stage.scheme)[0]).sum() < 1.5 * stage.best.cost
    )


def _offset_if_shown(stage: Shooting, search: Search) -> Shooting:
    if stage.problem.offset:
        return stage if _shows_offset(stage) else _again(stage, search, offset=False)
    shifted = Shooting(replace(stage.problem, offset=True), stage.segments, stage.point)
    shifted.balance()
    lost = not clean(stage) and (stage.noise > 0.1 * stage.problem.track.spread).any()
    if not lost and not _shows_offset(shifted):
        return stage
    shifted = _again(shifted, search)
    if lost and not clean(shifted):  # a large offset may have misled the search
        afresh = Search(replace(shifted.problem, gain=None, lags=0), search.predicting, 0)
        afresh.offer(shifted)
        shifted = afresh.run(2, 2) or shifted
    better = _score(stage) - _score(shifted) > _OFFSET**2
    return shifted if better and (_shows_offset(shifted) or (clean(shifted) and not clean(stage))) else stage


def _shows_offset(stage: Shooting) -> bool:
    step, last = stage.linearised(), len(stage.problem.names)
    offsets = slice(last - stage.problem.model.outputs, last)
    size = (stage.best.z + step.theta)[offsets] - 1.5  # the coordinate of no offset
    return bool((size**2 > _OFFSET**2 * step.covariance.diagonal()[offsets] + 1e-14).any())


@functools.lru_cache(maxsize=64)
@float64
def _switches(equations: Equations) -> bool:
    """Whether the equations compare, round or take a sign, and so may jump."""
    point = np.array(equations.x0), np.zeros(equations.inputs), np.zeros(len(equations.names)), 0.0
    program = jax.make_jaxpr(lambda *at: (equations.derivative(*at), equations.measure(*at)))(*point)
    return bool(re.search(r"= (sign|floor|ceil|round|rem|[gl][te])\b", str(program)))


def _jumps(stage: Shooting) -> bool:
    """Whether the model's derivatives miss what small steps of its parameters really do."""
    point, nodes = stage.point, stage.best.nodes
    dy = np.nan_to_num(np.moveaxis(stage.errors.raw(point, nodes, stage.scheme, True)[1].dy, 2, 0))
    gap = np.nan_to_num(stage.errors.secants(point, nodes, stage.scheme, dy) - dy) * stage.errors.present
    d = len(point.theta)
    missed, seen = (np.linalg.norm(part[:d] / stage.errors.scale, axis=(1, 2)) for part in (gap, dy))
    rounding = 1e-9 * np.sqrt(gap[0].size) / np.abs(stage.problem.axes.span[:d])
    return bool((missed > 0.1 * seen + rounding).any())


def _again(stage: Shooting, search: Search, start: Point | None = None, **changes: Any) -> Shooting:
    other = Shooting(replace(stage.problem, **changes), stage.segments, start or stage.point)
    other.balance()
    try:
        return search.improved(other)
    except ModelError:  # this variant cannot be integrated, which its score shows
        return other


def _score(stage: Shooting) -> float:
    return np.inf if stage.best.found.diverged else stage.score
