"""The frequency response straight from the data, with no model, and whether a linear model will do."""

from __future__ import annotations

import html
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from siggen import plots
from siggen.core.checks import Array, positive, whole
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.identify._dynamic import Experiments
from siggen.identify._feedback import feedback
from siggen.identify._local import Local, Spectra, local_fits
from siggen.identify._records import Records

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXCITED = 0.01  # of the strongest line's amplitude
NEGLIGIBLE = 0.01  # of the linear response: less distortion than this does not matter


@dataclass(frozen=True, eq=False, repr=False)
class FrequencyResponse:
    """The complex `response` and its standard error `std` at `frequencies` in Hz, and the `coherence` (0 to 1).

    The first two have shape (frequencies, outputs, inputs) and the rest (frequencies, outputs); with one input
    and output, all are vectors. `std` is a distance in the complex plane, and counts noise and distortion.
    From a periodic input, `signal`, `noise` and `distortion` are the amplitudes at each line in the output's
    unit, the noise being that of the mean period. Otherwise they are None.
    """

    frequencies: Array
    response: Array
    std: Array
    coherence: Array
    signal: Array | None
    noise: Array | None
    distortion: Array | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def nonlinearity(self) -> float | None:
        """The distortion's RMS as a share of the linear response's, for the worst output; None if unknown."""
        return None if self.distortion is None else float(np.max(_rms(self.distortion) / _rms(self.signal)))

    def __repr__(self) -> str:
        span = f"{len(self.frequencies)} frequencies from {self.frequencies[0]:.3g} to {self.frequencies[-1]:.3g} Hz"
        error = np.median(self.std / np.abs(self.response))
        heading = f"Frequency response at {span}; median standard error {error:.2%}, coherence {np.median(self.coherence):.3f}"
        return "\n".join([heading, *self.notes])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def curve(self) -> plots.Response:
        """The response with its 95% band, as `siggen.plots.bode` takes it."""
        shape = (-1, len(self.outputs), len(self.inputs))
        return plots.Response(
            "measured",
            self.frequencies,
            self.response.reshape(shape),
            1.96 / 2**0.5 * self.std.reshape(shape),
            True,
        )

    def plot(self, path: str | Path | None = None) -> Figure:
        """Gain and phase with 95% bands, and below them the coherence, or the noise and the distortion."""
        levels = {"linear response": self.signal, "distortion": self.distortion, "noise": self.noise}
        shown = {name: level.reshape(len(level), -1) for name, level in levels.items() if level is not None}
        coherence = self.coherence.reshape(len(self.frequencies), -1)
        return plots.saved(plots.bode([self.curve()], self.inputs, self.outputs, coherence, shown), path)


def frequency_response(
    data: Experiments, period: int | None = None, resolution: float = 0.05
) -> FrequencyResponse:
    """Measure the frequency response.

    If the input repeats at least twice (`period` samples, found by default), the periods are averaged, and
    noise is told from nonlinear distortion: by lines that the input leaves out, or by experiments with
    different phases, or else by the roughness of the response. The first of three or more periods is dropped.

    Any other input goes to the local polynomial method, in bands of the relative width `resolution`: lower
    it for a sharp resonance. With `Data.reference`, the response is found through that, free of feedback bias.
    """
    records, resolution = Records(data), positive(resolution, "resolution")
    records.require_excitation([1] * len(records.u))
    parts = [
        one.replace(u=records.u[:, span].T, y=records.y[:, span].T)
        for one, span in zip(records.data, records.spans, strict=True)
    ]
    notes = [*dict.fromkeys(note for one in parts for note in one.notes)]
    if records.gaps:
        notes.append(f"{records.missing.sum()} missing output samples were interpolated.")
    if not all(one.aligned for one in parts):
        notes.append("The instruments' own delay is unknown, and is part of the phase.")
    periods = (
        {_period(one) for one in parts}
        if period is None
        else {whole(period, "period", 4, min(map(len, parts)) // 2)}
    )
    common = periods.pop() if len(periods) == 1 else None
    cycles, *rest = _periodic(parts, common, notes) if common else _general(parts, resolution, notes)
    if rest[0].shape[1:] == (1, 1):
        rest = [None if values is None else values.ravel() for values in rest]
    return FrequencyResponse(cycles * records.rate, *rest, parts[0].inputs, parts[0].outputs, tuple(notes))  # type: ignore[call-arg,arg-type]


def _rms(amplitudes: Any) -> Array:
    return np.sqrt(np.mean(np.square(amplitudes), axis=0))


def _period(data: Data) -> int | None:
    """The least number of samples after which the input, or the reference, repeats to within 3%."""
    if data.period:
        return data.period if 2 * data.period <= len(data) else None
    driver = (data.u if data.reference is None else data.reference)[:, 0]
    driver, count = driver - driver.mean(), len(data)
    products = np.fft.irfft(np.abs(np.fft.rfft(driver, 2 * count)) ** 2)[: count // 2 + 1]
    energy = np.cumsum(driver**2)
    lags = np.arange(1, len(products))
    mismatch = 1 - 2 * products[1:] / (energy[-1 - lags] + energy[-1] - energy[lags - 1] + 1e-300)
    mismatch[np.maximum.accumulate(mismatch) < 0.5] = 1  # a smooth input matches itself at the first few lags
    if not len(lags) or mismatch.min() > 5e-4:
        return None
    return int(lags[np.argmax(mismatch <= 2 * mismatch.min() + 1e-12)])


def _fitted(spectra: list[Spectra], resolution: float, transients: bool) -> Local:
    if (found := local_fits(spectra, resolution, transients)) is None:
        raise InputError(
            "The input excites too few frequencies for a response; use a longer record or a richer input, "
            "independent for each channel, or give its period."
        )
    return found


def _general(parts: list[Data], resolution: float, notes: list[str]) -> tuple[Any, ...]:
    p, m = parts[0].y.shape[1], parts[0].u.shape[1]
    indirect = all(one.reference is not None and one.reference.shape[1] == m for one in parts)

    def lines(signals: Any) -> Array:
        return np.fft.rfft(signals, axis=0)[1 : (len(signals) + 1) // 2] / np.sqrt(len(signals))

    spectra = [
        Spectra(
            np.arange(1, (len(one) + 1) // 2) / len(one),
            lines(one.reference if indirect else one.u),
            lines(np.hstack([one.y, one.u]) if indirect else one.y),
        )
        for one in parts
    ]
    cycles, gain, noise, leverage, power = _fitted(spectra, resolution, transients=True)
    if indirect:
        notes.append("Because of feedback, the response was found through the reference.")
        inverse = np.linalg.pinv(gain[:, p:])
        gain = gain[:, :p] @ inverse
        mixing = np.concatenate([np.broadcast_to(np.eye(p), (len(gain), p, p)), -gain], axis=2)
        noise, leverage = mixing @ noise @ mixing.mT.conj(), inverse.mT @ leverage @ inverse.conj()
    elif feedback(parts):
        notes.append(
            "The data are under feedback, which biases this response; give Data(reference=...), or fit bj."
        )
    variance, leverage = noise.diagonal(0, 1, 2).real, leverage.diagonal(0, 1, 2).real
    notes.append("The input does not repeat, so noise and nonlinear distortion cannot be told apart.")
    coherence = (1 - variance / power[:, :p]).clip(0, 1)
    return cycles, gain, np.sqrt(variance[:, :, None] * leverage[:, None]), coherence, None, None, None


def _periodic(parts: list[Data], period: int, notes: list[str]) -> tuple[Any, ...]:
    m, means, scatters = parts[0].u.shape[1], [], []
    for one in parts:
        count = len(one) // period - (len(one) // period > 2)
        periods = np.hstack([one.u, one.y])[len(one) - count * period :].reshape(count, period, -1)
        lines = np.fft.rfft(periods, axis=1)[:, 1 : (period + 1) // 2] * 2 / period
        means.append(lines.mean(axis=0))
        scatters.append((lines - means[-1]) / np.sqrt(count * (count - 1)))
    U, Y = np.split(np.array(means), [m], axis=2)  # (experiments, lines, channels)
    level = np.sqrt(np.mean(np.abs(U) ** 2, axis=0))
    floor = np.sqrt(np.mean([np.sum(np.abs(one[:, :, :m]) ** 2, axis=0) for one in scatters], axis=(0, 1)))
    driven = (level > np.maximum(EXCITED * level.max(axis=0), 5 * floor)).any(axis=1)
    if not driven.any():
        raise InputError(f"The input does not repeat after {period} samples; give its true period.")
    every = np.arange(1, len(driven) + 1) / period
    cycles, sources = every[driven], U[:, driven].swapaxes(0, 1)
    unit = np.linalg.svd(sources / level.max(axis=0), compute_uv=False)
    rough = local_fits([Spectra(cycles, u[driven], y[driven]) for u, y in zip(U, Y, strict=True)], 0.0, False)
    if len(parts) >= m and unit[:, -1].min() > 1e-6:
        inverse = np.linalg.pinv(sources)
        gain, leverage = (inverse @ Y[:, driven].swapaxes(0, 1)).mT, np.sum(np.abs(inverse) ** 2, axis=2)
    else:  # fewer experiments than inputs: neighbouring lines tell the inputs apart
        found = _fitted(
            [Spectra(cycles, u[driven], y[driven]) for u, y in zip(U, Y, strict=True)], 0.0, False
        )
        gain, leverage = (
            _onto(cycles, found.cycles, values)
            for values in (found.gain, found.leverage.diagonal(0, 1, 2).real)
        )
    # What the linear response leaves, at every line. Between the driven lines the input is next to nothing.
    everywhere = _onto(every, cycles, gain)
    errors = Y - np.einsum("fpm,efm->efp", everywhere, U)
    noise = np.mean(
        [
            np.sum(np.abs(one[:, :, m:] - np.einsum("fpm,kfm->kfp", everywhere, one[:, :, :m])) ** 2, axis=0)
            for one in scatters
        ],
        axis=0,
    )
    noise = _smoothed(noise, 1 + 16 // sum(len(one) - 1 for one in scatters))
    left = np.mean(np.abs(errors) ** 2, axis=0)
    idle = ~driven & (every > cycles[0]) & (every < cycles[-1])
    odd = np.arange(len(every)) % 2 == 0
    # Under an odd input, odd nonlinearities stay on the odd lines and even ones on the even lines.
    groups = [odd, ~odd] if not (driven & ~odd).any() else [np.ones_like(odd)]
    phases = np.abs(
        np.mean(U[:, driven] * U[:1, driven].conj() / (np.abs(U[:, driven] * U[:1, driven]) + 1e-300), axis=1)
    )
    if len(parts) > m and phases.min() < 0.9:
        total, way = (
            _smoothed(left[driven] * len(parts) / (len(parts) - m), 1 + 8 // len(parts)),
            "the spread between the experiments",
        )
    elif (idle & groups[0]).sum() >= 3:
        total, way = (
            _onto(cycles, every[idle & groups[0]], _smoothed(left[idle & groups[0]], 3)),
            "the lines that the input leaves out",
        )
    elif rough is not None:
        total, way = (
            _onto(cycles, rough.cycles, rough.noise.diagonal(0, 1, 2).real),
            "the roughness of the response, so at most",
        )
    else:
        total, way = None, ""
    signal = np.sqrt(np.mean(np.abs(Y - errors)[:, driven] ** 2, axis=0))
    distortion = None
    if total is not None:
        excess = total - noise[driven]
        if len(groups) > 1 and (idle & groups[1]).any():
            excess = excess + _onto(
                cycles, every[idle & groups[1]], _smoothed((left - noise)[idle & groups[1]], 3)
            )
        distortion = np.sqrt(np.maximum(excess, 0))
        clear = (excess.mean(axis=0) > noise[driven].mean(axis=0)).any()
        share = float(np.max(_rms(distortion) / _rms(signal)))
        if not clear:
            distortion *= excess > 3 * noise[driven]
            notes.append(
                "No nonlinear distortion shows above the noise: a linear model will do at this amplitude."
            )
        else:
            advice = (
                "a linear model will do at this amplitude"
                if share < NEGLIGIBLE
                else "no linear model can be more exact than that at this amplitude"
            )
            notes.append(f"Nonlinear distortion, judged by {way}, is {share:.1%} of the response: {advice}.")
    else:
        notes.append("There are too few lines to measure distortion; use a multisine with detection lines.")
    variance = noise[driven] if total is None else np.maximum(total, noise[driven])
    std = np.sqrt(variance[:, :, None] * leverage[:, None])
    single = variance + noise[driven] * (np.mean([len(one) for one in scatters]) - 1)  # of one period
    return cycles, gain, std, signal**2 / (signal**2 + single), signal, np.sqrt(noise[driven]), distortion


def _onto(cycles: Array, known: Array, values: Array) -> Array:
    """`values` (known, ...) interpolated at `cycles`."""
    flat = [np.interp(cycles, known, column) for column in values.reshape(len(known), -1).T]
    return np.transpose(flat).reshape(len(cycles), *values.shape[1:])


def _smoothed(values: Array, half: int) -> Array:
    """The mean of each line and the `half` on each side of it."""
    places = np.arange(len(values))
    first, last = np.maximum(places - half, 0), np.minimum(places + half + 1, len(values))
    padded = np.pad(values, ((half, half), (0, 0)))
    return (
        np.lib.stride_tricks.sliding_window_view(padded, 2 * half + 1, axis=0).sum(axis=2)
        / (last - first)[:, None]
    )
