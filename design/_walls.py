"""A frame's limits as smooth pressure on a search. The last word is always with `Limits.check`.

An excess is at most 0 where a limit is kept, and 1 where it is passed by its own size.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from siggen.core.checks import Array
from siggen.core.waveform import between
from siggen.design._filters import FilterBank
from siggen.design._frame import Frame

_DENSITY = 48  # instants a cycle of the highest frequency: a peak between them is missed by 0.2%


class Wall(Protocol):
    """`weight` is the number of samples for which each excess stands."""

    @property
    def weight(self) -> float: ...

    def pressure(self, values: Array, offset: float) -> tuple[Array, Array]:
        """The excesses of the played samples, and the gradient of ½ Σ max(0, excess + offset)²."""


class _Range(NamedTuple):
    """A linear function of the samples, kept from `low` to `high`; excesses are in units of `size`."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    low: Array
    high: Array
    size: Array
    weight: float = 1.0

    def pressure(self, values: Array, offset: float) -> tuple[Array, Array]:
        level = self.forward(values)
        excess = np.stack([level - self.high, self.low - level]) / self.size
        push = np.maximum(excess + offset, 0)
        return excess, self.backward((push[0] - push[1]) / self.size)


class _Power(NamedTuple):
    """The mean square over every `window` samples, with `rest` before and after, kept below `most`."""

    window: int
    rest: Array
    most: Array
    weight: float

    def pressure(self, values: Array, offset: float) -> tuple[Array, Array]:
        width = min(self.window, len(values))
        sums = _moving_sum(np.pad(values**2 - self.rest**2, ((width - 1, width - 1), (0, 0))), width)
        excess = ((sums / self.window + self.rest**2) / self.most - 1) / 2
        return excess, _moving_sum(np.maximum(excess + offset, 0), width) * values / (self.window * self.most)


def walls(frame: Frame) -> list[Wall]:
    """Every limit of `frame` but the amplitude of a held signal, which bounds the samples themselves."""
    limits, length, half = frame.limits, frame.length, (frame.high - frame.low) / 2
    found: list[Wall] = []
    step = None if limits.slew is None else limits.slew / frame.rate
    if frame.band is not None:
        found.append(_between(frame, 0, frame.low, frame.high))
        if step is not None:
            found.append(_between(frame, 1, -step, step))
    elif step is not None:
        rest = frame.rest[None]
        changes = lambda values: np.diff(values, axis=0, prepend=rest, append=rest)  # noqa: E731
        found.append(_Range(changes, lambda push: -np.diff(push, axis=0), -step, step, step))
    if limits.mean is not None:
        spread = lambda push: np.tile(push / length, (length, 1))  # noqa: E731
        size = np.minimum(half, 5 * (limits.mean[1] - limits.mean[0]))
        found.append(
            _Range(
                lambda values: values.mean(axis=0),
                spread,
                *limits.mean,
                size,
                length * float((size / half).min()),
            )
        )
    if limits.rms is not None:
        window = limits.window_samples(length, frame.rate)
        found.append(_Power(window, frame.rest * (limits.window is not None), limits.rms**2, window))
    return found


def _between(frame: Frame, derivative: int, low: Array, high: Array) -> Wall:
    """A band-limited waveform, or its slope a sample, on a dense grid."""
    assert frame.band is not None
    count = int(np.ceil(_DENSITY * frame.band[1] / frame.rate))

    def dense(pulse: Array) -> Array:
        return np.stack([between(pulse, frame.hold, i / count, derivative) for i in range(count)], axis=1)

    bank = FilterBank(dense, frame.length)
    return _Range(bank.forward, bank.backward, low, high, (high - low) / 2, 1 / count)


def _moving_sum(values: Array, width: int) -> Array:
    total = np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0)
    return total[width:] - total[:-width]
