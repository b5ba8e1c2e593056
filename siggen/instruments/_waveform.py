"""A signal in volts, evaluated stretch by stretch at whatever rate a source runs."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.recording import Channel
from siggen.core.signal import Signal
from siggen.core.stencils import SINC
from siggen.core.waveform import extremes

LEAST_STEPS = 8  # a staircase of this many steps a sample droops by 0.6% at the Nyquist frequency
_TABLE = 16  # cubic interpolation on this grid is good to 4e-5 at the Nyquist frequency


class Waveform:
    """`periods` repeats of `signal`, with the level `rest` before and after.

    `scales` turn each channel's volts into the signal's unit. `low` and `high` are the plant's limits, which
    no rounding may pass. They and `rest` are given in the signal's unit and kept in volts.
    """

    def __init__(
        self, signal: Signal, periods: int, scales: Sequence[Channel], rest: Array, low: Array, high: Array
    ) -> None:
        self.period, self.rate, self.hold, self.channels = signal, signal.rate, signal.hold, signal.channels
        self.samples = len(signal) * periods
        self.duration = self.samples / self.rate
        self._gain, self._offset = np.array([(scale.gain, scale.offset) for scale in scales]).T
        self.rest = self.volts(rest)
        self.low, self.high = np.sort([self.volts(low), self.volts(high)], axis=0)

    def volts(self, values: Array) -> Array:
        return (values - self._offset) / self._gain

    @property
    def extremes(self) -> Array:
        """Each channel's least, greatest and resting voltage: shape (3, channels)."""
        return np.array([*map(self.volts, extremes(self.period.values, self.hold)), self.rest])

    def steps(self, most: float, wanted: int, source: str) -> int:
        """The steps a sample for a source that can make `most`: as many as `wanted`, if they are enough."""
        least = 1 if self.hold == "zoh" else LEAST_STEPS
        if most < least:
            raise InputError(
                f"The signal ({self.samples} samples at {self.rate:g} Hz, {self.hold}) needs {least} "
                f"point{'s' * (least > 1)} a sample, and {source} has room for {most:.3g}; "
                f"make it slower or shorter{'' if least == 1 else ', or hold it (zoh)'}."
            )
        return max(least, min(wanted, int(most)))

    def grid(self, channel: int, step: float, zero: float, codes: tuple[int, int]) -> Channel:
        """The converter ``step * code + zero``, confined to those of its `codes` that keep the limits."""
        low = math.ceil((self.low[channel] - zero) / step - 1e-6)
        high = math.floor((self.high[channel] - zero) / step + 1e-6)
        return Channel(str(channel), gain=step, offset=zero, low=max(low, codes[0]), high=min(high, codes[1]))

    def staircase(self, factor: int) -> Callable[[int, int], Array]:
        """A function of (first, count) for a source that holds `factor` steps a sample.

        Each step takes the value at its middle, so that the staircase does not lag.
        """
        inside = self._evaluator(_TABLE)

        def stretch(first: int, count: int) -> Array:
            at = (np.arange(first, first + count) + 0.5) / factor
            return np.where(((at > 0) & (at < self.samples))[:, None], inside(at), self.rest)

        return stretch

    def smooth(self, ratio: float, edge: float, overhang: float = 0) -> Callable[[int, int], Array]:
        """The same for a source that draws a band-limited curve through `ratio` frames a sample.

        Such a curve overshoots a step by 9%. So each step is drawn as a Gaussian edge, centred on its
        instant, with a standard deviation of `edge` frames (0 for none). With an `overhang` the period
        is continued for so many frames past each end of the signal, and has its edges there.
        """
        inside = self._evaluator(int(ratio) if ratio < _TABLE and ratio.is_integer() else _TABLE)

        def risen(samples: Array) -> NDArray[np.floating]:
            return (np.interp(samples * ratio / edge, *_edge()) if edge else 1.0 * (samples >= 0))[:, None]

        def held(k: Array) -> Array:
            return np.where(((k >= 0) & (k < self.samples))[:, None], inside(k + 0.5), self.rest)

        def stretch(first: int, count: int) -> Array:
            at = np.arange(first, first + count) / ratio
            if self.hold == "zoh":
                k = np.rint(at)
                volts = held(k - 1) + (held(k) - held(k - 1)) * risen(at - k)
            else:
                envelope = risen(at + overhang / ratio) - risen(at - self.samples - overhang / ratio)
                volts = self.rest + (inside(at) - self.rest) * envelope
            return np.clip(volts, self.low, self.high)

        return stretch

    def rings(self, frames: Callable[[int, int], Array], ratio: float) -> bool:
        """Whether the band-limited curve through `frames` passes a limit where the signal starts or ends."""
        near, slack = SINC.count, 1e-3 * (self.high - self.low)
        positions = np.linspace(near, 3 * near, 16 * near + 1)
        weights = SINC.weights(positions)
        for end in (0, round(self.samples * ratio)):
            curve = np.einsum(
                "ij,ijc->ic", weights, SINC.windows(frames(end - 2 * near, 4 * near), positions)
            )
            if ((curve < self.low - slack) | (curve > self.high + slack)).any():
                return True
        return False

    def _evaluator(self, factor: int) -> Callable[[Array], Array]:
        """The endlessly repeated waveform at positions in samples."""
        values = self.period.values
        table = self.period.waveform(factor) if self.hold == "bandlimited" and factor > 1 else values

        def at(positions: Array) -> Array:
            fine = positions * (len(table) // len(values))
            k = np.floor(fine).astype(np.int64)
            s, here = (fine - k)[:, None], table[k % len(table)]
            if self.hold == "linear":
                here = here + s * (table[np.minimum(k + 1, self.samples - 1) % len(table)] - here)
            elif self.hold == "bandlimited":
                back, on, far = (table[(k + i) % len(table)] for i in (-1, 1, 2))
                bend = (2 - s) * (back - 2 * here + on) + (1 + s) * (here - 2 * on + far)
                here = here + s * (on - here) - s * (1 - s) * bend / 6
            return self.volts(here)

        return at


@cache
def _edge() -> tuple[Array, Array]:
    deviations = np.linspace(-5, 5, 2001)
    rise = np.array([math.erf(x / math.sqrt(2)) for x in deviations])
    return deviations, (1 + rise / rise[-1]) / 2
