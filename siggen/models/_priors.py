"""What is believed about the parameters before an experiment.

A prior over d parameters has bounds `low` and `high`, and maps points of the unit cube to parameters.
`Uniform`, `LogUniform` and `Normal` describe one parameter; `Gaussian` and `Draws` describe several jointly.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, columns, positive
from siggen.core.errors import ModelError

# A normal prior is cut off this many standard deviations from its mean, so that it has bounds.
NORMAL_REACH = 5.0


class Prior(ABC):
    low: Array
    high: Array

    @abstractmethod
    def at(self, cube: Array) -> Array:
        """The parameters at points of the unit cube, shape (points, d): even points give even weights."""

    def __len__(self) -> int:
        return len(self.low)

    @property
    def centre(self) -> Array:
        """The median of each parameter."""
        return self.at(np.full((1, len(self)), 0.5))[0]

    def points(self, count: int, seed: int | None = 0) -> Array:
        """`count` parameter vectors that cover the prior evenly: a scrambled Sobol sequence."""
        from scipy.stats import qmc

        return self.at(qmc.Sobol(len(self), seed=seed).random_base2((count - 1).bit_length())[:count])

    def _bound(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = np.array(low, dtype=float, ndmin=1), np.array(high, dtype=float, ndmin=1)
        if not (np.isfinite([self.low, self.high]).all() and (self.low < self.high).all()):
            raise ModelError(f"The range ({low!s}, {high!s}) needs finite ends with low below high.")


class Uniform(Prior):
    """Any value from `low` to `high` is as likely. A pair (low, high) in a model means this."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self._bound(low, high)

    def at(self, cube: Array) -> Array:
        return self.low + (self.high - self.low) * cube


class LogUniform(Prior):
    """Any factor from `low` to `high` is as likely: for a range that spans decades.

    >>> LogUniform(1, 100).centre
    array([10.])
    """

    def __init__(self, low: float, high: float) -> None:
        self._bound(positive(low, "The low end of a log-uniform range"), high)

    def at(self, cube: Array) -> Array:
        return self.low * (self.high / self.low) ** cube


class Gaussian(Prior):
    """A joint normal distribution, such as a fit's estimate and covariance, kept within bounds."""

    def __init__(
        self, mean: ArrayLike, covariance: ArrayLike, low: ArrayLike = -np.inf, high: ArrayLike = np.inf
    ) -> None:
        self.mean = np.array(mean, dtype=float, ndmin=1)
        self.covariance = np.array(covariance, dtype=float, ndmin=2)
        if self.covariance.shape != (len(self.mean),) * 2 or not np.isfinite(self.covariance).all():
            raise ModelError(
                f"{len(self.mean)} means need a finite {len(self.mean)} x {len(self.mean)} covariance; "
                "fix any parameter that the data could not identify."
            )
        self.std = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        self.low = np.maximum(low, self.mean - NORMAL_REACH * self.std)
        self.high = np.minimum(high, self.mean + NORMAL_REACH * self.std)
        if (self.low > self.high).any():
            raise ModelError(
                f"The mean {mean!s} lies far outside the bounds {low!s} to {high!s}; widen them."
            )

    def at(self, cube: Array) -> Array:
        from scipy.special import ndtr, ndtri

        # Each coordinate is drawn from its own truncated normal; the correlation then mixes them.
        scale = np.where(self.std > 0, self.std, 1.0)
        first, last = ndtr((self.low - self.mean) / scale), ndtr((self.high - self.mean) / scale)
        spread, axes = np.linalg.eigh(self.covariance / np.outer(scale, scale))
        root = axes * np.sqrt(np.maximum(spread, 0)) @ axes.T
        normal = ndtri(np.clip(cube, 1e-12, 1 - 1e-12)) @ root
        return self.mean + scale * ndtri(first + (last - first) * ndtr(normal))


class Normal(Gaussian):
    """A normal distribution of one parameter, cut off at `low` and `high` if they are given."""

    def __init__(self, mean: float, std: float, low: float = -np.inf, high: float = np.inf) -> None:
        super().__init__(mean, positive(std, "The standard deviation of a normal prior") ** 2, low, high)


class Draws(Prior):
    """Equally likely values: shape (draws,) for one parameter, or (draws, d) for several jointly."""

    def __init__(self, values: ArrayLike) -> None:
        draws = columns(values, "The set of draws")
        self.values = draws[np.argsort(draws[:, 0], kind="stable")]
        self.low, self.high = draws.min(axis=0), draws.max(axis=0)

    @property
    def centre(self) -> Array:
        return np.median(self.values, axis=0)

    def at(self, cube: Array) -> Array:
        return self.values[np.minimum((cube[:, 0] * len(self.values)).astype(int), len(self.values) - 1)]


class Independent(Prior):
    """One prior a parameter, with no link between them."""

    def __init__(self, parts: Sequence[Prior]) -> None:
        self.parts = tuple(parts)
        self.low = np.array([part.low[0] for part in parts])
        self.high = np.array([part.high[0] for part in parts])

    def at(self, cube: Array) -> Array:
        return np.hstack([cube[:, :0], *(part.at(cube[:, [i]]) for i, part in enumerate(self.parts))])
