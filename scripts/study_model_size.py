"""Ljung's example of model size, and a Monte Carlo check that noise adds λd/N to a curve's mean square error.

    python scripts/study_model_size.py [RECORDS [PICTURE.png]]

His lecture shows its true curve only as a picture, so this one is our own, and is no polynomial.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from siggen import identify

X = np.linspace(-2, 2, 60)
NOISE = 0.3
DEGREES = range(13)
TRUTH = np.exp(-(((X - 0.3) / 0.9) ** 2) / 2) * 3 - 1


def measured(rng):
    return TRUTH + NOISE * rng.standard_normal(len(X))


def mean_square(fit, y):
    return np.mean((y - fit(X)) ** 2)


def errors(fitter, records):
    """Means over seeded records: the error on the data fitted, on fresh data, and against the true curve."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(records):
        fit = fitter(y := measured(rng))
        rows.append([mean_square(fit, one) for one in (y, measured(rng), TRUTH)])
    return np.mean(rows, axis=0)


def check(fitter, records):
    """The error that the noise adds to that of the best curve in the family, and λd/N."""
    best = fitter(TRUTH)
    return errors(fitter, records)[2] - mean_square(best, TRUTH), NOISE**2 * best.dimension / len(X)


FITTERS = {f"degree {n}": lambda y, n=n: identify.polynomial(X, y, n) for n in (2, 4, 10)} | {
    "degree 10, δ = 0.01": lambda y: identify.polynomial(X, y, 10, regularize=0.01),
    "Fourier, 3 harmonics": lambda y: identify.fourier(X, y, 3),
    "one tunable bell": lambda y: identify.bumps(X, y, 1),
}


def picture(records):
    figure = Figure(figsize=(10, 3.8), dpi=90, layout="constrained")
    curves, sizes = figure.subplots(1, 2)
    y = measured(np.random.default_rng(1))
    curves.plot(X, y, ".", color="grey", label="measured")
    curves.plot(X, TRUTH, "k", label="true curve")
    for n in (2, 4, 10):
        curves.plot(X, identify.polynomial(X, y, n)(X), label=f"degree {n}", linewidth=1)
    curves.set(xlabel="x", ylabel="y")
    means = np.array([errors(lambda y, n=n: identify.polynomial(X, y, n), records) for n in DEGREES])
    theory = [
        mean_square(identify.polynomial(X, TRUTH, n), TRUTH) + NOISE**2 * (n + 1) / len(X) for n in DEGREES
    ]
    sizes.plot(DEGREES, means, "o-", label=["on the data fitted", "on fresh data", "against the true curve"])
    sizes.plot(DEGREES, theory, "k+", markersize=11, label="best in the family + λd/N")
    sizes.set(xlabel="degree", ylabel=f"mean square error over {records} records", yscale="log")
    for axes in (curves, sizes):
        axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    for name, one in FITTERS.items():
        added, expected = check(one, count)
        print(f"{name:22} added by noise {added:.5f}   λd/N {expected:.5f}   ratio {added / expected:.3f}")
    if sys.argv[2:]:
        picture(count).savefig(sys.argv[2])
