"""The sections that show how well the fit agrees with its data, and how well the data pin it down."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from siggen import identify, plots
from siggen.core.text import percent
from siggen.report._subject import MOST_ROWS, NO_DATA, NO_FIT, Block, Subject, Table, is_ode, picture

CLOSE_UP = 500  # samples
MOST_SIMULATED = 200_000  # samples of a nonlinear model's free run, which is too slow for millions
MOST_OUTPUTS = 4  # in a picture of residuals
MOST_LINES = 12  # in the picture of precision


def response(subject: Subject) -> Iterator[Block]:
    fit, unseen = subject.fit, subject.validation
    if not subject.records:
        yield NO_DATA
        return
    data = subject.longest
    which = f" This is the longest of {len(subject.records)} records." * (len(subject.records) > 1)
    peaks = " Each line is thinned to its extremes, so no peak is lost." * (len(data) > 4000)
    if fit is None:
        yield picture(plots.record(data), f"The record, with no model.{which}{peaks}")
        return
    if unseen is not None:
        shown, caption = unseen, f"The free run on {subject.validated_on}."
    else:
        whole = isinstance(fit, identify.LinearFit) or len(data) <= MOST_SIMULATED
        if not whole:
            yield picture(plots.record(data), f"The whole record.{which}{peaks}")
        shown = fit.validate(data if whole else data[:MOST_SIMULATED])
        part = "" if whole else f"the first {MOST_SIMULATED:,} samples of "
        caption = f"The free run on {part}the data that were fitted.{which}"
    shown = replace(shown, model=replace(shown.model, orders={}))  # many orders would overfill the legend
    yield picture(shown.plot(), caption + peaks)
    if len(shown.data) > 4 * CLOSE_UP:
        yield _close_up(shown)


def _close_up(shown: identify.Validation) -> Block:
    """A long record is a band of ink; this shows the stretch about its worst error."""
    data = shown.data
    errors = np.nan_to_num(np.abs(data.y[shown.start :, 0] - shown.simulated[shown.start :, 0]))
    first = int(np.clip(shown.start + errors.argmax() - CLOSE_UP // 2, 0, len(data) - CLOSE_UP))
    rows = slice(first, first + CLOSE_UP)
    part = data[rows].replace(times=data.t[rows])
    figure = identify.Validation(shown.model, part, shown.simulated[rows], 0, 0, 1).plot()
    return picture(figure, f"The {CLOSE_UP} samples about the largest error of {data.outputs[0]}.")


def residuals(subject: Subject) -> Iterator[Block]:
    fit = subject.fit
    if fit is None or not (tests := fit.tests):
        yield NO_FIT if fit is None else NO_DATA
        return
    if tests.exact or np.isnan(tests.whiteness).all():
        yield tests.verdicts(fit.white)[0]
        return
    coloured = "fails" if fit.white else "coloured, which the standard errors allow for"
    rows = [
        ["The residuals are white", _chance(tests.whiteness), "passes" if tests.white else coloured],
        ["They are uncorrelated with past inputs", _chance(tests.independence), _passes(tests.uncorrelated)],
    ]
    if is_ode(fit):
        rows.append(
            ["The equations miss nothing, nonlinear or not", _chance(fit.misfit), _passes(not fit.rejected)]
        )
    yield Table(["test", "least p-value", "result"], rows, (0, 2))
    few = slice(MOST_OUTPUTS)
    auto, cross = tests.autocorrelation[:, few], tests.crosscorrelation[:, few, few]
    figure = plots.correlations(auto, cross, tests.band, tests.inputs[few], tests.outputs[few])
    yield picture(figure, "Correlations of the one-step prediction errors, on the data that were fitted.")


def _chance(values: np.ndarray | float) -> str:
    least = np.nanmin(np.append(values, 1.0))
    return f"{least:.2g}" if least > 1e-6 else "< 1e-6"


def _passes(passed: bool) -> str:
    return "passes" if passed else "fails"


def correlations(subject: Subject) -> Iterator[Block]:
    fit = subject.fit
    if fit is None or len(fit.names) < 2:
        yield NO_FIT if fit is None else "There is only one parameter."
        return
    sizes = np.tril(np.nan_to_num(np.abs(fit.correlation)), -1)
    i, j = np.unravel_index(sizes.argmax(), sizes.shape)
    caption = "Near ±1, the data determine a combination of two parameters better than either."
    if sizes.any():
        caption += (
            f" The strongest is {fit.correlation[i, j]:.3f}, between {fit.names[j]} and {fit.names[i]}."
        )
    yield picture(plots.correlation_matrix(fit.correlation, fit.names), caption)


def precision(subject: Subject, trusted: bool) -> Iterator[Block]:
    fit, campaign = subject.fit, subject.campaign
    if fit is None or not trusted:
        yield NO_FIT if fit is None else "No precision is claimed, for the intervals cannot be trusted."
        return
    if campaign and (rounds := campaign["rounds"]):
        seconds, target = [one["seconds"] for one in rounds], campaign["precision"]
        relative = {name: [one["relative"].get(name) for one in rounds] for name in rounds[-1]["relative"]}
        caption = "The precision after each round. Dotted: what more of the same signals would give."
    else:
        seconds, target = (
            [sum(len(one) / one.rate for one in subject.records) or fit.samples / fit.rate],
            None,
        )
        relative = _shares(fit)
        caption = (
            f"The precision after these {seconds[0]:.3g} s. Dotted: what more of the same signal would give."
        )
        if worst := max((shares[0] for shares in relative.values()), default=0):
            caption += (
                f" 1% on each of these parameters takes about {seconds[0] * (worst / 0.01) ** 2:.3g} s."
            )
    if len(relative) > MOST_LINES:
        caption += f" The first {MOST_LINES} parameters are shown."
    if not relative:
        yield "No parameter differs from zero, so none has a relative precision."
        return
    yield picture(plots.precision(seconds, dict(list(relative.items())[:MOST_LINES]), target), caption)
    if campaign and rounds:
        rows = [
            [str(one.get("round", k)), f"{one['seconds']:.4g}", percent(one["worst"])]
            for k, one in enumerate(rounds, 1)
        ]
        yield Table(["round", "bench time (s)", "largest relative std error"], rows[-MOST_ROWS:])


def _shares(fit: Any) -> dict[str, list[float]]:
    """Relative errors. An offset or a delay may well be zero, and has none."""
    std, nuisances = fit.std, ("offset", "drift", "delay")
    own = (
        fit.model.names if is_ode(fit) else [n for n in fit.names if not any(word in n for word in nuisances)]
    )
    return {name: [std[name] / abs(fit.params[name])] for name in own if fit.params[name]}
