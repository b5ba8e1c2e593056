"""The top of the page: the verdict, and the parameters with their intervals and units."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from siggen import identify, models
from siggen.core.text import percent
from siggen.report._subject import MOST_ROWS, NO_FIT, Block, Subject, Table, is_ode, ratio, rounded

POOR = 50.0  # a free run that fits worse, in percent, is no model to simulate with

_STOPPED = {
    "budget": "The bench time ran out before the precision was reached.",
    "misfit": "The model does not fit.",
    "unidentifiable": "The data do not determine every parameter.",
    "limited": "The plant's limits keep the precision out of reach.",
}


class Verdict(NamedTuple):
    """`tone` is "good", "caution" or "bad". Where `trusted` is false, no precision is claimed."""

    tone: str
    headline: str
    trusted: bool


def verdict(subject: Subject) -> Verdict:
    """The worst that can be said of the fit."""
    fit, status = subject.fit, (subject.campaign or {}).get("status")
    if fit is None:
        return Verdict("bad", "No model could be fitted.", False)
    tests = fit.tests
    if not fit.converged:
        return Verdict("bad", "The fit did not converge.", False)
    if status == "misfit" or (tests and getattr(fit, "rejected", not tests.uncorrelated)):
        return Verdict("bad", _STOPPED["misfit"], False)
    if status == "unidentifiable" or fit.unidentified:
        return Verdict("bad", _STOPPED["unidentifiable"], False)
    holds = fit.intervals_hold if tests else subject.held
    if holds is None:
        return Verdict("caution", "The fit could not be checked against its data.", True)
    if not holds:
        return Verdict("caution", "The intervals do not hold.", False)
    if tests and not all(map(math.isfinite, tests.whiteness)):
        return Verdict("caution", "The record is too short to test the model.", True)
    if status in _STOPPED:
        return Verdict("caution", _STOPPED[status], True)
    if any(not score >= POOR for score in _scores(subject)) and not fit.under_feedback:
        return Verdict(
            "caution", "The model passes its tests, but its free run misses much of the output.", True
        )
    if not all(run.complete for run in subject.runs):
        return Verdict("caution", "The model fits, but a run was cut off.", True)
    reached = "The precision was reached, and the model fits."
    return Verdict(
        "good", reached if status == "reached" else "The model fits, and its intervals hold.", True
    )


def findings(subject: Subject) -> list[str]:
    """The sentences under the verdict."""
    campaign = subject.campaign
    said = [campaign["verdict"], *campaign.get("findings", {}).get("notes", ())] if campaign else []
    if fit := subject.fit:
        scores = [
            f"{'diverges' if not score > -1e4 else f'{score:.1f}%'}{f' for {name}' * (len(fit.outputs) > 1)}"
            for name, score in zip(fit.outputs, _scores(subject), strict=False)
        ]
        if scores:
            said.append(f"Free-run fit on {subject.validated_on}: {', '.join(scores)}.")
        else:
            said.append("No data were held back, so the fit is not validated.")
    flags = [flag for run in subject.runs for flag in run.flags]
    return list(dict.fromkeys([*said, *subject.remarks, *(fit.notes if fit else ()), *flags]))


def parameters(subject: Subject) -> Iterator[Block]:
    fit = subject.fit
    if fit is None:
        yield NO_FIT
        return
    noise = (
        f"{size:.3g} {subject.unit(name)}".strip() for size, name in zip(fit.noise, fit.outputs, strict=True)
    )
    yield (
        f"{fit.label} from {', '.join(fit.inputs)} to {', '.join(fit.outputs)}, fitted to {fit.samples:,} "
        f"samples at {fit.rate:g} Hz. The residuals' standard deviation is {', '.join(noise)}."
    )
    truth = _truth(subject)
    std, intervals, rows = fit.std, fit.intervals(), []
    for name, value in list(fit.params.items())[:MOST_ROWS]:
        error = std[name]
        span = " to ".join(rounded(end, error) for end in intervals[name])
        known = [span, rounded(error, error), percent(error / abs(value)) if value else ""]
        rows.append(
            [name, rounded(value, error), _unit(subject, name)]
            + (known if math.isfinite(error) else ["not determined", "", ""])
            + ([f"{truth[name]:.6g}" if name in truth else ""] if truth else [])
        )
    heading = ["parameter", "value", "unit", "95% interval", "std error", "relative"]
    yield Table(heading + ["simulated truth"] * bool(truth), rows, (0, 2))
    if len(std) > MOST_ROWS:
        yield f"These are the first {MOST_ROWS} of {len(std)} parameters."
    if not verdict(subject).trusted:
        yield "The intervals assume what the verdict denies: do not quote them."


def _truth(subject: Subject) -> dict[str, float]:
    """A simulated plant's parameters, unless other equations with like-named ones were fitted to it."""
    plant = subject.runs and subject.runs[0].simulated_plant
    return (subject.setting("truth") or {}) if plant == getattr(subject.fit, "equations", None) else {}


def _scores(subject: Subject) -> list[float]:
    return [math.nan if score is None else score for score in (subject.scores or {}).get("fit", ())]


def _unit(subject: Subject, name: str) -> str:
    """The unit that the user gave or that follows from the channels'; "none" for a pure number."""
    fit = subject.fit
    own = fit.model.units if is_ode(fit) else {}
    if unit := subject.units.get(name) or own.get(name):
        return unit
    parts = re.fullmatch(r"(?:y(\d+)_)?(offset|drift|delay|[abcdf])(\d*)(?:_([uy])(\d+))?", name)
    if not parts or (is_ode(fit) and name in fit.model.names):
        return ""
    output, kind, index, side, other = parts.groups()
    y = subject.unit(fit.outputs[int(output or 1) - 1])
    if kind in ("offset", "drift", "delay"):
        return {"offset": y, "drift": ratio(y, "s"), "delay": "s"}[kind]
    if not isinstance(fit, identify.LinearFit):
        return ""
    gain = ratio(y, subject.unit(fit.inputs[int(other) - 1 if side == "u" else 0]))
    if isinstance(fit.model, models.Continuous):
        power = int(index) + (fit.model.order - fit.model.zeros - 1) * (kind == "b")
        seconds = "/s" + f"^{power}" * (power > 1) if power else ""
        return f"1{seconds}" if kind == "a" else gain and gain + seconds
    if side == "y" and other != output:
        return ratio(y, subject.unit(fit.outputs[int(other) - 1]))
    return gain if kind == "b" else "none"
