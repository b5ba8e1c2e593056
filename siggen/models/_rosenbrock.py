"""The implicit step for stiff models: RODAS, Hairer and Wanner's L-stable Rosenbrock method of order 4.

It solves linear systems only, so its work is fixed and JAX differentiates it in both directions.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_GAMMA = 0.25
_LAST = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)

# Each stage: its time, the weight of ∂f/∂t, and the weights of the stages before in its state and its slope.
_STAGES: tuple[tuple[float, float, tuple[float, ...], tuple[float, ...]], ...] = (
    (0.0, 0.25, (), ()),
    (0.386, -0.1043, (1.544,), (-5.6688,)),
    (0.21, 0.1035, (0.9466785280815826, 0.2557011698983284), (-2.430093356833875, -0.2063599157091915)),
    (
        0.63,
        -0.0362,
        (3.314825187068521, 2.896124015972201, 0.9986419139977817),
        (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    ),
    (1.0, 0.0, _LAST, (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616)),
    (
        1.0,
        0.0,
        (*_LAST, 1.0),
        (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
    ),
)

_SQUARINGS = 26
_MOST_RINGING = 1e-3


def step(slope: Callable[[Any, Any], Any], s: Any, h: Any, x: Any) -> Any:
    """x(s + h) for dx/ds = slope(s, x)."""
    drift, jacobian = jax.jacfwd(slope, (0, 1))(s, x)
    solver = _inverse(jnp.eye(len(x)) / (_GAMMA * h) - _finite(jacobian))
    stages: list[Any] = []
    for when, timed, in_state, in_slope in _STAGES:
        point = x + sum(a * k for a, k in zip(in_state, stages, strict=True))
        memory = sum(c * k for c, k in zip(in_slope, stages, strict=True)) / h
        stages.append((solver * (slope(s + when * h, point) + memory + timed * h * drift)).sum(axis=1))
    return point + stages[-1]


def misses_ringing(slope: Callable[[Any, Any], Any], h: Any, x: Any) -> Any:
    """Whether a mode that is too fast for the step h outlasts the interval.

    The method would damp such a mode at every step length, so that halving the step shows no error. With
    the Jacobian J and its eigenvalues λ, the trace of W⁴·exp(J) sums exp(λ) over just those modes, since
    W = I − (I − γhJ)⁻¹ is near 1 for them and near 0 for the rest.
    """
    jacobian = jax.lax.stop_gradient(_finite(jax.jacfwd(slope, 1)(0.0, x)))
    eye, half = jnp.eye(len(x)), jacobian / 2 ** (_SQUARINGS + 1)
    tiny_step = _product(_inverse(eye - half), eye + half)
    flow = jax.lax.fori_loop(0, _SQUARINGS, lambda _, flow: _product(flow, flow), tiny_step)
    fast = eye - _inverse(eye - _GAMMA * h * jacobian)
    fast = _product(fast, fast)
    once = _product(_product(fast, fast), flow)
    twice = _product(once, flow)  # a second phase, in case the first falls on a zero of the ringing
    return jnp.abs((eye * once).sum()) + jnp.abs((eye * twice).sum()) > _MOST_RINGING


def _finite(matrix: Any) -> Any:
    """An infinite slope, as of a square root at zero, is integrated explicitly."""
    return jnp.where(jnp.isfinite(matrix), matrix, 0.0)


def _product(a: Any, b: Any) -> Any:
    return (a[:, :, None] * b).sum(axis=1)


def _inverse(matrix: Any) -> Any:
    """Gauss-Jordan elimination with row pivoting, in operations that stay inside a compiled kernel."""
    n = len(matrix)
    rows = list(jnp.concatenate([matrix, jnp.eye(n)], axis=1))
    for i in range(n):
        for j in range(i + 1, n):
            swap = jnp.abs(rows[j][i]) > jnp.abs(rows[i][i])
            rows[i], rows[j] = jnp.where(swap, rows[j], rows[i]), jnp.where(swap, rows[i], rows[j])
        pivot = rows[i] / rows[i][i]
        rows = [pivot if j == i else row - row[i] * pivot for j, row in enumerate(rows)]
    return jnp.stack(rows)[:, n:]
