"""The estimation core that all families share. It needs NumPy and SciPy only.

    θ̂ = arg min (1/N) Σ w(t) ℓ(y(t) − g(t, θ)) + δ ‖L (θ − θ₀)‖²

Residuals are measured minus modelled, of shape (samples,) or (samples, outputs), and NaN where a sample is
missing. A Jacobian is the derivative of the modelled output g, with one more axis for θ.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array
from siggen.core.errors import FitError
from siggen.identify._criterion import LEAST_SQUARES, Criterion, Estimate, Problem
from siggen.identify._descent import RANK, Descent, Quadratic
from siggen.identify._rows import Rows, product


class _Latest:
    """A model that is worked out once at each θ, its residuals before its Jacobian."""

    def __init__(self, residuals: Callable[[Array], Array], jacobian: Callable[[Array], Rows]) -> None:
        self._residuals, self._jacobian = residuals, jacobian
        self._at: Array | None = None
        self._rows: Rows | None = None

    def residuals(self, theta: Array) -> Array:
        if theta is not self._at:
            self._at, self._rows = theta, None
            self._errors = self._residuals(theta)
        return self._errors

    def jacobian(self, theta: Array) -> Rows:
        self.residuals(theta)
        if self._rows is None:
            self._rows = self._jacobian(theta)
        return self._rows


def solve(
    residuals: Callable[[Array], Array],
    jacobian: Callable[[Array], Rows],
    start: ArrayLike,
    criterion: Criterion = LEAST_SQUARES,
    *,
    bounds: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    coloured: bool = False,
    scale: Array | None = None,
    tolerance: float = 1e-9,
    stall: float = 0.0,
    goal: float = math.inf,
    iterations: int = 200,
    rank: float = RANK,
    exact: bool = False,
) -> Estimate:
    """Minimise `criterion` from `start`.

    `jacobian(θ)` is asked for only where `residuals(θ)` was; a θ whose residuals are not finite is avoided.
    Several outputs are each weighted by their own residual variance. With `coloured`, the samples are in
    time order and the covariance allows for the residuals' autocorrelation. `scale` is the typical size of
    a step in each parameter, by default from the Jacobian. The search ends when the share `tolerance` of
    the cost is left to gain, or five steps have gained less than the share `stall`. Least squares gives up
    where its mean square has no prospect of falling to `goal`. Singular values below the share `rank` count
    as blind. `exact` uses QR only.

    >>> t = np.arange(4.0)
    >>> y = np.exp(-t / 2)
    >>> found = solve(lambda p: y - np.exp(-p * t), lambda p: (-t * np.exp(-p * t))[:, None], [1])
    >>> found.theta.round(6)
    array([0.5])
    """
    low, high = (np.asarray(side, dtype=float) for side in bounds)
    theta = np.array(start, dtype=float, ndmin=1).clip(low, high)
    with np.errstate(all="ignore"):
        model = _Latest(residuals, jacobian)
        latest = model.residuals(theta)
        problem = Problem(criterion, latest, len(theta), exact)
        if not math.isfinite(problem.cost(theta, latest)):
            raise FitError("The model's output is not finite at the starting point; start elsewhere.")

        def evaluate(theta: Array) -> tuple[float, Array]:
            r = model.residuals(theta)
            return problem.cost(theta, r), r

        search = Descent(
            evaluate, lambda at, r: problem.reduce(at, r, model.jacobian(at)), theta, low, high, scale
        )

        def descend() -> None:
            nonlocal latest
            latest = search.run(
                tolerance, iterations, stall, math.inf if problem.loss else goal * problem.count
            )

        for _ in range(3 if latest[0].size > 1 else 1):
            problem.balance(latest)
            descend()
        if criterion.regularize == "auto":
            problem.delta = problem.choose_delta(search.theta, latest, model.jacobian(search.theta))
            descend()
        for stage in problem.loss.stages(lambda: problem.scaled(latest)) if problem.loss else ():
            problem.stage = stage
            descend()
        found = problem.assess(search.theta, latest, model.jacobian(search.theta), coloured, rank)
    at_bound = (search.theta <= low) | (search.theta >= high)
    return replace(found, converged=search.converged, iterations=search.iterations, at_bound=at_bound)


def regress(
    regressors: Rows,
    target: Array,
    criterion: Criterion = LEAST_SQUARES,
    *,
    coloured: bool = False,
    rank: float = RANK,
    exact: bool = False,
) -> Estimate:
    """Minimise `criterion` for a model that is linear in θ: `target` = `regressors` θ + noise.

    >>> regress(np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([1.0, 3, 5])).theta.round(9)
    array([1., 2.])
    """
    theta = np.zeros(regressors.shape[-1])
    problem = Problem(criterion, target, len(theta), exact)
    if criterion.regularize == "auto":
        problem.delta = problem.choose_delta(theta, target, regressors)
    R, q = problem.reduce(theta, target, regressors)
    local = Quadratic(R, q, rank=rank)
    theta = local.step()
    if exact and local.strength[-1:] < 1e-6:  # rounding would hide this step's gain from `solve`
        left = target - product(regressors, theta)
        theta = theta + Quadratic(*problem.reduce(theta, left, regressors), rank=rank).step()
    if problem.loss or target[0].size > 1 or exact or local.strength[-1:] < 1e-3:
        return solve(  # reweighted, or refined to the digits that the first solution lost
            lambda theta: target - product(regressors, theta),
            lambda _: regressors,
            theta,
            replace(criterion, regularize=problem.delta),
            coloured=coloured,
            tolerance=0.0 if exact else 1e-12,
            iterations=100,
            rank=rank,
            exact=exact,
        )
    known = R[: len(theta)], local
    return problem.assess(theta, target - product(regressors, theta), regressors, coloured, rank, known)
