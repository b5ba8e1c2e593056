"""Tests of residuals: are they white, and do they still depend on the input?"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.identify._colour import autocovariance, autoregression
from siggen.identify._rows import Lagged, gram
from siggen.models._recursion import convolve

LEVEL = 0.01  # the share of right models that each test fails
LAGS = 25
EXACT = 1e-7  # residuals below this share of the output's spread are rounding error


@dataclass(frozen=True, eq=False)
class ResidualTests:
    """`whiteness` (outputs,) and `independence` (outputs, inputs) are p-values: small ones speak against.

    `autocorrelation` (lags, outputs) and `crosscorrelation` (lags, outputs, inputs) start at lag 0, and lie
    within ± `band` 99% of the time for a right model. `exact` is true if nothing but rounding error is left.
    """

    whiteness: Array
    independence: Array
    autocorrelation: Array
    crosscorrelation: Array
    band: float
    exact: bool
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @property
    def white(self) -> bool:
        return not (self.whiteness < LEVEL / self.whiteness.size).any()

    @property
    def uncorrelated(self) -> bool:
        return not (self.independence < LEVEL / self.independence.size).any()

    def verdicts(self, assumed_white: bool) -> tuple[str, ...]:
        """The results in words, for a fit whose standard errors do or do not assume white residuals."""
        if self.exact:
            return ("The model reproduces the data to rounding error.",)
        if np.isnan(self.whiteness).all():
            return ("The residuals were not tested: too few of them are finite.",)
        if self.white and self.uncorrelated:
            return ("The residuals are white and uncorrelated with the input: the intervals hold.",)
        said = []
        if not self.white:
            finding = f"The residuals fail the whiteness test ({_p(self.whiteness)}): "
            said.append(
                finding + "the noise is not as this model assumes, so the estimates may be biased and the "
                "intervals do not hold. Try a richer noise model (bj), or oe."
                if assumed_white
                else finding + "the noise is coloured, and the standard errors allow for that."
            )
        if self.uncorrelated:
            return (*said, "The residuals are uncorrelated with the input.")
        _, source = np.unravel_index(np.nanargmin(self.independence), self.independence.shape)
        return (
            *said,
            f"The residuals are correlated with {self.inputs[source]} ({_p(self.independence)}): the model "
            "misses some dynamics, and the intervals do not hold.",
        )


def _p(values: Array) -> str:
    least = np.nanmin(values)
    return f"p = {least:.1g}" if least > 1e-6 else "p < 1e-6"


def chi_square_tail(value: float, freedom: int) -> float:
    """The chance that a χ² variable exceeds `value`: a finite sum, which spares the import of SciPy's.

    >>> round(chi_square_tail(3.841459, 1), 6), round(chi_square_tail(18.307038, 10), 6)
    (0.05, 0.05)
    """
    if not 0 < value < math.inf:
        return math.nan if math.isnan(value) else float(value <= 0)
    half, powers = value / 2, (freedom / 2 - k for k in range(1, freedom // 2 + 1))
    terms = sum(math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(terms + freedom % 2 * math.erfc(math.sqrt(half)), 1.0)


def explained(
    target: Array, source: Array, lags: Sequence[int], known: Sequence[Array] = ()
) -> tuple[float, float]:
    """The share of a white `target` that these lags of `source` explain, and its p-value.

    `target` is NaN where missing. What the signals `known` explain does not count.
    """
    seen = np.isfinite(target)
    seen[: max(lags)] = False
    count = np.count_nonzero(seen)
    if count <= 2 * len(lags) + len(known):
        return np.nan, np.nan
    centred = _standardised(target, seen)
    source, *others = (_standardised(one, np.isfinite(one)) for one in (source, *known))
    columns = [*((one, 0) for one in others), *((source, lag) for lag in lags)]
    square, moment = gram(Lagged(columns, len(target)), centred, seen)

    def gain(size: int) -> Array:
        power, axes = np.linalg.eigh(square[:size, :size])
        kept = power > 1e-10 * power.max(initial=0)
        return np.array([np.sum((moment[:size] @ axes[:, kept]) ** 2 / power[kept]), kept.sum()])

    total, freedom = gain(len(columns)) - (gain(len(known)) if known else 0)
    if freedom < 1 or not centred.any():
        return 0.0, 1.0
    return float(total), chi_square_tail(count * total, int(freedom))


def _standardised(signal: Array, seen: NDArray[np.bool_]) -> Array:
    """The samples that are `seen`, less their mean and scaled to length 1; zero elsewhere."""
    result = np.where(seen, signal, 0.0)
    np.subtract(result, result.sum() / max(np.count_nonzero(seen), 1), out=result, where=seen)
    return result / (math.sqrt(result @ result) or 1.0)


def examine(
    errors: Array,
    u: Array,
    y: Array,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    fitted: int = 0,
    feedback: bool = False,
    slopes: Callable[[], Sequence[Array]] = tuple,
) -> ResidualTests:
    """Test `errors` (samples, outputs) by Ljung and Box, and by regression on past inputs after whitening.

    `fitted` is the number of noise parameters that were fitted to these very samples. Under `feedback`
    the present input may depend on the present error, so it is left out.

    `slopes()` are the errors' changes with each parameter. A fit that ignores the noise's colour errs more
    along them than whitened errors allow; its standard errors say so, and the test must not count it.
    """
    whiteness, independence = np.full(len(outputs), np.nan), np.full((len(outputs), len(inputs)), np.nan)
    count = max(int(np.isfinite(errors).sum(axis=0).min()), 1)
    lags = max(min(LAGS + fitted, count // 5), 1)
    auto, cross = np.zeros((lags + 1, len(outputs))), np.zeros((lags + 1, *independence.shape))
    exact = np.zeros(len(outputs), bool)
    for i, column in enumerate(errors.T):
        seen = np.isfinite(column)
        if seen.sum() < 20 or np.abs(column[seen]).max() > 1e100:
            continue
        centred = column - column[seen].mean()
        exact[i] = np.abs(column[seen]).max() <= EXACT * np.nanstd(y[:, i])
        if exact[i] or not centred[seen].any():
            whiteness[i] = independence[i] = 1.0
            continue
        moments = autocovariance(np.where(seen, centred, 0.0), lags)
        pairs = np.maximum(autocovariance(seen.astype(float), lags) * len(seen), 1)
        auto[:, i] = moments / moments[0]
        statistic = pairs[0] * (pairs[0] + 2) * np.sum(auto[1:, i] ** 2 / pairs[1:])
        whiteness[i] = chi_square_tail(statistic, max(lags - fitted, -(-lags // 2)))
        whitener = autoregression(centred)
        white = convolve(whitener, centred)
        for j, source in enumerate((u - u.mean(axis=0)).T):
            source = convolve(whitener, source)
            past = range(int(feedback), min(lags, LAGS) + 1)
            independence[i, j] = explained(white, source, past)[1]
            if independence[i, j] < LEVEL and len(whitener) > 1 and slopes():
                known = [convolve(whitener, slope[:, i]) for slope in slopes()]
                independence[i, j] = explained(white, source, past, known)[1]
            pair = np.concatenate([np.nan_to_num(white), np.zeros(lags)]), source
            if size := np.linalg.norm(pair[0]) * np.linalg.norm(source):
                cross[:, i, j] = np.correlate(*pair, "valid") / size
    band = 2.576 / np.sqrt(count)
    return ResidualTests(whiteness, independence, auto, cross, band, bool(exact.all()), inputs, outputs)
