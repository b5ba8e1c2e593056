"""The classical signals. Each is as large as the limits allow, and takes the options of `Options`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import Array, choice, columns, positive, whole
from siggen.core.errors import InputError
from siggen.core.signal import Signal
from siggen.design import _shapes
from siggen.design._frame import Frame, Layout, frequencies

if TYPE_CHECKING:
    from siggen.design._predicted import Keep


class Options(Layout, total=False):
    """`Layout`, the number of `channels`, and predicted quantities of a `model` to `keep` in range."""

    channels: int | None
    model: Any
    keep: Sequence["Keep"]


class Canvas(Frame):
    """A frame that takes `Options`, and finishes a classical signal."""

    def __init__(
        self,
        samples: int,
        rate: float,
        limits: Any,
        model: Any = None,
        keep: Sequence["Keep"] = (),
        **layout: Any,
    ) -> None:
        if keep and model is None:
            raise InputError("keep= limits what a model predicts; give model= too.")
        if model is not None:
            layout["channels"] = getattr(model, "model", model).inputs
        super().__init__(samples, rate, limits, **layout)
        self.model, self.keep = model, keep

    def finish(self, kind: str, period: Array, edges: bool = True, **recipe: Any) -> Signal:
        period = _shapes.fitted(self, period, edges)
        if self.keep:
            from siggen.design._discrete import design_model
            from siggen.design._predicted import Forecast
            from siggen.design._start import starting

            model = design_model(self.model, self.rate)
            period = Forecast(model, self, self.keep, starting(model, self.point, self.rate)).kept(period)
        return self.signal(period, kind=kind, **recipe)

    def clock(self, clock: int | None) -> int:
        """Samples a bit: as given, else 1, or the most that keep the band inside the flat spectrum."""
        if clock is None:
            clock = 1 if self.band is None else max(1, int(0.44 * self.rate / self.band[1]))
        return whole(clock, "The clock period in samples", most=self.samples)


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole(seed, "seed", 0))


def prbs(
    samples: int,
    rate: float,
    limits: Any,
    *,
    clock: int | None = None,
    order: int | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Signal:
    """A maximum-length binary sequence that holds each bit for `clock` samples.

    Its cycle has 2**order - 1 bits, by default the fewest that fill the signal; `seed` picks where in the
    cycle it starts. The spectrum is flat, to 3 dB, up to 0.44 rate / clock.

    >>> prbs(samples=7, rate=10, limits=(0, 5)).values.sum()
    np.float64(20.0)
    """
    frame = Canvas(samples, rate, limits, **options)
    clock, order = frame.clock(clock), None if order is None else whole(order, "order", 2, 27)
    shape = _shapes.binary(frame, clock, generator(seed), order)
    return frame.finish("prbs", frame.spread(shape), clock=clock, order=order, seed=seed)


def aprbs(
    samples: int,
    rate: float,
    limits: Any,
    *,
    clock: int | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Signal:
    """A PRBS whose stretches take levels from the whole range: for plants that are not linear."""
    frame = Canvas(samples, rate, limits, **options)
    clock = frame.clock(clock)
    shape = _shapes.multilevel(frame, clock, generator(seed))
    return frame.finish("aprbs", frame.spread(shape), clock=clock, seed=seed)


def chirp(
    samples: int,
    rate: float,
    limits: Any,
    *,
    sweep: tuple[float, float] | None = None,
    spacing: str = "linear",
    **options: Unpack[Options],
) -> Signal:
    """A sine swept over `sweep` Hz, with ``"linear"`` or ``"log"`` spacing.

    The sweep is by default the band, or else from one cycle in the signal to a quarter of the rate.
    """
    frame = Canvas(samples, rate, limits, **options)
    first, last = _span(frame, sweep)
    logarithmic = choice(spacing, "spacing", ("linear", "log")) == "log"
    if logarithmic:
        positive(first, "The start of a logarithmic sweep", "Hz")
    shape = _shapes.sweep(frame, first, last, logarithmic)
    return frame.finish("chirp", frame.spread(shape), edges=False, sweep=(first, last), spacing=spacing)


def noise(samples: int, rate: float, limits: Any, *, seed: int = 0, **options: Unpack[Options]) -> Signal:
    """Uniform white noise; with a band, normal noise that is flat within it."""
    frame = Canvas(samples, rate, limits, **options)
    return frame.finish("noise", frame.spread(generator(seed).uniform(-1, 1, frame.shape)), False, seed=seed)


def steps(
    samples: int, rate: float, limits: Any, *, levels: ArrayLike | None = None, **options: Unpack[Options]
) -> Signal:
    """Equally long stretches at `levels`, in the input's unit: one row a stretch.

    By default they are half and all of the range upwards, the centre, and the same downwards.
    """
    frame = Canvas(samples, rate, limits, **options)
    table = np.array([[0.5], [1], [0], [-0.5], [-1], [0]]) if levels is None else columns(levels, "levels")
    whole(frame.samples, f"samples, for {len(table)} levels,", len(table))
    period = table[np.arange(frame.samples) * len(table) // frame.samples]
    if period.shape[1] != frame.channels:
        period = _shapes.staggered(columns(period.squeeze(), "levels")[:, 0], frame.channels)
    if levels is None:
        return frame.finish("steps", frame.spread(period))
    if table.shape[1] not in (1, frame.channels) or ((period < frame.low) | (period > frame.high)).any():
        raise InputError(
            f"The levels run from {table.min():g} to {table.max():g} on {table.shape[1]} channels; "
            f"give {frame.channels} within the limits {frame.low} to {frame.high}."
        )
    return frame.finish("steps", period, levels=table.tolist() if len(table) <= 100 else None)


def multistep(
    samples: int,
    rate: float,
    limits: Any,
    *,
    pattern: Sequence[int] = (3, 2, 1, 1),
    width: float | None = None,
    **options: Unpack[Options],
) -> Signal:
    """Pulses of alternating sign that last `pattern` times `width` seconds, then rest: by default 3-2-1-1.

    By default the pulses fill half of the signal. Several channels take their turns.
    """
    frame = Canvas(samples, rate, limits, **options)
    counts = [whole(count, "A pulse of the pattern") for count in pattern]
    room = frame.samples // frame.channels // whole(sum(counts), "The length of the pattern")
    unit = max(1, room // 2) if width is None else round(positive(width, "The width", "s") * frame.rate)
    if not 1 <= unit <= room:
        raise InputError(
            f"A pulse width of {unit} samples does not fit: it must be from 1 to {room}; "
            "change the width, or use more samples."
        )
    pulses = np.repeat((-1.0) ** np.arange(len(counts)), np.multiply(counts, unit))
    shape = _shapes.staggered(np.pad(pulses, (0, frame.samples - len(pulses))), frame.channels)
    return frame.finish("multistep", frame.spread(shape), pattern=counts, width=unit / frame.rate)


def doublet(
    samples: int, rate: float, limits: Any, *, width: float | None = None, **options: Unpack[Options]
) -> Signal:
    """One pulse up and one down, each `width` seconds long, then rest."""
    return multistep(samples, rate, limits, pattern=(1, 1), width=width, **options)


def stepped_sine(
    samples: int,
    rate: float,
    limits: Any,
    *,
    sweep: tuple[float, float] | None = None,
    count: int = 8,
    **options: Unpack[Options],
) -> Signal:
    """`count` sines in turn, for equal times, at frequencies spaced by equal factors over `sweep` Hz.

    Each frequency is rounded to whole cycles in its time; the recipe lists those played.
    """
    frame = Canvas(samples, rate, limits, **options)
    dwell = frame.samples // whole(count, "count", most=max(1, frame.samples // 4))
    first, last = np.array(_span(frame, sweep)) * dwell / frame.rate
    fewest, most = max(1, np.ceil(first - 1e-9)), min(np.floor(last + 1e-9), (dwell - 1) // 2)
    if most < fewest:
        raise InputError(f"No whole number of cycles fits in {dwell} samples a sine; lower count.")
    cycles = np.round(np.geomspace(fewest, most, count))
    waves = np.sin(2 * np.pi * np.outer(cycles, np.arange(dwell)) / dwell).ravel()
    shape = _shapes.staggered(np.pad(waves, (0, frame.samples - len(waves))), frame.channels)
    played = (cycles * frame.rate / dwell).tolist()
    return frame.finish("stepped_sine", frame.spread(shape), edges=False, frequencies=played)


def _span(frame: Frame, sweep: tuple[float, float] | None) -> tuple[float, float]:
    if sweep is not None:
        return frequencies(sweep, frame.rate, "The sweep")
    return frame.band or (frame.rate / max(frame.samples, 4), frame.rate / 4)
