"""What every designer shares: length, limits, band, periods, operating point and ramps."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, positive, whole
from siggen.core.errors import InputError, LimitError
from siggen.core.limits import Limits
from siggen.core.signal import Signal
from siggen.core.waveform import Hold

MOST_SAMPLES = 10**8


class Layout(TypedDict, total=False):
    """The options that every designer takes.

    - `band`: (low, high) in Hz, ends included. The signal is then band-limited, and starts at its centre.
    - `periods`: how many times the `samples` designed samples are played.
    - `operating_point`: the input at which the plant rests before and after.
    - `ramp`: seconds of smooth fade from and to the resting level, added before and after the periods.
    """

    band: tuple[float, float] | None
    periods: int
    operating_point: ArrayLike | None
    ramp: float


class Frame:
    """Turns one designed period, of shape (samples, channels), into the signal that is played."""

    def __init__(
        self,
        samples: int,
        rate: float,
        limits: Any,
        channels: int | None = None,
        band: tuple[float, float] | None = None,
        periods: int = 1,
        operating_point: ArrayLike | None = None,
        ramp: float = 0.0,
    ) -> None:
        self.samples = whole(samples, "samples", most=MOST_SAMPLES)
        self.rate = positive(rate, "The rate", "Hz")
        self.limits = Limits.of(limits)
        self.channels = self.limits.channels if channels is None else whole(channels, "channels")
        self.low, self.high = (self.each(end, "The limits") for end in (self.limits.low, self.limits.high))
        self.band = None if band is None else frequencies(band, self.rate, "The band")
        self.hold: Hold = "zoh" if band is None else "bandlimited"
        self.lines = None if self.band is None else self._lines(*self.band)
        self.periods = whole(periods, "periods", most=MOST_SAMPLES // self.samples)
        fade = round(positive(ramp, "The ramp", "s") * self.rate) if ramp else 0
        self.fade = whole(fade, "The ramp in samples", 0, MOST_SAMPLES)
        self.length = self.samples * self.periods + 2 * self.fade
        self.point = None if operating_point is None else self.each(operating_point, "The operating point")
        self.rest, self.level = self._levels()
        self.anchor = self.slewed(np.broadcast_to(self.level, self.shape))
        try:
            self.limits.check(self.signal(self.anchor), self.rest)
        except LimitError as error:
            raise InputError(f"Not even a steady input meets the limits. {error}") from None

    @property
    def shape(self) -> tuple[int, int]:
        return self.samples, self.channels

    def each(self, value: ArrayLike, name: str) -> Array:
        """One finite number a channel."""
        array = np.array(value, dtype=float, ndmin=1)
        if array.shape not in ((1,), (self.channels,)) or not np.isfinite(array).all():
            raise InputError(f"{name}: {value!r} for {self.channels} channels; give one number, or one each.")
        return np.broadcast_to(array, self.channels)

    def arrange(self, period: Array) -> Array:
        """All the samples that are played: the periods, between the ramps."""
        if self.length == self.samples:
            return period
        index, envelope = self._arrangement
        values = self.rest + envelope * (period[index] - self.rest)
        values[self.fade : self.length - self.fade] = np.tile(period, (self.periods, 1))  # free of rounding
        return values

    def gather(self, gradient: Array) -> Array:
        """A gradient by the played samples, as one by the period's: the transpose of `arrange`."""
        if self.length == self.samples:
            return gradient
        index, envelope = self._arrangement
        return np.stack([np.bincount(index, column) for column in (envelope * gradient).T], axis=1)

    def signal(self, period: Array, **recipe: Any) -> Signal:
        layout = {"band": self.band, "periods": self.periods, "ramp": self.fade / self.rate}
        layout["operating_point"] = None if self.point is None else self.point.tolist()
        common = {"samples": self.samples, "rate": self.rate, "limits": self.limits.to_dict(), **layout}
        return Signal(self.arrange(period), self.rate, self.hold, {**recipe, **common})

    def in_band(self, swing: Array) -> Array:
        """The part of `swing` that lies in the band."""
        spectrum = np.fft.rfft(swing, axis=0)
        kept = np.zeros_like(spectrum)
        kept[self.lines] = spectrum[self.lines]
        return np.fft.irfft(kept, self.samples, axis=0)

    @property
    def reach(self) -> Array:
        """The largest swing about the central `level` that the amplitude limits allow."""
        return np.minimum(self.high - self.level, self.level - self.low)

    def spread(self, shape: Array) -> Array:
        """A shape between -1 and 1, spread about the central level as widely as the amplitude allows."""
        if self.limits.mean is not None:
            shape = shape - shape.mean(axis=0)
            shape = shape / np.maximum(np.abs(shape).max(axis=0), 1)
        period = self.reach * shape
        period += self.level
        return period.clip(self.low, self.high, out=period)  # which mends rounding only

    def slewed(self, period: Array, edges: bool = True) -> Array:
        """`period` led from and to the resting level at the slew limit, and its `edges` sloped likewise."""
        if self.limits.slew is None or self.band is not None:
            return period
        step = self.each(self.limits.slew, "The slew limit") / self.rate
        k = np.arange(self.samples)[:, None]
        funnel = step * np.minimum(k + 1, self.samples - k)
        period = np.clip(period, self.rest - funnel, self.rest + funnel)
        for i, most in enumerate(step.tolist() if edges else ()):
            period[:, i] = list(
                itertools.accumulate(period[:, i].tolist(), functools.partial(_towards, most))
            )
        return period

    def meets(self, period: Array) -> bool:
        try:
            self.limits.check(Signal(self.arrange(period), self.rate, self.hold), self.rest)
        except LimitError:
            return False
        return True

    def shrunk(self, period: Array, accept: Callable[[Array], bool] | None = None) -> Array:
        """`period`, scaled towards the steady `anchor` just until `accept` (by default, `meets`) holds."""
        accept = accept or self.meets
        if accept(period):
            return period
        good, bad = 0.0, 1.0
        while bad - good > 1e-3 * bad and bad > 1e-9:
            share = (good + bad) / 2
            if accept(self.anchor + share * (period - self.anchor)):
                good = share
            else:
                bad = share
        if not good:
            raise InputError("The limits leave no room for the input to move; widen them.")
        return self.anchor + good * (period - self.anchor)

    def _levels(self) -> tuple[Array, Array]:
        """The level at which the plant rests, and the one about which the signal swings."""
        middle = (self.low + self.high) / 2
        centre = middle if self.point is None else self.point
        if ((centre < self.low) | (centre > self.high)).any():
            raise InputError(
                f"The operating point {centre} is outside the limits {self.low} to {self.high}; "
                "move it inside."
            )
        low, high = self.low, self.high
        if self.limits.mean is not None:
            low, high = np.maximum(low, self.limits.mean[0]), np.minimum(high, self.limits.mean[1])
        if self.limits.rms is not None:
            low, high = np.maximum(low, -self.limits.rms), np.minimum(high, self.limits.rms)
        if (low >= high).any():
            raise InputError("No input meets the limits on amplitude, mean and RMS together; widen one.")
        level = np.where((low < centre) & (centre < high), centre, (low + high) / 2)
        if self.band is None:
            return np.clip(0, self.low, self.high) if self.point is None else centre, level
        if self.point is not None and (level != centre).any():
            raise InputError(
                f"A band-limited signal swings both ways about the operating point {centre}, which must "
                f"therefore lie strictly between {low} and {high}; move it, or leave out the band."
            )
        return level, level

    def _lines(self, low: float, high: float) -> Any:
        """The harmonics of the period in the band. Zero and the Nyquist frequency carry no phase."""
        spacing = self.rate / self.samples
        first, last = np.ceil(low / spacing - 1e-9), np.floor(high / spacing + 1e-9)
        lines = np.arange(max(1, int(first)), min(int(last), (self.samples - 1) // 2) + 1)
        if len(lines) < self.channels:
            raise InputError(
                f"The band {low:g} to {high:g} Hz holds {len(lines)} of the period's harmonics, which lie "
                f"{spacing:g} Hz apart; widen it, or use more samples."
            )
        return lines

    @functools.cached_property
    def _arrangement(self) -> tuple[Any, Array]:
        k = np.arange(self.length)
        rise = np.minimum(np.minimum(k, k[::-1]) / self.fade, 1) if self.fade else np.ones(self.length)
        return (k - self.fade) % self.samples, np.sin(np.pi / 2 * rise)[:, None] ** 2


def frequencies(pair: Any, rate: float, name: str) -> tuple[float, float]:
    """A checked pair (low, high) in Hz."""
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        raise InputError(f"{name} is {pair!r}; give a pair (low, high) in Hz.") from None
    if not 0 <= low <= high:
        raise InputError(f"{name} runs from {low:g} to {high:g} Hz; give 0 <= low <= high.")
    if high > rate / 2:
        raise InputError(
            f"{name} reaches {high:g} Hz, above the Nyquist frequency of {rate / 2:g} Hz; "
            "lower it, or raise the rate."
        )
    return low, high


def _towards(most: float, last: float, wanted: float) -> float:
    return min(max(wanted, last - most), last + most)
