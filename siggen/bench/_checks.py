"""Hold a waveform against the plant's limits, as designed and as a source will really play it."""

import math
from collections.abc import Sequence

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.limits import Limits
from siggen.core.recording import Channel
from siggen.core.signal import Signal
from siggen.instruments import Waveform

_LARGEST = 2**23  # steps of a played waveform that are worked out ahead and kept


def check_design(signal: Signal, periods: int, limits: Limits, rest: Array) -> None:
    if not isinstance(signal, Signal):
        raise InputError(
            f"play takes a Signal, not {type(signal).__name__}; use siggen.Signal(values, rate)."
        )
    if signal.channels != len(rest):
        raise InputError(f"The signal has {signal.channels} channels, and the bench has {len(rest)} inputs.")
    limits.check_duration(periods * signal.duration)
    enough = 2 + math.ceil((limits.window or 0) / signal.duration)  # every joint and window occurs in these
    limits.check(signal.repeated(min(periods, enough)) if periods > 1 else signal, rest)


def as_played(
    wave: Waveform, factor: int, sources: Sequence[Channel], grids: Sequence[Channel]
) -> Signal | None:
    """The steps that the converters make, in the inputs' units; None where they are too many to keep."""
    factor = 1 if wave.hold == "zoh" else factor
    if wave.samples * factor > _LARGEST:
        return None
    volts = wave.staircase(factor)(0, wave.samples * factor)
    columns = [s.values(g.codes(column)) for s, g, column in zip(sources, grids, volts.T, strict=True)]
    return Signal(np.column_stack(columns), wave.rate * factor)


def check_played(played: Signal, sources: Sequence[Channel], limits: Limits, rest: Array) -> None:
    """The amplitude must hold exactly. A mean or an RMS at its limit may be rounded past it, by one step.

    So may the slew, which the design's check covers: rounding changes no step by more than that.
    """
    step = np.abs([source.gain for source in sources]) + 1e-3 * (limits.high - limits.low)
    Limits(
        limits.low,
        limits.high,
        mean=None if limits.mean is None else (limits.mean[0] - step, limits.mean[1] + step),
        rms=None if limits.rms is None else limits.rms + step,
        window=limits.window,
        unit=limits.unit,
    ).check(played, rest)


def saturation(commanded: Array, measured: Array, name: str) -> str | None:
    """A sentence if the measured input falls short at the ends of the commanded range.

    It is held against the line through the middle half of that range, or against the command itself where the
    signal has no levels there.
    """
    span = np.ptp(commanded)
    if span == 0:
        return None
    place = (commanded - commanded.min()) / span
    middle = np.abs(place - 0.5) < 0.25
    graded = middle.sum() >= 8 and np.ptp(place[middle]) > 0.2
    line = np.polyfit(commanded[middle], measured[middle], 1) if graded else (1.0, 0.0)
    error = measured - np.polyval(line, commanded)
    for side, ends in ((1, place > 0.9), (-1, place < 0.1)):
        short = -side * np.sign(line[0]) * error[ends].mean()
        if short > 0.02 * span * abs(line[0]) + 3 * error[ends].std() / math.sqrt(ends.sum()):
            return (
                f"The measured input {name} saturates: it falls short by {short:.3g} where "
                f"{commanded[ends].mean():.3g} was commanded. Fits use the measured input."
            )
    return None
