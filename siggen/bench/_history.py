"""Keep the RMS limit over windows that span more than one run."""

import numpy as np

from siggen.core.checks import Array
from siggen.core.limits import Limits
from siggen.core.signal import Signal

_CHOICES = 41  # pauses that are tried, from none to a whole window


class History:
    """The energy above that of the level `rest` which was played within the last window of `limits`.

    >>> history, pulse = History(Limits(-1, 1, rms=0.5, window=8), np.zeros(1)), Signal([1, 1], rate=1)
    >>> history.add(pulse, ended=100)
    >>> round(history.pause(pulse, now=101), 1)
    5.0
    """

    def __init__(self, limits: Limits, rest: Array) -> None:
        self._window, self._rest = limits.window or 0.0, rest
        self._budget = 0 * rest if limits.rms is None else (limits.rms**2 - rest**2) * self._window
        self._plays: list[tuple[Array, Array]] = []  # times, and the energy that was played after each

    def add(self, signal: Signal | None, ended: float) -> None:
        """None is a signal that was cut off at an unknown point, which counts as the worst."""
        if not self._window:
            return
        self._plays = [play for play in self._plays if play[0][-1] > ended - self._window]
        if signal is None:
            ago, energy = np.array([0, 1e-6 * self._window]), np.array([0 * self._budget, self._budget])
        else:
            ago, energy = self._energy(signal.values[::-1], signal.rate)
        self._plays.append((ended - ago[::-1], energy[::-1]))

    def pause(self, signal: Signal, now: float) -> float:
        """The seconds to rest from `now` before `signal`, which keeps the limit by itself, may start."""
        if not self._plays:
            return 0.0
        times, energy = self._energy(signal.values, signal.rate)
        for pause in np.linspace(0, self._window, _CHOICES):
            since = now + pause + times - self._window
            earlier = sum(
                np.column_stack([np.interp(since, when, column) for column in after.T])
                for when, after in self._plays
            )
            if ((energy + earlier <= self._budget * (1 + 1e-9)) | (energy == 0) | (earlier == 0)).all():
                break
        return float(pause)

    def _energy(self, values: Array, rate: float) -> tuple[Array, Array]:
        """Instants within the first window of `values`, and the energy up to each."""
        excess = np.maximum(values[: int(self._window * rate) + 1] ** 2 - self._rest**2, 0) / rate
        return np.arange(len(excess) + 1) / rate, np.cumsum(np.pad(excess, ((1, 0), (0, 0))), axis=0)
