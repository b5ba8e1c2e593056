"""Impulse responses, regularised by the belief that they are smooth and die away."""

import math
from dataclasses import replace
from functools import cache
from typing import Unpack

import numpy as np

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.identify._arx import arx_orders, fit_arx
from siggen.identify._descent import Quadratic
from siggen.identify._dynamic import Experiments
from siggen.identify._equation import Equation
from siggen.identify._estimate import Criterion, Estimate
from siggen.identify._linear_fit import LinearFit
from siggen.identify._losses import resolve, spread
from siggen.identify._pem import without_noise
from siggen.identify._rows import compress, upper
from siggen.identify._setting import BORROWED, Options, Order, Setting
from siggen.models._polynomial import Orders, monic
from siggen.models._recursion import convolve

MOST_TAPS = 400  # of all inputs together, unless more are asked for
FACTORS = np.logspace(-2, 14, 161)  # on the prior, over its strongest direction's signal-to-noise ratio
NOISE_ORDER = 10  # of the noise model that is fitted alongside under feedback


def fir(data: Experiments, nb: Order = None, nk: Order = None, **options: Unpack[Options]) -> LinearFit:
    """Fit y(t) = b1 u(t − nk) + … + b_nb u(t − nk − nb + 1) + offset + noise, by default until it settles.

    The b's have the prior covariance c·α^((i+j)/2)·ρ^|i−j|, with c, α and ρ from the greatest marginal
    likelihood. The standard errors include what that prior leaves uncertain. `regularize=0` is plain least
    squares, and any other number is the weight δ of this prior.
    """
    setting = Setting(data, nk, **options)
    taps, delays = setting.table(nb, "nb", setting.inputs), setting.nk
    if taps is None or delays is None:
        sample = setting.sampled(20_000)
        rough = arx_orders(sample, None, None)
        delays = delays or [orders.nk for orders in rough]
        model = fit_arx(sample, rough)
        settling = 6 / max(1 - model.radius, 1e-6) + max(max(orders.nb) for orders in rough)
        room = min(MOST_TAPS, min(map(len, setting.records.parts)) // 4) // setting.inputs
        taps = taps or [(max(int(min(settling, room)), 1),) * setting.inputs] * setting.outputs
    zeros = (0,) * setting.outputs, (0,) * setting.inputs
    equations = [Orders(zeros[0], nb, nk, zeros[1]) for nb, nk in zip(taps, delays, strict=True)]
    if options.get("regularize", "auto") == 0:
        setting.require(equations)
    else:
        setting.records.require_excitation([1] * setting.inputs)
    setting.notes += [BORROWED] * setting.loop
    estimates = [_estimate(setting, i, orders) for i, orders in enumerate(equations)]
    return setting.polynomial("fir", equations, estimates, "nb nk", white=False)


def _estimate(setting: Setting, output: int, orders: Orders) -> Estimate:
    plain = Equation(setting.records, output, orders, setting.trends)
    noisy = Equation(setting.records, output, orders._replace(nd=NOISE_ORDER * setting.loop), setting.trends)
    criterion, strength = setting.criterion_of(output), setting.options.get("regularize", "auto")

    def minimum(criterion: Criterion) -> Estimate:
        if setting.loop:
            return noisy.minimise(noisy.complete(np.zeros(noisy.orders.size))[1], criterion, coloured=False)
        return plain.regress(criterion, coloured=True)

    if not strength:
        return without_noise(minimum(criterion), noisy.orders)
    y, whitener, d = plain.y[output] + plain.blank, np.ones(1), orders.size
    for again in (True, False) if setting.loop or resolve(criterion.loss) else (False,):
        R, q, unexplained, count = _reduced(plain, y, whitener, criterion)
        root, variance = _prior(R, q, unexplained, count, orders.nb, setting.records.u.std(axis=1))
        delta = 1 / (variance * count) if strength == "auto" else strength
        penalty = np.linalg.inv(root)
        found = minimum(
            replace(criterion, regularize=delta, penalty=np.pad(penalty, ((0, 0), (0, noisy.orders.nd))))
        )
        # The prior is chosen again, from data with the noise model applied, or with the outliers trimmed.
        if again and setting.loop:
            whitener = monic(found.theta[d : noisy.orders.size])
        elif again:
            reach = 3 * spread(found.residuals[plain.rows])
            y = plain.y[output] - found.residuals + found.residuals.clip(-reach, reach)
    found, pull = without_noise(found, noisy.orders), math.sqrt(count * delta) * penalty
    posterior = Quadratic(np.vstack([R, pull]), np.zeros(2 * d)).root()
    bias = posterior @ (pull @ posterior).T
    return replace(
        found, covariance=found.covariance + np.pad(found.variance * bias @ bias.T, (0, len(found.theta) - d))
    )


def _reduced(
    equation: Equation, y: Array, whitener: Array, criterion: Criterion
) -> tuple[Array, Array, float, int]:
    """R and q of the problem in the b's alone, what no b's can explain, and the number of rows."""
    y, d = convolve(whitener, y), equation.orders.size
    root = np.isfinite(y) * criterion.root(y.shape)
    count, y = int(np.count_nonzero(root)), np.nan_to_num(y) * root
    if count < len(equation.fixed) + 3:
        raise InputError(
            f"{count} usable samples are too few for an impulse response; give more data or a lower nb."
        )
    R, q = compress(equation.regressors(whitener=whitener), y, root)
    # With the trends first, the rest of the triangle is the problem that they leave.
    triangle = upper(np.column_stack([R[:, d:], R[:, :d], q]))[len(q) - d :, len(q) - d :]
    return triangle[:, :d], triangle[:, d], float(max(y @ y - q @ q, 1e-14 * (y @ y))), count


def _prior(
    R: Array, q: Array, unexplained: float, count: int, taps: tuple[int, ...], sizes: Array
) -> tuple[Array, float]:
    """A root of the prior's covariance, and the likeliest factor on it, in noise variances."""
    tap, owner = np.concatenate([np.arange(n) for n in taps]), np.repeat(np.arange(len(taps)), taps)
    lag, scale = np.abs(tap[:, None] - tap), np.where(sizes, sizes, 1.0)[owner]
    earlier = np.tril(owner[:, None] == owner)  # the taps of the same input, up to each

    def root(decay: float, smoothness: float) -> Array:
        steps = np.where(tap > 0, math.sqrt(1 - smoothness**2), 1.0)
        envelope = np.exp(-decay * tap / max(taps)) / scale
        return np.outer(envelope, steps) * (smoothness ** np.arange(max(taps)))[lag] * earlier

    @cache
    def judge(shape: tuple[float, float]) -> tuple[float, float]:
        """−2 log likelihood at the best factor, with the noise variance profiled out."""
        shaped = R @ root(*shape)
        power, axes = np.linalg.eigh(shaped @ shaped.T)
        factors = FACTORS / (power[-1] or 1.0)
        gains = 1 + np.outer(factors, np.maximum(power, 0))
        scores = count * np.log(unexplained + (1 / gains) @ (q @ axes) ** 2) + np.log(gains).sum(axis=1)
        return scores.min(), factors[scores.argmin()]

    decays = np.geomspace(0.5, 25, 7).tolist()  # of the envelope over the whole response, in nepers
    shape = min(((decay, 0.8) for decay in decays), key=judge)
    shape = min(((shape[0], smoothness) for smoothness in (0.0, 0.5, 0.8, 0.9, 0.97, 0.99, 0.998)), key=judge)
    shape = min(((shape[0] * factor, shape[1]) for factor in (0.5, 0.7, 1.0, 1.3)), key=judge)
    return root(*shape), judge(shape)[1]
