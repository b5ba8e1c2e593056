"""One pass of a model along a list of intervals, with its sensitivities if they are wanted.

Any interval may restart from a given state, so one compiled kernel serves records of any length, several
experiments, and multiple shooting with segments of any length.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from siggen.core.checks import Array
from siggen.models._integrate import Scheme, advance
from siggen.models._jax import kernel
from siggen.models._ode import Equations
from siggen.models._pieces import piece_at

BLOCK = 1024


class Intervals(NamedTuple):
    """One row an interval.

    `clock` holds its start time, its length, and the fractions of the polynomial `drive` at which it starts
    and ends. `measured` is the output at its start, or NaN. `restart` is its first state, or NaN to go on.
    """

    drive: Array
    clock: Array
    measured: Array
    restart: Array

    def rows(self, which: Any) -> "Intervals":
        return Intervals(*(part[which] for part in self))


class Sweep(NamedTuple):
    """`y` at the start of each interval and `x` at its end.

    `dy` is ∂y/∂(θ, x₀), shape (intervals, outputs, parameters + states), and `flow` is ∂x/∂x₀, where x₀ is
    the latest restart. Both are empty unless they were asked for.
    """

    y: Array
    x: Array
    dy: Array
    flow: Array


def sweep(
    equations: Equations,
    theta: Array,
    intervals: Intervals,
    scheme: Scheme,
    derivatives: bool = False,
    gain: Array | None = None,
) -> Sweep:
    """Integrate with a given scheme. With a `gain`, a measurement moves the state by gain·(measured − y)."""
    n, total = len(equations.x0), len(intervals.clock)
    run = _compiled(equations, derivatives)
    gain = np.zeros((n, equations.outputs)) if gain is None else gain
    carry = np.zeros(n), np.zeros((len(theta) + n if derivatives else 0, n))
    result = None
    for first in range(0, total, BLOCK):
        count = min(BLOCK, total - first)
        block = [_padded(part[first : first + count]) for part in intervals]
        carry, parts = run(theta, gain, carry, block, count, scheme)
        result = result or Sweep(*(np.empty((total, *part.shape[1:])) for part in parts))
        for whole, part in zip(result, parts, strict=True):
            whole[first : first + count] = part[:count]
    assert result is not None
    return result


def _padded(rows: Array) -> Array:
    block = np.zeros((BLOCK, *rows.shape[1:]))
    block[: len(rows)] = rows
    return block


@functools.lru_cache(maxsize=64)
def _compiled(equations: Equations, derivatives: bool) -> Callable[..., Any]:
    n, d, outputs = len(equations.x0), len(equations.names), equations.outputs
    seeds = np.eye(d + n)[: d + n if derivatives else 0]

    def run(theta: Any, gain: Any, carry: Any, block: Any, count: Any, scheme: Scheme) -> Any:
        def interval(k: Any, loop: Any) -> Any:
            (x, dx), results = loop
            piece, (t, dt, start, end), measured, restart = (part[k] for part in block)
            going = jnp.isnan(restart[0])
            x, dx = jnp.where(going, x, restart), jnp.where(going, dx, seeds[:, d:])

            def drive(s: Any, _: Any) -> Any:
                return piece_at(piece, start + s * (end - start))

            def step(theta: Any, x: Any) -> Any:
                y = equations.measure(x, drive(0.0, x), theta, t)
                x = x + (gain * jnp.where(jnp.isnan(measured), 0.0, measured - y)).sum(axis=1)
                return advance(equations, scheme, x, theta, drive, t, dt), y

            if derivatives:
                along = jax.vmap(functools.partial(jax.jvp, step, (theta, x)), out_axes=(None, 0))
                (x, y), (moved, dy) = along((seeds[:, :d], dx))
                # The root of an empty tank has an infinite slope; that one step is left out.
                dx = jnp.where(jnp.isfinite(moved), moved, dx)
            else:
                (x, y), dy = step(theta, x), jnp.zeros((0, outputs))
            row = y, x, dy.T, dx[d:].T
            put = jax.lax.dynamic_update_index_in_dim
            return (x, dx), [put(whole, part, k, 0) for whole, part in zip(results, row, strict=True)]

        shapes = (outputs,), (n,), (outputs, len(seeds)), (n, len(seeds[d:]))
        return jax.lax.fori_loop(0, count, interval, (carry, [jnp.zeros((BLOCK, *s)) for s in shapes]))

    return kernel(run)
