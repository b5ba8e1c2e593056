"""A model's response to a sampled input, to a checked accuracy."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array
from siggen.core.errors import ModelError
from siggen.core.signal import Signal
from siggen.models._integrate import Scheme, refine
from siggen.models._ode import Equations, Model
from siggen.models._pieces import pieces
from siggen.models._sweep import BLOCK, Intervals, Sweep, sweep

_STEPS_A_BLOCK = 2**20


class Response(NamedTuple):
    """`y[k]` is the output as ``u[k]`` starts; `x` is the state when the last interval ends."""

    y: Array
    x: Array


def simulate(
    model: Model,
    params: Mapping[str, float] | ArrayLike,
    u: ArrayLike,
    rate: float,
    hold: str = "zoh",
    x0: ArrayLike | None = None,
    t0: float = 0.0,
    tolerance: float = 1e-8,
) -> Response:
    """Integrate from `x0` (by default, rest), refining the step until it no longer changes the states.

    Pass the last `x` and the time reached as `x0` and `t0` to go on with the next stretch of input.

    >>> from siggen.models import plant
    >>> simulate(plant("lag").model, {"K": 2, "tau": 1}, [1, 1, 1], rate=1).y.ravel().round(4)
    array([0.    , 1.2642, 1.7293])
    """
    signal, theta = Signal(u, rate, hold), model.vector(params)
    if signal.channels != model.inputs:
        raise ModelError(f"The input has {signal.channels} channels, and the model takes {model.inputs}.")
    x = model.x0 if x0 is None else np.array(x0, dtype=float, ndmin=1)
    if x.shape != model.x0.shape or not np.isfinite(x).all():
        raise ModelError(f"x0 is {x0!r}; give {len(model.x0)} finite numbers, one a state.")
    clock = np.tile([t0, 1 / signal.rate, 0.0, 1.0], (len(signal), 1))
    clock[:, 0] += np.arange(len(signal)) / signal.rate
    unset = (np.broadcast_to(np.nan, (len(signal), width)) for width in (model.outputs, len(x)))
    intervals = Intervals(pieces(signal.values, signal.hold), clock, *unset)
    response = integrate(model.equations, theta, x, intervals, tolerance)
    if len(response.y) < len(signal):
        values = "".join(f", {name} = {value:.6g}" for name, value in zip(model.names, theta, strict=True))
        raise ModelError(
            f"The model diverges, or is too fast to follow, at t = {clock[len(response.y), 0]:.6g} s "
            f"(x = {np.array2string(response.x, precision=4)}{values}); check its equations and parameters."
        )
    return response


def integrate(
    equations: Equations, theta: Array, x: Array, intervals: Intervals, tolerance: float = 1e-8
) -> Response:
    """The free run from `x` along `intervals`. It ends early if the model diverges.

    Accuracy is checked a stretch at a time. A stretch that no step settles is shortened: that follows a
    chaotic model, spends fine steps only where they are needed, and finds the instant of a divergence.
    """
    total = len(intervals.clock)
    y, scheme, first, length = np.empty((total, equations.outputs)), Scheme(), 0, BLOCK
    while first < total:
        count = min(length, total - first)
        restart = np.full((count, len(x)), np.nan)
        restart[0] = x
        stretch = intervals.rows(slice(first, first + count))._replace(restart=restart)
        evaluate = functools.partial(sweep, equations, theta, stretch)
        # One interval cannot be shortened, so it gets two digits less before it is refused.
        allowed = 100 * tolerance if length == 1 else tolerance
        most = max(2048, _STEPS_A_BLOCK // count)
        try:
            scheme, result = refine(evaluate, _state_error, allowed, scheme.coarser(), most)
        except ModelError:
            if length == 1:
                break
            length = max(1, count // 4)
            continue
        x, y[first : first + count] = result.x[-1], result.y
        first += count
        if scheme.substeps <= 64:
            length = min(2 * length, BLOCK)
    return Response(y[:first], x)


def _state_error(coarse: Sweep, fine: Sweep) -> float:
    size = np.abs(fine.x).max(axis=0)
    scale = size + 1e-6 * size.max() + np.finfo(float).tiny  # a state that stays at zero holds only rounding
    return float((np.abs(coarse.x - fine.x) / scale).max())
