"""How often `identify.ode` finds the global optimum, and how often its 95% intervals hold the truth.

    python scripts/study_ode_coverage.py [--truths 50] [--colour POLE] [--widen FACTOR] [PLANT ...]

Each truth is drawn from the plant's prior, and gets its own 400 samples of random steps and noise of 0.005.
The optimum counts as found if the sum of squares is no more than 1 (in noise variances) above the minimum
that SciPy reaches from the truth.
"""

import argparse

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

from siggen import Data, identify, models
from siggen.core.errors import FitError
from siggen.core.text import table

NOISE = 0.005


def trial(name, seed, colour=0.0, widen=1.0):
    """Whether the optimum was found, whether each interval covers, and whether the model was rejected."""
    model, _, (low, high), rate = models.plant(name)
    rng = np.random.default_rng([seed, models.PLANTS.index(name)])
    truth = model.prior.at(rng.random((1, len(model.names))))[0]
    u = np.repeat(rng.uniform(low, high, 400), rng.integers(3, 30, 400))[:400]
    noise = lfilter([np.sqrt(1 - colour**2)], [1, -colour], rng.normal(size=600))[200:]
    y = models.simulate(model, truth, u, rate).y[:, 0] + NOISE * noise
    bounds = model.prior.low / widen, model.prior.high * widen
    try:
        fit = identify.ode(
            Data(u, y, rate, "zoh"),
            model.fix(**dict(zip(model.names, zip(*bounds, strict=True), strict=True))),
        )
    except FitError:
        return False, [False] * len(truth), False

    def errors(theta):
        return (models.simulate(model, theta, u, rate).y[:, 0] - y) / NOISE

    least = 2 * least_squares(errors, truth, bounds=bounds, x_scale=truth, diff_step=1e-5, ftol=1e-5).cost
    reached = np.sum((fit.residuals(fit.data[0]) / NOISE) ** 2)
    intervals = fit.intervals()
    covered = [
        intervals[key][0] <= value <= intervals[key][1] for key, value in zip(model.names, truth, strict=True)
    ]
    return reached <= least + 1, covered, fit.rejected


def study(plants=models.PLANTS, truths=50, **options):
    """For each plant: the optima found, each interval's coverage, and the models rejected."""
    results = {}
    for name in plants:
        found, covered, rejected = zip(*(trial(name, seed, **options) for seed in range(truths)), strict=True)
        results[name] = sum(found), np.ravel(covered), sum(rejected)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("plants", nargs="*", default=models.PLANTS)
    parser.add_argument("--truths", type=int, default=50)
    parser.add_argument("--colour", type=float, default=0.0, help="the pole of the noise")
    parser.add_argument(
        "--widen", type=float, default=1.0, help="the factor by which each range grows at each end"
    )
    results = study(**vars(parser.parse_args()))
    rows = [
        [name, str(found), f"{covered.mean():.1%}", str(rejected)]
        for name, (found, covered, rejected) in results.items()
    ]
    pooled = np.concatenate([covered for _, covered, _ in results.values()])
    print(
        table(
            ["plant", "optima found", "coverage", "rejected"],
            [*rows, ["pooled", "", f"{pooled.mean():.1%}", ""]],
        )
    )
