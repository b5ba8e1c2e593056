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

RIVALS = (1, 2, 3, 4, 6, 8, 11, 15, 20)  # orders whose free run is tried against the best predictor's
CHOSEN_ON = 20_000  # samples


def arx(
    data: Experiments, na: Order = None, nb: Order = None, nk: Order = None, **options: Unpack[Options]
) -> LinearFit:
    """Fit A(q) y(t) = B(q) u(t − nk) + offset + e(t), with `na` a's, `nb` b's and a delay of `nk` samples.

    `nb` and `nk` may be lists, one number an input; with several outputs, each order may be a table with one
    row an output. Orders left out are chosen from the data, up to 20: those that predict best for their number
    (by the Bayesian information criterion), unless others give a clearly better free run.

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
    def estimate(trends: Trends) -> list[Estimate]:
        return [
            Equation(setting.records, i, orders, trends).regress(setting.criterion_of(i), coloured=False)
            for i, orders in enumerate(equations)
        ]

    setting.require(equations)
    records, estimates = setting.records, None
    if (
        "trends" not in vars(setting)
        and records.offset
        and len(records.parts) == 1
        and "drift" not in setting.options
    ):
        # The survey costs more than this fit, so it is asked about a drift only if the residuals hint at one.
        estimates = estimate(Trends(("offset",)))
        if not any(_slanted(one, orders, setting) for one, orders in zip(estimates, equations, strict=True)):
            setting.trends = Trends(("offset",))
    if estimates is None or setting.trends != Trends(("offset",)):
        estimates = estimate(setting.trends)
    return setting.polynomial("arx", equations, estimates, "na nb nk", white=True)


def arx_orders(setting: Setting, na: Table | None, nb: Table | None) -> list[Orders]:
    """The orders of each output's equation, with those that are None chosen from the data."""
    none, nk = (0,) * setting.inputs, setting.nk
    if na and nb and nk:
        return [Orders(*row, none) for row in zip(na, nb, nk, strict=True)]
    best = best_predictor(setting, na, nb)
    if setting.loop or (na and nb):
        return best
    sample = setting.sampled(CHOSEN_ON)
    rivals = [
        [
            one._replace(
                na=one.na if na else (n,) * setting.outputs,
                nb=one.nb if nb else (max(n, 1),) * setting.inputs,
            )
            for one in best
        ]
        for n in RIVALS
        if n <= setting.survey.depth
    ]
    fits = [_quick(sample, equations) for equations in (best, *rivals)]
    chosen = best_free_run(
        fits[0], [fit for fit in fits[1:] if np.isfinite(fit.covariance).all()], sample.records
    )
    return [best, *rivals][fits.index(chosen)]


def best_predictor(setting: Setting, na: Table | None = None, nb: Table | None = None) -> list[Orders]:
    """The ARX orders with the least Bayesian information criterion."""
    setting.records.require_excitation([int(nb is None)] * setting.inputs)
    chosen = []
    for i in range(setting.outputs):
        given = [table and table[i] for table in (na, nb, setting.nk)]
        first, least = given[2] or setting.first, max(*given[0] or (0,), *given[1] or (0,), 0)
        survey = setting.survey
        if tuple(first) != survey.first or 2 * least > survey.depth:
            survey = Survey(setting.records, first, least + (0 if given[2] else survey.depth // 2))
        chosen.append(survey.search(i, *given, loop=setting.loop))
    return chosen


def _quick(setting: Setting, equations: Sequence[Orders]) -> LinearFit:
    parts = [Equation(setting.records, i, orders, setting.trends) for i, orders in enumerate(equations)]
    estimates = [one.regress(setting.criterion_of(i), coloured=False) for i, one in enumerate(parts)]
    return setting.polynomial("arx", equations, estimates, "", white=True)


def _slanted(estimate: Estimate, orders: Orders, setting: Setting) -> bool:
    """Whether the residuals slope in time, or the output itself does so strongly that A may be hiding it."""
    ramp = np.linspace(-1, 1, len(estimate.residuals))
    errors = np.where(np.isnan(estimate.residuals), 0.0, estimate.residuals)
    scale = 3 / len(ramp)
    if scale * (errors @ ramp) ** 2 > TREND / 4 * estimate.variance[0]:
        return True
    return any(
        scale * (y @ ramp) ** 2 > 0.3 * (y @ y)
        for y, na in zip(setting.records.y, orders.na, strict=True)
        if na
    )
