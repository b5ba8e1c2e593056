"""Criteria other than least squares. Each is minimised as a series of smooth, reweighted problems.

A stage is scaled so that a small residual z costs z², as in least squares, wherever that has a meaning.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from siggen.core.checks import Array, choice
from siggen.core.errors import InputError

SMOOTHEST = 1e-9  # a corner ends up rounded over this share of the residuals' size


class Stage(NamedTuple):
    """A smooth criterion: its `cost`, half its `slope` by each residual, and a positive working `weight`."""

    cost: Callable[[Array], float]
    slope: Callable[[Array], Array]
    weight: Callable[[Array], Array]


class Loss:
    """A criterion. `stages` may look at the current residuals, which `latest()` returns, between stages."""

    def stages(self, latest: Callable[[], Array]) -> Iterator[Stage]:
        raise NotImplementedError

    def influence(self, stage: Stage, z: Array) -> Array:
        """The residuals that would give least squares the covariance that `stage` has."""
        step = 0.7 * spread(z) * len(z) ** -0.2
        bend = np.mean(stage.slope(z + step) - stage.slope(z - step)) / (2 * step)
        return stage.slope(z) / bend


def spread(z: Array) -> float:
    """A standard deviation that outliers do not move: 1.48 times the median magnitude."""
    size = np.abs(z)
    return float(max(1.4826 * np.median(size), 1e-13 * size.max(), 1e-150))


@dataclass(frozen=True)
class Huber(Loss):
    """z² up to `corner` standard deviations and a straight line beyond: 95% efficient on normal noise."""

    corner: float = 1.345

    def stages(self, latest: Callable[[], Array]) -> Iterator[Stage]:
        return (self._stage(self.corner * spread(latest())) for _ in range(5))

    @staticmethod
    def _stage(k: float) -> Stage:
        def cost(z: Array) -> float:
            inner = z.clip(-k, k)
            return float(inner @ (2 * z - inner))

        return Stage(cost, lambda z: z.clip(-k, k), lambda z: k / np.maximum(np.abs(z), k))


@dataclass(frozen=True)
class Cauchy(Loss):
    """k² log(1 + z²/k²), with k at `corner` standard deviations: gross errors have next to no pull."""

    corner: float = 2.385

    def stages(self, latest: Callable[[], Array]) -> Iterator[Stage]:
        return (self._stage(self.corner * spread(latest())) for _ in range(5))

    @staticmethod
    def _stage(k: float) -> Stage:
        return Stage(
            lambda z: float(k**2 * np.log1p((z / k) ** 2).sum()),
            lambda z: z / (1 + (z / k) ** 2),
            lambda z: 1 / (1 + (z / k) ** 2),
        )


def _roundings(z: Array, ratio: float) -> Array:
    return max(float(np.std(z)), spread(z)) * ratio ** np.arange(np.log(SMOOTHEST) / np.log(ratio))


@dataclass(frozen=True)
class Insensitive(Loss):
    """max(|z| − ε, 0), as in support vector regression. `epsilon` is in output units; 0 gives ℓ1."""

    epsilon: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon < np.inf:
            raise InputError(f"epsilon is {self.epsilon!r}; give a finite number of at least 0.")

    def stages(self, latest: Callable[[], Array]) -> Iterator[Stage]:
        return map(self._stage, _roundings(latest(), 0.3))

    def _stage(self, width: float) -> Stage:
        corners = np.array([[-self.epsilon], [self.epsilon]])
        return Stage(
            lambda z: float(np.hypot(z - corners, width).sum() / 2 - self.epsilon * len(z)),
            lambda z: ((z - corners) / np.hypot(z - corners, width)).sum(axis=0) / 4,
            lambda z: (width**2 / np.hypot(z - corners, width) ** 3).sum(axis=0) / 4,
        )


@dataclass(frozen=True)
class Minimax(Loss):
    """The largest |z|, for noise that is unknown but bounded."""

    def stages(self, latest: Callable[[], Array]) -> Iterator[Stage]:
        return map(self._stage, _roundings(latest(), 0.4))

    @staticmethod
    def _stage(width: float) -> Stage:
        def shares(z: Array) -> Array:  # of the soft maximum, for z and for −z
            heights = np.exp(np.maximum((np.array([z, -z]) - np.abs(z).max()) / width, -200))
            return heights / heights.sum()

        return Stage(
            lambda z: float(len(z) * (np.abs(z).max() - width * np.log(shares(z).max()))),
            lambda z: len(z) / 2 * np.subtract(*shares(z)),
            lambda z: len(z) / (2 * width) * shares(z).sum(axis=0),
        )

    def influence(self, stage: Stage, z: Array) -> Array:
        # The estimate is not asymptotically normal. On bounded noise it beats least squares.
        return z


@dataclass(frozen=True)
class Likelihood(Loss):
    """Maximum likelihood for noise with the log density `logpdf`, such as ``scipy.stats.t(3).logpdf``.

    The density has one peak and is positive everywhere. Its scale is taken as given.
    """

    logpdf: Callable[[Array], Array]

    def stages(self, latest: Callable[[], Array]) -> Iterator[Stage]:
        from scipy.optimize import minimize_scalar

        first = latest()
        if not np.isfinite(self.logpdf(first)).all():
            raise InputError(
                f"The noise density is zero at some residuals, which reach {np.abs(first).max():.3g}; "
                "give a wider density, or loss='minimax' for bounded noise."
            )
        size = spread(first)
        mode = minimize_scalar(lambda z: -self.logpdf(np.array([z]))[0], (-size, size)).x
        peak = self.logpdf(np.array([mode]))[0]

        def slope(z: Array) -> Array:
            return (self.logpdf(z - 1e-5 * size) - self.logpdf(z + 1e-5 * size)) / (4e-5 * size)

        def weight(z: Array) -> Array:
            away = np.copysign(np.maximum(np.abs(z - mode), 1e-4 * size), z - mode)
            return np.maximum(slope(mode + away) / away, 1e-9 / size**2)

        yield Stage(lambda z: float(np.sum(peak - self.logpdf(z))), slope, weight)


LossName: TypeAlias = str | Loss
_NAMED = {"squares": None, "huber": Huber(), "cauchy": Cauchy(), "l1": Insensitive(), "minimax": Minimax()}


def resolve(loss: LossName) -> Loss | None:
    """The loss that a name stands for; None for least squares."""
    return loss if isinstance(loss, Loss) else _NAMED[choice(loss, "loss", _NAMED)]
