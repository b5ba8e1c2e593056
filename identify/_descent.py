"""Levenberg-Marquardt steps in a trust region, with bounds and a quadratic penalty."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from siggen.core.checks import Array

RANK = 1e-13  # singular values below this share of the largest are rounding error
ROUNDING = 1e-12  # a fall of the cost by a smaller share cannot be seen in the cost itself


def column_sizes(matrix: Array) -> Array:
    """The length of each column, or 1 where it is zero."""
    size = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return np.where(size > 0, size, 1.0)


class Quadratic:
    """The steps δ that minimise ‖q − R δ‖² + μ ‖scale·δ‖²."""

    def __init__(self, R: Array, q: Array, scale: Array | None = None, rank: float = RANK) -> None:
        self.scale = column_sizes(R) if scale is None else scale
        left, strength, axes = np.linalg.svd(R / self.scale, full_matrices=False)
        kept = strength > rank * strength[0]
        self.strength, self.axes, self.blind = strength[kept], axes[kept], axes[~kept]
        self.target = (q @ left)[kept]

    def step(self, radius: float = math.inf) -> Array:
        """The best step of about the scaled length `radius` at most."""
        damping, power = 0.0, self.strength**2
        for _ in range(50):
            move = self.strength * self.target / (power + damping)
            length = math.sqrt(move @ move)
            if length <= 1.1 * radius:
                break
            damping += (length / radius - 1) * length**2 / (move @ (move / (power + damping)))
        return move @ self.axes / self.scale

    def root(self) -> Array:
        """S such that S Sᵀ = (RᵀR)⁻¹, on the directions that R sees."""
        return (self.axes / self.strength[:, None] / self.scale).T


@dataclass
class Descent:
    """A search in progress.

    `evaluate(θ)` gives the cost and the residuals; `reduce(θ, residuals)` gives R and q such that a step δ
    changes the cost by about ‖q − R δ‖² − ‖q‖².
    """

    evaluate: Callable[[Array], tuple[float, Array]]
    reduce: Callable[[Array, Array], tuple[Array, Array]]
    theta: Array
    low: Array
    high: Array
    scale: Array | None = None
    iterations: int = 0
    converged: bool = False

    def run(self, tolerance: float, iterations: int, stall: float = 0.0, goal: float = math.inf) -> Array:
        """Step until less than the share `tolerance` of the cost is left to gain. Returns the residuals.

        It also ends when five steps together have gained less than the share `stall`, and gives up when
        the cost has no prospect of falling to `goal`.
        """
        cost, residuals = self.evaluate(self.theta)
        radius, earlier, seen = math.nan, math.inf, np.zeros(len(self.theta))
        self.converged, costs = False, []
        for _ in range(iterations):
            costs.append(cost)
            if stall and len(costs) > 5 and costs[-6] - cost < stall * cost:
                break
            R, q = self.reduce(self.theta, residuals)
            if not np.isfinite(R.sum() + q.sum()):
                return residuals
            seen = np.maximum(0.9 * seen, column_sizes(R)) if self.scale is None else 1 / self.scale
            downhill = q @ R
            free = np.where(downhill > 0, self.theta < self.high, self.theta > self.low)
            best = Quadratic(R * free, q)
            left = best.target @ best.target
            polishing = left < ROUNDING * cost
            if left <= tolerance * cost or (polishing and left >= earlier):
                break
            if len(costs) > 2 and cost - 2 * min(left, 5 * (costs[-3] - cost)) > goal:
                return residuals
            earlier, newton, local = left, best.step(), None
            size = float(np.linalg.norm(seen * self.theta))
            radius = (size or math.inf) if math.isnan(radius) else radius
            self.iterations += 1
            while True:
                if not polishing and (len(best.blind) or np.linalg.norm(seen * newton) > 1.1 * radius):
                    local = local or Quadratic(R * free, q, seen)
                trial = (self.theta + (local.step(radius) if local else newton)).clip(self.low, self.high)
                change = R @ (trial - self.theta)
                promised = change @ (2 * q - change)
                length = float(np.linalg.norm(seen * (trial - self.theta)))
                new_cost, new_residuals = self.evaluate(trial)
                ratio = (cost - new_cost) / promised if promised > 0 and math.isfinite(new_cost) else -1.0
                if ratio < 0.25:
                    radius = min(radius, length) * (0.5 if ratio > 0 else 0.25)
                elif ratio > 0.75:
                    radius = max(radius, 2.5 * length)
                if ratio > 1e-4 or (polishing and new_cost <= cost * (1 + 1e3 * ROUNDING)):
                    self.theta, cost, residuals = trial, new_cost, new_residuals
                    break
                if polishing or length <= 1e-15 * size or 0 <= promised < 1e-16 * cost:
                    self.converged = True  # no step is left that float64 can tell from none
                    return residuals
        else:
            return residuals
        self.converged = True
        return residuals
