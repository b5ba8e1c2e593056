"""The candidate terms of a polynomial NARX model, and the choice of a few among them."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.models._narx import Factor, Term

LINEAR_LAGS = 10
PRODUCT_LAGS = 4
_USUAL = 500  # candidates of all outputs together, where the lags are not given
_MOST = 4000
_DEPENDENT = 1e-11  # a candidate with a smaller share of its own is a combination of the chosen ones
EXACT = 1e-12  # a smaller share of unexplained variance is no better


def candidates(
    outputs: int, delays: Sequence[int], samples: int, na: int | None, nb: int | None, degree: int
) -> list[Term]:
    """The constant, `na` past outputs and `nb` inputs from their `delays`, and their products up to `degree`.

    Where the lags are not given, products take fewer of them than the linear terms do.
    """

    def factors(lags: int) -> list[Factor]:
        past = [(i, lag) for i in range(outputs) for lag in range(1, (lags if na is None else na) + 1)]
        span = range(lags + 1 if nb is None else nb)
        return past + [(outputs + j, delay + lag) for j, delay in enumerate(delays) for lag in span]

    def count(lags: int) -> int:
        return outputs * math.comb(len(factors(lags)) + degree, degree)

    long = int(np.clip(samples // (15 * (outputs + len(delays))), 2, LINEAR_LAGS))
    short = max((lags for lags in range(1, min(PRODUCT_LAGS, long) + 1) if count(lags) <= _USUAL), default=1)
    if count(short) > _MOST:
        raise InputError(
            f"These lags and degree give {count(short)} candidate terms; lower them, for at most {_MOST}."
        )
    higher = (combinations_with_replacement(factors(short), n) for n in range(2, degree + 1))
    return [(), *((factor,) for factor in factors(long)), *(term for group in higher for term in group)]


class Selection:
    """Stepwise regression on `square`, the sums of products of the candidates with the target last.

    It keeps the matrix swept on the `chosen` candidates, so that a term comes or goes in one rank-one update.
    """

    def __init__(self, square: Array, chosen: Sequence[int] = ()) -> None:
        self.size = np.sqrt(np.where(square.diagonal() > 0, square.diagonal(), 1.0))
        self.swept = square / np.outer(self.size, self.size)
        self.chosen = np.zeros(len(square) - 1, bool)
        for j in chosen:
            if self.swept[j, j] > _DEPENDENT / 100:
                self._toggle(j)

    @property
    def left(self) -> float:
        """The share of the target's sum of squares that is unexplained."""
        return max(self.swept[-1, -1], 0.0) + EXACT

    @property
    def coefficients(self) -> Array:
        """Of every candidate; zero for those not chosen."""
        return self.chosen * self.swept[:-1, -1] * self.size[-1] / self.size[:-1]

    def search(self, prices: Array, most: int) -> None:
        """Add, drop and exchange terms, to at most `most`, while log `left` plus their `prices` falls."""
        for _ in range(20 * most):
            changes = self._changes(prices)
            if (self.chosen.any() and changes[j := self._least(changes, self.chosen)] < 0) or (
                self.chosen.sum() < most and changes[j := self._least(changes, ~self.chosen)] < 0
            ):
                self._toggle(j)
            elif not self._exchange(prices):
                return

    def _changes(self, prices: Array) -> Array:
        """What toggling each candidate adds to the criterion."""
        own, shared = self.swept.diagonal()[:-1], self.swept[:-1, -1]
        usable = self.chosen | (own > _DEPENDENT)
        after = self.swept[-1, -1] - shared**2 / np.where(usable, own, np.inf)
        return np.log((after.clip(0) + EXACT) / self.left) + np.where(self.chosen, -prices, prices)

    def _exchange(self, prices: Array) -> bool:
        """Replace one chosen term by the candidate that does better in its place, if there is one."""
        inside, swept = np.flatnonzero(self.chosen), self.swept
        pivots, links, values = swept[inside, inside][:, None], swept[inside, :-1], swept[inside, -1:]
        own = swept.diagonal()[:-1] - links**2 / pivots
        shared = swept[-1, :-1] - links * values / pivots
        own[(own <= _DEPENDENT) | self.chosen] = np.inf
        after = swept[-1, -1] - values**2 / pivots - shared**2 / own
        changes = np.log((after.clip(0) + EXACT) / self.left) + prices - prices[inside, None]
        changes[np.isinf(own)] = 0
        if not changes.size or changes.min() > -1e-2 * prices.min():
            return False
        leaving, coming = np.unravel_index(changes.argmin(), changes.shape)
        self._toggle(int(inside[leaving]))
        self._toggle(int(coming))
        return True

    @staticmethod
    def _least(changes: Array, among: np.ndarray) -> int:
        return int(np.where(among, changes, np.inf).argmin())

    def _toggle(self, j: int) -> None:
        column, pivot = self.swept[j].copy(), self.swept[j, j]
        self.swept -= np.outer(column, column / pivot)
        self.swept[j] = self.swept[:, j] = column / abs(pivot)
        self.swept[j, j] = -1 / pivot
        self.chosen[j] ^= True
