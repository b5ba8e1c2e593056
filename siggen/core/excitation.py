"""How rich an input is."""

import numpy as np

from siggen.core.checks import Array

# A direction with less than this share of the strongest one's amplitude counts as not excited.
_FLOOR = 1e-6


def excitation_order(u: Array, most: int = 50) -> int:
    """The order of persistent excitation of `u` (samples, channels), up to `most`.

    It is the largest n for which n consecutive samples, less their means, have a full-rank covariance:
    2 for each sine, 0 for a constant.

    >>> excitation_order(np.sin(0.3 * np.arange(200))[:, None])
    2
    """
    channels = u.shape[1]
    most = min(most, len(u) // (channels + 1))
    if most < 1:
        return 0
    spread = np.ptp(u, axis=0)
    windows = np.lib.stride_tricks.sliding_window_view(
        (u - u.mean(axis=0)) / np.where(spread, spread, 1), most, 0
    )
    gram, total = np.zeros((most * channels,) * 2), np.zeros(most * channels)
    for first in range(0, len(windows), 65536):
        rows = windows[first : first + 65536].transpose(0, 2, 1).reshape(-1, most * channels)
        gram, total = gram + rows.T @ rows, total + rows.sum(axis=0)
    gram -= np.outer(total, total) / len(windows)
    for order in range(1, most + 1):
        power = np.linalg.eigvalsh(gram[: order * channels, : order * channels])
        if power[0] <= _FLOOR**2 * power[-1] or not spread.all():
            return order - 1
    return most
