"""Measure a bench that has a cable in place of the plant: gain, offset, delay, noise and clock error."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from siggen.bench._bench import Bench
from siggen.bench._checks import check_design
from siggen.bench._setup import Output, Serial, Text
from siggen.core.checks import Array
from siggen.core.errors import LimitError
from siggen.core.recording import Recording
from siggen.core.sampling import correlation
from siggen.core.signal import Signal
from siggen.core.text import table

_FRAMES = 50_000  # that are fitted, at most
_STEPS = 30  # at most, of that fit
_HEADROOM = 2.5  # so that a doubled voltage is measured and not clipped


class Path(NamedTuple):
    """From the source to one recorded channel: volts a volt, volts, seconds, volts RMS, parts per million.

    `delay` is what is left after alignment. It and `clock` are NaN where the host paces the devices.
    """

    name: str
    gain: float
    offset: float
    delay: float
    noise: float
    clock: float


class CableCheck(NamedTuple):
    paths: list[Path]
    problems: list[str]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        rows = [
            [
                p.name,
                f"{p.gain:.4f}",
                *(f"{v:.3g}" for v in (1e3 * p.offset, 1e6 * p.delay, 1e3 * p.noise, p.clock)),
            ]
            for p in self.paths
        ]
        heading = ["channel", "gain", "offset (mV)", "delay (us)", "noise (mV)", "clock (ppm)"]
        verdict = self.problems or ["The bench plays and records what it should."]
        return "\n".join([table(heading, rows), "", *verdict, *self.notes])


def check_cable(bench: Bench) -> CableCheck:
    """Play a short signal within the limits, and compare the volts that come back with those that were sent.

    Recorded channel i is cabled to input i, or to the first input where there is one only. The outputs' own
    calibration and limits describe sensors that are not there, so they do not hold meanwhile.
    """
    setup = bench.setup
    try:
        return _check_cable(bench)
    finally:
        bench.setup, bench.rest = setup, setup.rest


def _check_cable(bench: Bench) -> CableCheck:
    inputs = tuple(replace(wire, operating_point=None) for wire in bench.setup.input)
    bench.setup = replace(bench.setup, input=inputs)
    bench.rest = bench.setup.rest
    signal, shape = _test_signal(bench)
    feeds = [i % len(inputs) for i in range(len(bench.setup.output))]
    outputs = []
    for wire, i in zip(bench.setup.output, feeds, strict=True):
        feed = inputs[i]
        reach = _HEADROOM * np.abs(signal.values[:, i] - feed.offset).max()
        bare = Output(name=wire.name, channel=wire.channel, frozen=False, rests_at_zero=True)
        span = (float(feed.offset - reach), float(feed.offset + reach))
        outputs.append(replace(bare, gain=feed.gain, offset=feed.offset, range=span))
    bench.setup = replace(bench.setup, output=tuple(outputs))
    run = bench.play(signal)
    assert run.recording
    paths, problems = [], []
    for column, (wire, i) in enumerate(zip(outputs, feeds, strict=True)):
        sent = inputs[i]
        if signal.hold == "zoh":
            path = _compare_levels(
                wire.name, run.data.u[:-1, i] - sent.offset, run.data.y[1:, column] - sent.offset
            )
        else:
            path = _compare_waves(run.recording, column, signal.duration, partial(shape, i=i), sent.offset)
        paths.append(path._replace(offset=path.offset / sent.gain, noise=path.noise / abs(sent.gain)))
        problems += _problems(paths[-1], (sent.high - sent.low) / abs(sent.gain), signal, run.recording)
    return CableCheck(paths, problems, run.flags)


def _test_signal(bench: Bench) -> tuple[Signal, Callable[..., Array]]:
    """A multisine that swells from rest and fades back, at 40% of the limits' span if they allow it."""
    kinds = {type(bench.setup.source), type(bench.setup.recorder)}
    samples, rate = (32, 2.0) if Text in kinds else (200, 50.0) if Serial in kinds else (1000, 1000.0)
    duration, lines = samples / rate, np.unique(np.linspace(samples / 20, samples / 5, 12).astype(int))
    low, high = bench.limits.low, bench.limits.high

    def shape(t: Array, i: int | slice = slice(None)) -> Array:
        turn = 2 * np.pi * np.clip(t / duration, 0, 1)[:, None]
        waves = np.sin(turn * lines + np.arange(len(lines)) ** 2).sum(axis=1, keepdims=True) / len(lines)
        centre = np.clip(bench.rest, low + size, high - size)
        return (bench.rest + (1 - np.cos(turn)) / 2 * (centre - bench.rest + size * waves))[:, i]

    size = 0.4 * (high - low)
    while True:
        signal = Signal(shape(np.arange(samples) / rate), rate, "zoh" if Text in kinds else "bandlimited")
        if (size < 1e-3 * (high - low)).all():
            return signal, shape  # playing it will name the limit
        with suppress(LimitError):
            check_design(signal, 1, bench.limits, bench.rest)
            return signal, shape
        size = size / 2


def _compare_levels(name: str, sent: Array, heard: Array) -> Path:
    gain, offset = np.polyfit(sent, heard, 1)
    return Path(name, gain, offset, math.nan, float(np.std(heard - gain * sent - offset)), math.nan)


def _compare_waves(
    recording: Recording, column: int, duration: float, sent: Callable[[Array], Array], zero: float
) -> Path:
    """Fit ``gain * sent((t - delay) (1 + clock)) + offset`` to the raw frames."""
    channel, every = recording.channels[column], -(-len(recording.codes) // _FRAMES)
    heard = channel.values(recording.codes[::every, column]) - zero
    t = recording.start + np.arange(len(heard)) * every / recording.rate

    wave = sent(t) - zero
    match = np.abs(correlation(heard - np.median(heard), wave - wave[0]))
    delay, clock = np.fft.fftfreq(len(match))[match.argmax()] * len(match) * every / recording.rate, 0.0
    for _ in range(_STEPS):  # of Gauss-Newton: a small error of timing adds the wave's slope to it
        wave = sent((t - delay) * (1 + clock)) - zero
        slope = np.gradient(wave, t)
        design = np.column_stack([wave, np.ones_like(t), -slope * duration, slope * (t - delay)])
        gain, offset, *errors = np.linalg.lstsq(design, heard)[0]
        late, fast = np.clip(np.divide(errors, gain or 1), -1e-3, 1e-3)
        delay, clock = delay + late * duration, clock + fast
        if max(abs(late), abs(fast)) < 1e-9:
            break
    residual = heard - gain * wave - offset
    staircase = 0.5 / recording.rate * (recording.blur == 0)  # each frame is read before its step is made
    return Path(channel.name, gain, offset, delay - staircase, float(residual.std()), 1e6 * clock)


def _problems(path: Path, span: float, signal: Signal, recording: Recording) -> list[str]:
    if abs(path.gain) < 0.02:
        return [f"{path.name} shows nothing of the signal; check the cable and `channel`."]
    causes = {
        2: "the generator expects 50 ohms and drives a high impedance, which doubles every voltage; "
        "take `load` out of the bench file, or fit a 50 ohm terminator",
        0.5: "the generator drives 50 ohms, which halves every voltage; set load = 50",
        0.1: "there is a 10x probe; set probe = 10",
        -1: "the signal is inverted",
    }
    found = []
    if abs(path.gain - 1) > 0.03:
        cause = next((text for gain, text in causes.items() if abs(path.gain / gain - 1) < 0.1), None)
        found.append(
            f"{path.name} has a gain of {path.gain:.3g}: {cause or 'correct the volts in the bench file'}."
        )
    if abs(path.offset) > 0.02 * span:
        found.append(f"{path.name} has an offset of {path.offset:.3g} V; correct `offset` or the wiring.")
    if recording.aligned and abs(path.delay) > max(0.05 / signal.rate, 1 / recording.rate):
        found.append(f"{path.name} is shifted by {path.delay:.3g} s, which fits would put down to the plant.")
    if abs(path.clock) > 1000:
        found.append(f"The clocks of the source and the recorder differ by {path.clock:.0f} ppm.")
    return found
