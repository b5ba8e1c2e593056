"""Tall least-squares problems, reduced block by block so that memory does not grow with the record."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array

Root: TypeAlias = Array | NDArray[np.bool_] | None  # what each row is multiplied by
BLOCK = 1 << 16  # numbers in a block, which then fits in the processor's cache
STRETCH = 8192  # samples of a few signals that do
GRAM_CONDITION = 1e5  # beyond this condition number, JᵀJ loses too many digits and QR takes over


class Rows(Protocol):
    """A Jacobian of shape (samples, d) or (samples, outputs, d): an array, or anything sliced like one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


class Lagged:
    """A matrix whose columns are delayed signals, zero before they start. Rows are built on demand.

    >>> ramp = np.arange(1.0, 4.0)
    >>> Lagged([(ramp, 0), (ramp, 1)], 3)[:]
    array([[1., 0.],
           [2., 1.],
           [3., 2.]])
    """

    def __init__(self, columns: Sequence[tuple[Array, int]], samples: int) -> None:
        self.columns = columns
        self.shape = (samples, len(columns))

    def __getitem__(self, rows: slice) -> Array:
        first, last, _ = rows.indices(self.shape[0])
        block = np.empty((len(self.columns), last - first))
        for column, (signal, lag) in zip(block, self.columns, strict=True):
            if lag <= first:
                column[:] = signal[first - lag : last - lag]
            else:
                column[: lag - first] = 0
                column[lag - first :] = signal[: max(last - lag, 0)]
        return block.T

    def square(self, left_out: NDArray[np.intp]) -> Array | None:
        """JᵀJ without the rows `left_out`, from the correlations of the signals; None where that cannot pay.

        Its time grows with the number of lags, and not with their square.
        """
        samples, d = self.shape
        signals = list({id(signal): signal for signal, _ in self.columns}.values())
        owns = [[k for k in range(d) if self.columns[k][0] is signal] for signal in signals]
        lags = np.array([lag for _, lag in self.columns])
        reach = int(lags.max())
        if d < 4 * len(signals) or reach > 4 * d or 16 * (len(left_out) + reach) > samples:
            return None
        # Summed over all time, the product of two columns depends only on the difference of their lags.
        pairs = list(combinations_with_replacement(range(len(signals)), 2))
        apart = [np.subtract.outer(lags[owns[i]], lags[owns[j]]) + reach for i, j in pairs]
        ends = [(int(one.min()), int(one.max())) for one in apart]
        sums = np.zeros((len(pairs), 2 * reach + 1))
        for first in range(0, samples, STRETCH):
            size = min(STRETCH, samples - first)
            window = np.zeros((len(signals), size + 2 * reach))
            for row, signal in zip(window, signals, strict=True):
                part = signal[max(first - reach, 0) : first + size + reach]
                row[max(reach - first, 0) :][: len(part)] = part
            for total, (i, j), (low, high) in zip(sums, pairs, ends, strict=True):
                total[low : high + 1] += np.correlate(window[j, low : high + size], window[i, reach:][:size])
        whole = np.empty((d, d))
        for total, (i, j), places in zip(sums, pairs, apart, strict=True):
            whole[np.ix_(owns[i], owns[j])], whole[np.ix_(owns[j], owns[i])] = total[places], total[places].T
        times = np.append(left_out, np.arange(samples, samples + reach))
        surplus = np.zeros((d, d))
        for rows in stretches((len(times), d)):
            at = times[rows, None] - lags
            block = np.empty(at.shape)
            for signal, own in zip(signals, owns, strict=True):
                block[:, own] = signal[at[:, own].clip(0, samples - 1)]
            block[(at < 0) | (at >= samples)] = 0
            surplus += block.T @ block
        return whole - surplus if (surplus.diagonal() <= whole.diagonal() / 2).all() else None


class Mixed:
    """The rows of `jacobian` @ `mixing`."""

    def __init__(self, jacobian: Rows, mixing: Array) -> None:
        self.jacobian, self.mixing = jacobian, mixing
        self.shape = (*jacobian.shape[:-1], mixing.shape[1])

    def __getitem__(self, rows: slice) -> Array:
        block = self.jacobian[rows]
        return (self.mixing.T @ block.T).T if block.ndim == 2 else block @ self.mixing


def stretches(shape: tuple[int, ...], first: int = 0, last: int | None = None) -> Iterator[slice]:
    """Slices that cut the samples from `first` to `last` into blocks."""
    last = shape[0] if last is None else last
    step = max(BLOCK * shape[0] // max(math.prod(shape), 1), 4 * shape[-1], 256)
    return (slice(k, min(k + step, last)) for k in range(first, last, step))


def product(jacobian: Rows, theta: Array) -> Array:
    """J θ."""
    result = np.empty(jacobian.shape[:-1])
    for rows in stretches(jacobian.shape):
        np.matmul(jacobian[rows], theta, out=result[rows])
    return result


def weighted(jacobian: Rows, root: Root, rows: slice) -> Array:
    """A block of the Jacobian with each row multiplied by its entry of `root`."""
    block = jacobian[rows]
    if root is None:
        return block
    factors = root[rows]
    odd = np.nonzero(np.logical_not(factors) if factors.dtype == bool else factors != 1)
    if not len(odd[0]):
        return block
    if isinstance(jacobian, Lagged) and 8 * len(odd[0]) < factors.size:  # a fresh block, and a few gaps
        block[odd] *= factors[odd][:, None]
        return block
    return np.where(factors[..., None] != 0, block * factors[..., None], 0.0)


def gram(jacobian: Rows, target: Array, root: Root, span: Sequence[int] = ()) -> tuple[Array, Array]:
    """JᵀJ and Jᵀr over the samples in `span`, with the rows of J multiplied by `root`."""
    d = jacobian.shape[-1]
    if isinstance(jacobian, Lagged) and len(target) > STRETCH and root is not None and not span:
        odd = np.flatnonzero(root != 1)
        both = None if root[odd].any() else Lagged([*jacobian.columns, (target, 0)], len(target)).square(odd)
        if both is not None:
            return both[:d, :d], both[d, :d]
    square, moment = np.zeros((d, d)), np.zeros(d)
    for rows in stretches(jacobian.shape, *span):
        block = weighted(jacobian, root, rows).reshape(-1, d)
        square += block.T @ block
        moment += target[rows].ravel() @ block
    return square, moment


def upper(matrix: Array) -> Array:
    """R of its QR factors."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def compress(
    jacobian: Rows, target: Array, root: Root, span: Sequence[int] = (), exact: bool = False
) -> tuple[Array, Array]:
    """A square R and a vector q such that ‖target − root·J δ‖² = ‖q − R δ‖² + a constant, for every δ."""
    d = jacobian.shape[-1]
    if not exact:
        square, moment = gram(jacobian, target, root, span)
        size = np.sqrt(square.diagonal())
        if size.all() and np.isfinite(size).all():
            power, axes = np.linalg.eigh(square / np.outer(size, size))
            if power[0] * GRAM_CONDITION**2 > power[-1]:
                strength = np.sqrt(power)
                return (axes * strength).T * size, (moment / size) @ axes / strength
    triangle: Array = np.zeros((d + 1, d + 1))
    for rows in stretches(jacobian.shape, *span):
        block = weighted(jacobian, root, rows).reshape(-1, d)
        stack = np.empty((d + 1, len(block) + d + 1)).T
        stack[: len(block), :d], stack[: len(block), d] = block, target[rows].ravel()
        stack[len(block) :] = triangle
        triangle = upper(stack)
    return triangle[:d, :d], triangle[:d, d]
