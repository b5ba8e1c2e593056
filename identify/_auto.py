"""The best black-box model: families from simple to rich, judged on data that they were not fitted to."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from siggen import identify
from siggen.core.checks import Array, choice, positive
from siggen.core.data import Data
from siggen.core.errors import FitError, InputError, SiggenError
from siggen.core.progress import report
from siggen.core.text import table
from siggen.identify._dynamic import DynamicFit, Experiments, experiments
from siggen.identify._feedback import feedback
from siggen.identify._misfit import misfit
from siggen.identify._records import Records
from siggen.identify._validation import rms_error

FAMILIES = ("arx", "narx", "oe", "hammerstein", "wiener", "subspace", "bj", "armax", "wiener_hammerstein")
BLOCKS = ("hammerstein", "wiener", "wiener_hammerstein")
BIASED_BY_FEEDBACK = ("oe", *BLOCKS)

HELD_BACK = 0.3
AS_GOOD = 0.04  # a mean square error larger by this share is as good
DIVERGED = 2.0  # spreads of the output: a free run with a larger RMS error has diverged
_JUDGED_ON = 70_000  # samples
_STRETCHES = 8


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
    def complexity(self) -> tuple[bool, float]:
        return self.fit.family in ("narx", *BLOCKS), round(self.fit.dimension)

    def matches(self, best: "_Entry") -> bool:
        """Whether it trails `best` by little, or by no more than changes from one stretch to the next."""
        gaps = np.nan_to_num((self.squares - best.squares) / (np.nanmean(best.squares, axis=0) + 1e-14)).mean(
            axis=1
        )
        means = [block.mean() for block in np.array_split(gaps, min(_STRETCHES, len(gaps)))]
        chance = min(float(np.std(means)) / np.sqrt(len(means)), 0.25)
        return self.loss <= best.loss * (1 + max(AS_GOOD, chance))


@np.errstate(all="ignore")
def auto(data: Experiments, *, budget: float = 30.0, families: Sequence[str] = FAMILIES) -> DynamicFit:
    """The simplest black-box model that is as good as any, with the ranking among its notes.

    Each of `families` is fitted to the first 70% of every experiment, and scored on the rest by its free run,
    or under feedback by its one-step prediction. No family is begun once `budget` seconds have passed. The
    winner is then fitted to everything. In open loop, one whose free run diverges on the data never wins.
    """
    deadline = time.monotonic() + positive(budget, "budget", "s")
    names = [
        choice(name, "family", FAMILIES) for name in ([families] if isinstance(families, str) else families)
    ]
    if not names:
        raise InputError(f"families is empty; choose from {', '.join(FAMILIES)}.")
    records = experiments(data)
    parts, loop = Records(records).sample(_JUDGED_ON).parts, feedback(records)
    names = [name for name in names if not (loop and name in BIASED_BY_FEEDBACK)] or names
    share = 1 - HELD_BACK
    try:
        entries, skipped = _contest(parts, names, share, loop, deadline)
    except SiggenError:  # the first part alone is too short or too dull
        entries, skipped = _contest(parts, names, share := 1.0, loop, deadline)

    best = min(entries, key=lambda entry: entry.loss)
    good = sorted((entry for entry in entries if entry.matches(best)), key=lambda e: (e.complexity, e.loss))
    ranked = sorted(entries, key=lambda entry: entry.loss)
    for entry in dict.fromkeys([*good, *ranked]):
        try:
            fit = entry.fit.refit(records)
        except FitError:
            continue
        if fit.converged and (loop or _runs_free(fit, records)):
            ranking = _ranking(ranked, entry, skipped, share, loop)
            poor = ["No model follows the output well; check the channels, and the excitation."] * (
                entry.loss > 0.5
            )
            return replace(fit, feedback=loop, remarks=(ranking, *poor, *fit.remarks))
    raise FitError(
        "Every model diverges on these data; check the channels, or give the equations to identify.ode."
    )


def _contest(
    parts: Sequence[Data], names: Sequence[str], share: float, loop: bool, deadline: float
) -> tuple[list[_Entry], dict[str, str]]:
    """The families that could be fitted, and why the others were left out."""
    heads = [one[: max(round(share * len(one)), 1)] for one in parts]
    spread = np.nanstd(np.vstack([one.y for one in parts]), axis=0)
    entries: list[_Entry] = []
    skipped: dict[str, str] = {}
    refusals: list[SiggenError] = []
    for name in names:
        report("Choosing a model", names.index(name) / len(names))
        if entries and time.monotonic() > deadline:
            skipped[name] = "out of time"
            continue
        if name in BLOCKS and _looks_linear(entries):
            skipped[name] = "not needed"
            continue
        try:
            fit = getattr(identify, name)(heads)
        except (InputError, FitError) as error:
            refusals.append(error)
            skipped[name] = "cannot be fitted"
            continue
        errors = []
        for one, head in zip(parts, heads, strict=True):
            scored = fit.validate(one, len(head) % len(one))
            modelled = np.nan_to_num(scored.predicted if loop else scored.simulated, nan=np.inf)
            errors.append((one.y - modelled.clip(-1e100, 1e100))[scored.start :] / spread)
        if np.isnan(stacked := np.vstack(errors)).all(axis=0).any():
            raise InputError("An output is missing throughout the part that is held back.")
        entries.append(_Entry(fit, stacked**2))
    if not entries:
        raise refusals[0]
    return entries, skipped


def _looks_linear(entries: Sequence[_Entry]) -> bool:
    """Whether a linear model leaves errors that owe nothing to the input, and NARX finds no product."""
    for fit in (entry.fit for entry in entries):
        if fit.family == "narx" and fit.orders["degree"] > 1:
            return False
    for fit in (entry.fit for entry in entries if entry.fit.family in ("arx", "oe")):
        one = max(fit.data, key=len)
        scored = fit.validate(one)
        errors, signals = (one.y - scored.simulated)[scored.start :], np.hstack([one.u, scored.simulated])
        if np.isfinite(signals).all() and min(misfit(e, signals[scored.start :]) for e in errors.T) > 0.01:
            return True
    return False


def _runs_free(fit: DynamicFit, records: Sequence[Data]) -> bool:
    spread = np.nanstd(np.vstack([one.y for one in records]), axis=0)
    for one in records:
        warmed = rms_error(one.y, fit.simulate(one, fit.warmup(len(one))))
        if (warmed > DIVERGED * spread).any() or not np.isfinite(fit.simulate(one)).all():
            return False
    return True


def _ranking(
    ranked: Sequence[_Entry], winner: _Entry, skipped: dict[str, str], share: float, loop: bool
) -> str:
    rows = []
    for entry in ranked:
        error = float(np.sqrt(entry.loss))
        shown = f"{100 * error:.3g}%" if error < 10 else "diverges"
        rows.append([entry.fit.label, str(len(entry.fit.names)), shown, "chosen" * (entry is winner)])
    rows += [[name, "", "", reason] for name, reason in skipped.items()]
    by = "one-step prediction, since the data are under feedback" if loop else "free run"
    on = f"the last {1 - share:.0%}, held back" if share < 1 else "the data fitted (too few to hold any back)"
    heading = f"The simplest model that is as good as any on {on}, by {by}:"
    return f"{heading}\n{table(['model', 'parameters', 'RMS error / output', ''], rows, '<>><')}\n"
