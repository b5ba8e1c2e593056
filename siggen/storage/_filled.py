"""Find the stretches that a historian filled in, by holding the last value or by drawing a line."""

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array

SHORTEST = 4  # samples
FALSE_ALARM = 1e-4  # the chance that a record's noise draws such a stretch by itself


def runs(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The start and the end of each run of true values.

    >>> runs(np.array([True, False, True, True])).tolist()
    [[0, 1], [2, 4]]
    """
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def straight(values: Array, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Where a sample lies on the line between its neighbours, but for the rounding of the digits written."""
    sample = values[np.isfinite(values)][:5000]
    size = np.abs(sample).max(initial=0)
    last_digit = next(
        (10.0**-n for n in range(10) if (np.abs(sample.round(n) - sample) <= 1e-14 * size).all()), 0
    )
    bends = np.abs(np.diff(np.diff(values) / np.diff(rows)))
    return np.r_[False, bends <= 1.5 * last_digit + 1e-12 * size, False][: len(values)]


def filled(values: Array) -> NDArray[np.bool_]:
    """The samples that are too still, or too straight, for a sensor that is noisy elsewhere.

    A sensor that rests at its least or greatest value is taken to be saturated, which is real. A missing
    sample does not end a stretch.
    """
    found, rows = np.zeros(len(values), bool), np.flatnonzero(~np.isnan(values))
    if len(rows) < 4 * SHORTEST:
        return found
    values = values[rows]
    still = np.r_[False, np.diff(values) == 0]
    railed = still & ((values == np.fmin.reduce(values)) | (values == np.fmax.reduce(values)))
    for mask in (still, straight(values, rows)):
        stretches = runs(mask & ~railed)
        lengths = stretches[:, 1] - stretches[:, 0]
        long = lengths[lengths >= 2 * SHORTEST].sum()
        chance = (lengths.sum() - long + 1) / (len(values) - long - railed.sum() + 2)
        if chance < 0.3 and long < 0.7 * len(values):
            # Quiet spells make such samples come in runs, so the chance is taken generously.
            least = max(SHORTEST, np.log(FALSE_ALARM / len(values)) / np.log(np.sqrt(chance)))
            for start, end in stretches[lengths >= least]:
                found[rows[start:end]] = True
    return found
