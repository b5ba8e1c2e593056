"""The ARX structure by instrumental variables: unbiased whatever the colour of the noise."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Unpack

import numpy as np

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.identify._arx import arx, fit_arx
from siggen.identify._choice import best_free_run
from siggen.identify._colour import autoregression
from siggen.identify._descent import column_sizes
from siggen.identify._dynamic import Experiments
from siggen.identify._equation import Equation
from siggen.identify._estimate import Estimate, regress
from siggen.identify._linear_fit import LinearFit
from siggen.identify._pem import choose_orders, fit_polynomial
from siggen.identify._rows import Lagged, Mixed, gram, product
from siggen.identify._setting import Options, Order, Setting
from siggen.models._polynomial import Orders
from siggen.models._recursion import convolve

ROUNDS = 4  # at most: they end when no estimate moves by half its standard error


def iv(
    data: Experiments, na: Order = None, nb: Order = None, nk: Order = None, **options: Unpack[Options]
) -> LinearFit:
    """Fit A(q) y(t) = B(q) u(t − nk) + offset + noise of any colour. Orders left out are chosen.

    The instruments are the regressors as they would be with no noise: simulated from the input, or under
    feedback from `Data.reference`. Data and instruments are filtered to whiten the noise, and the estimate
    is repeated with better instruments. Under feedback with no reference there are no instruments, and
    the model is estimated by prediction error.
    """
    setting = Setting(data, nk, **options)
    referenced = all(one.reference is not None for one in setting.records.parts)
    if setting.loop and not referenced:
        return fit_polynomial(setting, "iv", {"na": na, "nb": nb})
    tables = {"na": setting.table(na, "na", setting.outputs), "nb": setting.table(nb, "nb", setting.inputs)}
    if None in (*tables.values(), setting.nk):
        equations = [orders._replace(nc=0) for orders in choose_orders(setting, tables | {"nc": None})[0]]
    else:
        equations = choose_orders(setting, tables)[0]
    if setting.loop:
        setting.notes.append("Because of feedback, the instruments were made from the reference.")
    records, start = setting.records, fit_arx(setting, equations)
    fit = _rounds(setting, equations, start)
    trusted = setting.loop or setting.criterion.regularize
    if fit is not start and (trusted or not best_free_run([fit, start], records.sample(20_000))):
        return fit
    setting.notes.append(
        "The instruments are too weak for these orders, so a noise model was fitted in their place."
    )
    setting.nk = [orders.nk for orders in equations]
    return fit_polynomial(
        setting, "iv", {"na": [n.na for n in equations], "nb": [n.nb for n in equations]}, True
    )


def _rounds(setting: Setting, equations: Sequence[Orders], start: LinearFit) -> LinearFit:
    """The estimate with ever better instruments. A long record needs one round, after those on a part."""
    fit = guide = start
    found: Sequence[Estimate | None] = [None] * setting.outputs
    referred, sample = cache(_from_reference), setting.sampled()
    for stage, rounds in [(sample, ROUNDS), (setting, int(sample is not setting))]:
        records = stage.records
        for _ in range(rounds):
            guide = fit if fit.radius < 1 + 1 / len(records) else guide
            if setting.loop:
                signals = referred(records.parts)
            elif guide.radius < 1 + 1 / len(records):
                runs = [
                    np.hstack([guide.simulate(one, guide.warmup(len(one))), one.u]) for one in records.parts
                ]
                signals = np.vstack(runs).T
            else:
                return start
            centred = signals - records.offset * np.concatenate([records.y_mean, records.u_mean])[:, None]
            pairs = enumerate(zip(equations, found, strict=True))
            found = estimates = [
                _instrumented(stage, i, orders, centred, last) for i, (orders, last) in pairs
            ]
            earlier, fit = fit, stage.polynomial("iv", equations, estimates, "na nb nk", white=False)
            if (
                earlier is not start
                and ((fit.theta - earlier.theta) ** 2 < fit.covariance.diagonal() / 4).all()
            ):
                break
    return fit


def _from_reference(parts: Sequence[Data]) -> Array:
    """The part of each output and input that the reference explains: (outputs + inputs, samples)."""
    rows = []
    for k in range(parts[0].y.shape[1] + parts[0].u.shape[1]):
        loops = [
            Data(one.reference, np.hstack([one.y, one.u])[:, k], one.rate)
            for one in parts
            if one.reference is not None
        ]
        fit = arx(loops, feedback=False)
        rows.append(np.vstack([fit.simulate(one) for one in loops])[:, 0])
    return np.array(rows)


def _instrumented(
    setting: Setting, output: int, orders: Orders, clean: Array, last: Estimate | None
) -> Estimate:
    """Two-stage least squares, on data filtered by the whitener of the `last` estimate's residuals."""
    equation = Equation(setting.records, output, orders, setting.trends)
    whitener = np.ones(1) if last is None else autoregression(last.residuals)
    plain, raw = equation.regressors(), equation.y[output] + equation.blank
    samples, target = len(raw), convolve(whitener, raw)
    while np.isfinite(target).sum() < np.isfinite(raw).sum() / 2:  # a long filter widens every gap
        whitener = autoregression(raw if last is None else last.residuals, len(whitener) // 2 - 1)
        target = convolve(whitener, raw)

    regressors, instruments = equation.regressors(None, whitener), equation.regressors(clean, whitener)
    d, seen = regressors.shape[1], np.isfinite(target)
    criterion = equation.confined(setting.criterion_of(output))
    root = seen * criterion.root(seen.shape)
    square, _ = gram(Lagged([*instruments.columns, *regressors.columns], samples), np.zeros(samples), root)
    size = column_sizes(np.sqrt(square.diagonal()[None, :d]))[:, None]
    mixing = np.linalg.lstsq(square[:d, :d] / size / size.T, square[:d, d:] / size, 1e-14)[0] / size
    projected, theta = Mixed(instruments, mixing), np.zeros(d)
    # With this target, the residuals that weigh the samples and set the covariance are the equation's own.
    for left in reversed(range(2 if criterion.loss == "squares" else 4)):
        shifted = target - product(regressors, theta) + product(projected, theta) if theta.any() else target
        found = regress(projected, shifted, criterion, coloured=not left)
        theta = found.theta
    return equation.reported(replace(found, residuals=raw - product(plain, theta)))
