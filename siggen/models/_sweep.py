"""One pass of a model along a list of intervals, with its sensitivities if they are wanted.

Any interval may restart from a given state, so one compiled kernel serves records of any length, several
experiments, and multiple shooting with segments of any length.
"""

import functools
from collections.abc import Callable
from itertools import accumulate, pairwise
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
    n, outputs, total = len(equations.x0), equations.outputs, len(intervals.clock)
    tangents = (len(theta) + n) * derivatives
    run = _compiled(equations, derivatives, scheme.implicit)
    # Every array that crosses into compiled code costs as much as a hundred steps, so they travel packed.
    gains = np.zeros(n * outputs) if gain is None else gain.ravel()
    given = np.concatenate([[0, scheme.substeps], theta, gains])
    parts = intervals.clock, intervals.measured, intervals.restart, intervals.drive.reshape(total, -1)
    block, carry = np.zeros((BLOCK, sum(part.shape[1] for part in parts))), np.zeros((1 + tangents, n))
    ends = list(accumulate([outputs, n, outputs * tangents, n * n * derivatives]))
    rows = np.empty((total, ends[-1]))
    for first in range(0, total, BLOCK):
        given[0] = count = min(BLOCK, total - first)
        np.concatenate([part[first : first + count] for part in parts], axis=1, out=block[:count])
        carry, found = run(given, carry, block)
        rows[first : first + count] = found[:count]
    y, x, dy, flow = (rows[:, a:b] for a, b in pairwise([0, *ends]))
    return Sweep(y, x, dy.reshape(total, outputs, tangents), flow.reshape(total, n, n * derivatives))


@functools.lru_cache(maxsize=64)
def _compiled(equations: Equations, derivatives: bool, implicit: bool) -> Callable[..., Any]:
    n, d, outputs = len(equations.x0), len(equations.names), equations.outputs
    seeds = np.eye(d + n)[: (d + n) * derivatives]

    def run(given: Any, carry: Any, block: Any) -> Any:
        count, substeps = given[:2].astype(int)
        scheme, theta, gain = Scheme(substeps, implicit), given[2 : 2 + d], given[2 + d :].reshape(n, outputs)

        def interval(k: Any, loop: Any) -> Any:
            x, dx, rows = loop
            (t, dt, start, end), measured, restart, piece = jnp.split(block[k], np.cumsum([4, outputs, n]))
            going = jnp.isnan(restart[0])
            x, dx = jnp.where(going, x, restart), jnp.where(going, dx, seeds[:, d:])

            def drive(s: Any, _: Any) -> Any:
                return piece_at(piece.reshape(-1, equations.inputs), start + s * (end - start))

            def step(theta: Any, x: Any) -> Any:
                y = equations.measure(x, drive(0.0, x), theta, t)
                x = x + (gain * jnp.where(jnp.isnan(measured), 0.0, measured - y)).sum(axis=1)
                return advance(equations, scheme, x, theta, drive, t, dt), y

            if derivatives:
                along = jax.vmap(functools.partial(jax.jvp, step, (theta, x)), out_axes=(None, 0))
                (x, y), (moved, dy) = along((seeds[:, :d], dx))
                # The root of an empty tank has an infinite slope; that one step is left out.
                dx = jnp.where(jnp.isfinite(moved), moved, dx)
                row = [y, x, dy.T.ravel(), dx[d:].T.ravel()]
            else:
                x, y = step(theta, x)
                row = [y, x]
            return x, dx, jax.lax.dynamic_update_index_in_dim(rows, jnp.concatenate(row), k, 0)

        rows = jnp.zeros((BLOCK, outputs * (1 + len(seeds)) + n * (1 + len(seeds[d:]))))
        x, dx, rows = jax.lax.fori_loop(0, count, interval, (carry[0], carry[1:], rows))
        return jnp.concatenate([x[None], dx]), rows

    return kernel(run)
