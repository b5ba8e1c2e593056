"""Predicting a signal from its own past, by Burg's method, whose filters are always stable."""

from collections.abc import Iterator

import numpy as np

from siggen.core.checks import Array
from siggen.models._recursion import convolve, recur


def burg(z: Array, most: int) -> Iterator[tuple[list[float], int]]:
    """The filters (1, a1, …) of orders 1 to `most` that whiten `z`, each with the samples that it rests on.

    Missing samples (NaN) are left out of the sums. It ends early where only rounding error is left.
    """
    errors, gaps = np.array([z, z]), bool(np.isnan(z).any())  # of the predictions forwards and backwards
    polynomial, floor = [1.0], 0.0
    for _ in range(most):
        errors = errors.ravel()[1:-1].reshape(2, -1)  # which delays the second row against the first
        seen = errors.compress(np.isfinite(errors[0] + errors[1]), axis=1) if gaps else errors
        if not floor < (energy := float(np.vdot(seen, seen))) < np.inf:
            return
        k, floor = -2 * float(seen[0].dot(seen[1])) / energy, floor or 5e-21 * energy
        polynomial = [a + k * b for a, b in zip([*polynomial, 0.0], [0.0, *polynomial[::-1]], strict=True)]
        yield polynomial, seen.shape[1]
        errors += k * errors[::-1]


def continued(z: Array, whitener: Array, count: int) -> Array:
    """The next `count` samples of `z`, if what `whitener` leaves of them is zero.

    >>> continued(np.array([8.0, 4.0]), np.array([1.0, -0.5]), 3)
    array([2. , 1. , 0.5])
    """
    past = z[len(z) + 1 - len(whitener) :]
    return recur(whitener, -convolve(whitener, np.append(past, np.zeros(count)))[len(past) :])
