"""The ways in which a vector u becomes an input u(t).

Coordinates come in `blocks` of one value a channel, ascending in time, and `limits` bounds each coordinate.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, positive, whole
from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.core.signal import Signal
from siggen.models._jax import float64


class Basis(ABC):
    """`span` is the number of consecutive blocks that act at one time, or 0 if all do."""

    span = 0

    def __init__(self, blocks: int, duration: float, limits: Any) -> None:
        self.blocks, self.duration = blocks, positive(duration, "The duration", "s")
        self.limits = Limits.of(limits)

    @abstractmethod
    def input(self, window: Any, k: Any, t: Any, x: Any) -> Any:
        """The input at time t and state x. `window` holds all blocks, or else block k and those before."""

    def width(self, inputs: int) -> int:
        """The number of coordinates in a block, for a model with that many inputs."""
        return inputs

    def signal(self, u: ArrayLike, rate: float) -> Signal:
        """The input for the coordinates `u`, sampled at `rate`; refused if it leaves the limits."""
        times = np.arange(round(self.duration * positive(rate, "The rate", "Hz"))) / rate
        signal = Signal(np.tensordot(self.shapes(times), np.reshape(u, (self.blocks, -1)), 1), rate, "linear")
        self.limits.check(signal)
        return signal

    @float64
    def shapes(self, times: Array) -> Array:
        """What each block contributes to the input at `times`: shape (times, blocks)."""
        return np.asarray(jax.vmap(lambda t: self.input(jnp.eye(self.blocks), 0, t, None))(times))


class _Sampled(Basis):
    hold = "zoh"

    def __init__(self, samples: int, rate: float, limits: Any) -> None:
        self.rate = positive(rate, "The rate", "Hz")
        super().__init__(whole(samples, "samples"), samples / self.rate, limits)

    def signal(self, u: ArrayLike, rate: float | None = None) -> Signal:
        """The coordinates `u` as a signal at the basis's own rate."""
        signal = Signal(np.reshape(u, (self.blocks, -1)), self.rate, self.hold)
        self.limits.check(signal)
        return signal


class Held(_Sampled):
    """`samples` values, each held for 1 / `rate` seconds."""

    span = 1

    def input(self, window: Any, k: Any, t: Any, x: Any) -> Any:
        return window[0]


class Linear(_Sampled):
    """`samples` values 1 / `rate` seconds apart, joined by straight lines; the last is held."""

    span, hold = 2, "linear"

    def input(self, window: Any, k: Any, t: Any, x: Any) -> Any:
        return window[1] + (window[0] - window[1]) * jnp.minimum(t * self.rate - (k - 1), 1)


class Chebyshev(Basis):
    """The polynomial through `points` values at the Chebyshev nodes of the first kind on (0, duration).

    It can leave the limits between the nodes: see `playable` of `Experiment`.
    """

    def __init__(self, points: int, duration: float, limits: Any) -> None:
        super().__init__(whole(points, "points"), duration, limits)
        nodes = np.polynomial.chebyshev.chebpts1(self.blocks)
        self.nodes = (nodes + 1) * self.duration / 2
        self._series = np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, self.blocks - 1))

    def input(self, window: Any, k: Any, t: Any, x: Any) -> Any:
        angle = jnp.arccos(jnp.clip(2 * t / self.duration - 1, -1, 1))
        return (jnp.cos(jnp.arange(self.blocks) * angle) @ self._series) @ window


class Fourier(Basis):
    """The coefficients of cos and sin, in turn, of the first `harmonics` multiples of 1 / duration."""

    def __init__(self, harmonics: int, duration: float, limits: Any) -> None:
        super().__init__(2 * whole(harmonics, "harmonics"), duration, limits)

    def input(self, window: Any, k: Any, t: Any, x: Any) -> Any:
        i = np.arange(self.blocks)
        return jnp.cos(2 * np.pi * (i // 2 + 1) * t / self.duration - np.pi / 2 * (i % 2)) @ window


class Functions(Basis):
    """u(t) = Σ u[i] functions[i](t), for smooth functions of time written with ``jax.numpy``."""

    def __init__(self, functions: Sequence[Callable[[Any], Any]], duration: float, limits: Any) -> None:
        super().__init__(whole(len(functions), "The number of functions"), duration, limits)
        self.functions = tuple(functions)

    def input(self, window: Any, k: Any, t: Any, x: Any) -> Any:
        return jnp.array([function(t) for function in self.functions], dtype=float) @ window


class Feedback(Basis):
    """u holds the gains of a feedback law: the plant's input is ``law(x, u, t)``.

    `gains` has a range (low, high) for each gain.
    """

    def __init__(
        self, law: Callable[[Any, Any, Any], Any], gains: Sequence[tuple[float, float]], duration: float
    ) -> None:
        super().__init__(1, duration, np.reshape(gains, (-1, 2)).T)
        self.law = law

    def input(self, window: Any, k: Any, t: Any, x: Any) -> Any:
        return jnp.atleast_1d(self.law(x, window[0], t))

    def width(self, inputs: int) -> int:
        return self.limits.channels

    def shapes(self, times: Array) -> Array:
        raise InputError(
            "A feedback law's input depends on the state, so it is no signal; run the law itself."
        )
