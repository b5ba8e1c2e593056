"""The classical waveforms as bare shapes between -1 and 1, and their fitting into a frame."""

import functools

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.core.waveform import between, extremes
from siggen.design._frame import Frame

# For each length of a shift register, the middle terms of a primitive polynomial, the highest first.
# fmt: off
_TAPS = {
    2: (1,), 3: (2,), 4: (3,), 5: (3,), 6: (5,), 7: (6,), 8: (7, 6, 1), 9: (5,), 10: (7,), 11: (9,),
    12: (11, 10, 4), 13: (12, 11, 8), 14: (13, 12, 2), 15: (14,), 16: (15, 13, 4), 17: (14,), 18: (11,),
    19: (18, 17, 14), 20: (17,), 21: (19,), 22: (21,), 23: (18,), 24: (23, 22, 17), 25: (22,),
    26: (25, 24, 20), 27: (26, 25, 22),
}
# fmt: on


def fitted(frame: Frame, period: Array, edges: bool = True) -> Array:
    """The largest version of a classical `period` that keeps the frame's band and limits.

    Under a slew limit a signal with `edges` gets sloped ones; a smooth one is scaled instead.
    """
    if frame.band is None:
        return frame.shrunk(frame.slewed(period, edges))
    swing = frame.in_band(period - frame.level)
    if (np.abs(swing).max(axis=0) < 1e-9 * frame.reach).any():
        raise InputError(f"This signal has no power between {frame.band[0]:g} and {frame.band[1]:g} Hz.")
    swing = _from_zero(swing)
    low, high = extremes(swing, "bandlimited")
    gain = np.minimum((frame.high - frame.level) / high, (frame.low - frame.level) / low)
    return frame.shrunk(frame.level + swing * gain * (1 - 1e-5))  # the peak search is good to 1e-5


def _from_zero(swing: Array) -> Array:
    """Each channel of a band-limited period, shifted in time to start at its first zero crossing."""
    shifted = np.empty_like(swing)
    for i, channel in enumerate(swing.T):
        channel = np.roll(channel, -int(np.argmax(channel * np.roll(channel, -1) <= 0)))[:, None]
        shifted[:, i] = between(channel, "bandlimited", _crossing(channel[:, 0]))[:, 0]
    return shifted


def _crossing(period: Array) -> float:
    """Where from its first sample to its second a band-limited period is zero, by its Chebyshev series."""
    spectrum = np.fft.rfft(period)
    spectrum[1 : (len(period) + 1) // 2] *= 2
    turns = 2j * np.pi * np.arange(len(spectrum)) / len(period)

    def at(shares: Array) -> Array:
        return np.array([(spectrum @ np.exp(turns * share)).real for share in shares])

    wave = np.polynomial.Chebyshev.interpolate(at, 16, domain=(0, 1))
    candidates = np.r_[0, 1, wave.roots().real.clip(0, 1)]
    return float(candidates[np.argmin(np.abs(wave(candidates)))])


def staggered(shape: Array, channels: int) -> Array:
    """One shape on several channels, each a share of the period later, so that they can be told apart."""
    return np.stack([np.roll(shape, i * len(shape) // channels) for i in range(channels)], axis=1)


def binary(frame: Frame, clock: int, rng: np.random.Generator, order: int | None = None) -> Array:
    """A maximum-length sequence of ±1 with `clock` samples a bit, from a random point of its cycle."""
    bits = -(-frame.samples // clock)
    cycle = _cycle(order or max(2, bits.bit_length()))
    while True:  # a short stretch of the cycle can be constant
        firsts = rng.integers(len(cycle)) + np.arange(frame.channels) * len(cycle) // frame.channels
        chosen = np.column_stack([np.resize(np.roll(cycle, -first), bits) for first in firsts])
        if bits == 1 or np.ptp(chosen[:, 0]):
            return (2 * chosen - 1).repeat(clock, axis=0)[: frame.samples].astype(float)


def multilevel(frame: Frame, clock: int, rng: np.random.Generator) -> Array:
    """Levels that switch when a binary sequence does, and cover -1 to 1 evenly in random order."""
    channels = []
    for bits in binary(frame, clock, rng).T:
        stretch = np.cumsum(np.diff(bits, prepend=bits[0]) != 0)
        channels.append(rng.permutation(np.linspace(1, -1, stretch[-1] + 1))[stretch])
    return np.stack(channels, axis=1)


def sweep(frame: Frame, first: float, last: float, logarithmic: bool = False) -> Array:
    """A sine whose frequency runs from `first` to `last` Hz over the period."""
    duration = frame.samples / frame.rate
    share = np.arange(frame.samples) / frame.samples
    if logarithmic and last > first:
        growth = np.log(last / first)
        turns = first * duration * np.expm1(growth * share) / growth
    else:
        turns = duration * share * (first + (last - first) * share / 2)
    return staggered(np.sin(2 * np.pi * turns), frame.channels)


def sines(samples: int, lines: Array, phases: Array, amplitudes: Array | float = 1.0) -> Array:
    """The sum of amplitude * cos(2π line k / samples + phase) over `lines`."""
    spectrum = np.zeros(samples // 2 + 1, dtype=complex)
    spectrum[np.asarray(lines, dtype=int)] = amplitudes * np.exp(1j * phases) * samples / 2
    return np.fft.irfft(spectrum, samples)


def schroeder(lines: Array, amplitudes: Array) -> Array:
    """Phases that make the sum a sweep which dwells on each line in proportion to its power."""
    arrival = np.cumsum(amplitudes**2) / np.sum(amplitudes**2)
    return -2 * np.pi * np.concatenate([[0], np.cumsum(np.diff(lines) * arrival[:-1])])


@functools.lru_cache(maxsize=16)
def _cycle(order: int) -> Array:
    """One cycle of the register. Its recurrence also holds at strides of 2, 4, 8 …, so blocks can double."""
    taps, bits, known = _TAPS[order], np.ones(2**order - 1, np.int8), order
    while known < len(bits):
        stride = 1 << (known // order).bit_length() - 1
        count, first = min((order - taps[0]) * stride, len(bits) - known), known - order * stride
        earlier = (bits[first + tap * stride :][:count] for tap in (0, *taps))
        bits[known : known + count] = functools.reduce(np.bitwise_xor, earlier)
        known += count
    return bits
