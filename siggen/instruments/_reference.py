"""The loopback reference of a sound card: it gives the delay, and shows every frame that is lost."""

import numpy as np

from siggen.core.checks import Array
from siggen.instruments._device import Fault

PERIOD = 1021  # a prime, so that no whole number of lost blocks goes unseen
_LINES = np.arange(10, 120)  # 1% to 12% of the frame rate, where every card is flat
_RMS = 0.1


class Reference:
    """A periodic noise that starts from silence. Play `frames`, and pass what comes back to `hear`.

    >>> reference = Reference()
    >>> reference.hear(np.concatenate([np.zeros(300), reference.frames(0, 3000)]))
    >>> round(reference.delay, 3)
    300.0
    """

    def __init__(self) -> None:
        self.delay: float | None = None
        self.gain = 1.0
        self._spectrum = np.zeros(PERIOD // 2 + 1, complex)
        self._spectrum[_LINES] = np.exp(2j * np.pi * np.random.default_rng(1).random(len(_LINES)))
        period = np.fft.irfft(self._spectrum, PERIOD)
        self._period = period * _RMS / period.std()
        self._early = np.empty(0)
        self.heard = 0

    def frames(self, first: int, count: int) -> Array:
        return self._period[np.arange(first, first + count) % PERIOD]

    def hear(self, block: Array) -> None:
        """Find `delay` from the first two periods, and then hold every frame against them."""
        first, self.heard = self.heard, self.heard + len(block)
        if self.delay is None:
            self._early = np.concatenate([self._early, block])
            lag = self._onset()
            if lag is None:
                return
            self._measure(lag)
            first, block = lag + 2 * PERIOD, self._early[lag + 2 * PERIOD :]
        error = np.abs(block - self._template[np.arange(first, first + len(block)) % PERIOD])
        wrong = np.flatnonzero(~(error < abs(self.gain) * _RMS / 2))
        if len(wrong):
            raise _dropout(first + wrong[0])

    def _onset(self) -> int | None:
        if len(self._early) < 2 * PERIOD:
            return None
        match = np.correlate(self._early, self._period)
        energy = np.correlate(self._early**2, np.ones(PERIOD)) * (self._period @ self._period)
        likeness = np.abs(match) / np.sqrt(energy + 1e-12)
        first = int(np.argmax(likeness > 0.8))
        lag = first + int(np.argmax(likeness[first : first + 20]))
        return lag if likeness[lag] > 0.8 and lag + 2 * PERIOD <= len(self._early) else None

    def _measure(self, lag: int) -> None:
        """The fraction of a frame is the slope of the phase over the second period, past the transient."""
        second = self._early[lag + PERIOD : lag + 2 * PERIOD]
        sign = np.sign(second @ self._period)
        response = sign * np.fft.rfft(second)[_LINES] / np.fft.rfft(self._period)[_LINES]
        turn = 2 * np.pi * _LINES / PERIOD
        fraction = -(np.angle(response) @ turn) / (turn @ turn)
        if not abs(fraction) < 1 or np.abs(np.angle(response) + fraction * turn).mean() > 0.2:
            raise _dropout(lag + PERIOD)
        self.delay, self.gain = lag + float(fraction), float(sign * np.abs(response).mean())
        self._template = np.roll(second, lag)


def _dropout(frame: int) -> Fault:
    return Fault(
        "dropout",
        f"the loopback reference breaks at frame {frame}, though the card reported no xrun. It lost "
        "frames, or its input and output run on separate clocks.",
    )
