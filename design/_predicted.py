"""Limits on what the model predicts, measured or not, over the whole prior."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array
from siggen.core.errors import DesignError, InputError
from siggen.core.limits import Limits
from siggen.design._filters import Drive
from siggen.design._frame import Frame
from siggen.design._start import Start
from siggen.models._integrate import Scheme, advance, refine
from siggen.models._jax import kernel
from siggen.models._ode import Equations, Function, Model
from siggen.models._pieces import piece_at
from siggen.models._priors import Uniform

_WATCHED = 16  # points of the prior that the optimiser sees; the worst found so far
_SURVEYED = 512
_INSTANTS = 4  # looks a sample
_MARGIN = 5e-3  # of half the range, for what lies between the instants and the points that are looked at


@dataclass(frozen=True)
class Keep:
    """Keep ``quantity(x, u, p, t)`` from `low` to `high`, whatever the parameters in the prior.

    By default the quantity is the model's output. It may be a vector, with one limit or one each.
    """

    low: ArrayLike
    high: ArrayLike
    quantity: Function | None = None


class Forecast:
    """The kept quantities during a signal, and for a quarter as long again while the plant rings down."""

    def __init__(self, model: Model, frame: Frame, keep: Sequence[Keep], start: Start) -> None:
        self.model, self.frame, self.drive = model, frame, Drive(frame.length, frame.hold)
        self.start = start
        equations, keep = model.equations, [keep] if isinstance(keep, Keep) else keep
        self.key = (equations, tuple(one.quantity for one in keep))
        spans = []
        for one in keep:
            width = model.outputs if one.quantity is None else equations.width(one.quantity, "kept quantity")
            span = Limits(one.low, one.high)
            if span.channels not in (1, width):
                raise InputError(
                    f"Keep has {span.channels} limits for {width} values; give one, or one each."
                )
            spans.append([np.broadcast_to(end, width) for end in (span.low, span.high)])
        self.low, self.high = np.concatenate(spans, axis=1)
        size = len(model.names)
        self.rng = np.random.default_rng(0)
        corners = (
            list(itertools.product((0, 1), repeat=size))
            if size <= 7
            else self.rng.integers(2, size=(128, size))
        )
        # The worst case mostly lies on a face or an edge of the prior, so half of the coordinates are put
        # there.
        spread = Uniform(np.full(size, -0.5), np.full(size, 1.5)).points(_SURVEYED)
        self.cube = np.vstack([np.unique(spread.clip(0, 1), axis=0), corners])
        self.scheme, self.weight = Scheme(), 1.0
        if (worst := self.hunt(frame.arrange(frame.anchor))) >= -_MARGIN:
            raise InputError(
                f"Even a steady input of {frame.level} takes a kept quantity to {1 + worst:.3g} times its "
                f"allowed swing ({self.low} to {self.high}); widen its limits or move the operating point."
            )

    def hunt(self, values: Array) -> float:
        """Search the prior for where `values` comes closest to the limits, and watch those points from now.

        Returns the largest excess, in halves of the allowed range: at most 0 if the limits are kept.
        """
        drive = self._with_tail(values)
        probe = functools.partial(self._excess, drive, self._starts(self.cube[-_WATCHED:]))
        self.scheme = refine(
            probe, lambda a, b: np.abs(a - b).max() / max(1, b.max()), _MARGIN / 5, self.scheme
        )[0]
        cube, worst, times = np.empty((0, self.cube.shape[1])), np.empty(0), np.empty(0, int)
        fresh = self.cube
        for reach in (0.3, 0.1, 0.05, 0.02, 0.01, 0):
            for part in np.array_split(fresh, -(-len(fresh) // _WATCHED)):
                part = np.resize(part, (_WATCHED, part.shape[1]))
                excess = np.nan_to_num(self._excess(drive, self._starts(part), self.scheme), nan=np.inf)
                excess = excess.reshape(_WATCHED, -1)
                cube, worst = np.vstack([cube, part]), np.r_[worst, excess.max(axis=1)]
                times = np.r_[times, excess.argmax(axis=1)]
            order = np.argsort(-worst, kind="stable")
            # The worst point for each moment of danger comes first, so that the watched ones differ.
            leading = np.sort(np.unique(times[order], return_index=True)[1])
            chosen = cube[order[np.r_[leading, np.setdiff1d(np.arange(len(order)), leading)][:_WATCHED]]]
            fresh = np.repeat(chosen, 4, axis=0)
            axis = self.rng.integers(fresh.shape[1], size=len(fresh))  # one at a time, to move along an edge
            fresh[np.arange(len(fresh)), axis] += reach * self.rng.normal(size=len(fresh))
            fresh = fresh.clip(0, 1)
        self.watched = self._starts(chosen)
        return float(worst.max())

    def pressure(self, values: Array, offset: float) -> tuple[Array, Array]:
        """The excess at the watched points, and the gradient of ½ Σ max(0, excess + offset)²."""
        drive = self._with_tail(values)
        run = _pressure(*self.key, self.scheme)
        slope, excess = run(drive, self.watched, 1 / self.frame.rate, self.low, self.high, offset + _MARGIN)
        return excess + _MARGIN, self.drive.backward(slope[: self.frame.length])

    def kept(self, period: Array) -> Array:
        """`period`, scaled down as far as the worst point of the prior needs."""

        def accept(period: Array) -> bool:
            drive = self._with_tail(self.frame.arrange(period))
            return bool(self._excess(drive, self.watched, self.scheme).max() <= -_MARGIN)

        for _ in range(10):
            if self.hunt(self.frame.arrange(period)) <= -_MARGIN / 2:
                return period
            period = self.frame.shrunk(period, accept)
        raise DesignError("No scale of the signal keeps the predicted quantities in range; narrow the prior.")

    def _with_tail(self, values: Array) -> Array:
        drive = self.drive.forward(values)
        tail = np.zeros((max(16, len(drive) // 4), *drive.shape[1:]))
        tail[:, -1] = self.frame.rest
        return np.concatenate([drive, tail])

    def _starts(self, cube: Array) -> tuple[Array, Array]:
        theta = self.model.prior.at(cube)
        return theta, self.start(theta)[0]

    def _excess(self, drive: Array, starts: tuple[Array, Array], scheme: Scheme) -> Array:
        return _forecast(*self.key)(scheme, drive, starts, 1 / self.frame.rate, self.low, self.high)


def _excesses(
    equations: Equations, quantities: tuple[Function | None, ...], scheme: Scheme, *arrays: Any
) -> Any:
    """The largest excess in each interval: shape (points, samples, quantities)."""
    drive, starts, dt, low, high = arrays
    instants = _INSTANTS if equations.rate is None else 1

    def one(theta: Any, x: Any) -> Any:
        def excess(x: Any, u: Any, t: Any) -> Any:
            now = [
                equations.measure(x, u, theta, t) if q is None else equations.call(q, x, u, theta, t)
                for q in quantities
            ]
            return jnp.abs(2 * jnp.concatenate(now) - low - high) / (high - low) - 1

        def step(x: Any, item: Any) -> Any:
            piece, t = item

            def part(j: Any, carry: Any) -> Any:
                def at(s: Any, _: Any = None) -> Any:
                    return piece_at(piece, (j + s) / instants)

                x = advance(equations, scheme, carry[0], theta, at, t + j * dt / instants, dt / instants)
                return x, jnp.maximum(carry[1], excess(x, at(1.0), t + (j + 1) * dt / instants))

            return jax.lax.fori_loop(0, instants, part, (x, excess(x, piece_at(piece, 0.0), t)))

        return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), x, (drive, dt * jnp.arange(len(drive))))[
            1
        ]

    return jax.vmap(one)(*starts)


@functools.lru_cache(maxsize=16)
def _forecast(equations: Equations, quantities: tuple[Function | None, ...]) -> Callable[..., Any]:
    return kernel(functools.partial(_excesses, equations, quantities))


@functools.lru_cache(maxsize=16)
def _pressure(
    equations: Equations, quantities: tuple[Function | None, ...], scheme: Scheme
) -> Callable[..., Any]:
    def penalty(*arrays: Any) -> tuple[Any, Any]:
        excess = _excesses(equations, quantities, scheme, *arrays[:-1])
        return jnp.sum(jnp.maximum(excess + arrays[-1], 0) ** 2) / 2, excess

    return kernel(jax.grad(penalty, has_aux=True))
