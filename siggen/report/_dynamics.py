"""The sections in the frequency domain: the Bode plot, and the poles and zeros."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from siggen import identify, plots
from siggen.core.checks import Array
from siggen.core.errors import ModelError, SiggenError
from siggen.models._linear import tracked
from siggen.report._subject import NO_FIT, Block, Subject, Table, is_ode, picture, ratio, rounded

MOST_SAMPLES = 1 << 20  # from which the response is measured
MOST_CHANNELS = 3  # inputs, and outputs, in the Bode plot
FARTHEST = 4  # a zero in z that lies further out would shrink the unit circle to a dot
MOST_ROOTS = 60  # the roots of a longer polynomial, such as an impulse response's, say nothing


def bode(subject: Subject) -> Iterator[Block]:
    fit, curves = subject.fit, []
    if subject.records:
        alike = [one for one in subject.records if one.rate == subject.longest.rate]
        try:
            found = identify.frequency_response([one[: MOST_SAMPLES // len(alike)] for one in alike])
            curves.append(_above_noise(found.curve()))
        except SiggenError as error:
            yield f"No response could be measured. {error}"
    measured = " over the response measured from the data" * len(curves)
    caption = "The response measured from the data: for a nonlinear plant, its best linear approximation."
    try:
        linear = _linear(subject)
    except ModelError as error:
        yield f"Only the measured response is drawn. {error}" if curves else str(error)
    else:
        hertz = np.geomspace(fit.rate / np.clip(fit.samples, 100, 1e5), 0.499 * fit.rate, 400)
        if isinstance(fit, identify.LinearFit):  # that of the samples, like the measured one
            band = fit.band_of(lambda theta: linear.system(theta).response(hertz / fit.rate))
        else:
            band = fit.band_of(lambda theta: linear.response(theta, hertz))
        curves.append(plots.Response("model", hertz, band.value, band.width / 2**0.5))
        caption = f"The model's response with its 95% band{measured}.{_about(subject)}"
    if curves:
        names, few = fit or subject.longest, slice(MOST_CHANNELS)
        if max(len(names.inputs), len(names.outputs)) > MOST_CHANNELS:
            caption += f" The first {MOST_CHANNELS} inputs and outputs are shown."
            curves = [c._replace(values=c.values[:, few, few], width=c.width[:, few, few]) for c in curves]
        yield picture(plots.bode(curves, names.inputs[few], names.outputs[few]), caption)


def _above_noise(curve: plots.Response) -> plots.Response:
    """Without the frequencies at which nothing but noise was measured, unless those are nearly all."""
    clear = (curve.width < np.abs(curve.values)).any(axis=(1, 2))
    rows = clear if clear.sum() > 2 else slice(None)
    return curve._replace(hertz=curve.hertz[rows], values=curve.values[rows], width=curve.width[rows])


def roots(subject: Subject) -> Iterator[Block]:
    fit = subject.fit
    try:
        linear = _linear(subject)
    except ModelError as error:
        yield str(error)
        return

    def zeros_of(theta: Array) -> np.ndarray:
        return (
            np.roots(linear.transfer(theta, 0, 0)[0])
            if isinstance(fit, identify.LinearFit)
            else linear.zeros(theta)
        )

    if len(fit.names) > 2 * MOST_ROOTS or len(zeros_of(fit.theta)) > MOST_ROOTS:
        yield "The model has too many poles and zeros for them to mean anything one by one."
        return
    sought = {"pole": linear.poles, "zero": zeros_of}
    finders = {kind: tracked(find, find(fit.theta)) for kind, find in sought.items()}
    poles, zeros = (fit.band_of(find) for find in finders.values())
    if not len(poles.value) + len(zeros.value):
        yield "The model is a gain with a delay, and has neither poles nor zeros."
        return
    near = np.abs(zeros.value) < (np.inf if linear.continuous else FARTHEST)
    figure = plots.roots(poles.value, poles.width, zeros.value[near], zeros.width[near], linear.continuous)
    far = f" Zeros beyond {FARTHEST} are in the table only." * (not near.all())
    pair = f" The zeros are from {fit.inputs[0]} to {fit.outputs[0]}." * (len(fit.inputs + fit.outputs) > 2)
    yield picture(figure, f"Each root within its 95% circle.{pair}{far}{_about(subject)}")
    rate = None if linear.continuous else fit.rate
    rows = [row for kind, find in finders.items() for row in _modes(fit, kind, find, rate)]
    yield "Each ± below is a 95% interval."
    yield Table(["root", "frequency (Hz)", "damping ratio", "time constant (s)", ""], rows, (0, 4))
    yield from _gains(subject, linear, poles.value)


def _linear(subject: Subject) -> Any:
    """The fit's linear structure, or else a `ModelError` whose message stands in for the section."""
    fit = subject.fit
    if isinstance(fit, identify.LinearFit):
        return fit.model
    if not is_ode(fit):
        raise ModelError(
            NO_FIT if fit is None else "A nonlinear black box has no transfer function, poles or zeros."
        )
    from siggen.report._linearised import Linearised

    hold = subject.longest.hold if subject.records else None
    try:
        return Linearised(fit, _rest(subject), fit.rate, hold or fit.hold)
    except ModelError as error:
        raise ModelError(f"The model cannot be linearised: {error}.") from None


def _rest(subject: Subject) -> Array:
    return np.array(subject.setting("rest") or 0.0, float, ndmin=1)


def _about(subject: Subject) -> str:
    if not is_ode(subject.fit):
        return ""
    level = ", ".join(f"{value:g}" for value in _rest(subject))
    return f" The model is linearised at rest (input {level}); a nonlinear plant departs from that."


def _modes(fit: Any, kind: str, find: Callable[[Array], Array], rate: float | None) -> Iterator[list[str]]:
    """A row for each real root and each pair, slowest first. Roots in z are mapped to s by `rate`."""

    def figures(theta: Array) -> Array:
        s = find(theta)
        s = s if rate is None else rate * np.log(s)
        return np.array([np.abs(s) / (2 * np.pi), -s.real / np.abs(s), 1 / np.abs(s.real)])

    at = find(fit.theta)
    with np.errstate(all="ignore"):
        band = fit.band_of(figures)
    for i in np.argsort(band.value[0]):
        hertz, damping, _ = band.value[:, i]
        if at[i].imag < 0 or not np.isfinite(hertz):
            continue
        cells = [_within(*pair) for pair in zip(band.value[:, i], band.width[:, i], strict=True)]
        paired, outside = bool(at[i].imag > 0), "unstable" if kind == "pole" else "non-minimum phase"
        if hertz < 1e-9 * fit.rate:
            yield [kind, "0", "", "", "integrator" if kind == "pole" else "differentiator"]
        else:
            yield [
                kind + " pair" * paired,
                cells[0],
                cells[1] * paired,
                cells[2],
                outside if damping < 0 else "",
            ]


def _gains(subject: Subject, linear: Any, poles: Array) -> Iterator[str]:
    fit = subject.fit
    if ((poles.real if linear.continuous else np.abs(poles) - 1) > -1e-9).any():
        return
    band = fit.band_of(lambda theta: linear.response(theta, np.zeros(1))[0].real)
    said = [
        f"{_within(band.value[i, j], band.width[i, j])} {ratio(subject.unit(y), subject.unit(u))}".strip()
        + f" from {u} to {y}"
        for i, y in enumerate(fit.outputs[:MOST_CHANNELS])
        for j, u in enumerate(fit.inputs[:MOST_CHANNELS])
    ]
    yield f"The steady-state gain is {'; '.join(said)}."


def _within(value: float, width: float) -> str:
    return (
        f"{rounded(value, width)} ± {rounded(width, width)}"
        if np.isfinite(width) and width
        else f"{value:.4g}"
    )
