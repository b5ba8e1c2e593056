import numpy as np
import pytest
from scipy.signal import lfilter

from siggen import Data, SiggenError, design, identify, models


@pytest.mark.parametrize("nk", [0, 2])
def test_an_arx_structure_has_the_information_of_its_regressors(nk):
    model = design.arx_model(
        a=[(-0.8, -0.8 + 1e-9)], b=[(0.2, 0.2 + 1e-9), (0.1, 0.1 + 1e-9)], rate=10, nk=nk
    )
    signal = design.prbs(200, 10, (-1, 1), clock=3)
    u = np.r_[signal.values[:, 0], [0] * bool(nk)]

    def late(x, n):
        return np.r_[np.zeros(n), x][: len(x)]

    regressors = np.c_[-late(lfilter([0.2, 0.1], [1, -0.8], late(u, nk)), 1), late(u, nk), late(u, nk + 1)]
    expected = np.sqrt(np.diag(np.linalg.inv(regressors.T @ regressors)))
    np.testing.assert_allclose(
        list(design.scorecard(signal, model, compare=False).std.values()), expected, rtol=1e-6
    )


def test_a_fitted_linear_model_guides_the_next_design():
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], 500)
    y = lfilter([0, 0.1], [1, -0.9], u) + lfilter([1], [1, -0.9], 0.02 * rng.normal(size=500))
    fit = identify.arx(Data(u, y + 3, 10), 1, 1, 1)
    signal = design.invariant(fit, 100, 10, (-1, 1), seed=0)
    card, white = (
        design.scorecard(one, fit, compare=False) for one in (signal, design.prbs(100, 10, (-1, 1)))
    )
    assert list(card.std) == ["a1", "b1"]
    assert card.std["a1"] < white.std["a1"] / 1.5
    with pytest.raises(SiggenError, match="steps at 10 Hz and the signal at 20 Hz"):
        design.invariant(fit, 100, 20, (-1, 1))


def test_a_fitted_ode_narrows_the_prior(lag):
    signal = design.prbs(200, 20, (-1, 1), clock=20)
    y = models.simulate(lag, [1.7, 0.6], signal.values, 20).y + np.random.default_rng(0).normal(
        0, 0.01, (200, 1)
    )
    fit = identify.ode(Data(signal.values, y, 20, "zoh"), lag)
    assert design.scorecard(signal, fit, compare=False).std == pytest.approx(fit.std, rel=0.05)
