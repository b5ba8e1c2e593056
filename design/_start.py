"""The state from which a design starts."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array
from siggen.core.errors import InputError, ModelError
from siggen.design._densities import linearised
from siggen.models._jax import kernel
from siggen.models._ode import Equations, Model

_STEPS = 200


Start: TypeAlias = Callable[[Array], tuple[Array, Array]]


def starting(model: Model, point: Array | None, rate: float, state: ArrayLike | None = None) -> Start:
    """The function from rows of θ to where the plant starts: in a known `state`, or else `_settled`."""
    if state is None:
        return functools.partial(_settled, model, point, rate)
    x = np.array(state, dtype=float, ndmin=1)
    if x.shape != model.x0.shape or not np.isfinite(x).all():
        raise InputError(f"state is {state!r}; give {len(model.x0)} finite numbers, one a state.")
    return lambda theta: (np.tile(x, (len(theta), 1)), np.zeros((len(theta), len(x), theta.shape[1])))


def _settled(model: Model, point: Array | None, rate: float, theta: Array) -> tuple[Array, Array]:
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
