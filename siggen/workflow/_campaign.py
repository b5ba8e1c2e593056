"""Say the precision, get the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from siggen import plots, workflow
from siggen.core.checks import choice, positive, whole
from siggen.core.errors import InputError
from siggen.core.files import Place
from siggen.core.run import Run
from siggen.core.shown import Printed
from siggen.core.text import table
from siggen.workflow import _stage
from siggen.workflow._fit import Analysis
from siggen.workflow._ledger import Ledger, Spent
from siggen.workflow._model import resolve_model
from siggen.workflow._plan import Plan
from siggen.workflow._run import against_truth
from siggen.workflow._strategy import Brief, Strategy

_FROM_DESIGN = (
    "samples",
    "rate",
    "limits",
    "seed",
    "band",
    "keep",
    "slew",
    "mean",
    "rms",
    "window",
    "duration",
)


@dataclass(frozen=True, eq=False, repr=False)
class Campaign(Printed):
    """The `fit` to all `runs`, or None if none could be made, and why the campaign stopped.

    `status` is ``"reached"``, ``"budget"``, ``"misfit"``, ``"unidentifiable"`` or ``"limited"``; only the
    first claims the `precision`. `rounds` has the bench time and the relative standard errors after each fit.
    Without equations, `findings` holds what the probes showed, among them the `rate` and the `band` in Hz.
    """

    fit: Any
    runs: tuple[Run, ...]
    status: str
    verdict: str
    precision: Mapping[str, float]
    rounds: tuple[Mapping[str, Any], ...]
    findings: Mapping[str, Any]
    folder: Path | None
    truth: dict[str, float] | None

    @property
    def reached(self) -> bool:
        return self.status == "reached"

    @property
    def seconds(self) -> float:
        """The time for which signals were played."""
        return sum(run.signal.duration for run in self.runs)

    def summary(self) -> dict[str, Any]:
        """How the campaign went, in JSON's types."""
        names = ("status", "verdict", "precision", "rounds", "findings", "seconds")
        return {name: getattr(self, name) for name in names}

    def to_dict(self) -> dict[str, Any]:
        fitted = {} if self.fit is None else Analysis(self.fit, None, {}).to_dict()
        return (
            fitted | self.summary() | {"folder": self.folder} | ({"truth": self.truth} if self.truth else {})
        )

    def __repr__(self) -> str:
        rows = [
            [str(one["round"]), f"{one['seconds']:.4g}", f"{100 * one['worst']:.3g}"] for one in self.rounds
        ]
        parts = [table(["round", "bench time (s)", "largest std error (%)"], rows) if rows else ""]
        if self.fit is not None:
            parts += [str(self.fit), against_truth(self.fit, self.truth)]
        return "\n\n".join(filter(None, [*parts, *self.findings.get("notes", ()), self.verdict]))

    def plot(self, path: Place | None = None) -> Any:
        """The relative standard errors against bench time."""
        if not self.rounds:
            raise InputError(f"There is nothing to draw. {self.verdict}")
        relative = {name: [one["relative"][name] for one in self.rounds] for name in self.precision}
        figure = plots.precision([one["seconds"] for one in self.rounds], relative, self.precision)
        return plots.saved(figure, None if path is None else Path(path))


def campaign(
    bench: Any,
    model: Any = None,
    precision: float | Mapping[str, float] = 0.01,
    rate: float | None = None,
    limits: Any = None,
    seed: int = 0,
    *,
    budget: float | None = None,
    out: Place | None = None,
    samples: int = 400,
    band: tuple[float, float] | None = None,
    keep: tuple[float, float] | None = None,
    **further_limits: Any,
) -> Campaign:
    """Design, play and fit in rounds, until each standard error is at most `precision` times its value.

    `bench` is open, or a name. Without a `model` the campaign probes the plant, proposes the `rate`, and
    goes on until the frequency response has that precision. `limits` (by default the bench's) bound the
    input and `keep` the output. A round has up to `samples` samples, and all together last at most `budget`
    seconds. Rounds are stored in `out` as they end, and the same call takes up a campaign that was cut off.
    """
    model = resolve_model(model) if isinstance(model, str) else model
    model = None if isinstance(model, str) else model
    samples, seed = whole(samples, "samples", 16), whole(seed, "seed", 0)
    allowed = math.inf if budget is None else positive(budget, "budget", "s")
    with _stage.opened(bench) as live:
        bounds = _stage.input_limits(live, limits, further_limits)
        for name in further_limits:
            choice(name, "option of campaign", _FROM_DESIGN)
        if rate is not None or model is not None:
            rate = positive(_stage.default_rate(model, live) if rate is None else rate, "The rate", "Hz")
        identity = {"model": model and model.name, "rate": rate, "bench": Path(live.name).name}
        ledger = Ledger(live, None if out is None else Path(out), identity, allowed)
        brief = Brief(precision, rate, bounds, _stage.output_room(live, keep), samples, band, seed)
        if model is None:
            from siggen.workflow._by_response import ByResponse

            strategy: Strategy = ByResponse(ledger, brief)
        else:
            from siggen.workflow._by_equations import ByEquations

            strategy = ByEquations(ledger, brief, model)
        try:
            status, verdict = strategy.pursue()
        except Spent:
            if not ledger.runs:
                raise InputError(
                    f"The budget of {budget:g} s is less than the first round; raise it."
                ) from None
            status, verdict = (
                "budget",
                f"The budget of {budget:g} s is spent, and the precision is not reached.",
            )
    found = (strategy.precision, tuple(strategy.rounds), strategy.findings, ledger.folder, live.truth)
    result = Campaign(strategy.fit, tuple(ledger.runs), status, verdict, *found)
    if result.fit is not None and result.folder is not None:
        Analysis(result.fit, None, strategy.options()).save(result.folder, campaign=result.summary())
        workflow.report(result, result.folder / "report.html")
    return result


def campaign_of(plan: Plan, out: Place | None = None, **options: Any) -> Campaign:
    """The campaign that an experiment file describes, with `options` in place of the file's.

    It chooses its own signals and fits, so the kind of signal with its options, and [fit], play no part.
    """
    designed = {key: value for key, value in plan.design.items() if key in _FROM_DESIGN}
    out = _stage.new_folder("campaign") if out is None else out
    return campaign(plan.bench, plan.resolved_model(), out=out, **designed | plan.campaign | options)
