"""The waveform between samples. N samples last N intervals, and sample k starts interval k.

- ``zoh``: each sample is held for its interval.
- ``linear``: a straight line runs to the next sample; the last sample is held.
- ``bandlimited``: the samples are one period of a sum of sines below the Nyquist frequency.
"""

from typing import Literal, TypeAlias

import numpy as np

from siggen.core.checks import Array

Hold: TypeAlias = Literal["zoh", "linear", "bandlimited"]
HOLDS: tuple[Hold, ...] = ("zoh", "linear", "bandlimited")

# Instants a sample at which a band-limited waveform is searched for its extremes.
PEAK_SEARCH = 16


def between(values: Array, hold: Hold, fraction: float, derivative: int = 0) -> Array:
    """The waveform at `fraction` (0 to 1) of each interval, or its derivative by that fraction.

    >>> between(np.array([[0.0], [2.0]]), "linear", 0.25).ravel()
    array([0.5, 2. ])
    """
    if hold == "bandlimited":
        turn = 2j * np.pi * np.fft.rfftfreq(len(values))[:, None]
        spectrum = np.fft.rfft(values, axis=0) * np.exp(turn * fraction) * turn**derivative
        return np.fft.irfft(spectrum, len(values), axis=0)
    slope = np.diff(values, axis=0, append=values[-1:]) if hold == "linear" else np.zeros_like(values)
    return values + fraction * slope if derivative == 0 else slope * (derivative == 1)


def reconstruct(values: Array, hold: Hold, factor: int) -> Array:
    """The waveform at `factor` even instants an interval: shape (samples * factor, channels)."""
    dense = np.empty((len(values), factor, values.shape[1]))
    for i in range(factor):
        dense[:, i] = between(values, hold, i / factor)
    return dense.reshape(-1, values.shape[1])


def extremes(values: Array, hold: Hold, derivative: int = 0) -> tuple[Array, Array]:
    """The least and greatest value of each channel's waveform (or of its slope a sample).

    A band-limited peak between the search instants is found from the derivatives at the nearest.
    """
    if hold != "bandlimited":
        at = between(values, hold, 0.0, derivative) if derivative else values
        return at.min(axis=0), at.max(axis=0)
    low, high = np.full(values.shape[1], np.inf), np.full(values.shape[1], -np.inf)
    turn = 2j * np.pi * np.fft.rfftfreq(len(values))[:, None]
    spectra = np.fft.rfft(values, axis=0) * turn ** (derivative + np.arange(4)[:, None, None])
    for _ in range(PEAK_SEARCH):
        level, slope, bend, twist = np.fft.irfft(spectra, len(values), axis=1)
        vertex = np.divide(-slope, bend, out=np.zeros_like(slope), where=bend != 0)
        vertex[np.abs(vertex) > 0.6 / PEAK_SEARCH] = 0
        level += vertex * (slope / 2 + twist * vertex**2 / 6)
        spectra *= np.exp(turn / PEAK_SEARCH)
        low, high = np.minimum(low, level.min(axis=0)), np.maximum(high, level.max(axis=0))
    return low, high
