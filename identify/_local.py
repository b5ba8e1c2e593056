"""The local polynomial method: a frequency response from spectra, without the leakage of a window.

Over a narrow band, Y(f) = G(f) U(f) + T(f) + noise, where G and the transient T are both near to quadratics.
At a sharp resonance they are not, and both get a quadratic denominator.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.identify._rows import upper

TERMS = 3  # of each local polynomial
SPARE = 8  # lines in a band beyond its unknowns, from which the noise is estimated
BATCH = 4096  # lines of all the bands that are fitted at once
CLEARLY = 4  # times less noise that a denominator must leave
TOO_FEW = (
    "The input excites too few frequencies for a response; use a longer record or a richer input, "
    "independent for each channel, or give its period."
)


class Lines(NamedTuple):
    """The arrays of a `FrequencyResponse` at `cycles` a sample, with all their axes."""

    cycles: Array
    response: Array
    std: Array
    coherence: Array
    signal: Array | None = None
    noise: Array | None = None
    distortion: Array | None = None


class Spectra(NamedTuple):
    """One experiment's lines at `cycles` a sample: `source` and `target`, each (lines, channels)."""

    cycles: Array
    source: Array
    target: Array


class Local(NamedTuple):
    """At each band's middle `cycles`: `gain` (bands, targets, sources) and the targets' `noise` covariance.

    The variance of gain[:, i, j] is noise[:, i, i] · `leverage`[:, j, j]. `power` is that of each target.
    """

    cycles: Array
    gain: Array
    noise: Array
    leverage: Array
    power: Array


def local_fits(spectra: Sequence[Spectra], resolution: float, transients: bool) -> Local | None:
    """Fit bands whose width is the share `resolution` of their frequency, or as many lines as it takes.

    Bands in which some source has no power of its own are left out; None if that is all of them.
    """
    owner = np.concatenate([np.full(len(one.cycles), k) for k, one in enumerate(spectra)])
    order = np.argsort(np.concatenate([one.cycles for one in spectra]), kind="stable")
    cycles, source, target = (np.concatenate(part)[order] for part in zip(*spectra, strict=True))
    owners = owner[order, None] == np.arange(len(spectra) * transients)
    strongest = np.abs(source).max(axis=0, initial=1e-300)
    source, found = source / strongest, []
    for first, last in _batches(cycles, resolution, TERMS * (source.shape[1] + owners.shape[1]) + SPARE):
        # The bands of a batch are filled up with rows of zeros to one length.
        rows = first[:, None] + np.arange((last - first).max())
        real, rows, count = rows < last[:, None], rows.clip(max=len(cycles) - 1), last - first
        middle, width = (cycles[rows] * real).sum(axis=1) / count, cycles[last - 1] - cycles[first]
        at = (cycles[rows] - middle[:, None]) / np.where(width, width, 1.0)[:, None] * real
        powers = np.stack([real, at, at * at], axis=1)
        band = _best(powers, source[rows].mT, owners[rows].mT, target[rows].mT * real[:, None])
        root, spare = band.root / strongest[:, None], (count - band.unknowns)[:, None, None]
        noise = band.errors.mT @ band.errors.conj() / spare
        leverage = root @ root.mT.conj() * spare / (spare - 1)  # Student's, as few lines show the noise
        parts = middle, (root @ band.along).mT, noise, leverage, band.power
        found.append([part[band.excited] for part in parts])
    joined = Local(*map(np.concatenate, zip(*found, strict=True))) if found else None
    return joined if joined and len(joined.cycles) else None


def _batches(cycles: Array, resolution: float, least: int) -> Iterator[NDArray[np.intp]]:
    """The first lines and the ends of bands that overlap by half, a few of about one length at a time."""
    batch: list[tuple[int, int]] = []
    first = 0
    while first + least <= len(cycles):
        size = max(least, int(cycles.searchsorted(cycles[first] * (1 + resolution))) - first)
        if batch and (size > 1.5 * (batch[0][1] - batch[0][0]) or size * len(batch) > BATCH):
            yield np.transpose(batch)
            batch = []
        batch.append((first, first + size))
        first += (size + 1) // 2
    if batch:
        yield np.transpose(batch)


class _Bands(NamedTuple):
    """For each band: the gain at its middle is `root` @ `along`, if every source is `excited`.

    `errors` (bands, rows, targets) are the residuals in a basis of their own, which keeps their products.
    """

    root: Array
    along: Array
    errors: Array
    power: Array
    unknowns: NDArray[np.intp]
    excited: NDArray[np.bool_]


def _best(powers: Array, source: Array, owners: Any, target: Array) -> _Bands:
    """The fits of polynomials, or of fractions where clearly better. All is (bands, columns, lines)."""

    def terms(signals: Array, lowest: int = 0) -> Array:
        return (powers[:, lowest:, None] * signals[:, None]).reshape(len(powers), -1, powers.shape[2])

    driven, free, p = terms(source), terms(owners), target.shape[1]
    # Multiplied through by the denominator, which all targets share, the fit is linear again (Levy).
    both = _fit(driven, free, np.hstack([target, terms(target, 1)]), powers[:, 0])
    plain = both._replace(along=both.along[..., :p], errors=both.errors[:, :p, :p], power=both.power[:, :p])
    size = np.linalg.norm(plain.errors, axis=1, keepdims=True) + 1e-300
    left = both.errors.reshape(len(size), -1, TERMS, p) / size[:, None]
    levy = upper(np.roll(left.mT.reshape(len(size), -1, TERMS), -1, axis=2))
    pivots = np.abs(levy.diagonal(0, 1, 2))
    hopeful = (CLEARLY * pivots[:, -1] ** 2 <= p) & (pivots[:, :-1].min(axis=1) > 1e-14 * pivots.max(axis=1))
    if not len(bent := np.flatnonzero(hopeful & plain.excited)):
        return plain
    powers, target = powers[bent], target[bent]
    below = 1 - np.linalg.solve(levy[bent, :-1, :-1], levy[bent, :-1, -1:]).mT @ powers[:, 1:]
    driven, free = driven[bent] / below, free[bent] / below
    basis = np.linalg.qr(np.hstack([free, driven]).mT).Q
    bends = terms(target[:, :1] @ basis.conj() @ basis.mT, 1)  # the fit's slopes by the uncertain denominator
    curved = _fit(driven, np.hstack([free, bends / below]), target, powers[:, 0])
    better = curved.excited & (CLEARLY * np.sum(np.abs(curved.errors / size[bent]) ** 2, axis=(1, 2)) < p)
    for old, new in zip(plain, curved, strict=True):
        old[bent[better]] = new[better]
    return plain


def _fit(driven: Array, free: Array, target: Array, real: Array) -> _Bands:
    """Least squares on the columns `driven` by the sources and on `free` ones, over the `real` lines."""
    first, last = free.shape[1], free.shape[1] + driven.shape[1]
    columns = np.hstack([free, driven, target]).mT
    triangle = np.zeros((len(columns), columns.shape[2], columns.shape[2]), complex)
    triangle[:, : columns.shape[1]] = upper(columns)
    own, along = triangle[:, first:last, first:last], triangle[:, first:last, last:]
    excited = np.abs(own.diagonal(0, 1, 2)).min(axis=1) >= 1e-7
    root = np.linalg.inv(np.where(excited[:, None, None], own, np.eye(last - first)))
    power = np.sum(np.abs(triangle[:, first:, last:]) ** 2, axis=1) / (real.sum(axis=1)[:, None] - first)
    errors, unknowns = triangle[:, last:, last:], np.full(len(own), last)
    return _Bands(root[:, : driven.shape[1] // TERMS], along, errors, power, unknowns, excited)
