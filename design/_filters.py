"""Linear maps from a band-limited period to its values between samples, with their transposes."""

from collections.abc import Callable

import numpy as np

from siggen.core.checks import Array


class FilterBank:
    """Circular filters, given by a `linear` map from samples (length, 1) to (length, filters, 1)."""

    def __init__(self, linear: Callable[[Array], Array], length: int) -> None:
        self._length = length
        self._response = np.fft.rfft(linear(np.eye(length, 1)), axis=0)

    def forward(self, values: Array) -> Array:
        return np.fft.irfft(self._response * np.fft.rfft(values, axis=0)[:, None], self._length, axis=0)

    def backward(self, gradient: Array) -> Array:
        spectrum = np.sum(self._response.conj() * np.fft.rfft(gradient, axis=0), axis=1)
        return np.fft.irfft(spectrum, self._length, axis=0)
