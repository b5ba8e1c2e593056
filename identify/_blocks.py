"""Hammerstein, Wiener and Wiener-Hammerstein models: a static curve with linear filters around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from siggen import identify
from siggen.core.checks import Array, whole
from siggen.core.data import Data
from siggen.core.errors import FitError, InputError
from siggen.identify._block_search import NODES, Found, FreeRun, grown, regridded, shaped
from siggen.identify._dynamic import DynamicFit, Experiments
from siggen.identify._feedback import feedback
from siggen.identify._fit import findings
from siggen.identify._records import Records
from siggen.identify._sampled_fit import SampledFit, far_from_zero, prepared
from siggen.models._blocks import Blocks, Filter

Size: TypeAlias = int | None  # None is chosen from the data
CHOSEN_ON = 8000  # samples
_SPLITS = 128


def hammerstein(
    data: Experiments, nb: Size = None, nf: Size = None, nk: Size = None, nodes: Size = None
) -> BlockFit:
    """Fit y = B/F g(u(t − nk)) + offset, as for an actuator that saturates or has a dead band.

    g is a cubic spline through `nodes` values; see `BlockFit`. What is left out is chosen from the data.

    >>> u = np.random.default_rng(0).uniform(-1, 1, 300)
    >>> fit = hammerstein(Data(u, np.convolve(u**3, [0, 0.5, 0.5])[:300], rate=1))
    >>> fit.curve([0.5]).round(4)
    array([0.125])
    """
    return fit_blocks("hammerstein", data, nb, nf, nk, nodes)


def wiener(
    data: Experiments, nb: Size = None, nf: Size = None, nk: Size = None, nodes: Size = None
) -> BlockFit:
    """Fit y = g(B/F u(t − nk)), as for a curved sensor. The arguments are those of `hammerstein`."""
    return fit_blocks("wiener", data, nb, nf, nk, nodes)


def wiener_hammerstein(
    data: Experiments, nb: Size = None, nf: Size = None, nk: Size = None, nodes: Size = None
) -> BlockFit:
    """Fit y = B₂/F₂ g(B₁/F₁ u(t − nk)) + offset.

    `nb` and `nf` are the orders of the two filters in series. Their poles and zeros are shared out between
    the two in the way that fits best.
    """
    return fit_blocks("wiener_hammerstein", data, nb, nf, nk, nodes)


def fit_blocks(
    family: str,
    data: Experiments,
    nb: Size = None,
    nf: Size = None,
    nk: Size = None,
    nodes: Size = None,
    linear: DynamicFit | None = None,
) -> BlockFit:
    """`linear` is an output-error fit of the same data to start from, which saves every search for orders."""
    records = prepared(data)
    if (len(records.u), len(records.y)) != (1, 1):
        raise InputError(
            f"A {family} model has one input and one output, unlike {records.data[0]}; use narx."
        )
    most = min(len(np.unique(records.u)) if family == "hammerstein" else len(records), len(records) // 10)
    ladder = tuple(n for n in (NODES if nodes is None else [whole(nodes, "nodes", 3, 100)]) if n <= most)
    if not ladder:
        raise InputError(
            f"A curve of {nodes or 3} nodes needs an input with as many levels, and ten samples a node; "
            "use a richer input, such as an APRBS, or a linear model."
        )
    sample, first = records.sample(CHOSEN_ON), max([n for n in ladder if n <= 6], default=ladder[0])
    centre = 0.0 if family == "hammerstein" else float(far_from_zero(records.u)[0])

    def through(u: Array) -> tuple[Filter, int]:
        parts = [one.replace(u=u[span]) for one, span in zip(sample.parts, sample.spans, strict=True)]
        return _filter(identify.oe(parts, nb, nf, nk, feedback=False, drift=False))

    def best(starts: list[tuple[Filter | None, Filter | None, int]]) -> Found:
        models = (
            Blocks(before, np.zeros(first), after, (0, 1), delay, centre) for before, after, delay in starts
        )
        rough = sorted((shaped(sample, model, first) for model in models), key=lambda one: one.loss(sample))
        tried = (FreeRun(sample, regridded(sample, one, first)).improved(25) for one in rough[:4])
        return min(tried, key=lambda one: one.loss(sample))

    with np.errstate(all="ignore"):
        block, delay = _filter(linear) if linear else through(sample.u[0])
        if family == "hammerstein":
            found = best([(None, block, delay)])
            if hidden := found.loss(sample) > np.log(0.2 * sample.y.var()):  # as an even curve is
                other = best([(None, *through((sample.u[0] - sample.u.mean()) ** 2))])
                found = min(found, other, key=lambda one: one.loss(sample))
            if hidden or not linear:
                found = best([(None, *through(found.model.curve(sample.u[0])))])
        else:
            splits = [(block, None)] if family == "wiener" else list(_splits(block))
            found = best([(before, after, delay) for before, after in splits])
        smaller = (FreeRun(sample, regridded(sample, found, n)).improved(10) for n in ladder if n < first)
        enough = found.loss(sample) + 10 / len(sample)
        found = next((one for one in smaller if one.loss(sample) < enough), found)
        found = grown(sample, found, ladder, (nb is None, nf is None, nk is None))
        return _fitted(family, records, regridded(sample, found, len(found.model.g)))


def _filter(fit: DynamicFit) -> tuple[Filter, int]:
    """The filter and the delay of an output-error fit."""
    (numerator, denominator), delay = fit.model.transfer(fit.theta, 0, 0), int(fit.orders["nk"])
    return Filter(numerator[delay:], denominator[1:]), delay


def _splits(block: Filter) -> Iterator[tuple[Filter, Filter]]:
    """Ways to share out the poles and zeros, with each complex pair kept together."""
    roots = [
        (side, root)
        for side, p in enumerate((block.b, block.denominator))
        for root in np.roots(p)
        if root.imag >= 0
    ]
    rng = np.random.default_rng(0)
    few = 2 ** len(roots) <= _SPLITS
    for k in range(min(2 ** len(roots), _SPLITS)):
        parts = [[np.ones(1), np.ones(1)], [np.ones(1), np.ones(1)]]
        for i, (side, root) in enumerate(roots):
            owner = parts[k >> i & 1 if few else rng.integers(2)]
            owner[side] = np.convolve(
                owner[side], np.poly([root, root.conjugate()][: 1 + (root.imag > 0)]).real
            )
        (b, f), (c, d) = parts
        yield Filter(b, f[1:]), Filter(c, d[1:])


def _fitted(family: str, records: Records, model: Blocks) -> BlockFit:
    found = FreeRun(records, model).improved(10)
    if not np.isfinite(found.loss(records)):
        raise FitError(f"No stable {family} model fits these data; try narx, or a linear model.")
    run = FreeRun(records, regridded(records, found, len(model.g)))
    estimate = run.estimate(found.states)
    model, names = run.split(estimate.theta)[0], tuple(model.labels[i] for i in run.free)
    held = ", ".join(
        f"{name} = {value:.6g}"
        for name, value in zip(model.labels, model.values, strict=True)
        if name not in names
    )
    remarks = (
        f"g1 to g{len(model.g)} are the curve at even steps from {model.span[0]:.6g} to {model.span[1]:.6g}.",
        f"Held, to fix the scale: {held}.",
        *[f"The input is counted from {model.centre:.6g}."] * bool(model.centre),
        *["A fit to the free run is biased by feedback; prefer narx, or bj."]
        * (loop := feedback(records.parts)),
    )
    filters = [one for one in (model.before, model.after) if one]
    orders = {
        "nb": sum(len(one.b) - 1 for one in filters) + 1,
        "nf": model.states,
        "nk": model.nk,
        "nodes": len(model.g),
    }
    return BlockFit(
        family=family,
        model=model,
        feedback=loop,
        orders=orders,
        rest=float(far_from_zero(records.u)[0]),
        **records.described,
        **findings(estimate, names, (*records.notes, *remarks)),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BlockFit(SampledFit):
    """`model.before` and `model.after` are the filters, scaled to a gain of about 1; `curve` lies between.

    The parameters g1, g2, … are the curve's values at even steps across `model.span`. At rest, the input
    has long been `rest`.
    """

    model: Blocks
    rest: float

    def curve(self, values: ArrayLike) -> Array:
        """The static curve at these `values` of what enters it."""
        return self.model.curve(np.array(values, dtype=float, ndmin=1))

    def refit(self, data: Experiments) -> Self:
        """The same structure, fitted to other data from these estimates."""
        with np.errstate(all="ignore"):
            return _fitted(self.family, prepared(data, like=self), self.model)  # type: ignore[return-value]

    def warmup(self, samples: int) -> int:
        return min(20 + self.model.settled[1], samples // 4)

    def to_record(self) -> dict[str, Any]:
        model = self.model
        filters = {
            name: one and [one.b.tolist(), one.f.tolist()]
            for name, one in (("before", model.before), ("after", model.after))
        }
        return super().to_record() | {
            "structure": {**vars(model), **filters, "g": model.g.tolist(), "span": list(model.span)}
        }

    @classmethod
    def _restore(cls, values: dict[str, Any], model: Any) -> Self:
        stored = Blocks(**values.pop("structure"))
        before, after = (
            one and Filter(*(np.array(part, dtype=float) for part in one))
            for one in (stored.before, stored.after)
        )
        return cls(model=replace(stored, before=before, after=after, g=np.array(stored.g)), **values)

    def _at(self, theta: Array) -> Self:
        values = self.model.values
        values[[self.model.labels.index(name) for name in self.names]] = theta
        return replace(self, theta=theta, model=self.model.with_values(values))

    def _free_run(self, data: Data, warmup: int) -> Array:
        model, u = self.model, data.u[:, 0]
        if warmup <= model.settled[1] + model.states:
            radius = max(np.abs(np.roots(one.denominator)).max(initial=0.5) for one in model.filters)
            lead = model.settled[1] + int(30 / max(1 - radius, 1e-4))
            return model.run(np.r_[np.full(lead, self.rest), u])[lead:, None]
        early, y = u[: min(warmup, 2000)], data.y[: min(warmup, 2000), 0].copy()
        y[: model.settled[1]] = np.nan
        state = self._initial(
            lambda state: y - model.run(early, state),
            lambda state: np.transpose(model.slopes(early, state)[len(model.labels) :]),
            np.zeros(model.states),
        )
        run, blind = model.run(u, state)[:, None], slice(model.settled[1])  # their past is unknown
        run[blind] = np.where(np.isnan(data.y[blind]), run[blind], data.y[blind])
        return run
