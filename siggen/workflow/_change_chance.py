"""An F test of a regression whose noise is autoregressive, of unknown colour.

Arrays have the axes (lag, row, column): entry [i, k] is the value i samples before row k.
"""

import numpy as np

from siggen.core.checks import Array

REACH = 5.0  # a partial autocorrelation is the tanh of a number up to this size


def chance_of_noise(target: Array, basis: Array, allowed: Array) -> float:
    """The probability that noise alone lets the orthonormal `basis` explain so much more than `allowed`.

    The colour is found by restricted likelihood, and the result is averaged over what that leaves open.
    Plain least squares would let the basis take up slow noise, and then call a drifting sensor significant.
    """
    from scipy.optimize import minimize
    from scipy.special import fdtrc

    _, count, rank = basis.shape
    left = target - (target @ basis[0]) @ basis[0].T
    costs = [unexplained(left[0], left[1:n].T) * count ** (n / count) for n in range(2, len(target) + 1)]
    order = int(np.argmin(costs)) + 1
    columns = np.dstack([basis, target / np.linalg.norm(left[0]), allowed])[: order + 1]
    # All rows but the first enter through their sums of products only, which a QR factor keeps.
    factor = np.asarray(np.linalg.qr(np.hstack(list(columns[:, 1:])), mode="r"))
    columns = np.concatenate([columns[:, :1], np.split(factor, order + 1, axis=1)], axis=1)
    added, spare = max(rank - allowed.shape[-1], 1), count + order - rank

    def cost(free: Array) -> float:
        white, log_determinant = _whitened(columns[:, :, : rank + 1], np.tanh(free))
        logs = np.log(np.abs(np.diagonal(np.linalg.qr(white, mode="r"))) + 1e-300)
        return logs[:-1].sum() + spare * logs[-1] - log_determinant

    def chance(free: Array) -> float:
        shapes, d, others = np.split(_whitened(columns, np.tanh(free))[0], [rank, rank + 1], axis=1)
        rest, without = unexplained(d[:, 0], shapes), unexplained(d[:, 0], others)
        return fdtrc(added, spare, max(without - rest, 0) / added / (rest / spare))

    best = minimize(cost, np.zeros(order), method="L-BFGS-B", bounds=[(-REACH, REACH)] * order).x
    firsts = np.unique(np.clip(best[0] + np.sinh(np.linspace(-4, 6, 21)) / np.sqrt(count), -REACH, REACH))
    trials = [np.r_[first, best[1:]] for first in firsts]
    costs = [cost(trial) for trial in trials]
    weights = np.exp(min(costs) - np.array(costs)) * np.gradient(firsts)
    return float(np.average([chance(trial) for trial in trials], weights=weights))


def unexplained(target: Array, columns: Array) -> float:
    """The sum of squares that `columns` leave of `target`."""
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    weights = np.linalg.lstsq(columns, target, rcond=1e-6)[0]
    return max(float(np.sum((target - columns @ weights) ** 2)), 1e-300)


def _whitened(x: Array, colour: Array) -> tuple[Array, float]:
    """`x` whitened for noise of the partial autocorrelations `colour`, and that map's log determinant.

    The samples before the first row are whitened by the shorter filters of Levinson's recursion.
    """
    order, weights, head = len(colour), np.ones(1), []
    scales = np.sqrt(np.cumprod(1 - colour[::-1] ** 2)[::-1])
    for j, (partial, scale) in enumerate(zip(colour, scales, strict=True)):
        head.append(scale * weights @ x[order - j : order + 1, 0])
        weights = np.r_[weights, 0] - partial * np.r_[0, weights[::-1]]
    return np.concatenate([head, np.tensordot(weights, x[: order + 1], 1)]), np.log(scales).sum()
