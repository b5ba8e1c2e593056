"""Continuous-time transfer functions with a dead time."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import filterfalse
from typing import Any, NamedTuple, Unpack

import numpy as np

from siggen.core import progress
from siggen.core.checks import Array, choice, positive, whole
from siggen.core.errors import FitError, InputError
from siggen.core.waveform import HOLDS, Hold
from siggen.identify._arx import best_predictor
from siggen.identify._choice import WORTH, best_free_run, exact, prefers, settled
from siggen.identify._dynamic import Experiments
from siggen.identify._equation import HASTY, ITERATIONS
from siggen.identify._estimate import Estimate
from siggen.identify._linear_fit import LinearFit, grows
from siggen.identify._pem import estimate
from siggen.identify._setting import BORROWED, Options, Setting, join
from siggen.identify._starts import from_roots
from siggen.identify._tf_equation import Transfer
from siggen.models._continuous import Continuous
from siggen.models._polynomial import Orders, monic
from siggen.models._recursion import TINY

CHANCE = 15  # half the fall of χ² that no parameter brings by luck
HIGHEST = 8  # number of poles that is tried
MOVES = (0, -1), (-1, -1), (-1, 0), (0, 1)  # of poles and zeros, once the ladder has been climbed
# Dead times to start from: a share of the discrete model's delay, plus some samples.
DELAYS = (1, -1.5), (1, -0.75), (1, -0.25), (1, 0.5), (0.5, 0), (0, 0.1)


class _Shape(NamedTuple):
    poles: int
    zeros: int
    hold: Hold


def tf(
    data: Experiments,
    poles: int | None = None,
    zeros: int | None = None,
    delay: float | None = None,
    hold: str | None = None,
    **options: Unpack[Options],
) -> LinearFit:
    """Fit G(s) = (b1 s^m + … + b(m+1)) / (s^n + a1 s^(n−1) + … + an) · exp(−s·delay), with s in rad/s.

    The numbers of `poles` n and `zeros` m are chosen from the data if left out. The dead time is estimated,
    in seconds and not only in whole samples, unless `delay` fixes it. The input between samples is `hold`,
    or else the data's own, or else the one that fits best. The noise may have any colour.
    """
    setting = Setting(data, **options)
    poles = None if poles is None else whole(poles, "poles", 1, 20)
    zeros = None if zeros is None else whole(zeros, "zeros", 0, poles or HIGHEST)
    delay = None if delay is None else delay and positive(delay, "delay", "s")
    known = (
        {one.hold for one in setting.records.data if one.hold}
        if hold is None
        else {choice(hold, "hold", HOLDS)}
    )
    if len(known) > 1:
        raise InputError("The experiments differ in their hold; fit them apart, or pass hold=.")
    search = _Search(setting.sampled(), delay)
    shape = search.choose(poles, zeros, next(iter(known), "zoh"))
    # A controller's input was held, and so was one that mostly stands still.
    # Any other may have moved between its samples.
    if not known and not setting.loop and np.mean(np.diff(search.setting.records.u) == 0) < 0.25:
        shape = search.best_of([search.choose(poles, zeros, "bandlimited")], shape, margin=1)
        shape = search.best_of([shape._replace(hold=other) for other in HOLDS], shape, margin=1)
    if not setting.by_prediction and (poles is None or zeros is None) and not settled(search.fits(shape)):
        shapes = [shape, *filterfalse(search.diverges, search.tried)]
        fits = [search.result(search.setting, one, search.fits(one)) for one in shapes]
        shape = shapes[best_free_run(fits, search.setting.records)]
    if not known:
        setting.notes.append(
            f"The input between samples is unknown, and was taken as {shape.hold!r}, by the data."
        )
    if setting.loop:
        setting.notes.append(BORROWED)
    fit = search.finished(setting, shape)
    # A spare zero trades places with the dead time, or with a pole. It goes unless the fit clearly needs it.
    while fit.unidentified and (smaller := search.smaller(shape, poles, zeros)):
        other = search.finished(setting, smaller)
        if np.log(other.noise / fit.noise).max() > WORTH + CHANCE / fit.samples:
            break
        shape, fit = smaller, other
    fixed: dict[str, Any] = {"hold": shape.hold} | ({} if delay is None else {"delay": delay})
    return replace(fit, options={**fit.options, **fixed})


class _Search:
    """Fits of several shapes to one stretch of data."""

    def __init__(self, setting: Setting, delay: float | None) -> None:
        self.setting, self.delay = setting, delay
        rate = setting.records.rate
        if delay is None:
            self.nk = [orders.nk for orders in best_predictor(setting)]
        else:
            self.nk = [(math.floor(delay * rate) + 1,) * setting.inputs] * setting.outputs
        self.denominators = cache(self._denominators)
        self.tried: dict[_Shape, list[Estimate]] = {}

    def structure(self, shape: _Shape, inputs: int = 1, outputs: int = 1) -> Continuous:
        return Continuous(
            rate=self.setting.records.rate,
            inputs=inputs,
            outputs=outputs,
            trends=self.setting.trends.names,
            order=shape.poles,
            zeros=shape.zeros,
            delays=(self.delay or 0.0,) * (inputs * outputs),
            estimated=self.delay is None,
            hold=shape.hold,
        )

    def result(self, setting: Setting, shape: _Shape, found: list[Estimate]) -> LinearFit:
        model, joined = (
            self.structure(shape, setting.inputs, setting.outputs),
            join(found, len(setting.trends.names)),
        )
        pairs = np.ndindex(setting.outputs, setting.inputs)
        model = replace(model, delays=tuple(float(model.channel(joined.theta, *pair)[2]) for pair in pairs))
        return setting.result("tf", model, joined, {"poles": shape.poles, "zeros": shape.zeros}, white=False)

    def choose(self, poles: int | None, zeros: int | None, hold: Hold) -> _Shape:
        first = poles or max(zeros or 0, 1)
        best = _Shape(first, zeros or 0, hold)
        self.setting.records.require_excitation([best.poles + best.zeros + 1] * self.setting.inputs)
        self.fits(best)
        for n in [poles] if poles else range(first, HIGHEST + 1):
            progress.report("Choosing the orders")
            if n > best.poles + 2:
                break
            counts = [zeros] if zeros is not None else [n - 1] if best.zeros else sorted({0, n - 1})
            best = self.best_of([_Shape(n, m, hold) for m in counts], best)
        while True:
            fresh = [one for one in self._near(best, poles, zeros) if one not in self.tried]
            if not fresh or (better := self.best_of(fresh, best)) == best:
                return best
            best = better

    def smaller(self, shape: _Shape, poles: int | None, zeros: int | None) -> _Shape | None:
        """The best shape that is one move smaller, each fitted anew from all that has been found since."""
        costs = {}
        for one in self._near(shape, poles, zeros):
            with suppress(FitError):
                if one < shape:
                    costs[one] = sum(math.log(found.cost + TINY) for found in self.fits(one, anew=True))
        return min(costs, key=costs.__getitem__, default=None)

    def finished(self, setting: Setting, shape: _Shape) -> LinearFit:
        """The fit of `shape` to all the data."""
        rough = enumerate(self.fits(shape))
        found = [self.refine(setting, i, shape, [one.theta], ITERATIONS) for i, one in rough]
        return self.result(setting, shape, found)

    def _near(self, shape: _Shape, poles: int | None, zeros: int | None) -> list[_Shape]:
        """The shapes one move away, with `poles` and `zeros` kept if they are given."""
        moves = [(dn, dm) for dn, dm in MOVES if not (dn and poles) and not (dm and zeros is not None)]
        near = (_Shape(shape.poles + dn, shape.zeros + dm, shape.hold) for dn, dm in moves)
        # Under feedback, a direct path would fit the controller.
        return [one for one in near if one.poles and 0 <= one.zeros <= one.poles - self.setting.loop]

    def best_of(self, shapes: list[_Shape], best: _Shape, margin: int = 0) -> _Shape:
        """The best of `shapes` and `best`, which counts as `margin` parameters smaller than it is."""
        setting, each = self.setting, self.setting.inputs * self.setting.outputs
        for shape in shapes:
            sizes = ((count,) * setting.inputs for count in (shape.zeros + 1, shape.poles))
            if shape != best and setting.supports(Orders((0,), next(sizes), self.nk[0], next(sizes))):
                extra = each * (shape.poles + shape.zeros - best.poles - best.zeros) + margin
                if extra > 0 and exact(join(self.fits(best), 0), setting.records.y):
                    continue
                try:
                    new, old = (join(self.fits(one), 0) for one in (shape, best))
                except FitError:
                    continue
                if self.diverges(shape) and not self.diverges(best):
                    new = replace(new, variance=2 * new.variance)
                best = shape if prefers(new, old, extra, setting.records.y) else best
        return best

    def diverges(self, shape: _Shape) -> bool:
        """Whether a pole is pressed against the limit of growth, as when it bends to a slow disturbance."""
        model = self.structure(shape, self.setting.inputs)
        return grows(max(model.radius(one.theta) for one in self.fits(shape)), len(self.setting.records))

    def fits(self, shape: _Shape, anew: bool = False) -> list[Estimate]:
        """Each output's estimate."""
        if anew or shape not in self.tried:
            outputs = range(self.setting.outputs)
            self.tried[shape] = [
                self.refine(self.setting, i, shape, self._guesses(i, shape)) for i in outputs
            ]
        return self.tried[shape]

    def refine(
        self, setting: Setting, output: int, shape: _Shape, guesses: list[Array], iterations: int = HASTY
    ) -> Estimate:
        return Transfer(setting, output, self.structure(shape), self.nk[output]).minimise(guesses, iterations)

    def _guesses(self, output: int, shape: _Shape) -> list[Array]:
        """The fits with about as many poles, and a discrete model's poles with dead times near its delay."""
        rate, m = self.setting.records.rate, self.setting.inputs
        starts = [
            [
                _resized(*self.structure(other, m).channel(found[output].theta, 0, j)[1:], shape.poles, rate)
                for j in range(m)
            ]
            for other, found in self.tried.items()
            if other.poles == shape.poles
            or (abs(other.poles - shape.poles) == 1 and other.hold == shape.hold)
        ]
        for share, shift in DELAYS if self.delay is None else DELAYS[:1]:
            lates = [max(share * k + shift, 0.05) / rate for k in self.nk[output]]
            starts.append(list(zip(self.denominators(output, shape.poles), lates, strict=True)))
        b = [0] * (shape.zeros + 1)
        return [np.hstack([[*a, *b, *[late] * (self.delay is None)] for a, late in one]) for one in starts]

    def _denominators(self, output: int, poles: int) -> list[Array]:
        """For each input, the a's that have the poles of a discrete output-error model."""
        setting, m, noise = self.setting, self.setting.inputs, 2 * self.setting.by_prediction
        orders = Orders((0,) * setting.outputs, (poles + 1,) * m, self.nk[output], (poles,) * m, noise, noise)
        denominators = []
        for tail in orders.split(estimate(setting, output, orders, HASTY).theta).f:
            roots = np.roots(monic(tail)).astype(complex)
            roots = np.where((roots.imag == 0) & (roots.real < 0.05), 0.05, roots)
            denominators.append(from_roots(np.log(roots) * setting.records.rate))
        return denominators


def _resized(a: Array, delay: float, poles: int, rate: float) -> tuple[Array, float]:
    """The a's and the dead time with a fast lag added, or the fastest left out, to have so many `poles`."""
    if poles == len(a):
        return a, delay
    if poles > len(a):
        return np.convolve(monic(a), [1, rate])[1:], max(delay - 1 / rate, 0.05 / rate)
    *kept, fastest = sorted(np.roots(monic(a)), key=abs)
    return from_roots(kept), delay + 1 / max(abs(fastest), rate / 10)
