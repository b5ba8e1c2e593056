"""How rich an input is."""

import bisect

import numpy as np

from siggen.core.checks import Array

# A direction with less than this share of the strongest one's amplitude counts as not excited.
_FLOOR = 1e-6
MOST_ORDER = 50


def excitation_order(u: Array, most: int = MOST_ORDER) -> int:
    """The order of persistent excitation of `u` (samples, channels), up to `most`.

    It is the largest n for which n consecutive samples, less their means, have a full-rank covariance:
    2 for each sine, 0 for a constant.

    >>> excitation_order(np.sin(0.3 * np.arange(200))[:, None])
    2
    """
    channels = u.shape[1]
    most = min(most, len(u) // (channels + 1))
    series = np.ascontiguousarray(u.T)
    spread = np.ptp(series, axis=1, keepdims=True)
    if most < 1 or not spread.all():
        return 0
    covariance = _covariance((series - series.mean(axis=1, keepdims=True)) / spread, most)

    def deficient(order: int) -> bool:
        power = np.linalg.eigvalsh(covariance[: order * channels, : order * channels])
        return power[0] <= _FLOOR**2 * max(power[-1], 1)

    return bisect.bisect_left(range(1, most + 1), True, key=deficient)


def _covariance(series: Array, lags: int) -> Array:
    """That of all windows of `lags` samples of `series` (channels, samples), times their number."""
    channels, count = len(series), series.shape[1] - lags + 1
    sums = np.empty((lags, channels, lags, channels))
    sums[0] = np.stack([series[:, :count] @ series[:, lag : lag + count].T for lag in range(lags)], axis=1)
    sums[:, :, 0] = sums[0].transpose(1, 2, 0)
    # One sample later, a sum loses its first product and gains one at its end.
    lost, gained = series[:, : lags - 1].T, series[:, count:].T
    change = np.multiply.outer(gained, gained) - np.multiply.outer(lost, lost)
    for lag in range(1, lags):
        sums[lag, :, 1:] = sums[lag - 1, :, :-1] + change[lag - 1]
    totals = np.cumsum([series[:, :count].sum(axis=1), *(gained - lost)], axis=0).ravel()
    return sums.reshape(len(totals), -1) - np.outer(totals, totals) / count
