"""State-space models in innovations form: x⁺ = A x + B u + K e, y = C x + D u + offset + e."""

from dataclasses import dataclass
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
    ``A2_1``, counting from 1.
    """

    order: int
    entries: tuple[float, ...]
    free: tuple[int, ...]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, int]]:
        n, m, p = self.order, self.inputs, self.outputs
        return {"A": (n, n), "B": (n, m), "C": (p, n), "D": (p, m), "K": (n, p)}

    @cached_property
    def places(self) -> list[tuple[str, int, int]]:
        """The matrix, row and column of each parameter."""
        every = [(name, i, j) for name, shape in self.shapes.items() for i, j in np.ndindex(shape)]
        return [every[k] for k in self.free]

    @cached_property
    def coefficients(self) -> tuple[str, ...]:
        return tuple(f"{name}{i + 1}_{j + 1}" for name, i, j in self.places)

    def realize(self, theta: Any, xp: Any = np) -> Realization:
        source = np.arange(len(self.entries))
        source[list(self.free)] = len(self.entries) + np.arange(len(self.free))
        entries = xp.concatenate([xp.array(self.entries), theta])[source]
        pieces = xp.split(entries, np.cumsum([rows * columns for rows, columns in self.shapes.values()])[:-1])
        A, B, C, D, K = (piece.reshape(shape) for piece, shape in zip(pieces, self.shapes.values(), strict=True))
        return A, B, C, D, K

    def system(self, theta: Array) -> System:
        A, B, C, D, K = self.realize(theta)
        n, size = self.order, self.order + self.outputs
        P, E, U = np.zeros((2, size, size)), np.zeros((2, size, self.outputs)), np.zeros((self.inputs, 2, size))
        P[0], P[0, n:, :n], P[1, :n, :n] = np.eye(size), -C, -A
        E[0, n:], E[1, :n] = np.eye(self.outputs), K
        U[:, 0, n:], U[:, 1, :n] = D.T, B.T
        offset, drift = (np.concatenate([np.zeros(n), self.trend(theta, name)]) for name in ("offset", "drift"))
        return System(P, E, [(0, part) for part in U], offset, drift / self.rate)

    def poles(self, theta: Array) -> Array:
        return np.linalg.eigvals(self.realize(theta)[0])
