import numpy as np
import pytest

from siggen import ODE, Signal, design, models


def test_a_sine_has_its_known_figures(tmp_path):
    card = design.scorecard(Signal(3 * np.sin(2 * np.pi * np.arange(200) / 8 + 0.4), 40, "bandlimited"))
    assert card.crest == [pytest.approx(np.sqrt(2))]
    assert (card.order, card.band) == (2, (5, 5))
    assert card.amplitudes.max() == pytest.approx(3)
    card.plot(tmp_path / "card.png")
    assert (tmp_path / "card.png").stat().st_size > 10_000


def test_expected_errors_match_the_exact_recursion(lag, lag_covariances):
    signal = design.prbs(400, 20, (-1, 1))
    card = design.scorecard(signal, lag, noise=0.1, precision=0.02)
    std = 0.1 * np.sqrt(np.diagonal(lag_covariances(signal.values), axis1=1, axis2=2))
    np.testing.assert_allclose(list(card.std.values()), np.exp(np.log(std).mean(axis=0)), rtol=1e-4)
    worst = np.exp(np.log((std / lag.prior.points(64)).max(axis=1)).mean())
    assert card.seconds == pytest.approx(20 * (worst / 0.02) ** 2, rel=1e-4)
    assert card.score - np.log(card.advantage) == pytest.approx(4.571 + np.log(100), abs=0.06)
    assert "best classical" in str(card)


def test_at_an_operating_point_a_steady_input_shows_the_gain_alone(lag):
    card = design.scorecard(Signal(np.full(100, 0.5), 20), lag, operating_point=0.5, compare=False)
    assert card.std == {"K": pytest.approx(1 / (0.5 * 10)), "tau": np.inf}


def test_parameters_that_cannot_be_told_apart_are_named():
    signal = design.prbs(200, 20, (-1, 1), clock=20)
    assert "This signal, unlike others, cannot tell K and s apart" in str(
        design.scorecard(signal, models.plant("saturating").model)
    )
    product = ODE(lambda x, u, p, t: p.a * p.b * u - p.c * x, [0], dict.fromkeys("abc", (1, 2)))
    card = design.scorecard(signal, product)
    assert card.remarks == ("No input can tell a and b apart.",)
    assert np.isfinite(list(card.std.values())).tolist() == [False, False, True]
