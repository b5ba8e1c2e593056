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

# Grid points a cycle of the highest line. A crest factor tuned on a coarser grid is false between its points.
_GRID = 16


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
    """Descend the Lp norm of the waveform for rising p, from `start` and from random phases."""
    from scipy.fft import next_fast_len
    from scipy.optimize import minimize

    grid = next_fast_len(_GRID * int(lines[-1]), real=True)
    index = np.asarray(lines, dtype=int)

    def log_norm(phases: Array, p: int, grid: int = grid) -> tuple[float, Array]:
        wave = _shapes.sines(grid, lines, phases, sizes)
        peak = np.abs(wave).max()
        pull = np.sign(wave) * np.maximum(np.abs(wave) / peak, 1e-30 ** (1 / p)) ** (p - 1)
        total = pull @ wave
        slope = -sizes * (np.exp(1j * phases) * np.fft.rfft(pull)[index].conj()).imag
        return np.log(peak) + np.log(total / peak) / p, slope / total

    def descend(phases: Array, powers: tuple[int, ...], grid: int = grid) -> Array:
        steps = int(np.clip(2e7 / grid, 10, 100))
        for p in powers:
            settings = {"maxiter": steps, "gtol": 0}
            phases = minimize(log_norm, phases, (p, grid), method="L-BFGS-B", jac=True, options=settings).x
        return phases

    progress.report("Tuning the phases")
    others = rng.uniform(0, 2 * np.pi, (min(64, 40_000 // grid), len(lines)))
    field = [descend(start, (4, 16, 64, 256)), *(descend(phases, (16, 64, 256)) for phases in others)]
    return descend(min(field, key=lambda phases: log_norm(phases, 256)[0]), (256, 2048), 4 * grid)
