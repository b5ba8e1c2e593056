"""Classical signals tuned every which way: the starts of a search, and the yardstick of a scorecard."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.design import _shapes
from siggen.design._frame import Frame


def tunings(frame: Frame, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """About 190 periods of PRBS, APRBS, chirp and multisine that fit `frame`, each with its description."""
    for label, shape, edges in _shapes_for(frame, rng):
        with contextlib.suppress(InputError):  # such a tuning has no power in the band
            yield label, _shapes.fitted(frame, frame.spread(shape), edges)


def _shapes_for(frame: Frame, rng: np.random.Generator) -> Iterator[tuple[str, Array, bool]]:
    spacing = frame.rate / frame.samples
    low, high = frame.band or (spacing / 2, frame.rate / 2)
    low = max(low, spacing / 2)
    clocks = np.geomspace(max(1, frame.rate / high / 2), max(1, min(frame.samples, frame.rate / low / 2)), 16)
    for clock in np.unique(np.round(clocks).astype(int)).tolist():
        for _ in range(3):
            yield f"PRBS, clock {clock}", _shapes.binary(frame, clock, rng), True
            yield f"APRBS, clock {clock}", _shapes.multilevel(frame, clock, rng), True
    edges = np.geomspace(low, max(low, high), 19)
    for i, width in itertools.product(range(len(edges)), (1, 2, 4, 9, 18)):
        if i + width >= len(edges):
            continue
        first, last = edges[i], edges[i + width]
        span = f"{first:.3g} to {last:.3g} Hz"
        yield f"chirp, {span}", _shapes.sweep(frame, first, last), False
        lines = np.arange(np.ceil(first / spacing), min(last / spacing, (frame.samples - 1) // 2) + 1e-9)
        if width > 1 and len(lines) > 1:
            wave = _shapes.sines(frame.samples, lines, _shapes.schroeder(lines, np.ones(len(lines))))
            yield f"multisine, {span}", _shapes.staggered(wave / np.abs(wave).max(), frame.channels), False
