"""Periodic sums of sines, with a low crest factor."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from siggen.core import progress
from siggen.core.checks import Array, choice, positive
from siggen.core.errors import InputError
from siggen.core.signal import Signal
from siggen.design import _shapes
from siggen.design._classical import Canvas, Options, generator


def multisine(
    samples: int,
    rate: float,
    limits: Any,
    *,
    phases: str = "crest",
    lines: str = "all",
    amplitudes: Callable[[Array], Any] | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Signal:
    """Sines at the harmonics of rate / samples that lie in `band` (by default, all below Nyquist).

    `phases` are ``"crest"`` (tuned for the least crest factor), ``"schroeder"`` or ``"random"``. `lines`
    are ``"all"``, ``"odd"``, or ``"detection"``: odd, with a random one of every four left out, where odd
    distortion then shows. `amplitudes` gives their relative sizes from their frequencies in Hz. Several
    channels take the lines in turn, which makes them orthogonal. The recipe lists each channel's harmonics.

    >>> multisine(samples=64, rate=64, band=(1, 7), limits=(-1, 1), lines="odd").recipe["harmonics"]
    [[1, 3, 5, 7]]
    """
    options["band"] = options.get("band") or (0, positive(rate, "The rate", "Hz") / 2)
    frame, rng = Canvas(samples, rate, limits, **options), generator(seed)
    choice(phases, "phases", ("crest", "schroeder", "random"))
    harmonics = np.asarray(frame.lines)
    if choice(lines, "lines", ("all", "odd", "detection")) != "all":
        harmonics = harmonics[harmonics % 2 == 1]
    if lines == "detection":
        groups = np.arange(0, len(harmonics) - 3, 4)
        harmonics = np.delete(harmonics, groups + rng.integers(4, size=len(groups)))
    if len(harmonics) < frame.channels:
        raise InputError(f"The band holds {len(harmonics)} such lines; widen it, or use more samples.")
    shares = [harmonics[i :: frame.channels] for i in range(frame.channels)]
    swings = []
    for own in shares:
        sizes = np.ones(len(own)) * (
            1 if amplitudes is None else amplitudes(own * frame.rate / frame.samples)
        )
        if not (np.isfinite(sizes) & (sizes > 0)).all():
            raise InputError(f"amplitudes gives {sizes.min():g}; it must be above 0 at every line.")
        sizes /= np.linalg.norm(sizes)
        angles = rng.uniform(0, 2 * np.pi, len(own)) if phases == "random" else _shapes.schroeder(own, sizes)
        if phases == "crest":
            angles = _least_crest(own, sizes, angles, rng)
        swings.append(_shapes.sines(frame.samples, own, angles, sizes))
    recipe: dict[str, Any] = {
        "phases": phases,
        "lines": lines,
        "seed": seed,
        "harmonics": [own.tolist() for own in shares],
    }
    return frame.finish("multisine", frame.level + frame.reach * np.stack(swings, axis=1), **recipe)


def _least_crest(lines: Array, sizes: Array, start: Array, rng: np.random.Generator) -> Array:
    """Descend the Lp norm of the waveform for rising p, from `start` and from random phases at once.

    The grid grows finer as the field thins: a crest factor tuned on a coarse one is false between its points.
    """
    index = np.asarray(lines, dtype=int)
    coarse = 1 << (6 * int(index[-1])).bit_length()
    steps = int(np.clip(1e7 / coarse, 10, 60))

    def descend(phases: Array, powers: tuple[int, ...], grid: int, stride: float) -> Array:
        """The rows of `phases` after a descent with momentum, the best first."""
        spectrum, motion = np.zeros((len(phases), grid // 2 + 1), np.complex64), np.zeros_like(phases)
        for p in np.repeat(powers, steps).tolist():
            spectrum[:, index] = terms = sizes * np.exp(1j * phases)
            wave = np.fft.irfft(spectrum)
            peak = np.abs(wave).max(axis=1, keepdims=True)
            weight = np.maximum(np.abs(wave) / peak, 1e-6 ** (1 / p))  # denormal numbers are slow
            for _ in range(p.bit_length() - 1):
                weight *= weight
            slope = -(terms * np.fft.rfft(weight * wave / peak)[:, index].conj()).imag / sizes
            motion += 0.1 * (slope / (np.sqrt(np.mean(slope**2, axis=1, keepdims=True)) + 1e-30) - motion)
            phases = phases - stride / np.sqrt(p) * motion
        return phases[np.argsort(peak[:, 0])]

    progress.report("Tuning the phases")
    field = np.vstack([start, rng.uniform(0, 2 * np.pi, (min(63, 2**14 // coarse), len(lines)))])
    field = descend(field, (4, 8, 16, 32, 64), coarse, 0.5)
    field = descend(field[: 1 + len(field) // 8], (128, 256), 2 * coarse, 0.5)
    return descend(field[:1], (512, 2048), 4 * coarse, 0.15)[0]
