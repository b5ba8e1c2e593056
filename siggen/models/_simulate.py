"""A model's response to a sampled input, to a checked accuracy."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array
from siggen.core.errors import ModelError
from siggen.core.signal import Signal
from siggen.core.waveform import Hold, between
from siggen.models._integrate import Scheme, advance, refine
from siggen.models._jax import kernel
from siggen.models._ode import Equations, Model

_BLOCK = 1024
_TERMS: dict[Hold, int] = {"zoh": 1, "linear": 2, "bandlimited": 10}


class Response(NamedTuple):
    """`y[k]` is the output as ``u[k]`` starts; `x` is the state when the last interval ends."""

    y: Array
    x: Array


def pieces(u: Array, hold: Hold) -> Array:
    """The input over each interval as a polynomial in 2s - 1: shape (samples, terms, channels).

    Ten terms follow a sine at the Nyquist frequency to 1e-7 of its amplitude.
    """
    nodes = np.polynomial.chebyshev.chebpts1(_TERMS[hold])
    values = np.stack([between(u, hold, (node + 1) / 2) for node in nodes], axis=1)
    return np.linalg.inv(np.vander(nodes)) @ values


def piece_at(piece: Any, s: Any) -> Any:
    """One interval's polynomial at the fraction s."""
    return functools.reduce(lambda value, term: value * (2 * s - 1) + term, piece)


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
    """
    signal, theta = Signal(u, rate, hold), model.vector(params)
    if signal.channels != model.inputs:
        raise ModelError(f"The input has {signal.channels} channels, and the model takes {model.inputs}.")
    drive, run = pieces(signal.values, signal.hold), _block(model.equations)
    x = model.x0 if x0 is None else np.asarray(x0, dtype=float)
    y, scheme = np.empty((len(signal), model.outputs)), Scheme()
    for first in range(0, len(signal), _BLOCK):
        count = min(_BLOCK, len(signal) - first)
        block = np.pad(drive[first : first + count], ((0, _BLOCK - count), (0, 0), (0, 0)))
        evaluate = functools.partial(run, theta, x, block, count, t0 + first / signal.rate, 1 / signal.rate)
        scheme, (states, outputs) = refine(evaluate, _state_error, tolerance, scheme)
        x, y[first : first + count] = states[count - 1], outputs[:count]
    return Response(y, x)


def _state_error(coarse: tuple[Array, Array], fine: tuple[Array, Array]) -> float:
    scale = np.abs(fine[0]).max(axis=0) + np.finfo(float).tiny
    return float((np.abs(coarse[0] - fine[0]) / scale).max())


@functools.lru_cache(maxsize=32)
def _block(equations: Equations) -> Callable[..., tuple[Array, Array]]:
    def run(theta: Any, x: Any, drive: Any, count: Any, t0: Any, dt: Any, scheme: Scheme) -> Any:
        def interval(k: Any, carry: Any) -> Any:
            x, states, outputs = carry
            piece, t = drive[k], t0 + k * dt
            y = equations.measure(x, piece_at(piece, 0.0), theta, t)
            x = advance(equations, scheme, x, theta, lambda s, _: piece_at(piece, s), t, dt)
            put = jax.lax.dynamic_update_index_in_dim
            return x, put(states, x, k, 0), put(outputs, y, k, 0)

        empty = jnp.zeros((_BLOCK, len(x))), jnp.zeros((_BLOCK, equations.outputs))
        return jax.lax.fori_loop(0, count, interval, (x, *empty))[1:]

    return kernel(run)
