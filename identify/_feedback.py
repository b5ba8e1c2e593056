"""Does the input react to the output? If so, the output's noise shows up in the input."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from siggen.core.checks import Array
from siggen.core.data import Data
from siggen.identify._colour import whitened
from siggen.identify._onsets import LOOKED_AT, onsets
from siggen.identify._records import Records
from siggen.identify._residuals import explained
from siggen.identify._survey import Survey
from siggen.models._polynomial import Orders, Polynomial

CHANCE = 1e-5  # of a false alarm in each test
# The least share of what is new in the input that counts, within a sample and from earlier samples. Sampling
# a band-limited input leaves a faint link to the earlier ones.
SHARES = 0.003, 0.015
DOUBT = (
    "The input seems to react to the output, but no compact model fits on that reading, and the best one "
    "diverges. The data were taken as open loop; if there was a controller, pass feedback=True or "
    "Data(reference=...)."
)


def feedback(data: Sequence[Data], delayed: bool = False) -> bool:
    """Whether these experiments were under feedback: they have a reference, or the data show it.

    `delayed` says that the plant has no direct path, which makes the test sharper.
    """
    return evidence(data, None, delayed) == "feedback"


def evidence(
    data: Sequence[Data], survey: Survey | None, delayed: bool
) -> Literal["feedback", "doubtful", "none"]:
    """Test what is new in each input against the residuals of a long ARX model of each output."""
    if any(one.reference is not None for one in data):
        return "feedback"
    if all(one.period for one in data):
        return "none"
    records = (survey.records if survey else Records(data)).sample(LOOKED_AT)
    first = survey.first if survey else onsets(records)
    if survey is None or records is not survey.records:
        survey = Survey(records, first)
    # An input that its own past foretells is a signal generator's.
    news = {j: new for j, u in enumerate(records.u) if (new := whitened(u)).std() > 1e-4 * u.std()}
    for i, y in enumerate(records.y):
        model, errors = survey.long_model(i, direct=False)
        for j, new in news.items() if errors @ errors > 1e-16 * (y @ y) else ():
            fresh, new = new[survey.rows], np.where(survey.rows, new, np.nan)
            # With steps, or a waveform that moves within the sample, a link at lag 0 is a direct path.
            held = all(one.hold in (None, "zoh") for one in data)
            graded = np.mean(np.diff(records.u[j]) == 0) < 0.5 and len({*records.u[j][:200].tolist()}) > 10
            later = min(_chance(new, errors, range(1, 3)), _chance(new, errors, range(1, 9)))
            at_once = held and graded and _chance(new, errors, [0]) < CHANCE
            direct = fresh @ errors[survey.rows] / (fresh @ fresh)
            against = at_once and direct * model.b[j].sum() < 0  # as a controller pushes
            # A direct path that is small and opposed to the gain is far rarer than a slow control loop.
            slow = fresh.std() < 0.7 * records.u[j].std() and abs(model.b[j].sum()) > abs(
                direct * (1 + model.a[i].sum())
            )
            hinted = delayed or first[j] or slow or later < 0.01
            if later < CHANCE or (against and (hinted or _spares_jumps(new, errors))):
                return "doubtful" if _implausible(survey) else "feedback"
    return "none"


def _chance(new: Array, errors: Array, lags: Sequence[int]) -> float:
    share, chance = explained(new, errors, lags)
    return chance if share > SHARES[lags[0]] else 1.0


def _spares_jumps(new: Array, errors: Array) -> bool:
    """Whether the link at lag 0 is missing for large jumps of the input, as for a set-point's."""
    seen = np.isfinite(new)
    new, errors = new[seen], errors[seen]
    small = np.abs(new) < 6 * np.median(np.abs(new))
    if not 1 < small.sum() < len(small) - 1:
        return False
    slopes, variances = [], []
    for part in (small, ~small):
        power = new[part] @ new[part]
        slopes.append(errors[part] @ new[part] / power)
        variances.append(np.var(errors[part] - slopes[-1] * new[part]) / power)
    return abs(slopes[0]) > 2 * abs(slopes[1]) and (slopes[0] - slopes[1]) ** 2 > 20 * sum(variances)


def _implausible(survey: Survey) -> bool:
    """Whether the closed-loop reading needs a long, unstable model, where one with a direct path is stable.

    An input that was computed or filtered afterwards can look as if it answered the output.
    """
    p, m = len(survey.records.y), len(survey.records.u)
    if min(survey.search(i, None, None, None, loop=True).na[0] for i in range(p)) < survey.depth / 2:
        return False
    model = Polynomial(rate=1.0, equations=(Orders((survey.depth,) * p, (0,) * m, (0,) * m, (0,) * m),) * p)

    def radius(direct: bool) -> float:
        return model.radius(
            np.concatenate([tail for i in range(p) for tail in survey.long_model(i, direct)[0].a])
        )

    return radius(direct=False) > 1.05 and radius(direct=True) < 1
