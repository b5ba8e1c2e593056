"""The frequency response straight from the data, with no model, and whether a linear model will do."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from siggen import plots
from siggen.core.checks import Array, positive, whole
from siggen.core.data import Data
from siggen.core.errors import InputError
from siggen.core.shown import Printed
from siggen.identify._dynamic import Experiments
from siggen.identify._feedback import feedback
from siggen.identify._local import TOO_FEW, Lines, Spectra, local_fits
from siggen.identify._periodic import Periods, period_of, relative
from siggen.identify._records import Records

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class FrequencyResponse(Printed):
    """The complex `response` and its standard error `std` at `frequencies` in Hz, and the `coherence`.

    The first two have shape (frequencies, outputs, inputs) and the rest (frequencies, outputs); with one
    input and output, all are vectors. `std` is a distance in the complex plane, and counts distortion too.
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
        return (
            None if self.distortion is None or self.signal is None else relative(self.distortion, self.signal)
        )

    def __repr__(self) -> str:
        hertz, error = self.frequencies, np.median(self.std / np.abs(self.response))
        heading = (
            f"Frequency response at {len(hertz)} frequencies from {hertz[0]:.3g} to {hertz[-1]:.3g} Hz; "
            f"median standard error {error:.2%}, coherence {np.median(self.coherence):.3f}"
        )
        return "\n".join([heading, *self.notes])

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

    Any other input goes to the local polynomial method, in bands of the relative width `resolution`.
    With `Data.reference`, the response is found through that, free of feedback bias.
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
        {period_of(one) for one in parts}
        if period is None
        else {whole(period, "period", 4, min(map(len, parts)) // 2)}
    )
    common = periods.pop() if len(periods) == 1 else None
    lines = Periods(parts, common).lines(notes) if common else _general(parts, resolution, notes)
    arrays, single = lines._asdict(), lines.response.shape[1:] == (1, 1)
    arrays = {name: one.ravel() if single and one is not None else one for name, one in arrays.items()}
    hertz = arrays.pop("cycles") * records.rate
    return FrequencyResponse(
        hertz, **arrays, inputs=parts[0].inputs, outputs=parts[0].outputs, notes=tuple(notes)
    )


def _general(parts: list[Data], resolution: float, notes: list[str]) -> Lines:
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
    if (found := local_fits(spectra, resolution, transients=True)) is None:
        raise InputError(TOO_FEW)
    cycles, gain, noise, leverage, power = found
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
    return Lines(cycles, gain, np.sqrt(variance[:, :, None] * leverage[:, None]), coherence)
