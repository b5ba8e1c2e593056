"""Steady tones, such as mains hum, in the difference of two responses.

A change of the plant gives lines too, under a periodic input or where the plant rings. So a line is a tone
only if it is steady and not the input's, or if the shapes of a change leave it unexplained. The second test
would not do alone: a tone is in the responses' mean, and so the shapes may explain all of it. A line that
fades in the responses themselves is never a tone.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import next_fast_len, rfft
from scipy.ndimage import maximum_filter1d
from scipy.optimize import minimize_scalar

from siggen.core.checks import Array

FINE = 4  # frequencies tried in each bin, which is one cycle a record wide
SLOWEST = 2  # bins: anything slower is drift
NEIGHBOURS = 16  # bins on each side that show the noise
MARGIN = 3.0  # a line's height exceeds by this the log of the samples, which is about what noise reaches
DRIVEN = 6.0  # the height from which a line counts as the input's
RINGING, FADED = 50.0, 4.0  # a line so high that loses this factor of power in half a record is the plant's
STEADY, NEAR = 30.0, 4  # a steady tone has so many times the power that it leaves within so many bins


class Tones:
    """`ticks` has the rows' times, as whole numbers from 0, and `u` and the two `runs` their values."""

    def __init__(self, ticks: Array, u: Array, runs: Array) -> None:
        self._ticks, self._size = ticks, 2 * next_fast_len(FINE * int(ticks[-1] + 1) // 2, real=True)
        forces = (x**power for x in (u - u.mean(axis=0)).T for power in (1, 2, 3))
        self._driven = np.any([_above(self._power(x - x.mean()), DRIVEN) for x in forces], axis=0)
        halves = (2 * ticks <= ticks[-1], 2 * ticks > ticks[-1])
        early, late = (np.add(*(self._power((y - y[half].mean()) * half) for y in runs)) for half in halves)
        fading = _above(early, RINGING) & (early > FADED * late)
        self._ringing = maximum_filter1d(fading, NEAR * FINE)

    def strongest(self, target: Array, known: Array, explaining: Array) -> Array | None:
        """The columns of a tone whose size and phase may wander, beyond the orthonormal `known` ones.

        `explaining` has those and the shapes of a change.
        """
        left = target - explaining @ (explaining.T @ target)
        power = self._power(left)
        tone = self._steady(target, known, power)
        if tone is None and (tone := self._unexplained(left, power, explaining)) is None:
            return None
        return np.hstack([tone, tone * (self._ticks / self._ticks[-1] - 0.5)[:, None]])

    def _steady(self, target: Array, known: Array, noise: Array) -> Array | None:
        left = target - target.mean()
        left -= known @ (known.T @ left)
        power = self._power(left)
        if not (peak := self._peak(power, ~self._driven)):
            return None
        tone = self._fitted(left, known, peak)
        rest = self._power(_left(left, tone, known))
        near, wide = (slice(max(peak - bins * FINE, 0), peak + bins * FINE) for bins in (NEAR, NEIGHBOURS))
        unsteady = rest[near].mean() - 3 * np.median(noise[wide])  # less what noise may leave
        return tone if power[near].mean() > STEADY * unsteady else None

    def _unexplained(self, left: Array, power: Array, basis: Array) -> Array | None:
        spare = np.maximum(len(left) - sum(map(self._power, basis.T)), 1e-6 * len(left))
        peak = self._peak(power / spare, True)
        return self._fitted(left, basis, peak) if peak else None

    def _power(self, x: Array) -> Array:
        return np.abs(rfft(np.bincount(self._ticks, x), self._size)) ** 2

    def _peak(self, power: Array, among: NDArray[np.bool_] | bool) -> int:
        """The place of the highest line, or 0."""
        lines = power * (_above(power, np.log(len(self._ticks)) + MARGIN) & among & ~self._ringing)
        lines[: FINE * SLOWEST] = 0
        return int(lines.argmax())

    def _fitted(self, left: Array, basis: Array, peak: int) -> Array:
        """The best sine and cosine near `peak`."""

        def waves(offset: float) -> Array:
            phase = 2 * np.pi * (peak + offset) / self._size * self._ticks
            return np.column_stack([np.sin(phase), np.cos(phase)])

        best = minimize_scalar(lambda x: np.sum(_left(left, waves(x), basis) ** 2), bounds=(-2, 2))
        return waves(best.x)


def _left(target: Array, columns: Array, basis: Array) -> Array:
    """What `columns` leave of a `target` from which the orthonormal `basis` has been taken."""
    added = columns - basis @ (basis.T @ columns)
    return target - added @ np.linalg.lstsq(added, target)[0]


def _above(power: Array, height: float) -> NDArray[np.bool_]:
    """Where `power` is `height` times the noise on its louder side, so that a slope is no line."""
    windows = sliding_window_view(np.pad(power, FINE * NEIGHBOURS, "reflect"), FINE * NEIGHBOURS)
    sides = np.median(windows[::FINE], axis=1) / np.log(2)
    return power > height * np.repeat(np.maximum(sides[:-NEIGHBOURS], sides[NEIGHBOURS:]), FINE)[: len(power)]
