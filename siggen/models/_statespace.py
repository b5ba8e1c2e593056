"""State-space models in innovations form: x⁺ = A x + B u + K e, y = C x + D u + offset + e."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from siggen.core.checks import Array
from siggen.models._linear import Linear, Realization
from siggen.models._system import System


@dataclass(frozen=True, kw_only=True)
class StateSpace(Linear):
    """`entries` lists A, B, C, D and K row by row; θ replaces those at the places `free`.

    Any change of basis gives the same model, so `order`² entries stay fixed. The others are named as in
    ``A2_1``, counting from 1. Each input first waits its number of samples in `delays`.
    """

    order: int
    entries: tuple[float, ...]
    free: tuple[int, ...]
    delays: tuple[int, ...]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, int]]:
        n, m, p = self.order, self.inputs, self.outputs
        return {"A": (n, n), "B": (n, m), "C": (p, n), "D": (p, m), "K": (n, p)}

    @cached_property
    def coefficients(self) -> tuple[str, ...]:
        every = [
            f"{name}{i + 1}_{j + 1}" for name, shape in self.shapes.items() for i, j in np.ndindex(shape)
        ]
        return tuple(every[k] for k in self.free)

    def matrices(self, theta: Any, xp: Any = np) -> Realization:
        """A, B, C, D and K, for the delayed inputs."""
        source = np.arange(len(self.entries))
        source[list(self.free)] = len(self.entries) + np.arange(len(self.free))
        entries = xp.concatenate([xp.array(self.entries), theta])[source]
        pieces = xp.split(entries, np.cumsum([rows * columns for rows, columns in self.shapes.values()])[:-1])
        A, B, C, D, K = (
            piece.reshape(shape) for piece, shape in zip(pieces, self.shapes.values(), strict=True)
        )
        return A, B, C, D, K

    def realize(self, theta: Any, xp: Any = np) -> Realization:
        A, B, C, D, K = self.matrices(theta, xp)
        total = self.order + sum(self.delays)
        picks = np.eye(total + self.inputs)  # each picks one entry of (x, waiting inputs, u)
        firsts = np.cumsum([self.order, *self.delays])
        queues = [picks[[total + j, *range(firsts[j], firsts[j + 1])]] for j in range(self.inputs)]
        states, delayed = picks[: self.order], np.array([queue[-1] for queue in queues])
        update = xp.concatenate([A @ states + B @ delayed, *(queue[:-1] for queue in queues)])
        output = C @ states + D @ delayed
        return (
            update[:, :total],
            update[:, total:],
            output[:, :total],
            output[:, total:],
            picks[:total, : self.order] @ K,
        )

    def system(self, theta: Array) -> System:
        A, B, C, D, K = self.matrices(theta)
        n, size = self.order, self.order + self.outputs
        P, E, U = (
            np.zeros((2, size, size)),
            np.zeros((2, size, self.outputs)),
            np.zeros((self.inputs, 2, size)),
        )
        P[0], P[0, n:, :n], P[1, :n, :n] = np.eye(size), -C, -A
        E[0, n:], E[1, :n] = np.eye(self.outputs), K
        U[:, 0, n:], U[:, 1, :n] = D.T, B.T
        offset, drift = (
            np.concatenate([np.zeros(n), self.trend(theta, name)]) for name in ("offset", "drift")
        )
        return System(P, E, list(zip(self.delays, U, strict=True)), offset, drift / self.rate)

    def poles(self, theta: Array) -> Array:
        return np.asarray(np.linalg.eigvals(self.matrices(theta)[0]))

    def transfer(self, theta: Array, output: int, source: int) -> tuple[Array, Array]:
        numerator, denominator = Linear.transfer(
            replace(self, delays=(0,) * self.inputs), theta, output, source
        )
        return np.pad(numerator, (self.delays[source], 0)), denominator
