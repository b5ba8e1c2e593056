"""What a plant may be given. Designers meet these limits, and the bench checks them before it plays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, positive
from siggen.core.errors import InputError, LimitError
from siggen.core.signal import Signal
from siggen.core.waveform import extremes

# A waveform may pass a limit by this share of it: rounding, far below any converter's resolution.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False, init=False)
class Limits:
    """Limits on the input waveform, in the input's unit. Each is one number, or one a channel.

    - `low`, `high`: the amplitude.
    - `slew`: the rate of change, a second. A step counts as spread over one sample, and so do the steps
      from the resting level to the first sample and back.
    - `mean`: the range (low, high) of the mean over the whole signal.
    - `rms`: the root mean square about zero, over every `window` seconds or else over the whole signal.
    - `duration`: the length in seconds.

    >>> Limits(-1, 1).check(Signal([0, 1.5], rate=10))
    Traceback (most recent call last):
    siggen.core.errors.LimitError: The signal reaches 1.5, above the limit of 1; reduce its amplitude.
    """

    low: Array
    high: Array
    slew: Array | None
    mean: tuple[Array, Array] | None
    rms: Array | None
    window: float | None
    duration: float | None
    unit: str

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        *,
        slew: ArrayLike | None = None,
        mean: tuple[ArrayLike, ArrayLike] | None = None,
        rms: ArrayLike | None = None,
        window: float | None = None,
        duration: float | None = None,
        unit: str = "",
    ) -> None:
        if window is not None and rms is None:
            raise InputError(f"A window of {window} s is given without rms; give the RMS limit too.")
        bottom, top = _span((low, high), "The limits")
        vars(self).update(
            low=bottom,
            high=top,
            slew=None if slew is None else _above_zero(slew, "The slew limit"),
            mean=None if mean is None else _span(mean, "The limits on the mean"),
            rms=None if rms is None else _above_zero(rms, "The RMS limit"),
            window=None if window is None else positive(window, "The RMS window", "s"),
            duration=None if duration is None else positive(duration, "The longest duration", "s"),
            unit=unit,
        )
        self._fit(self.channels)

    @classmethod
    def of(cls, limits: Any) -> Limits:
        """`limits` itself, or the amplitude limits that a pair (low, high) gives."""
        return limits if isinstance(limits, Limits) else cls(*_span(limits, "The limits"))

    @property
    def channels(self) -> int:
        """The number of channels that are given limits of their own; 1 suits any signal."""
        return max(map(len, self._arrays()))

    def to_dict(self) -> dict[str, Any]:
        """The constructor's arguments in JSON's types."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items() if value is not None}

    def window_samples(self, samples: int, rate: float) -> int:
        """The RMS window in whole samples, rounded down, which is the stricter way."""
        return samples if self.window is None else max(1, int(self.window * rate + ROUNDING))

    def check(self, signal: Signal, rest: ArrayLike | None = None) -> None:
        """Raise `LimitError` unless the waveform keeps every limit, from the level `rest` and back to it."""
        self._fit(signal.channels)
        self.check_duration(signal.duration)
        values, shape = signal.values, (1, signal.channels)
        level = None if rest is None else np.broadcast_to(np.asarray(rest, dtype=float), shape)
        least, most = extremes(values, signal.hold)
        self._within("reaches", least, most, (self.low, self.high), "reduce its amplitude")
        if self.slew is not None:
            slew = _steepest(signal, level) * signal.rate
            self._within("slews at", slew, slew, (0 * self.slew, self.slew), "smooth or scale it", "/s")
        if self.mean is not None:
            mean = values.mean(axis=0)
            if signal.hold == "linear":
                mean = mean + (values[-1] - values[0]) / (2 * len(signal))
            self._within("has a mean of", mean, mean, self.mean, "shift or balance it")
        if self.rms is not None:
            rms = _largest_rms(
                signal, level if self.window else None, self.window_samples(len(signal), signal.rate)
            )
            over = "" if self.window is None else f", over {self.window:g} s,"
            self._within(f"has{over} an RMS of", rms, rms, (0 * self.rms, self.rms), "scale it down")

    def check_duration(self, seconds: float) -> None:
        if self.duration is not None and seconds > self.duration * (1 + ROUNDING):
            raise LimitError(
                f"The signal lasts {seconds:g} s, above the limit of {self.duration:g} s; shorten it."
            )

    def _arrays(self) -> list[Array]:
        return [a for a in (self.low, self.high, self.slew, self.rms, *(self.mean or ())) if a is not None]

    def _fit(self, channels: int) -> None:
        for array in self._arrays():
            if len(array) not in (1, channels):
                raise InputError(
                    f"A limit has {len(array)} values for {channels} channels; give one, or one a channel."
                )

    def _within(
        self, verb: str, least: Array, most: Array, span: tuple[Array, Array], remedy: str, per: str = ""
    ) -> None:
        unit = f" {self.unit}{per}" if self.unit else per
        for i, (bottom, top, low, high) in enumerate(np.broadcast(least, most, *span)):
            slack = ROUNDING * (high - low)
            if top > high + slack or bottom < low - slack:
                value, side, limit = (top, "above", high) if top > high + slack else (bottom, "below", low)
                who = "The signal" if len(least) == 1 else f"Channel {i + 1} of the signal"
                digits = 6 if f"{value:.6g}" != f"{limit:.6g}" else 12
                raise LimitError(
                    f"{who} {verb} {value:.{digits}g}{unit}, {side} the limit of {limit:g}{unit}; {remedy}."
                )


def _steepest(signal: Signal, rest: Array | None) -> Array:
    """The largest change a sample of each channel."""
    values = signal.values
    if signal.hold == "bandlimited":
        inside = np.abs(extremes(values, signal.hold, derivative=1)).max(axis=0)
        ends = values[:1]  # a period ends where it starts
    else:
        inside = np.abs(np.diff(values, axis=0)).max(axis=0, initial=0)
        ends = values[[0, -1]]
    return inside if rest is None else np.maximum(inside, np.abs(ends - rest).max(axis=0))


def _largest_rms(signal: Signal, rest: Array | None, window: int) -> Array:
    """The largest RMS of each channel over `window` samples, with the resting level before and after."""
    factor = 1 if signal.hold == "zoh" else 4
    square = signal.waveform(factor) ** 2
    resting = np.zeros((1, signal.channels)) if rest is None else rest**2
    width = window * factor
    reach = min(width, len(square))
    excess = np.cumsum(np.pad(square - resting, ((reach, reach), (0, 0))), axis=0)
    largest = (excess[reach:] - excess[:-reach]).max(axis=0)
    return np.sqrt(np.maximum(resting[0] + largest / width, 0))


def _numbers(value: Any, name: str) -> Array:
    try:
        array = np.array(value, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 1 or array.size == 0 or not np.isfinite(array).all():
        raise InputError(f"{name}: {value!r} is not a finite number, or a list of one a channel.")
    array.flags.writeable = False
    return array


def _above_zero(value: Any, name: str) -> Array:
    array = _numbers(value, name)
    positive(float(array.min()), name)
    return array


def _span(pair: Any, name: str) -> tuple[Array, Array]:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise InputError(f"{name} are {pair!r}; give a pair (low, high).")
    low, high = (_numbers(end, name) for end in pair)
    if len({len(low), len(high)} - {1}) > 1 or (low >= high).any():
        raise InputError(f"{name} run from {pair[0]} to {pair[1]}; low must be below high on every channel.")
    return low, high
