"""What the linear families share before and after estimating: arguments, first findings, and the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from siggen.core.checks import choice, whole
from siggen.core.errors import InputError
from siggen.identify._criterion import Criterion, Estimate, Strength
from siggen.identify._dynamic import Experiments
from siggen.identify._equation import Trends
from siggen.identify._feedback import DOUBT, evidence
from siggen.identify._fit import findings
from siggen.identify._linear_fit import LinearFit
from siggen.identify._losses import LossName
from siggen.identify._onsets import onsets
from siggen.identify._records import Records
from siggen.identify._survey import Survey
from siggen.models._linear import Linear
from siggen.models._polynomial import Orders, Polynomial

Order: TypeAlias = int | Sequence[int] | Sequence[Sequence[int]] | None
Table: TypeAlias = list[tuple[int, ...]]  # an order for each output's equation and each channel
HIGHEST = 2000  # of any order
LONGEST = 1_000_000  # delay, in samples
STARTED_ON = 10_000  # samples on which orders are chosen and a model is started
PIECES, LEAST = 10, 600  # experiments that these come from, unless that leaves fewer samples than this
BORROWED = "Because of feedback, the plant was estimated by prediction error, with a noise model."


class Options(TypedDict, total=False):
    """The keywords that every linear family takes.

    - `offset`: estimate a constant (the default). `drift`: estimate a slope in time too; "auto" by default.
    - `feedback`: whether the input reacts to the output; tested by default.
    - `weights`, `relevance`, `loss`, `regularize`: as for curves, with the experiments' samples in turn.
    """

    offset: bool
    drift: bool | Literal["auto"]
    feedback: bool | None
    weights: ArrayLike | None
    relevance: ArrayLike | None
    loss: LossName
    regularize: Strength


class Setting:
    """The records of one call, and what has been found out about them so far."""

    def __init__(self, data: Experiments, nk: Order = None, **options: Unpack[Options]) -> None:
        for name in options:
            choice(name, "option", Options.__annotations__)
        self.options = options
        self.criterion = Criterion(
            options.get("weights"),
            options.get("relevance"),
            options.get("loss", "squares"),
            options.get("regularize", 0.0),
        )
        plain = self.criterion.weights is None and self.criterion.relevance is None
        self.records = Records(data, options.get("offset", True), lead_in=plain)
        self.inputs, self.outputs = len(self.records.u), len(self.records.y)
        if options.get("drift", "auto") not in (True, False, "auto"):
            raise InputError(f"drift is {options['drift']!r}; give True, False or 'auto'.")
        self.records.require_change()
        self.nk = self.table(nk, "nk", self.inputs, LONGEST)
        self.notes: list[str] = []
        self._samples: dict[int, Setting] = {}

    def table(self, order: Order, name: str, channels: int, most: int = HIGHEST) -> Table | None:
        """An order as given (one number, one a channel, or one an output and channel) for each equation."""
        if order is None:
            return None
        if isinstance(order, int):
            return [(whole(order, name, 0, most),) * channels] * self.outputs
        try:
            given = np.array(order, dtype=object)
            full = np.broadcast_to(
                given[:, None] if channels == 1 and given.ndim == 1 else given, (self.outputs, channels)
            )
        except ValueError:
            raise InputError(
                f"{name} is {order!r}; give one number, a list of {channels}, or {self.outputs} such lists."
            ) from None
        return [tuple(whole(n, name, 0, most) for n in row) for row in full]

    @cached_property
    def first(self) -> list[int]:
        """The earliest lag at which each input may act."""
        return onsets(self.records) if self.nk is None else np.min(self.nk, axis=0).tolist()

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.records, self.first)

    @property
    def surveyed(self) -> bool:
        return "survey" in vars(self) or "trends" in vars(self)

    @cached_property
    def loop(self) -> bool:
        given = self.options.get("feedback")
        if given is not None:
            return bool(given)
        found = evidence(self.records.parts, self.survey, delayed=bool(self.nk) and min(self.first) > 0)
        self.notes += [DOUBT] * (found == "doubtful")
        return found == "feedback"

    @cached_property
    def by_prediction(self) -> bool:
        """Whether a free run misleads: it rewards bias under feedback, and chance if nothing responds."""
        return self.loop or self.survey.deaf

    @cached_property
    def trends(self) -> Trends:
        """The trends that were asked for, or that the records clearly show."""
        drift = self.options.get("drift", "auto")
        if not self.records.offset:
            if drift is True:
                raise InputError("drift=True needs an offset; leave offset=True.")
            return Trends(())
        levels = len(self.records.parts) > 1 and self.survey.levels
        return Trends(self.survey.trends if drift == "auto" else ("offset", "drift")[: 1 + drift], levels)

    def sampled(self, most: int = STARTED_ON) -> "Setting":
        """This setting on about `most` samples at most and with no weights or penalty, to choose and start.

        Each experiment brings its own initial state to an iterative fit, so only a few of them are kept.
        """
        if most not in self._samples:
            count = max(PIECES, LEAST * len(self.records.parts) / len(self.records))
            records, sample = self.records.sample(most, count), self
            if records is not self.records or self.criterion.regularize:
                sample = Setting(records.parts, offset=records.offset, loss=self.criterion.loss)
                vars(sample).update(nk=self.nk, first=self.first, trends=self.trends)
                vars(sample).update(loop=self.loop, by_prediction=self.by_prediction)
            self._samples[most] = sample._samples[most] = sample
        return self._samples[most]

    def require(self, equations: Sequence[Orders]) -> None:
        """Refuse orders that the input is too poor for."""
        needs = [[nb and max(nb + nf, *n.na) for nb, nf in zip(n.nb, n.nf, strict=True)] for n in equations]
        self.records.require_excitation(list(map(max, zip(*needs, strict=True))))

    def supports(self, orders: Orders) -> bool:
        """Whether a search may try these orders: the input is rich enough, with five samples a parameter."""
        try:
            self.require([orders])
        except InputError:
            return False
        lost = len(self.records.parts) * (max(orders.nk) + 2 * orders.size)
        return 5 * orders.size + lost <= len(self.records) - self.records.missing.sum(axis=1).max() * (
            1 + max(orders.na) + orders.nd
        )

    def criterion_of(self, output: int) -> Criterion:
        """The criterion for one output's equation."""
        if self.outputs == 1:
            return self.criterion
        given: dict[str, Any] = {"weights": self.criterion.weights, "relevance": self.criterion.relevance}
        own: dict[str, Any] = {
            k: np.asarray(v)[:, output] for k, v in given.items() if np.shape(v)[1:] == (self.outputs,)
        }
        return replace(self.criterion, **own)

    def result(
        self, family: str, model: Linear, estimate: Estimate, orders: Mapping[str, Any], white: bool
    ) -> LinearFit:
        records, notes = self.records, [*self.records.notes, *self.notes]
        if "drift" in model.trends and self.options.get("drift", "auto") == "auto":
            notes.append("The output drifts, so a slope in time was fitted too; drift=False leaves it out.")
        if self.trends.levels:
            notes.append(
                "The experiments lie at different levels. Each got its own; the offset is the first's."
            )
        if "survey" in vars(self) and self.survey.deaf:
            notes.append(
                "The output shows no clear response to the input; check the channels and the wiring."
            )
        if not all(one.aligned for one in records.data):
            notes.append("The instruments' own delay is unknown, and is part of this model's delay.")
        kept = {name: value for name, value in self.options.items() if name not in ("weights", "relevance")}
        return LinearFit(
            family=family,
            model=model,
            feedback=vars(self).get("loop", self.options.get("feedback")),
            white=white,
            orders=orders,
            options=kept,
            operating=records.operating,
            first=records.y[:, 0] + records.y_mean * records.offset,
            **records.described,
            **findings(estimate, model.names, tuple(notes)),
        )

    def polynomial(
        self, family: str, equations: Sequence[Orders], estimates: Sequence[Estimate], shown: str, white: bool
    ) -> LinearFit:
        """The result from each output's estimate. `shown` names the orders that the family takes."""
        model = Polynomial(rate=self.records.rate, equations=tuple(equations), trends=self.trends.names)
        orders = {name: _brief([getattr(one, name) for one in equations]) for name in shown.split()}
        return self.result(family, model, join(estimates, len(model.trends)), orders, white)


def join(estimates: Sequence[Estimate], trends: int) -> Estimate:
    """The separate estimates of each output as one: all coefficients, and then the last `trends` of each."""
    if len(estimates) == 1:
        return estimates[0]

    kinds = np.concatenate([np.arange(trends - len(one.theta) + 1, trends + 1).clip(0) for one in estimates])
    order = np.argsort(kinds, kind="stable")
    owner = np.repeat(np.arange(len(estimates)), [len(one.theta) for one in estimates])
    covariance = np.zeros((len(owner), len(owner)))
    covariance[owner[:, None] == owner] = np.concatenate([one.covariance.ravel() for one in estimates])
    return replace(
        estimates[0],
        theta=np.concatenate([one.theta for one in estimates])[order],
        covariance=covariance[np.ix_(order, order)],
        at_bound=np.concatenate([one.at_bound for one in estimates])[order],
        variance=np.concatenate([one.variance for one in estimates]),
        samples=sum(one.samples for one in estimates),
        dimension=sum(one.dimension for one in estimates),
        converged=all(one.converged for one in estimates),
        iterations=max(one.iterations for one in estimates),
    )


def _brief(rows: list[Any]) -> Any:
    """Orders by output and channel, as one number or one list where they repeat."""
    if isinstance(rows[0], int):
        return rows[0] if len(set(rows)) == 1 else [[n] for n in rows]
    if len(set(rows)) > 1:
        return [list(row) for row in rows]
    return rows[0][0] if len(set(rows[0])) == 1 else list(rows[0])
