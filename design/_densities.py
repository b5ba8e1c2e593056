"""The log densities `joint`, `input` and `elementwise` at one point (θ, u), as traceable functions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.design import _sweep
from siggen.design._bases import Basis
from siggen.design._likelihood import Likelihood
from siggen.design._matrices import diagonal, triangular
from siggen.models._integrate import Scheme, advance
from siggen.models._ode import Equations

# Up to this many coordinates the whole Jacobian is the faster way.
DENSE_UP_TO = 16


class Densities:
    """Cuts time into segments that end at each measurement and each change of coordinates."""

    def __init__(
        self,
        equations: Equations,
        basis: Basis,
        times: Array,
        noise: Array | Likelihood,
        gauge: Callable[[Any], Any] | None,
    ) -> None:
        self.equations, self.basis, self.noise, self.gauge = equations, basis, noise, gauge
        self.width = basis.width(equations.inputs)
        self.swept = basis.span > 0 and gauge is None and basis.blocks * self.width > DENSE_UP_TO
        tick = basis.duration * 2.0**-40  # times closer than rounding are one instant
        knots = np.arange(basis.blocks + 1) * basis.duration / basis.blocks if basis.span else np.zeros(1)
        if equations.rate is not None:
            knots = self._on_clock(np.concatenate([knots, times]), equations.rate)
        edges = np.sort(np.concatenate([knots, times]))
        ends = edges[np.diff(edges, prepend=-np.inf) > tick]
        if basis.span != 2 and times.min() > tick:
            ends = ends[1:]  # otherwise a segment of no length is measured, or loads the first node
        starts = np.concatenate([[0], ends[:-1]])
        position = (starts + ends) / 2 * basis.blocks / basis.duration
        latest = np.minimum(np.ceil(position) if basis.span == 2 else position, basis.blocks - 1).astype(int)
        self.segments = (latest, starts, ends - starts)
        self.measured = np.searchsorted(ends, times - 2 * tick)

    def log_density(self, measure: str, scheme: Scheme, theta: Any, u: Any) -> tuple[Any, Any]:
        """The log density, and for each parameter the log of the share of its effect that is its own.

        Those shares are what u (for `joint`) and the earlier parameters cannot imitate.
        """
        if self.swept:
            path = self._path(scheme, theta, u)
            by_theta = _sweep.parameter_jacobian(path)
            if measure == "elementwise":
                squares = _sweep.input_diagonal(path)
            else:
                value, own = _sweep.log_volumes(path if measure == "joint" else path.without_parameters())
        else:
            jacobian = self._jacobian(scheme, theta, u)
            by_u, by_theta = jacobian[:, : len(u)], jacobian[:, len(u) :]
            if measure == "elementwise":
                squares = jnp.sum(by_u**2, axis=0)
            else:
                pivots = jnp.log(diagonal(triangular(jacobian if measure == "joint" else by_u)))
                value, own = pivots.sum(), pivots[len(u) :]
        if measure == "input" or not len(theta):
            return jnp.log(squares).sum() / 2 if measure == "elementwise" else value, jnp.zeros(len(theta))
        if measure == "elementwise":
            own = jnp.log(diagonal(triangular(by_theta)))
            value = own.sum() + jnp.log(squares).sum() / 2
        return value, own - jnp.log(jnp.sum(by_theta**2, axis=0)) / 2

    def _step(self, scheme: Scheme, window: Any, x: Any, theta: Any, segment: Any) -> tuple[Any, Any]:
        k, t, dt = segment

        def drive(s: Any, x: Any) -> Any:
            return self.basis.input(window, k, t + s * dt, x)

        x = jnp.where(dt > 0, advance(self.equations, scheme, x, theta, drive, t, dt), x)
        return x, self.equations.measure(x, drive(1.0, x), theta, t + dt)

    def _windows(self, u: Any) -> Any:
        """The blocks that act on each segment, the latest first; None where all act on all."""
        index = np.maximum(self.segments[0][:, None] - np.arange(self.basis.span), 0)
        return u.reshape(-1, self.width)[index] if self.basis.span else None

    def _jacobian(self, scheme: Scheme, theta: Any, u: Any) -> Any:
        """J, with the columns of u first."""

        def outputs(z: Any) -> tuple[Any, Any]:
            u, theta = jnp.split(z, [self.basis.blocks * self.width])

            def step(x: Any, item: Any) -> tuple[Any, Any]:
                window = item[0] if self.basis.span else u.reshape(-1, self.width)
                return self._step(scheme, window, x, theta, item[1])

            y = jax.lax.scan(step, jnp.array(self.equations.x0), (self._windows(u), self.segments))[1]
            y = y[self.measured] / (1 if isinstance(self.noise, Likelihood) else self.noise)
            return y.ravel(), y.ravel()

        jacobian, y = jax.jacfwd(outputs, has_aux=True)(jnp.concatenate([u, theta]))
        if self.gauge is not None:
            scatter = self.noise if isinstance(self.noise, Likelihood) else Likelihood.normal(lambda y: 1.0)
            return scatter.gauged(self.gauge, y) @ jacobian
        return self.noise.weights(y)[:, None] * jacobian if isinstance(self.noise, Likelihood) else jacobian

    def _path(self, scheme: Scheme, theta: Any, u: Any) -> _sweep.Path:
        repeats = np.bincount(self.measured, minlength=len(self.segments[0]))

        def step(x: Any, item: Any) -> tuple[Any, Any]:
            window, segment, repeat = item
            motion, view, after, y = linearised(
                functools.partial(self._step, scheme, segment=segment), window, x, theta
            )
            weight = self.noise.weights(y) if isinstance(self.noise, Likelihood) else 1 / self.noise
            return after, (motion, jnp.where(repeat > 0, (jnp.sqrt(repeat) * weight)[:, None] * view, 0))

        items = (self._windows(u), self.segments, repeats)
        motion, view = jax.lax.scan(
            jax.checkpoint(step, prevent_cse=False), jnp.array(self.equations.x0), items
        )[1]
        loads = np.diff(self.segments[0], prepend=-1) > 0
        return _sweep.Path(motion, view, loads, self.width, self.basis.span * self.width)

    @staticmethod
    def _on_clock(instants: Array, rate: float) -> Array:
        ticks = instants * rate
        if np.abs(ticks - np.round(ticks)).max() > 1e-6:
            raise InputError(
                f"The model steps at {rate:g} Hz; put every sample and measurement on that clock."
            )
        return np.arange(round(ticks.max()) + 1) / rate


def linearised(step: Callable[..., tuple[Any, Any]], *arguments: Any) -> tuple[Any, Any, Any, Any]:
    """The Jacobians of `step`'s state and output by all its arguments side by side, and then their values."""

    def twice(*arguments: Any) -> tuple[Any, Any]:
        result = step(*arguments)
        return result, result

    parts, values = jax.jacfwd(twice, tuple(range(len(arguments))), has_aux=True)(*arguments)
    motion, view = (jnp.concatenate([p.reshape(len(p), p.size // len(p)) for p in part], 1) for part in parts)
    return motion, view, values[0], values[1]
