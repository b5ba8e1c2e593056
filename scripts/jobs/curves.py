"""Curves through noisy points of 2 exp(−x) cos 3x. An answer is right within 0.05 at four places."""

from functools import partial
from importlib import import_module

import numpy as np

from jobs import Job

PLACES = np.array([0.4, 1.0, 1.7, 2.4])
START = [1.0, 0.5, 2.5]


def ringing(x, p, xp=np):
    return p[0] * xp.exp(-p[1] * x) * xp.cos(p[2] * x)


def points(size):
    rng = np.random.default_rng(7)
    x = rng.uniform(0, 3, size)
    return x, ringing(x, [2, 1, 3]) + 0.05 * rng.standard_normal(size)


def siggen(family, size):
    from siggen import identify

    x, y = points(size)
    return lambda: getattr(identify, family)(x, y)(PLACES)


def siggen_curve(library, size):
    from siggen import identify

    (x, y), f = points(size), partial(ringing, xp=import_module(library))
    return lambda: ringing(PLACES, identify.curve(x, y, f, START).theta)


def scipy_curve(size):
    from scipy.optimize import curve_fit

    x, y = points(size)
    return lambda: ringing(PLACES, curve_fit(lambda x, *p: ringing(x, p), x, y, START)[0])


def statsmodels_polynomial(size):
    """Degrees up to 15, each scored on five folds, and then the best with its standard errors."""
    from statsmodels.regression.linear_model import OLS

    x, y = points(size)
    folds = np.arange(size) % 5

    def error(degree):
        powers = np.vander(x, degree + 1)
        fits = (OLS(y[folds != k], powers[folds != k]).fit() for k in range(5))
        return sum(
            np.sum((y[folds == k] - fit.predict(powers[folds == k])) ** 2) for k, fit in enumerate(fits)
        )

    def work():
        fit = OLS(y, np.vander(x, min(range(16), key=error) + 1)).fit()
        assert len(fit.bse)
        return np.polyval(fit.params, PLACES)

    return work


def statsmodels_kernel(size):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    x, y = points(size)
    return lambda: KernelReg(y, x, "c", "lc").fit(PLACES)[0]


def scipy_neighbours(size):
    """Up to 200 neighbours, each count scored by leaving one out."""
    from scipy.spatial import KDTree

    x, y = points(size)

    def work():
        tree = KDTree(x[:, None])
        means = np.cumsum(y[tree.query(x[:, None], 201)[1][:, 1:]], axis=1) / np.arange(1, 201)
        count = 1 + np.argmin(np.sum((means - y[:, None]) ** 2, axis=0))
        return y[tree.query(PLACES[:, None], count)[1]].mean(axis=1)

    return work


def job(name, python, **rivals):
    def right(answer, size):
        return np.abs(answer - ringing(PLACES, [2, 1, 3])).max() < 0.05

    return Job(name, (1000, 100_000), right, python, patience=8, **rivals)


JOBS = [
    job("curve", partial(siggen_curve, "jax.numpy"), baselines={"SciPy": scipy_curve}),
    job("curve in NumPy", partial(siggen_curve, "numpy"), baselines={"SciPy": scipy_curve}),
    job("polynomial", partial(siggen, "polynomial"), peers={"statsmodels": statsmodels_polynomial}),
    job("kernel", partial(siggen, "kernel"), peers={"statsmodels": statsmodels_kernel}),
    job("neighbours", partial(siggen, "neighbours"), baselines={"SciPy": scipy_neighbours}),
]
