"""Design, play, fit and validate, in one go."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from siggen import design, identify, storage, workflow
from siggen.core import progress
from siggen.core.checks import positive, whole
from siggen.core.files import Place
from siggen.core.run import Run
from siggen.core.signal import Signal
from siggen.core.text import table
from siggen.workflow import _stage
from siggen.workflow._design import GUIDED, KINDS, make_signal
from siggen.workflow._fit import Analysis, fit_files
from siggen.workflow._options import keywords, require_known
from siggen.workflow._plan import Plan

VALIDATION = "validation"


@dataclass(frozen=True)
class Outcome:
    """A stored `run`, its `analysis`, and on a simulated bench the `truth`."""

    run: Run
    analysis: Analysis
    truth: dict[str, float] | None

    def to_dict(self) -> dict[str, Any]:
        truth = {} if self.truth is None else {"truth": self.truth}
        return self.analysis.to_dict() | truth | {"folder": self.run.folder, "flags": self.run.flags}

    def __str__(self) -> str:
        where = f"The run, its validation, fit.png and report.html are in {self.run.folder}"
        parts = [str(self.analysis), against_truth(self.analysis.fit, self.truth), *self.run.flags, where]
        return "\n\n".join(filter(None, parts))


def against_truth(fit: Any, truth: dict[str, float] | None) -> str:
    """A table of how far the estimates are from a simulated plant's parameters."""
    rows = [
        [name, f"{value:.6g}", f"{(fit.params[name] - value) / fit.std[name]:+.1f}"]
        for name, value in (truth or {}).items()
        if fit.family == "ode" and fit.std.get(name)
    ]
    return table(["simulated plant", "truth", "estimate is off by (std errors)"], rows) if rows else ""


def run(plan: Plan, out: Place | None = None) -> Outcome:
    """Play the plan's signal and a fresh one, fit the first, and score the fit on the second."""
    folder = _stage.new_folder("run") if out is None else Path(out)
    storage.require_free(folder)
    with _stage.opened(plan.bench) as bench:
        model = plan.resolved_model(bench.model or "auto")
        require_known(
            getattr(identify, model if isinstance(model, str) else "ode"), plan.fit, ("data", "model")
        )
        signal, fresh = _signals(plan, model, bench)
        progress.report("Playing")
        played = bench.play(signal, out=folder)
        progress.report("Playing the validation signal")
        bench.play(fresh, out=folder / VALIDATION)
    analysis = fit_files([folder], model, against=VALIDATION, settings=plan.fit)
    analysis.save(folder)
    outcome = Outcome(played, analysis, bench.truth)
    workflow.report(outcome, folder / "report.html")
    return outcome


def _signals(plan: Plan, model: Any, bench: Any) -> tuple[Signal, Signal]:
    """Both are designed before either is played, so that a refusal costs no bench time."""
    options, guided = dict(plan.design), not isinstance(model, str)
    kind = options.pop("kind", "invariant" if guided else "aprbs")
    samples = whole(options.pop("samples", 400), "samples")
    rate = positive(options.pop("rate", None) or _stage.default_rate(model, bench), "The rate", "Hz")
    limits = _stage.input_limits(bench, options.pop("limits", None), options)
    shared = _stage.layout(bench, samples, rate, options.pop("band", None))
    room = _stage.output_room(bench, options.pop("keep", None))
    shared |= {name: options.pop(name) for name in ("periods", "ramp", "operating_point") if name in options}
    keep = {"keep": _stage.kept_inside(room)} if guided or "keep" in plan.design else {}
    seed = whole(options.pop("seed", 0), "seed", 0)

    def designed(kind: str, **own: Any) -> Signal:
        make = functools.partial(make_signal, kind, samples, rate, limits, model, **shared, **keep, **own)
        if not (guided and kind in GUIDED):
            return make()
        from siggen.workflow._remembered import remembered

        return remembered(make, model, (kind, samples, rate, limits.to_dict(), room, shared, own))

    if kind in KINDS and "seed" in keywords(getattr(design, kind)):
        options["seed"] = seed
    if kind == "aprbs" and shared["band"] is None:
        options.setdefault("clock", max(1, samples // 100))
    signal = designed(kind, **options)
    # The validation visits other levels and speeds than the first signal, and so is a harder test.
    if keep.get("keep"):
        return signal, designed("invariant", seed=seed + 1, focus=1)
    return signal, designed("aprbs", seed=seed + 1, **({} if shared["band"] else {"clock": _clock(signal)}))


def _clock(signal: Signal) -> int:
    """Half the samples for which `signal` stays on one side of its mean, and at most a twentieth of all."""
    above = signal.values[:, 0] > signal.values[:, 0].mean()
    samples = len(signal) // signal.recipe.get("periods", 1)
    return max(1, min(len(signal) // (2 * int(np.diff(above).sum()) + 2), samples // 20))
