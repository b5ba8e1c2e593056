"""A first look at the records through one long ARX model.

A long ARX model comes close to any linear plant with any noise, in open or closed loop, and all its shorter
models are solved from one matrix of sums. It finds trends, delays and ARX orders, and gives
the iterative families their start.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from siggen.core.checks import Array
from siggen.identify._colour import whitened
from siggen.identify._records import Records
from siggen.identify._rows import Lagged, gram, product
from siggen.models._polynomial import Orders, Parts
from siggen.models._recursion import convolve

DEPTH = 20  # lags of each signal
RIDGE = 1e-12  # keeps the sums of noise-free data positive definite
FLOOR = 2e-10  # a smaller share of unexplained variance is no better
TREND = 25.0  # χ² beyond which a trend is real; high, since a wandering disturbance mimics one


class Survey:
    """The sums of a long ARX model whose inputs start at the lags `first`, and reach `least` lags or more.

    `skip` leaves out as many rows as that long a delay would, so that two surveys can be compared.
    """

    def __init__(self, records: Records, first: Sequence[int], least: int = 0, skip: int = 0) -> None:
        self.records, self.first = records, tuple(first)
        skip = max(skip, *first)
        p, m = len(records.y), len(records.u)
        shortest = len(records) // len(records.spans) - skip
        depth = max(min(DEPTH, len(records) // (8 * (p + m)), shortest // 3), 1)
        lags = max(depth, least)
        full = records.usable(skip + lags, [-1] * p)
        # Scattered gaps leave few complete rows: shorten the memory, and at worst accept interpolated lags.
        # The rows after a move of the input count most: a step test has few.
        worth = full * _stirred(records, first, lags) if records.gaps else full
        for memory in (lags, lags // 2, lags // 4, 0) if records.gaps else (lags,):
            self.rows = records.usable(skip + lags, [memory] * p)
            if self.rows.sum() >= full.sum() / 4 and worth[self.rows].sum() >= worth.sum() / 3:
                break
        self.depth, self.count = max(memory, least) or lags, max(int(self.rows.sum()), 1)

        names = ["offset", "drift"] if records.offset else []
        fixed = [*map(records.trend, names), *(records.levels() if records.offset else [])]
        columns, outputs = [(signal, 0) for signal in fixed], list(records.y)
        columns += [(y, lag) for lag in range(self.depth + 1) for y in outputs]
        columns += [
            (u, start + lag) for u, start in zip(records.u, first, strict=True) for lag in range(lags + 1)
        ]
        places = np.arange(len(columns))
        self.y_places = places[len(fixed) :][: (self.depth + 1) * p].reshape(-1, p)  # by lag and output
        self.u_places = places[-m * (lags + 1) :].reshape(m, -1)  # by input and lag
        self.regressors = Lagged(columns, len(records))
        square, _ = gram(self.regressors, outputs[0], self.rows)
        self.size = np.sqrt(np.where(square.diagonal() > 0, square.diagonal(), 1.0))
        self.square = square / np.outer(self.size, self.size) + RIDGE * np.eye(len(columns))

        self.fixed = list(range(len(fixed)))
        self._solved: dict[tuple[int, ...], tuple[Array, float]] = {}
        self.levels = len(fixed) > 2 and self._keep(self.fixed[2:])
        self.trends = tuple(names if records.offset and self._keep([1]) else names[:1])

    def solve(self, output: int, places: Sequence[int]) -> tuple[Array, float]:
        """The coefficients of these columns for one output, and the share of its variance that is left."""
        if (key := (output, *places)) not in self._solved:
            target, kept = self.y_places[0, output], np.array(places, dtype=np.intp)
            moment = self.square[kept, target]
            solution = np.linalg.solve(self.square[kept][:, kept], moment)
            left = max(self.square[target, target] - moment @ solution, FLOOR)
            self._solved[key] = solution * self.size[target] / self.size[kept], left
        return self._solved[key]

    def everything(self, direct: bool = True) -> list[int]:
        """The columns of the long model; without `direct`, less the inputs at lag 0."""
        inputs = [
            row[int(not direct and not start) :] for row, start in zip(self.u_places, self.first, strict=True)
        ]
        return [*self.fixed, *self.y_places[1:].ravel().tolist(), *np.concatenate(inputs).tolist()]

    def long_model(self, output: int, direct: bool = True) -> tuple[Parts, Array]:
        """Its polynomials A and B (each from the lag `first`), and its residuals, zero in unusable rows."""
        places, theta = self.everything(direct), np.zeros(len(self.square))
        theta[places] = self.solve(output, places)[0]
        errors = (self.records.y[output] - product(self.regressors, theta)) * self.rows
        none = np.zeros(0)
        return Parts(list(-theta[self.y_places[1:]].T), list(theta[self.u_places]), none, none, []), errors

    @cached_property
    def variance(self) -> float:
        """The log of the long model's residual variance, averaged over the outputs."""
        left = [
            self.solve(i, self.everything())[1] * self.size[k] ** 2 for i, k in enumerate(self.y_places[0])
        ]
        return float(np.log(left).mean() - math.log(max(self.count - len(self.square), 1)))

    def search(
        self,
        output: int,
        na: Sequence[int] | None,
        nb: Sequence[int] | None,
        nk: Sequence[int] | None,
        loop: bool,
    ) -> Orders:
        """The ARX orders with the least Bayesian information criterion; those that are given stay.

        Every (na, nb, nk) is tried for one input at a time, with the other inputs as last chosen.
        """
        p, m, price = self.y_places.shape[1], len(self.u_places), math.log(self.count + 1)
        past = self.y_places[1 : self.depth + 1]
        base = self.fixed + ([] if na is None else [k for i, n in enumerate(na) for k in past[:n, i]])
        past = past.ravel() if na is None else past[:0, 0]
        chosen = [
            row[int(loop and not start and nk is None) :]
            for row, start in zip(self.u_places, self.first, strict=True)
        ]
        order = 0
        for j in list(range(m)) * min(m, 2):
            lags, others = self.u_places[j], [k for i, row in enumerate(chosen) if i != j for k in row]
            places = [*base, *others, *past, *lags, self.y_places[0, output]]
            # What is left of the sums of input j and the output after each further lag of the outputs.
            lower = np.linalg.cholesky(self.square[np.ix_(places, places)])[-len(lags) - 1 :]
            steps = lower[:, len(base) + len(others) : -len(lags) - 1].T[::-1]
            left = np.concatenate(
                [
                    [lower[:, -len(lags) - 1 :] @ lower[:, -len(lags) - 1 :].T],
                    steps[:, :, None] * steps[:, None],
                ]
            )
            left = np.cumsum(left, axis=0)[::-p]
            best = (math.inf, 0, 0, 0)
            least = 1 if nb is None else nb[j]
            for skip in (
                range(int(loop and not self.first[j]), len(lags) - max(least, 1) + 1) if nk is None else [0]
            ):
                last = np.linalg.cholesky(left[:, skip:, skip:])[:, -1]
                share = np.maximum(np.cumsum(last[:, ::-1] ** 2, axis=1)[:, ::-1], FLOOR)  # by na and nb
                if self.count * math.log(share[-1, -1]) > best[0]:
                    break  # a longer delay can only leave more
                sizes = p * np.arange(len(share))[:, None] + np.arange(share.shape[1])
                score = self.count * np.log(share) + price * (sizes + 0.5 * (self.first[j] + skip == 0))
                score = score[:, least : None if nb is None else least + 1]
                a, b = np.unravel_index(score.argmin(), score.shape)
                best = min(best, (score[a, b], int(a), int(b) + least, skip))
            _, order, count, skip = best
            chosen[j] = lags[skip : skip + count]
        delays = [
            start + int(row[0] - lags[0] if len(row) else 0)
            for start, row, lags in zip(self.first, chosen, self.u_places, strict=True)
        ]
        return Orders(
            (order,) * p if na is None else tuple(na), tuple(map(len, chosen)), tuple(delays), (0,) * m
        )

    def suffices(self, output: int, orders: Orders) -> bool:
        """Whether these ARX orders are low, and predict as well as the long model but for chance."""
        spans = [
            (nk - first, nk - first + nb)
            for nk, nb, first in zip(orders.nk, orders.nb, self.first, strict=True)
        ]
        if 2 * max(*orders.na, *orders.nb) > self.depth or max(last for _, last in spans) > self.depth:
            return False
        past = [k for i, na in enumerate(orders.na) for k in self.y_places[1 : na + 1, i]]
        places = [
            *self.fixed,
            *past,
            *(k for row, span in zip(self.u_places, spans, strict=True) for k in row[slice(*span)]),
        ]
        return self._surplus(output, places) < 2.5

    @cached_property
    def deaf(self) -> bool:
        """Whether the inputs keep bringing news, and yet add nothing to the prediction of any output."""
        own = [*self.fixed, *self.y_places[1:].ravel()]
        if any(self._surplus(i, own) > 3.5 for i in range(len(self.records.y))) or self.count < 100:
            return False
        return all(whitened(u).std() > 0.3 * u.std() for u in self.records.u)

    def _surplus(self, output: int, places: Sequence[int]) -> float:
        """How much better the long model predicts than these columns, in standard deviations of chance."""
        every = self.everything()
        gain = self.solve(output, places)[1] / self.solve(output, every)[1] - 1
        extra = len(every) - len(places)
        return ((self.count - len(every)) * gain - extra) / math.sqrt(2 * max(extra, 1))

    def _keep(self, columns: list[int]) -> bool:
        """Drop these trend columns unless some output clearly needs them."""
        every = self.everything()
        fewer = [k for k in every if k not in columns]
        gains = (self.solve(i, fewer)[1] / self.solve(i, every)[1] - 1 for i in range(self.y_places.shape[1]))
        if (self.count - len(every)) * max(gains) > TREND + 2 * (len(columns) - 1):
            return True
        self.fixed = [k for k in self.fixed if k not in columns]
        return False


def _stirred(records: Records, first: Sequence[int], lags: int) -> Array:
    """How much, and how lately, the inputs moved within the `lags` that each row looks back on."""
    moves = np.diff(records.u / (records.u.std(axis=1)[:, None] + 1e-300), prepend=np.nan) ** 2
    return np.sum(
        [
            convolve(np.geomspace(1, 0.8 ** (lags - 1), lags, dtype=float), np.nan_to_num(one), k)
            for one, k in zip(moves, first, strict=True)
        ],
        0,
    )
