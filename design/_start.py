"""The state from which a design starts."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import ModelError
from siggen.design._densities import linearised
from siggen.models._jax import kernel
from siggen.models._ode import Equations, Model

_STEPS = 200


def settled(model: Model, theta: Array, point: Array | None, rate: float) -> tuple[Array, Array]:
    """For each row of `theta`, the state (states,) and its sensitivity to θ (states, d).

    That is `x0` without a `point`, and otherwise the steady state under that constant input, found by
    implicit Euler steps that lengthen until they are Newton's.
    """
    x = np.tile(model.x0, (len(theta), 1))
    states = x.shape[1]
    if point is None:
        return x, np.zeros((*x.shape, theta.shape[1]))
    for k in range(_STEPS):
        slope, drift = _drift(model.equations)(x, theta, np.array(point))
        if not (np.isfinite(slope).all() and np.isfinite(drift).all()):
            break
        damped = np.eye(states) * rate / 1.2**k - slope[..., :states]
        change = np.linalg.solve(damped, drift[..., None])[..., 0]
        x = x + change
        if k >= _STEPS // 2 and (np.abs(change).max(axis=1) <= 1e-10 * np.abs(x).max(axis=1)).all():
            return x, -np.linalg.solve(-damped, slope[..., states:])
    raise ModelError(
        f"The model does not settle at the operating point {point} everywhere in its prior; "
        "choose another point, or give the state as x0 and leave operating_point out."
    )


@functools.lru_cache(maxsize=32)
def _drift(equations: Equations) -> Callable[..., Any]:
    def one(x: Any, theta: Any, u: Any) -> tuple[Any, Any]:
        def drift(x: Any, theta: Any) -> tuple[Any, Any]:
            change = equations.derivative(x, u, theta, 0.0)
            return change if equations.rate is None else (change - x) * equations.rate, x

        return linearised(drift, x, theta)[::2]

    return kernel(jax.vmap(one, (0, 0, None)))
