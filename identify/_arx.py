"""ARX models: A(q) y(t) = B(q) u(t − nk) + offset + e(t), by linear least squares."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from siggen.identify._choice import best_free_run
from siggen.identify._dynamic import Experiments
from siggen.identify._equation import Equation, Trends
from siggen.identify._estimate import Estimate
from siggen.identify._linear_fit import LinearFit
from siggen.identify._setting import Options, Order, Setting, Table
from siggen.identify._survey import TREND, Survey
from siggen.models._polynomial import Orders

RIVALS = 1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 45, 70  # orders whose free run may beat the best predictor's
CHOSEN_ON = 20_000  # samples


def arx(
    data: Experiments, na: Order = None, nb: Order = None, nk: Order = None, **options: Unpack[Options]
) -> LinearFit:
    """Fit A(q) y(t) = B(q) u(t − nk) + offset + e(t), with `na` a's, `nb` b's and a delay of `nk` samples.

    `nb` and `nk` may be lists, one number an input; with several outputs, each order may be a table with one
    row an output. Orders left out are chosen from the data, those up to 20 that predict best for their number
    (by the Bayesian information criterion), unless others up to 70 give a clearly better free run.

    The estimate is unbiased, also under feedback, only if e is white: the result tests that, and says so.

    >>> from siggen import Data
    >>> u = np.random.default_rng(0).standard_normal(200)
    >>> y = np.zeros(200)
    >>> for k in range(2, 200):
    ...     y[k] = -0.25 * y[k - 2] + 0.8 * u[k - 2]
    >>> fit = arx(Data(u, y, rate=10))
    >>> fit.orders, round(fit.params["b1"], 6)
    ({'na': 2, 'nb': 1, 'nk': 2}, 0.8)
    """
    setting = Setting(data, nk, **options)
    given = setting.table(na, "na", setting.outputs), setting.table(nb, "nb", setting.inputs)
    return fit_arx(setting, arx_orders(setting, *given))


def fit_arx(setting: Setting, equations: Sequence[Orders]) -> LinearFit:
    # The checks of trends and of excitation cost more than the fit, so they wait for a hint from it.
    trends = (
        setting.trends
        if setting.surveyed or "drift" in setting.options
        else Trends(("offset",) * setting.records.offset)
    )
    estimates = _estimates(setting, equations, trends)
    if any(one.weakest < 1e-4 or max(n.na) > min(n.nb) for one, n in zip(estimates, equations, strict=True)):
        setting.require(equations)
    hinted = trends.names and (len(setting.records.parts) > 1 or _slanted(estimates, setting))
    if hinted and setting.trends != trends:
        estimates = _estimates(setting, equations, setting.trends)
    else:
        setting.trends = trends
    return setting.polynomial("arx", equations, estimates, "na nb nk", white=True)


def arx_orders(setting: Setting, na: Table | None, nb: Table | None) -> list[Orders]:
    """The orders of each output's equation, with those that are None chosen from the data."""
    none, nk = (0,) * setting.inputs, setting.nk
    if na and nb and nk:
        return [Orders(*row, none) for row in zip(na, nb, nk, strict=True)]
    best = best_predictor(setting, na, nb)
    # If a short model predicts as well as the long one, it is right, and no other can run better.
    short = all(map(setting.survey.suffices, range(setting.outputs), best))
    if setting.by_prediction or (na and nb) or short:
        return best
    sample = setting.sampled(CHOSEN_ON)
    rows = min(len(sample.records), 10 * min(map(len, sample.records.parts)))
    rivals = [
        [
            one._replace(
                na=one.na if na else (n,) * setting.outputs,
                nb=one.nb if nb else (max(n, 1),) * setting.inputs,
            )
            for one in best
        ]
        for n in RIVALS
        if n == 1 or 10 * n * (setting.inputs + setting.outputs) < rows - sample.records.missing.sum() * n
    ]
    fits = [
        sample.polynomial("arx", equations, _estimates(sample, equations, sample.trends), "", white=True)
        for equations in (best, *rivals)
    ]
    sound = [k for k, fit in enumerate(fits) if not k or np.isfinite(fit.covariance).all()]
    return [best, *rivals][sound[best_free_run([fits[k] for k in sound], sample.records)]]


def best_predictor(setting: Setting, na: Table | None = None, nb: Table | None = None) -> list[Orders]:
    """The ARX orders with the least Bayesian information criterion."""
    setting.records.require_excitation([int(nb is None)] * setting.inputs)
    chosen = []
    for i in range(setting.outputs):
        a, b, k = (table[i] if table else None for table in (na, nb, setting.nk))
        first, least = k or setting.first, max(*a or (0,), *b or (0,))
        survey = setting.survey
        if tuple(first) != survey.first or 2 * least > survey.depth:
            survey = Survey(setting.records, first, least + (0 if k else survey.depth // 2))
        chosen.append(survey.search(i, a, b, k, loop=setting.loop))
    return chosen


def _estimates(setting: Setting, equations: Sequence[Orders], trends: Trends) -> list[Estimate]:
    return [
        Equation(setting.records, i, orders, trends).regress(setting.criterion_of(i), coloured=False)
        for i, orders in enumerate(equations)
    ]


def _slanted(estimates: Sequence[Estimate], setting: Setting) -> bool:
    """Whether some residuals slope in time, or an output does so strongly that A may be hiding it."""
    count = len(setting.records)
    ramp = np.arange((1 - count) / 2, count / 2)
    power = count**3 / 12
    for one, y in zip(estimates, setting.records.y, strict=True):
        moment = np.sum(one.residuals * ramp, where=~np.isnan(one.residuals))
        if moment**2 > TREND / 4 * power * one.variance[0] or (y @ ramp) ** 2 > 0.3 * power * (y @ y):
            return True
    return False
