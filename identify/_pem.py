"""ARMAX, output-error and Box-Jenkins models, by minimising the prediction error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Unpack

import numpy as np

from siggen.core import progress
from siggen.core.checks import Array
from siggen.core.errors import FitError
from siggen.identify._arx import best_predictor
from siggen.identify._choice import best_free_run, notches, prefers, price, settled
from siggen.identify._dynamic import Experiments
from siggen.identify._equation import HASTY, ITERATIONS, UNSTABLE, Equation
from siggen.identify._estimate import Estimate
from siggen.identify._linear_fit import LinearFit
from siggen.identify._setting import BORROWED, Options, Order, Setting, Table
from siggen.identify._starts import from_free_run, from_neighbour, from_survey
from siggen.models._polynomial import Orders, monic

HIGHEST = 12  # order that is tried
SLOW = 5  # samples after which a slow output is still like itself
PATIENCE = 3  # orders that are tried beyond the best so far
MOVES = (
    {"nk": 1, "nb": -1},
    {"nb": -1, "nf": -1},
    {"nc": -1, "nd": -1},
    {"na": -1, "nb": -1, "nc": -1},
    *({name: -1} for name in ("nb", "nf", "na", "nc", "nd", "nk")),
)


def armax(
    data: Experiments,
    na: Order = None,
    nb: Order = None,
    nc: Order = None,
    nk: Order = None,
    **options: Unpack[Options],
) -> LinearFit:
    """Fit A(q) y(t) = B(q) u(t − nk) + offset + C(q) e(t). Orders left out are chosen from the data.

    The noise shares the plant's poles, so this family also fits an unstable plant under feedback.
    """
    setting = Setting(data, nk, **options)
    return fit_polynomial(setting, "armax", {"na": na, "nb": nb, "nc": nc})


def oe(
    data: Experiments, nb: Order = None, nf: Order = None, nk: Order = None, **options: Unpack[Options]
) -> LinearFit:
    """Fit y(t) = B(q)/F(q) u(t − nk) + offset + noise, the model with the best free run for its orders.

    The noise may have any colour: the standard errors allow for it. Under feedback, where the plain estimate
    is biased, a noise model is fitted alongside and then left out.
    """
    setting = Setting(data, nk, **options)
    return fit_polynomial(setting, "oe", {"nb": nb, "nf": nf})


def bj(
    data: Experiments,
    nb: Order = None,
    nc: Order = None,
    nd: Order = None,
    nf: Order = None,
    nk: Order = None,
    **options: Unpack[Options],
) -> LinearFit:
    """Fit y(t) = B(q)/F(q) u(t − nk) + offset + C(q)/D(q) e(t), with separate models of plant and noise.

    It is the most precise family for a stable plant under coloured noise, in open or closed loop.
    """
    setting = Setting(data, nk, **options)
    return fit_polynomial(setting, "bj", {"nb": nb, "nc": nc, "nd": nd, "nf": nf})


def fit_polynomial(setting: Setting, family: str, given: dict[str, Order], borrow: bool = False) -> LinearFit:
    """The model with the polynomials in `given`. Lacking a noise model, it may `borrow` one, or need to."""
    shown, noiseless = " ".join([*given, "nk"]), "nc" not in given
    borrowed = noiseless and (setting.by_prediction or borrow)
    if borrowed:
        given = given | {"nc": None} | ({"nd": None} if setting.by_prediction else {})
        setting.notes += [BORROWED] * setting.loop
    channels = {"na": setting.outputs, "nb": setting.inputs, "nf": setting.inputs, "nc": 1, "nd": 1}
    tables = {name: setting.table(order, name, channels[name]) for name, order in given.items()}
    equations, guesses = choose_orders(setting, tables)
    setting.require(equations)
    estimates = [estimate(setting, i, orders, guess=guesses[i]) for i, orders in enumerate(equations)]
    if borrowed:
        estimates = list(map(without_noise, estimates, equations))
        equations = [orders._replace(nc=0, nd=0) for orders in equations]
    return setting.polynomial(family, equations, estimates, shown, white=not noiseless)


def estimate(
    setting: Setting, output: int, orders: Orders, iterations: int = ITERATIONS, guess: Array | None = None
) -> Estimate:
    """One output's equation at its minimum. A long record is started from the minimum on a part of it."""
    equation = Equation(setting.records, output, orders, setting.trends)
    sample, coloured = setting.sampled(), not (orders.nc or orders.nd)

    def descend(start: Array) -> Estimate | None:
        cost, theta = equation.complete(start)
        return (
            equation.minimise(theta, setting.criterion_of(output), coloured, iterations)
            if math.isfinite(cost)
            else None
        )

    if sample is not setting:
        found = descend(estimate(sample, output, orders, iterations, guess).theta[: orders.size])
    else:
        found = descend(from_survey(equation, setting.survey) if guess is None else guess)
        # The long model's memory is short. Where the signals are slower than that, a second start is needed.
        y = setting.records.y[output]
        slow = y[SLOW:] @ y[:-SLOW] > 0.3 * (y @ y) or any(orders.nf)
        if not found or (slow and not setting.survey.deaf):
            tries = [one for one in (found, descend(from_free_run(equation))) if one]
            found = min(tries, key=lambda one: one.cost, default=None)
    if found is None:
        raise FitError(UNSTABLE)
    return found


def without_noise(found: Estimate, orders: Orders) -> Estimate:
    """The estimate without the coefficients of C and D."""
    parts = orders.split(np.arange(orders.size))
    kept = np.delete(np.arange(len(found.theta)), [*parts.c, *parts.d])
    return replace(
        found,
        theta=found.theta[kept],
        covariance=found.covariance[np.ix_(kept, kept)],
        at_bound=found.at_bound[kept],
    )


def choose_orders(
    setting: Setting, tables: dict[str, Table | None]
) -> tuple[list[Orders], Sequence[Array | None]]:
    """Each output's orders, as given in `tables` or else from the data, and the θ that was found for them."""
    free = [name for name, table in {**tables, "nk": setting.nk}.items() if table is None]
    delays = setting.nk or [orders.nk for orders in best_predictor(setting)]

    def rung(output: int, order: int) -> Orders:
        def each(name: str, count: int) -> tuple[int, ...]:
            table = tables.get(name, [(0,) * count] * setting.outputs)
            return table[output] if table else (order,) * count

        m = setting.inputs
        return Orders(
            each("na", setting.outputs),
            each("nb", m),
            delays[output],
            each("nf", m),
            *each("nc", 1),
            *each("nd", 1),
        )

    if not free:
        return [rung(i, 0) for i in range(setting.outputs)], [None] * setting.outputs
    sample = setting.sampled()
    searches = [_Search(sample, i, free) for i in range(setting.outputs)]
    for i, search in enumerate(searches):
        search.run([rung(i, order) for order in range(1, HIGHEST + 1)])
    best = [search.best for search in searches]
    ladders = [search.ladder for search in searches] if len(searches) > 1 else [searches[0].finished]
    rivals, chosen = [best, *map(list, zip(*ladders, strict=False))], 0
    found = [[search.tried[n] for search, n in zip(searches, one, strict=True)] for one in rivals]
    if not setting.by_prediction and ("nc" in tables or not settled(found[0])):
        fits = [sample.polynomial("", *pair, "", "nc" in tables) for pair in zip(rivals, found, strict=True)]
        chosen = best_free_run(fits, sample.records)
    return rivals[chosen], [one.theta[: n.size] for one, n in zip(found[chosen], rivals[chosen], strict=True)]


class _Search:
    """Climb a ladder of orders, and then change one order at a time for as long as that helps."""

    def __init__(self, setting: Setting, output: int, free: Sequence[str]) -> None:
        self.setting, self.output, self.free = setting, output, free
        self.tried: dict[Orders, Estimate] = {}
        self.ladder: list[Orders] = []

    @property
    def finished(self) -> list[Orders]:
        """The orders tried, less those that were given up."""
        return [orders for orders, found in self.tried.items() if found.converged or orders in self.ladder]

    def run(self, rungs: Sequence[Orders]) -> None:
        self.best = rungs[0]
        self.setting.require([self.best])
        self.tried[self.best] = estimate(self.setting, self.output, self.best, HASTY)
        for orders in dict.fromkeys(rungs):
            progress.report("Choosing the orders")
            self.improves(orders, near=False)
            if orders not in self.tried:
                break
            self.ladder.append(orders)
            best = self.tried[self.best]
            if len(self.ladder) > self.ladder.index(self.best) + PATIENCE - settled([best]):
                break
        while any(map(self.improves, self.neighbours())):
            pass

    def improves(self, orders: Orders, near: bool = True) -> bool:
        if orders in self.tried or not self.setting.supports(orders):
            return False
        old = self.tried[self.best]
        extra = orders.size - self.best.size + (orders.nk.count(0) - self.best.nk.count(0)) / 2
        try:
            new = self._beside(orders, extra) if near else estimate(self.setting, self.output, orders, HASTY)
        except FitError:
            return False
        self.tried[orders] = new
        luck = self._luck(orders) - self._luck(self.best)
        better = prefers(new, old, extra, self.setting.records.y[self.output], luck)
        self.best = orders if better else self.best
        return better

    def _luck(self, orders: Orders) -> float:
        found = self.tried[orders]
        return notches(np.roots(monic(orders.split(found.theta).c)), found.samples)

    def _beside(self, orders: Orders, extra: float) -> Estimate:
        """A neighbour of the best, from the better of two starts, for as long as it may yet win."""
        setting, old = self.setting, self.tried[self.best]
        equation = Equation(setting.records, self.output, orders, setting.trends)
        starts = [from_neighbour(orders, self.best, old.theta), from_survey(equation, setting.survey)]
        cost, theta = min(map(equation.complete, starts), key=lambda pair: pair[0])
        if not math.isfinite(cost):
            raise FitError(UNSTABLE)
        gain = extra * price(old.samples) * (max(old.inflation, 1) if extra < 0 else 1) - self._luck(
            self.best
        )
        coloured, goal = not (orders.nc or orders.nd), old.variance[0] * math.exp(-gain / old.samples)
        return equation.minimise(theta, setting.criterion_of(self.output), coloured, HASTY, goal)

    def neighbours(self) -> Iterator[Orders]:
        """The orders one move away from the best. A move of nb, nk or nf is made for one input at a time."""
        best = self.best
        allowed = [move for move in MOVES if move.keys() <= set(self.free)]
        for sign, move in product((1, -1), allowed):
            for j in range(len(best.nb) if {"nb", "nk", "nf"} & move.keys() else 1):
                new = best._replace(
                    **{
                        name: _moved(getattr(best, name), sign * step, None if name == "na" else j)
                        for name, step in move.items()
                    }
                )
                early = new.nk != best.nk and new.nk[j] < self.setting.loop
                if (
                    min(*new.na, *new.nf, new.nc, new.nd) >= 0
                    and (new.nb == best.nb or new.nb[j] > 0)
                    and not early
                ):
                    yield new


def _moved(order: Any, step: int, channel: int | None) -> Any:
    if isinstance(order, int):
        return order + step
    return tuple(n + step * (channel in (None, k)) for k, n in enumerate(order))
