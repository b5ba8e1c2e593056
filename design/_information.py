"""The information about θ in a sampled input, at fixed points of the prior.

The output is measured at the end of each sample's interval. Arrays of samples are (samples, channels).
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array
from siggen.core.errors import InputError, ModelError
from siggen.core.waveform import Hold
from siggen.design import _sweep
from siggen.design._criteria import Criterion
from siggen.design._densities import linearised
from siggen.design._filters import Drive
from siggen.design._start import Start
from siggen.design._threads import each
from siggen.models._integrate import Scheme, advance, refine
from siggen.models._jax import kernel
from siggen.models._ode import Equations, Model
from siggen.models._pieces import piece_at

CHUNK = 8  # prior points a call: one compiled size serves any number of them
_TOLERANCE = 2e-3  # on the log of a parameter's information, so 0.1% of its standard error


def noise_levels(noise: ArrayLike, outputs: int) -> Array:
    """One standard deviation an output."""
    levels = np.array(noise, dtype=float, ndmin=1)
    if levels.shape not in ((1,), (outputs,)) or not (np.isfinite(levels) & (levels > 0)).all():
        raise InputError(f"noise is {noise!r}; give one standard deviation above 0, or {outputs} of them.")
    return np.broadcast_to(levels, outputs)


def log_information(roots: Array) -> Array:
    """Φ = E[log det M_θθ] / d from triangular roots (..., points, d, d)."""
    with np.errstate(divide="ignore"):
        return 2 * np.log(np.abs(np.diagonal(roots, axis1=-2, axis2=-1))).mean(axis=(-2, -1))


class Information:
    """For inputs of `length` samples to `model`, from its `start`.

    Scores count the information `known` from earlier runs too, and relative errors in units of `shares`.
    """

    def __init__(
        self,
        model: Model,
        length: int,
        rate: float,
        hold: Hold,
        noise: ArrayLike,
        start: Start,
        points: int,
    ) -> None:
        if not model.names:
            raise ModelError("The model has no free parameter; give at least one as a range (low, high).")
        self.model, self.scheme = model, Scheme()
        self.theta = model.prior.points(points)
        self.known, self.shares = np.zeros((len(model.names),) * 2), np.ones(len(model.names))
        self.drive = Drive(length, hold)
        self._setting = (1 / rate, 1 / noise_levels(noise, model.outputs))
        starts = (self.theta, *start(self.theta))
        self._chunks = [tuple(part[i : i + CHUNK] for part in starts) for i in range(0, points, CHUNK)]

    def sensitivities(self, values: Array, scheme: Scheme | None = None, chunks: int | None = None) -> Array:
        """For a stack of inputs: ∂y/∂θ over the noise, of shape (inputs, points, measurements, d)."""
        return self._surveyed(_jacobian, values, scheme, chunks)

    def reach(self, values: Array, chunks: int | None = None) -> Array:
        """For a stack of inputs: the prior's mean of ½ log M_uu[i, i] (inputs, samples, channels)."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self._surveyed(_diagonal, values, None, chunks)).mean(axis=1) / 2

    def stacked_roots(self, values: Array, scheme: Scheme | None = None, chunks: int | None = None) -> Array:
        """For a stack of inputs: the triangular roots of M_θθ, of shape (inputs, points, d, d)."""
        jacobians = self.sensitivities(values, scheme, chunks)
        if (missing := jacobians.shape[-1] - jacobians.shape[-2]) > 0:
            jacobians = np.pad(jacobians, ((0, 0), (0, 0), (0, missing), (0, 0)))
        with np.errstate(invalid="ignore"):
            return np.asarray(np.linalg.qr(jacobians, mode="r"))

    def _surveyed(self, what: Any, values: Array, scheme: Scheme | None, chunks: int | None) -> Array:
        run, drives = _survey(self.model.equations, what), self.drive.forward_all(values)
        scheme = scheme or self.scheme
        parts = each(lambda chunk: run(scheme, drives, chunk, *self._setting), self._chunks[:chunks])
        return np.concatenate(parts, axis=1)

    def roots(self, values: Array, scheme: Scheme | None = None, chunks: int | None = None) -> Array:
        """The roots for one input, with zeros for a parameter whose whole effect is rounding."""
        roots = self.stacked_roots(values[None], scheme, chunks)[0]
        scale = np.abs([self.model.prior.low, self.model.prior.high]).max(axis=0)
        with np.errstate(all="ignore"):
            effects = np.linalg.norm(roots, axis=1, keepdims=True) * scale
            return np.where(effects < 1e-11 * effects.max(axis=2, keepdims=True), 0, roots)

    def gradient(self, values: Array, criterion: Criterion, chunks: int | None = None) -> tuple[float, Array]:
        """The score averaged over the first `chunks` of the prior, and its gradient by the samples."""
        drive, run = self.drive.forward(values), _gradient(self.model.equations, self.scheme, criterion)
        given = (*self._setting, self.known, self.shares)
        scores, slopes = zip(*each(lambda one: run(drive, one, *given), self._chunks[:chunks]), strict=True)
        return float(np.mean(scores)), self.drive.backward(np.mean(slopes, axis=0))

    def calibrate(self, values: Array, tolerance: float = _TOLERANCE) -> bool:
        """Refine the integration until it suits the input `values`. True if it had to change."""

        def error(*roots: Array) -> float:
            coarse, fine = (root.mT @ root for root in roots)
            size = np.linalg.norm(roots, axis=-2).max(axis=0) + 1e-150
            return float(np.abs((coarse - fine) / size[:, None] / size[..., None]).max())

        before, last = self.scheme, list[Array]()

        def evaluate(scheme: Scheme) -> Array:
            last[:] = [self.roots(values, scheme)]
            return last[0]

        try:
            self.scheme = refine(evaluate, error, tolerance, before)[0]
        except ModelError:
            worst = self.theta[np.argmax(np.nan_to_num(np.abs(last[0]), nan=np.inf).max(axis=(1, 2)))]
            where = ", ".join(
                f"{name} = {value:.4g}" for name, value in zip(self.model.names, worst, strict=True)
            )
            raise ModelError(
                f"The model diverges in its prior, at {where}, or is too fast to follow there; "
                "narrow the ranges or the limits, or raise the rate."
            ) from None
        return self.scheme != before


def interval(equations: Equations, scheme: Scheme, x: Any, theta: Any, piece: Any, t: Any, dt: Any) -> Any:
    """The state after one sample, and the output then."""
    x = advance(equations, scheme, x, theta, lambda s, _: piece_at(piece, s), t, dt)
    return x, equations.measure(x, piece_at(piece, 1.0), theta, t + dt)


def _jacobian(equations: Equations, scheme: Scheme, drive: Any, start: Any, dt: Any, weight: Any) -> Any:
    """∂y/∂θ over the noise: shape (measurements, d)."""
    theta, x, sensitivity = start

    def step(carry: Any, item: Any) -> Any:
        def along(dx: Any, dtheta: Any) -> Any:
            move = functools.partial(interval, equations, scheme, piece=item[0], t=item[1], dt=dt)
            (x, _), (dx, dy) = jax.jvp(move, (carry[0], theta), (dx, dtheta))
            return (x, dx), dy * weight

        return jax.vmap(along, out_axes=((None, 0), 1))(carry[1], jnp.eye(len(theta)))

    items = (drive, dt * jnp.arange(len(drive)))
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), (x, sensitivity.T), items)[1].reshape(
        -1, len(theta)
    )


def _diagonal(equations: Equations, scheme: Scheme, drive: Any, start: Any, dt: Any, weight: Any) -> Any:
    """M_uu[i, i]: shape (samples, channels)."""

    def step(x: Any, item: Any) -> Any:
        def move(push: Any, x: Any) -> Any:  # the last term of a piece is its constant
            piece = jnp.concatenate([item[0][:-1], item[0][-1:] + push])
            return interval(equations, scheme, x, start[0], piece, item[1], dt)

        motion, view, x, _ = linearised(move, jnp.zeros(equations.inputs), x)
        return x, (motion, view * weight[:, None])

    motion, view = jax.lax.scan(step, start[1], (drive, dt * jnp.arange(len(drive))))[1]
    path = _sweep.Path(motion, view, jnp.ones(len(drive), bool), equations.inputs, equations.inputs)
    return _sweep.input_diagonal(path)


@functools.lru_cache(maxsize=64)
def _survey(equations: Equations, what: Callable[..., Any]) -> Callable[..., Any]:
    """`what` for each of a stack of inputs, at each point of a chunk of the prior."""
    one = functools.partial(what, equations)
    return kernel(jax.vmap(jax.vmap(one, (None, None, 0, None, None)), (None, 0, None, None, None)))


@functools.lru_cache(maxsize=32)
def _gradient(equations: Equations, scheme: Scheme, criterion: Criterion) -> Callable[..., Any]:
    def one(drive: Any, start: Any, dt: Any, weight: Any, known: Any, shares: Any) -> Any:
        jacobian = _jacobian(equations, scheme, drive, start, dt, weight)
        gained = jnp.sum(jacobian[:, :, None] * jacobian[:, None], axis=0)
        return criterion.score(known + gained, start[0] * shares)

    return kernel(jax.value_and_grad(lambda *args: jax.vmap(one, (None, 0, *[None] * 4))(*args).mean()))
