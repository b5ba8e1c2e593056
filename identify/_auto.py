"""The best black-box model: families from simple to rich, judged on data that they were not fitted to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from siggen import identify
from siggen.core.checks import Array, choice, positive
from siggen.core.data import Data
from siggen.core.errors import FitError, InputError, SiggenError
from siggen.core.progress import report
from siggen.core.text import table
from siggen.identify._blocks import fit_blocks
from siggen.identify._dynamic import DynamicFit, Experiments, experiments
from siggen.identify._feedback import feedback
from siggen.identify._misfit import misfit
from siggen.identify._records import Records
from siggen.identify._validation import rms_error

# In the order tried: seconds on a short record with one input and one output, and the power of
# inputs × outputs by which they grow.
_SECONDS = {
    "arx": (0.02, 1.0),
    "narx": (0.1, 1.0),
    "oe": (0.3, 1.6),
    "hammerstein": (0.3, 0.0),
    "wiener": (0.3, 0.0),
    "subspace": (0.3, 1.3),
    "armax": (0.4, 1.3),
    "bj": (0.8, 1.6),
    "wiener_hammerstein": (0.8, 0.0),
}
FAMILIES = tuple(_SECONDS)
BLOCKS = ("hammerstein", "wiener", "wiener_hammerstein")

HELD_BACK = 0.3
AS_GOOD = 0.04  # a mean square error larger by this share is as good
DIVERGED = 2.0  # spreads of the output: a free run with a larger RMS error has diverged
_JUDGED_ON = 70_000  # samples
_SEARCHED_ON = 10_000  # samples, beyond which a family's search takes no longer
_CURVED = 1.2  # the factor by which a nonlinear model's mean square error must lead, to try the richest
_STRETCHES = 8
_LONGEST_LABEL = 50
_POOR = "No model follows the output well; check the channels, and the excitation."


@dataclass(frozen=True, eq=False)
class _Entry:
    """A family's fit to the first part, and its squared errors on the rest, over each output's variance."""

    fit: DynamicFit
    squares: Array

    @property
    def loss(self) -> float:
        """The geometric mean over the outputs, so that each counts alike however well it can be fitted."""
        return float(np.exp(np.log(np.nanmean(self.squares, axis=0) + 1e-14).mean()))

    @property
    def nonlinear(self) -> bool:
        return self.fit.family in BLOCKS or self.fit.orders.get("degree", 1) > 1

    @property
    def complexity(self) -> tuple[bool, int, bool]:
        family = self.fit.family
        return family in ("narx", *BLOCKS), round(self.fit.dimension), family == "wiener_hammerstein"

    def matches(self, best: "_Entry") -> bool:
        """Whether it trails `best` by little, or by no more than changes from one stretch to the next."""
        size = np.nanmean(best.squares, axis=0) + 1e-14
        gaps = np.nan_to_num((self.squares - best.squares) / size).mean(axis=1)
        means = [block.mean() for block in np.array_split(gaps, min(_STRETCHES, len(gaps)))]
        chance = min(float(np.std(means)) / np.sqrt(len(means)), 0.25)
        return self.loss <= best.loss * (1 + max(AS_GOOD, chance))


@np.errstate(all="ignore")
def auto(data: Experiments, *, budget: float = 30.0, families: Sequence[str] | None = None) -> DynamicFit:
    """The simplest black-box model that is as good as any, with the `ranking` among its notes.

    Families are fitted to the first 70% of every experiment, and scored on the rest by their free run, or
    under feedback by their one-step prediction. The winner is then fitted to everything. In open loop, one
    whose free run diverges on the data never wins.

    By default a family is tried only if those before it leave room for it; `families` names the ones to try,
    each with its full search. None is begun that would pass `budget`. That is in seconds as estimated from
    the size of the data, and not read from a clock, so that every machine makes the same choice.
    """
    budget, records = positive(budget, "budget", "s"), experiments(data)
    named = [families] if isinstance(families, str) else FAMILIES if families is None else families
    names = [choice(name, "family", FAMILIES) for name in dict.fromkeys(named)]
    if not names:
        raise InputError(f"families is empty; choose from {', '.join(FAMILIES)}.")
    parts, loop = Records(records).sample(_JUDGED_ON).parts, feedback(records)
    try:
        contest = _Contest(parts, 1 - HELD_BACK, loop, families is None).run(names, budget)
    except SiggenError:  # the first part alone is too short or too dull
        contest = _Contest(parts, 1.0, loop, families is None).run(names, budget)

    ranked = sorted(contest.entries.values(), key=lambda entry: entry.loss)
    good = sorted((entry for entry in ranked if entry.matches(ranked[0])), key=lambda entry: entry.complexity)
    for entry in dict.fromkeys([*good, *ranked]):
        try:
            fit = entry.fit.refit(records)
        except FitError:
            fit = None
        if fit and fit.converged and (loop or _runs_free(fit, records)):
            contest.statuses[entry.fit.family] = "chosen"
            ranking = contest.ranking(ranked)
            remarks = (contest.shown(ranking), *[_POOR] * (entry.loss > 0.5), *fit.remarks)
            return replace(fit, feedback=loop, ranking=ranking, remarks=remarks)
        contest.statuses[entry.fit.family] = "fails on the whole record"
    raise FitError(
        "Every model diverges on these data; check the channels, or give the equations to identify.ode."
    )


class _Contest:
    """Fits families to the first `share` of `parts`. If it is `thrifty`, later ones build on earlier ones."""

    def __init__(self, parts: Sequence[Data], share: float, loop: bool, thrifty: bool) -> None:
        self.parts, self.share, self.loop, self.thrifty = parts, share, loop, thrifty
        self.heads = [one[: max(round(share * len(one)), 1)] for one in parts]
        self.paths = parts[0].u.shape[1] * parts[0].y.shape[1]
        self.spread = np.nanstd(np.vstack([one.y for one in parts]), axis=0)
        self.entries: dict[str, _Entry] = {}
        self.statuses: dict[str, str] = {}

    def run(self, names: Sequence[str], budget: float) -> Self:
        refusals: list[SiggenError] = []
        for name in names:
            report("Choosing a model", names.index(name) / len(names))
            if reason := self.thrifty and self._needless(name):
                self.statuses[name] = reason
            elif self.entries and self._seconds(name) > budget:
                self.statuses[name] = "over the budget"
            else:
                budget -= self._seconds(name)
                try:
                    fit = self._fitted(name)
                except (InputError, FitError) as error:
                    refusals.append(error)
                    self.statuses[name] = "cannot be fitted"
                else:
                    self.entries[name] = self._scored(fit)
        if not self.entries:
            raise refusals[0]
        return self

    def ranking(self, ranked: Sequence[_Entry]) -> tuple[dict[str, Any], ...]:
        """`error` is the RMS error as a share of the output's spread; None if it diverged or was left out."""
        rows: dict[str, dict[str, Any]] = {}
        for entry in ranked:
            fit, error = entry.fit, math.sqrt(entry.loss)
            label = fit.label if len(fit.label) <= _LONGEST_LABEL else fit.family
            rows[fit.family] = {"model": label, "parameters": len(fit.names), "error": error}
            if not error < 10:
                rows[fit.family]["error"] = None
                self.statuses.setdefault(fit.family, "diverges")
        for name in self.statuses:
            rows.setdefault(name, {"model": name, "parameters": None, "error": None})
        return tuple(
            {"family": name, **row, "status": self.statuses.get(name, "")} for name, row in rows.items()
        )

    def shown(self, ranking: Sequence[dict[str, Any]]) -> str:
        rows = [
            [
                row["model"],
                str(row["parameters"] or ""),
                "" if row["error"] is None else f"{100 * row['error']:.3g}%",
                row["status"],
            ]
            for row in ranking
        ]
        by = "one-step prediction, since the data are under feedback" if self.loop else "free run"
        on = (
            f"the last {HELD_BACK:.0%}, held back"
            if self.share < 1
            else "all data (too few to hold any back)"
        )
        heading = f"The simplest model that is as good as any on {on}, by {by}:"
        return f"{heading}\n{table(['model', 'parameters', 'RMS error / output', ''], rows, '<>><')}\n"

    def _seconds(self, name: str) -> float:
        cost, power = _SECONDS[name]
        if name == "bj" and self._plain:  # it searches no orders
            cost, power = 0.05, 1
        return cost * self.paths**power * (1 + min(sum(map(len, self.heads)), _SEARCHED_ON) / 2000)

    def _needless(self, name: str) -> str:
        """Why this family cannot be expected to win; empty if it can."""
        if name in BLOCKS and self.paths > 1:
            return "needs one input and one output"
        if self.loop:
            if name in ("oe", *BLOCKS):
                return "biased by feedback"
            return "not needed" * (name == "subspace" and self.paths == 1)  # it is then armax
        if name == "wiener_hammerstein":
            best = min(
                self.entries.values(), key=lambda entry: entry.loss * _CURVED**entry.nonlinear, default=None
            )
            return "not needed" * (not best or not best.nonlinear)
        if name in BLOCKS:
            return "not needed" * self._looks_linear
        # The other linear families differ from oe in their model of the noise, which a free run leaves out.
        plain = self._plain
        if name == "bj":
            return "not needed" * (not plain or bool(plain.tests and plain.tests.white))
        if name in ("armax", "subspace"):
            return "not needed" * (plain is not None if self.paths == 1 else name == "armax")
        return ""

    @property
    def _plain(self) -> DynamicFit | None:
        """The output-error fit that others may start from."""
        return self.entries["oe"].fit if self.thrifty and "oe" in self.entries else None

    @cached_property
    def _looks_linear(self) -> bool:
        """Whether a linear model leaves errors that owe nothing to the input, and NARX finds no product."""
        if any(entry.nonlinear for entry in self.entries.values()):
            return False
        for fit in (entry.fit for entry in self.entries.values() if entry.fit.family in ("arx", "oe")):
            one = max(fit.data, key=len)
            scored = fit.validate(one)
            errors, signals = one.y - scored.simulated, np.hstack([one.u, scored.simulated])
            if (
                np.isfinite(signals).all()
                and misfit(errors[scored.start :, 0], signals[scored.start :]) > 0.01
            ):
                return True
        return False

    def _fitted(self, name: str) -> DynamicFit:
        plain = self._plain
        if name in BLOCKS:
            return fit_blocks(name, self.heads, linear=plain)
        if name == "narx":
            return identify.narx(self.heads)
        orders = {**plain.orders, "nc": 2, "nd": 2} if plain and name == "bj" else {}
        return getattr(identify, name)(self.heads, **orders, feedback=self.loop)

    def _scored(self, fit: DynamicFit) -> _Entry:
        errors = []
        for one, head in zip(self.parts, self.heads, strict=True):
            scored = fit.validate(one, len(head) % len(one))
            modelled = np.nan_to_num(scored.predicted if self.loop else scored.simulated, nan=np.inf)
            errors.append((one.y - modelled.clip(-1e100, 1e100))[scored.start :] / self.spread)
        if np.isnan(stacked := np.vstack(errors)).all(axis=0).any():
            raise InputError("An output is missing throughout the part that is held back.")
        return _Entry(fit, stacked**2)


def _runs_free(fit: DynamicFit, records: Sequence[Data]) -> bool:
    spread = np.nanstd(np.vstack([one.y for one in records]), axis=0)
    for one in records:
        warmed = rms_error(one.y, fit.simulate(one, fit.warmup(len(one))))
        if (warmed > DIVERGED * spread).any() or not np.isfinite(fit.simulate(one)).all():
            return False
    return True
