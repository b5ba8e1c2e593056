"""Linear maps from samples to the waveform between them, with their transposes."""

from collections.abc import Callable

import numpy as np

from siggen.core.checks import Array
from siggen.core.waveform import Hold
from siggen.models._pieces import pieces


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


class Drive:
    """The linear map from samples to the polynomial pieces that the integrator takes, and its transpose."""

    def __init__(self, length: int, hold: Hold) -> None:
        self.hold = hold
        self._bank = FilterBank(lambda pulse: pieces(pulse, hold), length) if hold == "bandlimited" else None

    def forward(self, values: Array) -> Array:
        if self._bank is not None:
            return self._bank.forward(values)
        return values[:, None] if self.hold == "zoh" else pieces(values, self.hold)

    def forward_all(self, stack: Array) -> Array:
        return stack[:, :, None] if self.hold == "zoh" else np.stack(list(map(self.forward, stack)))

    def backward(self, gradient: Array) -> Array:
        """For held and band-limited inputs, which are those that are designed."""
        return gradient[:, 0] if self._bank is None else self._bank.backward(gradient)
