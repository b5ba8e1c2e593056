"""The local polynomial method: a frequency response from spectra, without the leakage of a window.

Over a narrow band, Y(f) = G(f) U(f) + T(f) + noise, where G and the transient T are both near to quadratics.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array

TERMS = 3  # of each local polynomial
SPARE = 8  # lines in a band beyond its unknowns, from which the noise is estimated


class Spectra(NamedTuple):
    """One experiment's lines at `cycles` a sample: `source` and `target`, each (lines, channels)."""

    cycles: Array
    source: Array
    target: Array


class Local(NamedTuple):
    """At each band's middle `cycles`: `gain` (bands, targets, sources) and the `noise` covariance of the targets.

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
    strongest = np.abs(source).max(axis=0, initial=0.0)
    found, first = [], 0
    while first + least <= len(cycles):
        rows = slice(
            first, max(first + least, int(np.searchsorted(cycles, cycles[first] * (1 + resolution))))
        )
        first += (rows.stop - first + 1) // 2
        middle = float(cycles[rows].mean())
        powers = ((cycles[rows] - middle) / (np.ptp(cycles[rows]) or 1.0))[:, None] ** np.arange(TERMS)
        columns = (powers[:, :, None] * source[rows, None]).reshape(len(powers), -1)
        measured = target[rows]
        spare = len(powers) - columns.shape[1]
        if transients:
            own = (powers[:, :, None] * np.equal.outer(owner[rows], range(len(spectra)))[:, None]).reshape(
                len(powers), -1
            )
            basis = np.linalg.qr(own)[0]
            columns, measured = (part - basis @ (basis.T @ part) for part in (columns, measured))
            spare -= basis.shape[1]
        left, strength, right = np.linalg.svd(
            columns / np.tile(strongest + 1e-300, TERMS), full_matrices=False
        )
        if strength[-1] > 1e-7:
            root = (right.conj().T / strength)[:m] / strongest[:, None]
            along = left.conj().T @ measured
            errors = measured - left @ along
            power = np.sum(np.abs(measured) ** 2, axis=0) / (spare + columns.shape[1])
            found.append(
                (middle, (root @ along).T, errors.T @ errors.conj() / spare, root @ root.conj().T, power)
            )
    return Local(*map(np.array, zip(*found, strict=True))) if found else None
