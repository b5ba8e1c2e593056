"""What every linear model structure offers. A structure holds orders and no numbers: θ is passed in."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np

from siggen.core.checks import Array
from siggen.models._system import System

Realization: TypeAlias = tuple[Any, Any, Any, Any, Any]


@dataclass(frozen=True, kw_only=True)
class Linear(ABC):
    """A linear model of `outputs` outputs and `inputs` inputs, sampled at `rate` Hz.

    θ lists the coefficients of the dynamics, and then the `trends` of each output: its "offset", and its
    "drift" a second. Either may be left out.
    """

    rate: float
    inputs: int = 1
    outputs: int = 1
    trends: tuple[str, ...] = ()

    continuous: ClassVar[bool] = False  # whether poles, zeros and `transfer` are in s or in z

    @property
    @abstractmethod
    def coefficients(self) -> tuple[str, ...]:
        """The names of the parameters of the dynamics."""

    @abstractmethod
    def system(self, theta: Array) -> System:
        """The difference equations, for simulating and predicting."""

    @abstractmethod
    def realize(self, theta: Any, xp: Any = np) -> Realization:
        """(A, B, C, D, K) of x⁺ = A x + B u + K e, y = C x + D u + e. `xp` is NumPy or jax.numpy."""

    @abstractmethod
    def poles(self, theta: Array) -> Array:
        """The poles from input to output, those of pure delays aside."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (
            *self.coefficients,
            *(self._prefix(i) + name for name in self.trends for i in range(self.outputs)),
        )

    def radius(self, theta: Array) -> float:
        """The factor by which the slowest transient shrinks, or grows, in one sample."""
        return float(np.abs(self.poles(theta)).max(initial=0.0))

    def response(self, theta: Array, frequencies: Array) -> Array:
        """The frequency response (frequencies, outputs, inputs) at `frequencies` in Hz."""
        return self.system(theta).response(frequencies / self.rate)

    def transfer(self, theta: Array, output: int, source: int) -> tuple[Array, Array]:
        """Numerator and denominator from input `source` to `output`, in rising powers of q⁻¹."""
        A, B, C, D, _ = self.realize(theta)
        denominator = np.poly(A).real.astype(float)
        size = float(np.linalg.norm(B[:, source]) * np.linalg.norm(C[output])) or 1.0
        closed = np.poly(A - np.outer(B[:, source], C[output]) / size).real
        return size * (closed - denominator) + D[output, source] * denominator, denominator

    def trend(self, theta: Array, name: str) -> Array:
        """The "offset" or "drift" of each output; zero where the structure has none."""
        if name not in self.trends:
            return np.zeros(self.outputs)
        return theta[len(self.coefficients) + self.trends.index(name) * self.outputs :][: self.outputs]

    def _prefix(self, output: int) -> str:
        return f"y{output + 1}_" if self.outputs > 1 else ""


def tracked(find: Callable[[Array], Array], roots: Array) -> Callable[[Array], Array]:
    """`find`, with its roots kept in the order of `roots` as the parameters move."""

    def nearest(theta: Array) -> Array:
        moved = find(theta).astype(complex)
        return moved[np.abs(roots[:, None] - moved).argmin(axis=1)] if len(moved) else roots.astype(complex)

    return nearest
