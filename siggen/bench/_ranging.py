"""Choose a scope's ranges from a short probe, where the bench file gives none."""

import numpy as np

from siggen.core.checks import Array
from siggen.core.recording import Recording
from siggen.core.signal import Signal
from siggen.instruments import Fault

WIDE = (-19.5, 19.5)  # volts, while probing
_HEADROOM = 3  # a resonance builds up further over the whole signal
_PARTS = 8


def excerpt(signal: Signal, rest: Array) -> Signal:
    """The strongest eighth of `signal`, which swells from the resting level and fades back to it."""
    count = min(max(len(signal) // _PARTS, 16), len(signal))
    energy = np.cumsum(np.append(0, ((signal.values - rest) ** 2).sum(axis=1)))
    first = int(np.argmax(energy[count:] - energy[:-count]))
    fade = np.minimum(np.minimum(np.arange(count) + 1, count - np.arange(count)) / max(count / 4, 1), 1)
    return Signal(rest + fade[:, None] * (signal.values[first : first + count] - rest), signal.rate)


def range_from(probe: Recording, column: int) -> tuple[float, float]:
    """A range in the channel's unit, about the level at which the probe began."""
    channel, codes = probe.channels[column], probe.codes[:, column]
    if channel.clipped(codes).any():
        raise Fault("clipped", f"{channel.name} went beyond ±{WIDE[1]:g} V in the probe; give its `range`.")
    values = channel.values(codes)
    centre = float(np.median(values[: max(1, int(-probe.start * probe.rate))]))
    resolution = abs(channel.gain) * 256 ** (codes.itemsize - 1)  # of 8 bits, also in a 16-bit word
    reach = _HEADROOM * (float(np.abs(values - centre).max()) + resolution)
    return centre - reach, centre + reach
