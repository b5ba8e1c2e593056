"""Estimate a channel at an instant from the frames around it.

Under a held input the response is smooth inside each interval and has a kink at its ends, so a filter
that reaches across an instant delays and biases it. A polynomial fitted on one side does not. The windows of
neighbouring instants do not overlap, so white noise stays white.

Positions and lengths are in frames; `ratio` is the number of frames a sample.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.waveform import Hold

_EXACT = 1e-6  # a position this near a frame is that frame


@dataclass(frozen=True)
class Stencil:
    """A polynomial of `degree` through the `count` frames that end at or before `reach` past the instant.

    With `degree` None it is a windowed sinc, which keeps everything up to 0.9 of the Nyquist frequency.

    >>> Stencil(reach=-1, count=2, degree=1).weights(np.array([10.0])).round(6)
    array([[-1.,  2.]])
    """

    reach: float
    count: int
    degree: int | None

    def first(self, positions: Array) -> NDArray[np.int64]:
        """The first frame of each instant's window."""
        return np.floor(positions + self.reach + _EXACT).astype(np.int64) - self.count + 1

    def weights(self, positions: Array) -> Array:
        """Shape (instants, count)."""
        inside, frames = positions - self.first(positions), np.arange(self.count)
        if self.degree is None:
            gap = frames - inside[:, None]
            taps = np.sinc(gap) * np.i0(7 * np.sqrt(np.maximum(1 - (2 * gap / self.count) ** 2, 0)))
            return taps / taps.sum(axis=1, keepdims=True)
        fit = np.linalg.pinv(legvander(2 * frames / self.count - 1, self.degree))
        return legvander(2 * inside / self.count - 1, self.degree) @ fit

    def windows(self, codes: NDArray[Any], positions: Array) -> NDArray[Any]:
        """The frames of each window, shape (instants, count). Past its ends the record is held."""
        return codes[np.clip(self.first(positions)[:, None] + np.arange(self.count), 0, len(codes) - 1)]

    def noise_gain(self, positions: Array) -> float:
        """The standard deviation of the estimates at `positions`, under white noise of 1 a frame."""
        return float(np.linalg.norm(self.weights(positions)) / math.sqrt(len(positions)))


SINC = Stencil(24, 48, None)


def _fitted(reach: float, count: int, degree: int = 3) -> Stencil:
    return Stencil(reach, count, degree if count >= 12 else 2 if count >= 6 else min(count - 1, 1))


def _one_side(ratio: float, blur: float, share: float) -> int:
    if blur == 0 and ratio < 64:
        return 1  # the frame at the instant is exact, and a fit to so few would be noisier
    return max(1, int(min(max(share * ratio, 8), ratio - 2 * blur)))


def before(ratio: float, blur: float, share: float = 0.5) -> Stencil:
    """The value just before the instant, from the last `share` of the interval that ends there."""
    return _fitted(-blur, _one_side(ratio, blur, share))


def after(ratio: float, blur: float, share: float = 0.5) -> Stencil:
    """The value just after the instant, from the first `share` of the interval that starts there."""
    count = _one_side(ratio, blur, share)
    return _fitted(blur + count, count)


def level(ratio: float, blur: float) -> Stencil:
    """The mean of a held input over the second half of the interval that starts at the instant."""
    return Stencil(ratio - blur, max(1, int(ratio / 2 - blur)), 0)


def around(ratio: float, blur: float) -> Stencil:
    """A low-pass filter without delay, for a response that is smooth across the instant."""
    if ratio >= 12:
        return _fitted(int(ratio) / 2, int(ratio), degree=4)
    if blur == 0 and math.isclose(ratio, round(ratio)):
        return Stencil(0, 1, 0)
    return SINC


def for_output(hold: Hold, ratio: float, blur: float) -> Stencil:
    """How the plant's output is estimated under each hold."""
    return around(ratio, blur) if hold == "bandlimited" else before(ratio, blur)
