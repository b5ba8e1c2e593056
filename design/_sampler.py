"""Draws from a density on the unit cube, with a measure of how many independent draws they are worth.

Where the density is broad, uniform points are weighted and resampled. Where it is not, tempered sequential
Monte Carlo leads populations from the uniform to it. Neither follows gradients, so walls of zero density
between modes do not stop them.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from siggen.core import progress
from siggen.core.checks import Array
from siggen.core.errors import DesignError

LogDensity: TypeAlias = Callable[[Array], Array]

BATCH = 512
ISLANDS = 16  # populations that never exchange particles, so that their disagreement measures the error
_LEAST_EFFICIENCY = 0.05  # of importance sampling, below which tempering is the cheaper
_MOST_STAGES, _MOST_MOVES, _BINS = 200, 400, 16


class Sample(NamedTuple):
    """Equally weighted `points` of the cube, worth `ess` independent ones."""

    points: Array
    ess: float
    method: str
    evaluations: int


def sample(
    log_density: LogDensity, size: int, draws: int, rng: np.random.Generator, method: str = "auto"
) -> Sample:
    """`draws` points by ``"importance"`` sampling, by ``"smc"``, or by the first where it is efficient."""
    points = rng.random((2 * BATCH, size))
    logs = log_density(points)
    while method != "smc":
        worth = effective(logs)
        if worth >= max(2 * draws, 100):
            chosen = resample(logs, draws, rng)
            ess = min(worth, draws**2 / np.sum(np.bincount(chosen) ** 2))
            return Sample(points[rng.permutation(chosen)], float(ess), "importance", len(points))
        if worth < _LEAST_EFFICIENCY * len(points):
            if method == "auto":
                break
            raise DesignError(
                f"Importance sampling keeps only {worth:.0f} of {len(points)} points; use method='smc'."
            )
        progress.report("Sampling", worth / max(2 * draws, 100))
        batches = int(np.clip((2 * draws / worth - 1) * len(points), 0, 8 * len(points))) // BATCH + 1
        more = rng.random((batches * BATCH, size))
        points, logs = np.concatenate([points, more]), np.concatenate([logs, log_density(more)])
    return _temper(log_density, size, draws, rng)


def effective(logs: Array) -> float:
    """Kish's effective number of points with these log weights."""
    if not np.isfinite(logs).any():
        return 0.0
    weights = np.exp(logs - logs.max())
    return float(weights.sum() ** 2 / (weights @ weights))


def resample(logs: Array, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices in proportion to the weights, by systematic resampling."""
    total = np.cumsum(np.exp(logs - logs.max()))
    return np.searchsorted(total, (rng.random() + np.arange(count)) / count * total[-1])


def worth_between(groups: Array) -> float:
    """The effective size of points (groups, members, size), from how far independent groups' means differ.

    Each coordinate and its square is judged. The worst of many estimates is low by chance alone, so the
    worst counts only by what it exceeds chance.
    """
    from scipy.special import chdtri

    centred = groups - groups.mean(axis=(0, 1))
    features = np.concatenate([centred, centred**2], axis=2)
    with np.errstate(invalid="ignore"):
        ratios = np.nan_to_num(features.mean(axis=1).var(axis=0, ddof=1) / features.var(axis=(0, 1)), nan=1)
    chance = chdtri(len(groups) - 1, 0.05 / len(ratios)) / (len(groups) - 1)
    return float(len(groups) / max(ratios.mean(), ratios.max() / chance, 1 / groups.shape[1]))


def _temper(log_density: LogDensity, size: int, draws: int, rng: np.random.Generator) -> Sample:
    members = max(-(-draws // ISLANDS), 64)
    cloud = _Cloud(log_density, rng.random((ISLANDS * members, size)), rng)
    islands = np.arange(len(cloud.logs)).reshape(ISLANDS, members)
    cloud.fill()
    power = 0.0
    for _ in range(_MOST_STAGES):
        rise = 1 - power
        while effective(rise * cloud.logs) < len(cloud.logs) / 2:
            rise *= 0.8
        power = min(1.0, power + rise)
        cloud.keep(np.concatenate([own[resample(rise * cloud.logs[own], members, rng)] for own in islands]))
        cloud.mix(power, 0.1 if power == 1 else 0.4)
        progress.report("Sampling", power)
        if power == 1:
            worth = worth_between(cloud.points[islands])
            if worth < len(cloud.points) / 10:
                raise DesignError(
                    f"Independent populations disagree: {len(cloud.points)} particles are worth {worth:.0f}. "
                    "Ask for more draws, or use fewer coordinates."
                )
            chosen = rng.permutation(len(cloud.points))[:draws]
            ess = 1 / (1 / draws + 1 / worth - 1 / len(cloud.points))
            return Sample(cloud.points[chosen], ess, "smc", cloud.evaluations)
    raise DesignError(
        f"The measure is too concentrated to reach in {_MOST_STAGES} stages; use fewer coordinates or "
        "narrower ranges. For a long input, use design.invariant."
    )


class _Cloud:
    """Particles, and Metropolis moves that leave a power of the density unchanged."""

    def __init__(self, log_density: LogDensity, points: Array, rng: np.random.Generator) -> None:
        self.log_density, self.rng, self.points = log_density, rng, points
        self.logs, self.evaluations = log_density(points), len(points)
        self.share, self.stride = 1.0, 2.38 / np.sqrt(points.shape[1])

    def fill(self) -> None:
        """Draw again the particles of zero density, such as those outside the domain."""
        for _ in range(_MOST_STAGES):
            empty = np.flatnonzero(np.isneginf(self.logs))
            if not len(empty):
                return
            fresh = self.rng.random(self.points.shape)
            logs = self.log_density(fresh)
            found = np.flatnonzero(np.isfinite(logs))[: len(empty)]
            empty = self.rng.permutation(empty)[: len(found)]
            self.points[empty], self.logs[empty] = fresh[found], logs[found]
            self.evaluations += len(fresh)
        raise DesignError(
            f"The measure is zero on more than {1 - 1 / _MOST_STAGES:.1%} of the box; "
            "draw the ranges and limits closer around the domain."
        )

    def keep(self, chosen: np.ndarray) -> None:
        self.points, self.logs = self.points[chosen], self.logs[chosen]

    def mix(self, power: float, memory: float) -> None:
        """Move until no coordinate has more than `memory` of correlation with where it was."""
        before = self.points - self.points.mean(axis=0)
        for move in range(_MOST_MOVES):
            accepted = self._try(power, *(self._stroll() if move % 2 else self._jump()))
            if move % 2:
                self.stride *= np.exp(accepted - 0.25)
            else:
                self.share = min(1.0, self.share * np.exp(2 * (accepted - 0.35)))
            after = self.points - self.points.mean(axis=0)
            kept = np.sum(before * after, axis=0) / np.sqrt(np.sum(before**2, 0) * np.sum(after**2, 0))
            if kept.max() < memory + 2 / np.sqrt(len(before)):
                return
        if power == 1:
            raise DesignError(
                f"The particles do not mix: after {_MOST_MOVES} moves a coordinate keeps a correlation of "
                f"{kept.max():.2f}. Use fewer coordinates or narrower ranges."
            )

    def _jump(self) -> tuple[Array, Array]:
        """Draw some coordinates afresh from the population's own histograms, whatever lies between."""
        count, size = self.points.shape
        edges = np.quantile(self.points, np.linspace(0, 1, _BINS + 1), axis=0)
        edges = 0.999 * edges + 0.001 * np.linspace(0, 1, _BINS + 1)[:, None]
        edges[0], edges[-1] = 0, 1
        log_widths, axes = np.log(np.diff(edges, axis=0)), np.arange(size)
        cell = self.rng.integers(_BINS, size=(count, size))
        fresh = edges[cell, axes] + np.exp(log_widths[cell, axes]) * self.rng.random((count, size))
        changed = self.rng.random((count, size)) < self.share
        changed[np.arange(count), self.rng.integers(size, size=count)] = True
        old_cell = (self.points[..., None] >= edges[1:-1].T).sum(axis=-1)
        correction = np.sum(changed * (log_widths[cell, axes] - log_widths[old_cell, axes]), axis=1)
        return np.where(changed, fresh, self.points), correction

    def _stroll(self) -> tuple[Array, Array]:
        """Step by the difference of two other particles; a whole difference can lead to another mode."""
        count = len(self.points)
        first, second = self.points[self.rng.permutation(count)], self.points[self.rng.permutation(count)]
        stride = np.where(self.rng.random((count, 1)) < 0.15, 1.0, self.stride / np.sqrt(2))
        return self.points + stride * (first - second), np.zeros(count)

    def _try(self, power: float, proposal: Array, correction: Array) -> float:
        inside = np.flatnonzero(((proposal > 0) & (proposal < 1)).all(axis=1))
        logs = np.full(len(proposal), -np.inf)
        logs[inside] = self.log_density(proposal[inside])
        self.evaluations += len(inside)
        accepted = -self.rng.exponential(size=len(logs)) < power * (logs - self.logs) + correction
        self.points[accepted], self.logs[accepted] = proposal[accepted], logs[accepted]
        return float(accepted.mean())
