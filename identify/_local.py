"""The local polynomial method: a frequency response from spectra, without the leakage of a window.

Over a narrow band, Y(f) = G(f) U(f) + T(f) + noise, where G and the transient T are both near to quadratics.
At a sharp resonance they are not, and both get a quadratic denominator.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array

TERMS = 3  # of each local polynomial
SPARE = 8  # lines in a band beyond its unknowns, from which the noise is estimated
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
    m, owner = source.shape[1], owner[order]
    least = TERMS * (m + len(spectra) * transients) + SPARE
    strongest = np.abs(source).max(axis=0, initial=1e-300)
    found, first = [], 0
    while first + least <= len(cycles):
        rows = slice(
            first, max(first + least, int(np.searchsorted(cycles, cycles[first] * (1 + resolution))))
        )
        first += (rows.stop - first + 1) // 2
        middle = float(cycles[rows].mean())
        powers = ((cycles[rows] - middle) / (np.ptp(cycles[rows]) or 1.0))[:, None] ** np.arange(TERMS)
        owners = np.equal.outer(owner[rows], np.unique(owner[rows]) if transients else [])
        if (band := _best(powers, source[rows] / strongest, owners, target[rows])) is not None:
            root, spare = band.root / strongest[:, None], len(powers) - band.basis.shape[1]
            noise, leverage = band.errors.T @ band.errors.conj() / spare, root @ root.conj().T
            leverage *= spare / (spare - 1)  # Student's factor, for the noise is known from few lines
            found.append((middle, (root @ band.along).T, noise, leverage, band.power))
    return Local(*map(np.array, zip(*found, strict=True))) if found else None


class _Band(NamedTuple):
    """The gain at the middle is `root` @ `along`; `basis` spans all that was fitted."""

    root: Array
    along: Array
    basis: Array
    errors: Array
    power: Array


def _best(powers: Array, source: Array, owners: Array, target: Array) -> _Band | None:
    """The fit of polynomials, or of fractions if those are clearly better."""
    driven, free = ((powers[:, :, None] * one[:, None]).reshape(len(powers), -1) for one in (source, owners))
    plain = _fit(driven, free, target)
    if plain is None:
        return None
    # Multiplied through by the denominator, which all targets share, the fit is linear again (Levy).
    size = np.linalg.norm(plain.errors, axis=0) + 1e-300
    shifted = powers.T[1:, :, None] * target / size
    shifted = (shifted - plain.basis @ (plain.basis.conj().T @ shifted)).reshape(TERMS - 1, -1).T
    tail, left, *_ = np.linalg.lstsq(shifted, -(plain.errors / size).ravel())
    if not len(left) or CLEARLY * left[0] > len(size):
        return plain
    below = 1 + powers[:, 1:] @ tail[:, None]
    fitted = target - (_fit(driven / below, free / below, target) or plain).errors
    bends = powers[:, 1:] * fitted[:, :1]  # the fit's slopes by the denominator, which is uncertain too
    curved = _fit(driven / below, np.hstack([free, bends]) / below, target)
    return curved if curved and CLEARLY * np.sum(np.abs(curved.errors / size) ** 2) < len(size) else plain


def _fit(driven: Array, free: Array, target: Array) -> _Band | None:
    """Least squares on the columns `driven` by the sources and on `free` ones; None if a source is idle."""
    basis, triangle = np.linalg.qr(np.hstack([free, driven]))
    first, along = free.shape[1], basis.conj().T @ target
    if np.abs(triangle.diagonal()[first:]).min() < 1e-7:
        return None
    errors = target - basis @ along
    power = (np.abs(np.vstack([errors, along[first:]])) ** 2).sum(axis=0) / (len(target) - first)
    root = np.linalg.inv(triangle[first:, first:])[: driven.shape[1] // TERMS]
    return _Band(root, along[first:], basis, errors, power)
