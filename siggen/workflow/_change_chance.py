"""Whether a regression explains more than noise would, where the noise has an unknown spectrum.

The cosine transform makes the noise's values independent, also where it drifts. The logarithm of their
variance is a smooth curve with a knot at each octave, plus the peaks of an autoregression.
"""

import numpy as np
from scipy.fft import dct
from scipy.special import chdtrc

from siggen.core.checks import Array
from siggen.identify._colour import autoregression

SLOPE, BEND = 3.0, 0.8  # the standard deviations expected of the curve's rise and bend from knot to knot
CAUTION = 3  # frequencies are weighted by this moment of their variance, so that doubtful ones count little
SKEW = 1.2  # a log variance from few values has a longer upper tail than its standard error says
DRAWS = 2000


def chance_of_noise(target: Array, basis: Array, allowed: int) -> float:
    """The probability that noise lets the orthonormal `basis` add so much to its first `allowed` columns.

    The spectrum is found from what the basis leaves, and the result is averaged over what that leaves open.
    Plain least squares would let the basis take up slow noise, and then call a drifting sensor significant.
    """
    columns = dct(np.column_stack([basis, target / np.linalg.norm(target)]), axis=0, norm="ortho")
    logs, doubt = _spectrum(columns, autoregression(target - basis @ (basis.T @ target), 16))
    margin = CAUTION * (doubt**2).sum(axis=1) / 2
    q, r = np.linalg.qr(columns * np.exp(-(logs + margin) / 2)[:, None])
    explained = (r[allowed:-1, -1] ** 2).sum()
    bands = np.unique(np.geomspace(1, len(target), 60).astype(int)) - 1
    shares = np.add.reduceat((q[:, allowed:-1] ** 2).sum(axis=1), bands)
    draws = np.random.default_rng(0).standard_normal((DRAWS, doubt.shape[1]))
    variances = np.exp(draws @ doubt[bands].T - margin[bands])
    mean, square = variances @ shares, variances**2 @ shares  # of a sum of squares, taken as chi-squared
    return float(chdtrc(mean**2 / square, explained * mean / square).mean())


def _spectrum(columns: Array, whitener: Array) -> tuple[Array, Array]:
    """The log variance of what the other `columns` leave of the last, by restricted likelihood.

    Also returns a root of its covariance, with a row for each frequency.
    """
    count = len(columns)
    place = np.log2(1 + np.arange(count) / 2) + 4 * np.arange(count) / count
    knots = np.linspace(0, place[-1], int(place[-1]) + 2)
    peaks = -2 * np.log(np.abs(np.fft.rfft(whitener, 2 * count)[:count]) + 1e-12)
    peaks = np.maximum(peaks - np.median(peaks), 0)  # a dip may be where the columns took the noise away
    units = np.eye(len(knots) + 1)
    curves = np.column_stack([*(np.interp(place, knots, unit[:-1]) for unit in units[:-1]), peaks])
    penalties = np.vstack([np.diff(units[:-1], 1, 0) / SLOPE, np.diff(units[:-1], 2, 0) / BEND, units[-1]])
    prior, expected = penalties.T @ penalties, units[-1]
    weights = expected - np.log(count) * (1 - units[-1])
    for _ in range(60):  # Fisher's scoring
        q, r = np.linalg.qr(columns * np.exp(-curves @ weights / 2)[:, None])
        spare, squares = 1 - (q[:, :-1] ** 2).sum(axis=1), (q[:, -1] * r[-1, -1]) ** 2
        score = curves.T @ (squares - spare) / 2 - prior @ (weights - expected)
        step = np.linalg.solve(curves.T * spare @ curves / 2 + prior, score)
        if step @ score < 0.01:
            break
        weights = weights + step / max(1, np.abs(curves @ step).max() / 1.5)
    root = np.linalg.cholesky(curves.T * spare**2 @ curves / 2 + prior)
    return curves @ weights, SKEW * np.linalg.solve(root, curves.T).T
