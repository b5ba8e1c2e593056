"""Uncertainty beyond standard errors: the profile likelihood and the posterior of an ODE fit.

Both use the likelihood of white Gaussian residuals, flattened by the factor by which their colour widens
the standard errors.
"""

from dataclasses import dataclass, replace

import numpy as np

from siggen.core.checks import Array, choice, whole
from siggen.core.errors import FitError
from siggen.core.progress import report
from siggen.identify._fit import Fit
from siggen.identify._ode_shooting import Shooting
from siggen.models._priors import Prior

_FREEDOM = 5  # of the Student proposal
_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Profile:
    """`deviance` is −2 log of the likelihood ratio at `values` of the parameter `name`.

    `interval` holds the values that the data do not reject. An end on a bound means that they set none.
    """

    name: str
    values: Array
    deviance: Array
    interval: tuple[float, float]


def profile(stage: Shooting, fit: Fit, name: str, level: float) -> Profile:
    i, axes = fit.names.index(choice(name, "parameter", fit.names)), stage.problem.axes
    reach, least, centre, point = fit.reach(level), stage.score, stage.best.z, stage.point
    first_step = min(fit.std[name] / abs(axes.slope(centre)[i]) / 2, 0.05) or 1e-9
    inflation = _inflation(stage, fit)[i]
    points, ends = [(fit.theta[i], 0.0)], []
    for side, bound in zip((-1, 1), (axes.bounds[0][i], axes.bounds[1][i]), strict=True):
        walk, step, z, start = [(fit.theta[i], 0.0)], first_step, centre.copy(), point
        while z[i] != bound and walk[-1][1] < (reach + 1) ** 2 and len(walk) < 60:
            z[i] = np.clip(z[i] + side * step, axes.bounds[0][i], axes.bounds[1][i])
            moved = replace(
                stage.problem.unpack(z), known=start.known, states=start.states, scheme=start.scheme
            )
            held = Shooting(stage.problem, stage.segments, moved)
            held.balance()
            held.descend(1e-3 / held.counts.sum(), 50, held=i)
            walk.append((axes.at(z)[i], max(held.score - least, 0.0) / inflation))
            step *= 1.5 if np.sqrt(walk[-1][1]) - np.sqrt(walk[-2][1]) < 0.3 else 1.0
            z, start = np.where(np.arange(len(z)) == i, z, held.best.z), held.point
        values, deviance = np.array(walk).T
        ends.append(float(np.interp(reach, np.sqrt(np.maximum.accumulate(deviance)), values)))
        points += walk[1:]
    values, deviance = np.array(sorted(points)).T
    return Profile(name, values, deviance, (min(ends), max(ends)))


def posterior(stage: Shooting, fit: Fit, draws: int, seed: int | None) -> dict[str, Array]:
    """Adaptive importance sampling in the prior's unit cube, where the prior is flat."""
    draws, rng = whole(draws, "draws", 1, 10**6), np.random.default_rng(seed)
    if unknown := fit.unidentified:
        raise FitError(f"The data do not determine {', '.join(unknown)}; fix one, or look at its profile.")
    problem, prior, d = stage.problem, stage.problem.model.prior, len(stage.problem.model.names)
    (low, high), noise_model = problem.axes.limits, stage.point.whitener.ravel()
    least, inflation = stage.score, _inflation(stage, fit).max()

    def log_likelihood(values: Array) -> float:
        residuals = stage.at(problem.axes.of(np.r_[values, noise_model])) * stage.errors.scale
        power = (residuals**2).sum(axis=0) / stage.counts
        return float(least - stage.errors.present.sum(axis=0) @ np.log(power)) / (2 * inflation)

    cloud = rng.multivariate_normal(fit.theta, fit.covariance, 500, method="eigh", check_valid="ignore")
    cloud[:, :d] = _cube(prior, cloud[:, :d])
    weights, count = np.full(len(cloud), 1 / len(cloud)), 400
    stage.tolerance = 1e-2 / stage.counts.sum()
    for round_ in range(_ROUNDS):
        report("Drawing from the posterior", round_ / _ROUNDS)
        centre, spread = weights @ cloud, np.atleast_2d(np.cov(cloud.T, aweights=weights))
        unit = rng.normal(size=(count, len(centre))) / np.sqrt(rng.chisquare(_FREEDOM, (count, 1)) / _FREEDOM)
        cloud = centre + unit @ np.linalg.cholesky(spread + 1e-12 * np.diag(spread.diagonal() + 1e-300)).T
        values = np.hstack([prior.at(cloud[:, :d].clip(0, 1)), cloud[:, d:]])
        inside = (np.abs(cloud[:, :d] - 0.5) <= 0.5).all(axis=1)
        inside &= ((low[: len(centre)] <= values) & (values <= high[: len(centre)])).all(axis=1)
        logs = np.array(
            [log_likelihood(one) if ok else -np.inf for one, ok in zip(values, inside, strict=True)]
        )
        logs += (_FREEDOM + len(centre)) / 2 * np.log1p((unit**2).sum(axis=1) / _FREEDOM)
        weights = _normalised(logs)
        effective = 1 / float(weights @ weights)
        if round_ and effective >= max(draws / 2, 100):
            return dict(zip(fit.names, values[rng.choice(count, draws, p=weights)].T, strict=True))
        if effective > count / 10:
            count = int(max(400, 0.7 * draws * count / effective))
        while 1 / (weights @ weights) < min(
            10 * len(centre), inside.sum() / 2
        ):  # too few to set the next cloud
            weights = _normalised(logs := logs / 2)
    raise FitError("The posterior is too far from an ellipsoid to draw from; look at the profiles instead.")


def _normalised(logs: Array) -> Array:
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def _cube(prior: Prior, theta: Array) -> Array:
    """The points of the unit cube at which `prior` gives about `theta`, by bisection."""
    cube = np.full(theta.shape, 0.5)
    for i in 3 * list(range(theta.shape[1])):
        cube[:, i] = 0.5
        for halving in range(2, 45):
            cube[:, i] += np.sign(theta[:, i] - prior.at(cube)[:, i]) / 2**halving
    return cube


def _inflation(stage: Shooting, fit: Fit) -> Array:
    """The variance of each estimate over what it would be if the residuals were white."""
    white = stage.linearised(coloured=False).covariance.diagonal()
    white = (white * stage.problem.axes.slope(stage.best.z) ** 2)[: len(fit.names)]
    return np.divide(
        fit.covariance.diagonal(), white, out=np.ones(len(white)), where=np.isfinite(white) & (white > 0)
    )
