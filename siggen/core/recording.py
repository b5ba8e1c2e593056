"""What a recorder delivered, before it is put on the signal's time grid."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array


@dataclass(frozen=True)
class Channel:
    """One converter's channel. A code stands for the value ``gain * code + offset``, in `unit`.

    `role` is the plant's ``output``, its measured ``input``, a sound card's ``loopback`` reference, a
    ``monitor`` that is kept and not fitted, or the ``clock`` time at which the host set each input.
    A recorded code at or beyond `low` or `high` is clipped. A source plays no code beyond them.
    """

    name: str
    unit: str = "V"
    role: Literal["output", "input", "loopback", "monitor", "clock"] = "output"
    gain: float = 1.0
    offset: float = 0.0
    low: float | None = None
    high: float | None = None

    def values(self, codes: NDArray[Any]) -> Array:
        """What `codes` stand for."""
        return self.gain * np.asarray(codes, dtype=float) + self.offset

    def codes(self, values: Array) -> Array:
        """The nearest codes that a source can play.

        >>> Channel("u", gain=0.5, low=0, high=3).codes(np.array([0.3, 9.0]))
        array([1., 3.])
        """
        return np.clip(np.rint((values - self.offset) / self.gain), self.low, self.high)

    def clipped(self, codes: NDArray[Any]) -> NDArray[np.bool_]:
        """Where recorded `codes` are at a rail."""
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return (codes <= low) | (codes >= high)


@dataclass(frozen=True, eq=False)
class Recording:
    """The converters' own `codes`, of shape (frames, channels), at `rate` frames a second.

    `start` is the time of the first frame in seconds after the signal's first sample: negative where the
    recording leads. `times` has each frame's true time on that clock, where the host paced them.
    `aligned` is false where `start` is only an estimate.

    `blur` is the number of frames on each side of a step of the input that cannot be told to lie before or
    after it. It is 0 where one clock reads each frame just before it updates the input.
    `sources` describes the plant's inputs; one with `low` and `high` was played on that grid of codes.
    """

    codes: NDArray[Any]
    rate: float
    channels: tuple[Channel, ...]
    start: float = 0.0
    times: Array | None = None
    aligned: bool = True
    blur: float = 0.0
    sources: tuple[Channel, ...] = ()
