"""What a signal is worth, before bench time is spent on it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from siggen import plots
from siggen.core.checks import Array, positive
from siggen.core.excitation import excitation_order
from siggen.core.shown import Printed
from siggen.core.signal import Signal
from siggen.core.text import table
from siggen.core.waveform import extremes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ORDER = 50


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard(Printed):
    """`crest` is peak over RMS of each channel's waveform about its centre, `order` that of persistent
    excitation (up to 50), and `amplitudes` the spectrum at `frequencies` Hz.

    With a model, each of these is a geometric mean over its prior. `std` and `relative` are the expected
    standard errors, absolute and as shares of the values. `seconds` is the bench time, in repeats of the
    signal, until every share is at most `precision`. `score` is Φ = E[log det M] / d, and `advantage` is how
    many times less bench time the signal needs than `classical`, the best of about 190 classical ones.
    `remarks` name the parameters that this signal, or that any, cannot tell apart: `confounded`.
    """

    signal: Signal
    crest: list[float]
    order: int
    frequencies: Array
    amplitudes: Array
    precision: float
    std: dict[str, float] = field(default_factory=dict)
    relative: dict[str, float] = field(default_factory=dict)
    seconds: float | None = None
    score: float | None = None
    classical: str | None = None
    advantage: float | None = None
    confounded: list[tuple[str, ...]] = field(default_factory=list)
    remarks: tuple[str, ...] = ()

    @property
    def band(self) -> tuple[float, float]:
        """The frequencies in Hz between which the middle 90% of the power lies, the mean aside."""
        power = np.cumsum(np.r_[0, np.sum(self.amplitudes[1:] ** 2, axis=1)])
        low, high = self.frequencies[np.searchsorted(power, power[-1] * np.array([0.05, 0.95]))]
        return float(low), float(high)

    def to_dict(self) -> dict[str, Any]:
        """The figures in JSON's types, without the spectrum."""
        left_out = ("signal", "frequencies", "amplitudes")
        return {name: value for name, value in vars(self).items() if name not in left_out} | {
            "band": self.band
        }

    def __repr__(self) -> str:
        lines = [
            f"{self.signal}, {self.signal.duration:g} s",
            f"Crest factor {', '.join(f'{crest:.3g}' for crest in self.crest)}; persistently exciting of "
            f"order {self.order}{' or more' * (self.order == MOST_ORDER)}; 90% of the power from "
            f"{self.band[0]:.3g} to {self.band[1]:.3g} Hz.",
        ]
        if self.std:
            rows = [
                [name, f"{std:.2g}", f"{100 * self.relative[name]:.3g}"] for name, std in self.std.items()
            ]
            lines += ["", table(["parameter", "expected std error", "%"], rows), ""]
        if self.seconds is not None and math.isfinite(self.seconds):
            lines.append(
                f"{100 * self.precision:g}% on every parameter takes about {self.seconds:.3g} s of it."
            )
        if self.advantage is not None:
            lines.append(
                f"Information: {self.advantage:.3g} times the best classical signal's ({self.classical})."
            )
        return "\n".join([*lines, *self.remarks])

    def plot(self, path: str | Path | None = None) -> Figure:
        """The waveform and its spectrum."""
        signal = self.signal
        factor = int(np.clip(4000 // len(signal), 1, 16)) if signal.hold == "bandlimited" else 1
        times = np.arange(len(signal) * factor) / (signal.rate * factor)
        figure = plots.signal(
            times, signal.waveform(factor), signal.hold == "zoh", self.frequencies, self.amplitudes
        )
        return plots.saved(figure, path)


def scorecard(
    signal: Signal,
    model: Any = None,
    *,
    noise: ArrayLike | None = None,
    precision: float = 0.01,
    limits: Any = None,
    operating_point: ArrayLike | None = None,
    compare: bool = True,
) -> Scorecard:
    """Judge any signal; with a `model` and the standard deviation of its output `noise`, for that model.

    The classical rivals, unless `compare` is false, get the same length, band and `limits`. Those and the
    `operating_point` are by default the ones the signal was designed for, or else the signal's own range. The
    noise is by default a fit's own, or 1.
    """
    values = signal.values
    low, high = extremes(values, signal.hold)
    centre = values.mean(axis=0) if signal.hold == "bandlimited" else (low + high) / 2
    with np.errstate(invalid="ignore"):
        crest = np.maximum(high - centre, centre - low) / np.sqrt(np.mean((values - centre) ** 2, axis=0))
    amplitudes = 2 * np.abs(np.fft.rfft(values, axis=0)) / len(values)
    frequencies: Array = np.arange(len(amplitudes), dtype=float) * (signal.rate / len(values))
    precision, found = positive(precision, "precision"), {}
    if model is not None:
        from siggen.design._prospects import prospects

        found = prospects(signal, model, noise, precision, limits, operating_point, compare)
    order = excitation_order(values[:1_000_000], MOST_ORDER)
    return Scorecard(signal, crest.tolist(), order, frequencies, amplitudes, precision, **found)
