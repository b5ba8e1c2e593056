"""The measures `independent` and `iid`, which are made from the marginals of `elementwise`.

Points are in the unit cube, with the `first` coordinates those of θ, which stay together (equation 21).
For `iid`, the coordinates of one input channel (every `width`-th) share the geometric mean of their
marginals: only that mean, and not the product printed in equation 23, transforms as a density.
"""

import numpy as np
from scipy.special import logsumexp

from siggen.core.checks import Array
from siggen.core.errors import DesignError
from siggen.design._sampler import LogDensity, effective, resample
from siggen.models._priors import Uniform

_NODES, _LEAST_NODES = 4096, 100


def log_density(elementwise: LogDensity, point: Array, first: int, width: int, identical: bool) -> float:
    """The sum of the log marginals at `point`, each normalised on the cube by a Sobol rule."""
    nodes = Uniform(np.zeros(len(point)), np.ones(len(point))).points(_NODES)
    logs = elementwise(nodes)
    if effective(logs) < _LEAST_NODES:
        raise DesignError(
            f"The marginals cannot be integrated: {_NODES} nodes are worth {effective(logs):.0f}. "
            "Use fewer coordinates, or draw from the measure with sample()."
        )

    def marginal(axes: int | slice, value: Array) -> float:
        moved = nodes.copy()
        moved[:, axes] = value
        return float(logsumexp(elementwise(moved)) - logsumexp(logs))

    total = marginal(slice(first), point[:first])
    for i in range(first, len(point)):
        peers = range(first + (i - first) % width, len(point), width) if identical else [i]
        total += float(np.mean([marginal(j, point[i]) for j in peers]))
    return total


def decouple(points: Array, first: int, width: int, identical: bool, rng: np.random.Generator) -> Array:
    """Draws of `elementwise`, turned into draws of `independent` or `iid`."""
    points = points.copy()
    points[:, first:] = rng.permuted(points[:, first:], axis=0)
    for channel in range(width if identical else 0):
        own = points[:, first + channel :: width]
        own[:] = _geometric_mean(own, rng)
    return points


def _geometric_mean(values: Array, rng: np.random.Generator) -> Array:
    """Weigh the pooled columns by the ratio of the geometric to the arithmetic mean of their histograms."""
    bins = max(2, round(np.sqrt(len(values)) / 2))
    cell = np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)
    counts = np.stack([np.bincount(column, minlength=bins) for column in cell.T]) + 0.5
    logs = np.log(counts).mean(axis=0) - np.log(counts.mean(axis=0))
    chosen = resample(logs[cell.ravel()], values.size, rng)
    return values.ravel()[rng.permutation(chosen)].reshape(values.shape)
