"""The frequency response from a repeating input: the periods differ by noise, and share the distortion."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.identify._local import TOO_FEW, Lines, Local, Spectra, local_fits

EXCITED = 0.01  # of the strongest line's amplitude
NEGLIGIBLE = 0.01  # of the linear response: less distortion than this does not matter


def period_of(data: Data) -> int | None:
    """The least number of samples after which the input, or the reference, repeats to within 3%."""
    if data.period:
        return data.period if 2 * data.period <= len(data) else None
    driver = (data.u if data.reference is None else data.reference)[:, 0]
    driver, count = driver - driver.mean(), len(data)
    size = 1 << (count * 3 // 2).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(driver, size)) ** 2)[: count // 2 + 1]
    energy = np.cumsum(driver**2)
    lags = np.arange(1, len(products))
    mismatch = 1 - 2 * products[1:] / (energy[-1 - lags] + energy[-1] - energy[lags - 1] + 1e-300)
    mismatch[np.maximum.accumulate(mismatch) < 0.5] = 1  # a smooth input matches itself at the first few lags
    if not len(lags) or mismatch.min() > 5e-4:
        return None
    return int(lags[np.argmax(mismatch <= 2 * mismatch.min() + 1e-12)])


def relative(distortion: Array, signal: Array) -> float:
    """The RMS of one over that of the other, for the worst output."""
    return float(np.max(np.linalg.norm(distortion, axis=0) / np.linalg.norm(signal, axis=0)))


class Periods:
    """`U` and `Y` (experiments, lines, channels) are the mean period's amplitudes at `every` line."""

    def __init__(self, parts: Sequence[Data], period: int) -> None:
        m, means, self.scatters = parts[0].u.shape[1], [], []
        for one in parts:
            count = len(one) // period - (len(one) // period > 2)
            periods = np.hstack([one.u, one.y])[len(one) - count * period :].reshape(count, period, -1)
            lines = np.fft.rfft(periods, axis=1)[:, 1 : (period + 1) // 2] * 2 / period
            means.append(lines.mean(axis=0))
            self.scatters.append(np.split((lines - means[-1]) / np.sqrt(count * (count - 1)), [m], axis=2))
        self.U, self.Y = np.split(np.array(means), [m], axis=2)
        level = np.sqrt(np.mean(np.abs(self.U) ** 2, axis=0))
        floor = np.sqrt(np.mean([np.sum(np.abs(u) ** 2, axis=0) for u, _ in self.scatters], axis=(0, 1)))
        self.strongest = level.max(axis=0)
        self.driven = (level > np.maximum(EXCITED * self.strongest, 5 * floor)).any(axis=1)
        if not self.driven.any():
            raise InputError(f"The input does not repeat after {period} samples; give its true period.")
        self.every = np.arange(1, len(level) + 1) / period
        self.cycles = self.every[self.driven]

    def lines(self, notes: list[str]) -> Lines:
        """The response at the driven lines. The verdict on distortion is added to `notes`."""
        driven, (gain, leverage) = self.driven, self._gain()
        # What the linear response leaves, at every line. Between those driven the input is next to nothing.
        everywhere = _onto(self.every, self.cycles, gain)

        def through(u: Array) -> Array:
            return np.einsum("fpm,efm->efp", everywhere, u)

        noise = np.mean([np.sum(np.abs(y - through(u)) ** 2, axis=0) for u, y in self.scatters], axis=0)
        counts = np.array([len(u) for u, _ in self.scatters])
        noise = _smoothed(noise, 1 + 16 // (counts - 1).sum())
        left = np.mean(np.abs(self.Y - through(self.U)) ** 2, axis=0)
        signal = np.sqrt(np.mean(np.abs(through(self.U))[:, driven] ** 2, axis=0))

        inside = ~driven & (self.every > self.cycles[0]) & (self.every < self.cycles[-1])
        # Under an odd input, odd nonlinearities stay on the odd lines and even ones on the even lines.
        even = (np.arange(len(driven)) % 2 == 1) & ~driven[1::2].any()
        total, way = self._scatter(left, inside & ~even)
        variance, distortion = noise[driven], None
        if total is None:
            notes.append(
                "There are too few lines to measure distortion; use a multisine with detection lines."
            )
        else:
            excess = (
                total - variance + (self._from(inside & even, left - noise) if (inside & even).any() else 0)
            )
            distortion = _distortion(excess, variance, signal, way, notes)
            variance = np.maximum(total, variance)
        single = variance + noise[driven] * (counts.mean() - 1)  # of one period
        std, coherence = np.sqrt(variance[:, :, None] * leverage[:, None]), signal**2 / (signal**2 + single)
        return Lines(self.cycles, gain, std, coherence, signal, np.sqrt(noise[driven]), distortion)

    def _local(self) -> Local | None:
        pairs = zip(self.U[:, self.driven], self.Y[:, self.driven], strict=True)
        return local_fits([Spectra(self.cycles, u, y) for u, y in pairs], 0.0, transients=False)

    def _gain(self) -> tuple[Array, Array]:
        """The response (lines, outputs, inputs), and its variance (lines, inputs) under unit noise."""
        sources, targets = (one[:, self.driven].swapaxes(0, 1) for one in (self.U, self.Y))
        strength = np.linalg.svd(sources / self.strongest, compute_uv=False)
        if len(self.U) >= len(self.strongest) and strength.min() > 1e-6:
            inverse = np.linalg.pinv(sources)
            return (inverse @ targets).mT, np.sum(np.abs(inverse) ** 2, axis=2)
        if (found := self._local()) is None:  # with too few experiments, near lines tell the inputs apart
            raise InputError(TOO_FEW)
        leverage = found.leverage.diagonal(0, 1, 2).real
        return _onto(self.cycles, found.cycles, found.gain), _onto(self.cycles, found.cycles, leverage)

    def _scatter(self, left: Array, idle: NDArray[np.bool_]) -> tuple[Array | None, str]:
        """The power of noise and distortion at the driven lines, and what it was judged by."""
        count, m = len(self.U), len(self.strongest)
        turns = self.U[:, self.driven] * self.U[:1, self.driven].conj()
        if count > m and np.abs(np.mean(turns / (np.abs(turns) + 1e-300), axis=1)).min() < 0.9:
            spread = _smoothed(left[self.driven] * count / (count - m), 1 + 8 // count)
            return spread, "the spread between the experiments"
        if idle.sum() >= 3:
            return self._from(idle, left), "the lines that the input leaves out"
        if (rough := self._local()) is None:
            return None, ""
        power = _onto(self.cycles, rough.cycles, rough.noise.diagonal(0, 1, 2).real)
        return power, "the roughness of the response, so at most"

    def _from(self, lines: NDArray[np.bool_], power: Array) -> Array:
        """The `power` at these `lines`, carried over to the driven ones."""
        return _onto(self.cycles, self.every[lines], _smoothed(power[lines], 3))


def _distortion(excess: Array, noise: Array, signal: Array, way: str, notes: list[str]) -> Array:
    """Its amplitude, from the power in `excess` of the noise."""
    distortion = np.sqrt(np.maximum(excess, 0))
    if not (excess.mean(axis=0) > noise.mean(axis=0)).any():
        notes.append(
            "No nonlinear distortion shows above the noise: a linear model will do at this amplitude."
        )
        return distortion * (excess > 3 * noise)
    share = relative(distortion, signal)
    advice = "a linear model will do" if share < NEGLIGIBLE else "no linear model can be more exact than that"
    found = f"Nonlinear distortion, judged by {way}, is {share:.1%} of the response"
    notes.append(f"{found}: {advice} at this amplitude.")
    return distortion


def _onto(cycles: Array, known: Array, values: Array) -> Array:
    """`values` (known, ...) interpolated at `cycles`."""
    flat = [np.interp(cycles, known, column) for column in values.reshape(len(known), -1).T]
    return np.transpose(flat).reshape(len(cycles), *values.shape[1:])


def _smoothed(values: Array, half: int) -> Array:
    """The mean of each line and the `half` on each side of it."""
    places = np.arange(len(values))
    counts = np.minimum(places + half + 1, len(values)) - np.maximum(places - half, 0)
    padded = np.pad(values, ((half, half), (0, 0)))
    return (
        np.lib.stride_tricks.sliding_window_view(padded, 2 * half + 1, axis=0).sum(axis=2) / counts[:, None]
    )
