"""Families of curves g(x, θ), for one regressor or several. x has shape (points, regressors)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement

import numpy as np

from siggen.core.checks import Array

FARTHEST = 1e8  # the middle of a regressor over its half span, to the power of the degree


class Family(ABC):
    """`names` lists θ. A `linear` family is g = slopes(x) θ."""

    linear = False

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def slopes(self, x: Array, theta: Array) -> Array:
        """∂g/∂θ: (points, d)."""

    def values(self, x: Array, theta: Array) -> Array:
        return self.slopes(x, theta) @ theta

    def starts(self, x: Array, y: Array) -> list[Array]:
        """Where to start the search, for a built-in family that is not linear."""
        return []


@dataclass(frozen=True)
class Sized(Family):
    """A built-in family of a given `size`, on the box from `low` to `high` that the data fill."""

    size: int
    low: tuple[float, ...]
    high: tuple[float, ...]

    def unit(self, x: Array) -> Array:
        """x, with the box mapped onto −1 to 1."""
        width = np.subtract(self.high, self.low)
        return (2 * x - np.add(self.high, self.low)) / np.where(width > 0, width, 1.0)

    @property
    def degree(self) -> int:
        """The highest power of x in the family."""
        return 0

    @cached_property
    def origin(self) -> Array:
        """Zero, or the least x where x lies so far out that float64 cannot tell its powers apart."""
        span = np.subtract(self.high, self.low)
        far = np.abs(np.add(self.high, self.low)) > span * FARTHEST ** (1 / max(self.degree, 1))
        return np.where(far & (span > 0) & (self.degree > 0), self.low, 0.0)


@cache
def _terms(regressors: int, degree: int) -> list[tuple[int, ...]]:
    return [term for k in range(degree + 1) for term in combinations_with_replacement(range(regressors), k)]


def _monomials(x: Array, degree: int) -> Array:
    columns: dict[tuple[int, ...], Array] = {(): np.ones(len(x))}
    for term in _terms(x.shape[1], degree)[1:]:
        columns[term] = columns[term[:-1]] * x[:, term[-1]]
    return np.array(list(columns.values())).T


@cache
def _monomial_names(regressors: int, degree: int) -> list[str]:
    def factor(term: tuple[int, ...], i: int) -> str:
        return ("x" if regressors == 1 else f"x{i + 1}") + (f"^{term.count(i)}" if term.count(i) > 1 else "")

    return [
        "*".join(factor(term, i) for i in sorted(set(term))) or "1" for term in _terms(regressors, degree)
    ]


class Powers(Sized):
    """A polynomial of total degree `size`. Coefficients are named by term: ``1``, ``x``, ``x1*x2^2``."""

    linear = True

    @property
    def degree(self) -> int:
        return self.size

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(_monomial_names(len(self.low), self.size))

    def slopes(self, x: Array, theta: Array) -> Array:
        return _monomials(x - self.origin, self.size)


@dataclass(frozen=True)
class Rational(Sized):
    """A polynomial of degree `size`, over one of degree `below` whose constant is 1."""

    below: int

    @property
    def degree(self) -> int:
        return max(self.size, self.below)

    @cached_property
    def names(self) -> tuple[str, ...]:
        above, below = (_monomial_names(len(self.low), degree) for degree in (self.size, self.below))
        return (*above, *(f"/{name}" for name in below[1:]))

    def values(self, x: Array, theta: Array) -> Array:
        above, below = self._powers(x)
        return above @ theta[: above.shape[1]] / (1 + below @ theta[above.shape[1] :])

    def slopes(self, x: Array, theta: Array) -> Array:
        above, below = self._powers(x)
        total = 1 + below @ theta[above.shape[1] :]
        return np.hstack([above, -below * self.values(x, theta)[:, None]]) / total[:, None]

    def starts(self, x: Array, y: Array) -> list[Array]:
        above, below = self._powers(x)
        guesses, total = [np.pad(_solve(above, y), (0, below.shape[1]))], np.ones(len(y))
        for _ in range(5):  # multiplied through by the denominator, and reweighted by the last one
            guesses.append(_solve(np.hstack([above, -below * y[:, None]]) / total[:, None], y / total))
            total = np.abs(1 + below @ guesses[-1][above.shape[1] :]) + 1e-9
        return [guesses[0], guesses[1], guesses[-1]]

    def _powers(self, x: Array) -> tuple[Array, Array]:
        powers, count = _monomials(x - self.origin, self.degree), x.shape[1]
        above, below = (math.comb(degree + count, count) for degree in (self.size, self.below))
        return powers[:, :above], powers[:, 1:below]


@dataclass(frozen=True)
class Fourier(Sized):
    """A constant, and cos and sin of 2π k·x / `period` for whole vectors k with Σ|k| up to `size`."""

    period: tuple[float, ...]

    linear = True

    @cached_property
    def waves(self) -> list[tuple[int, ...]]:
        waves: list[tuple[int, ...]] = [()]
        for _ in self.low:
            waves = [
                (*k, n)
                for k in waves
                for room in [self.size - sum(map(abs, k))]
                for n in range(-room, room + 1)
            ]
        return sorted((k for k in waves if k > (0,) * len(k)), key=lambda k: sum(map(abs, k)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return ("1", *(kind + ",".join(map(str, k)) for k in self.waves for kind in ("cos", "sin")))

    def slopes(self, x: Array, theta: Array) -> Array:
        angles = 2 * np.pi * (x / self.period) @ np.reshape(self.waves, (-1, x.shape[1])).T
        pairs = np.stack([np.cos(angles), np.sin(angles)], axis=2)
        return np.hstack([np.ones((len(x), 1)), pairs.reshape(len(x), -1)])


@dataclass(frozen=True)
class Pulses(Sized):
    """A constant in each of `size` equal cells along every regressor; NaN in cells with no data."""

    cells: tuple[int, ...]

    linear = True

    @cached_property
    def names(self) -> tuple[str, ...]:
        places = np.transpose(np.unravel_index(self.cells, (self.size,) * len(self.low))) + 1
        return tuple("cell" + ",".join(map(str, place)) for place in places)

    def locate(self, x: Array) -> Array:
        along = np.floor((self.unit(x) + 1) / 2 * self.size).clip(0, self.size - 1).astype(int)
        return np.ravel_multi_index(tuple(along.T), (self.size,) * len(self.low))

    def slopes(self, x: Array, theta: Array) -> Array:
        inside = np.equal.outer(self.locate(x), self.cells)
        return np.where(inside.any(axis=1, keepdims=True), inside, np.nan)


class Bumps(Sized):
    """A constant, and `size` bells height·exp(−½ Σ((x − centre)/width)²) whose every parameter is tuned."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        axes = [f"_x{i + 1}" for i in range(len(self.low))] if len(self.low) > 1 else [""]
        own = [("height", ""), *((name, axis) for name in ("centre", "width") for axis in axes)]
        return ("1", *(f"{name}{k + 1}{axis}" for k in range(self.size) for name, axis in own))

    def values(self, x: Array, theta: Array) -> Array:
        return theta[0] + self._bells(x, theta)[0] @ theta[1 :: 1 + 2 * x.shape[1]]

    def slopes(self, x: Array, theta: Array) -> Array:
        bells, away, widths = self._bells(x, theta)
        by_centre = (bells * theta[1 :: 1 + 2 * x.shape[1]])[..., None] * away / widths
        own = np.concatenate([bells[..., None], by_centre, by_centre * away], axis=2)
        return np.hstack([np.ones((len(x), 1)), own.reshape(len(x), -1)])

    def starts(self, x: Array, y: Array) -> list[Array]:
        """Bells added one by one, each where it explains most, from wide and from narrow widths."""
        x, y = x[:: len(x) // 2000 + 1], y[:: len(x) // 2000 + 1]
        box = np.where(np.greater(self.high, self.low), np.subtract(self.high, self.low), 1.0)
        centres = x[np.random.default_rng(0).permutation(len(x))[:200]]
        guesses = []
        for shares in ((0.5, 0.25, 0.12, 0.06, 0.03), (0.12, 0.06, 0.03), (0.06, 0.03, 0.015)):
            offers = np.array([[0.0, *centre, *(share * box)] for share in shares for centre in centres])
            bells = self._bells(x, np.append(0.0, offers))[0]
            left, chosen = bells - bells.mean(axis=0), list[int]()
            for _ in range(self.size):
                sizes = np.linalg.norm(left, axis=0)
                sizes[sizes < 0.1] = np.inf  # next to nothing of these is new
                chosen.append(int(np.argmax(np.abs(y @ left) / sizes)))
                new = left[:, chosen[-1]] / sizes[chosen[-1]]
                left = left - np.outer(new, new @ left)
            amounts = _solve(np.column_stack([np.ones(len(x)), bells[:, chosen]]), y)
            guesses.append(np.append(amounts[0], np.column_stack([amounts[1:], offers[chosen, 1:]])))
        return guesses

    def _bells(self, x: Array, theta: Array) -> tuple[Array, Array, Array]:
        _, centres, widths = np.split(theta[1:].reshape(-1, 1 + 2 * x.shape[1]), [1, 1 + x.shape[1]], axis=1)
        away = (x[:, None] - centres) / widths
        return np.exp(-0.5 * (away**2).sum(axis=2)), away, widths


def _solve(columns: Array, y: Array) -> Array:
    size = np.linalg.norm(columns, axis=0) + 1e-300
    return np.linalg.lstsq(columns / size, y)[0] / size
