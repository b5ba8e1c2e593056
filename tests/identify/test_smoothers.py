import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from siggen import SiggenError, identify


@given(st.integers(0, 10**6), st.integers(1, 2), st.integers(1, 40))
def test_smoothers_are_the_weighted_means_of_their_definition(seed, regressors, count):
    rng = np.random.default_rng(seed)
    x, at = rng.uniform(0, 1, (40, regressors)), rng.uniform(-0.1, 1.1, (7, regressors))
    y, weights = rng.standard_normal(40), rng.uniform(0.5, 2, 40)
    distance = np.linalg.norm((at[:, None] - x) / (x.std(axis=0) if regressors > 1 else 1), axis=2)
    width = 0.8 * regressors**2
    for fit, closeness in (
        (identify.neighbours(x, y, count, weights), distance.argsort().argsort() < count),
        (identify.kernel(x, y, width, weights=weights), np.maximum(1 - (distance / width) ** 2, 0)),
    ):
        shares = closeness * weights / (closeness @ weights)[:, None]
        assert fit(at) == pytest.approx(shares @ y)
        assert fit.band(at).std == pytest.approx(fit.noise * np.sqrt(shares**2 @ (1 / weights)), nan_ok=True)


def test_a_pulse_kernel_is_the_fit_of_unit_pulses_at_their_centres():
    x = np.append([-2, 2], np.random.default_rng(0).uniform(-2, 2, 200))
    centres = np.arange(-1.75, 2, 0.5)
    assert identify.kernel(x, x**3, 0.25, "pulse")(centres) == pytest.approx(
        identify.pulses(x, x**3, 8)(centres)
    )


@pytest.mark.parametrize("points", [400, 6000])
@pytest.mark.parametrize(
    ("smoother", "knob"), [(identify.kernel, "bandwidth"), (identify.neighbours, "count")]
)
def test_the_width_from_the_data_is_near_the_best(smoother, knob, points):
    rng, grid = np.random.default_rng(0), np.linspace(0.2, 2.8, 200)
    x = rng.uniform(0, 3, points)
    y = np.sin(4 * x) + 0.3 * rng.standard_normal(points)
    fit = smoother(x, y)
    size = fit.orders[knob]
    rivals = [smoother(x, y, type(size)(size * factor)) for factor in (0.25, 0.5, 2, 4)]
    errors = [np.mean((one(grid) - np.sin(4 * grid)) ** 2) for one in (fit, *rivals)]
    assert errors[0] < 1.5 * min(errors)
    assert fit.noise[0] == pytest.approx(0.3, rel=0.1)
    assert np.array_equal(identify.from_record(fit.to_record())(grid), fit(grid))


def test_repeated_settings_share_their_weight_whatever_their_order():
    x, y = np.repeat([0.0, 1, 2], 10), np.arange(30.0)
    assert identify.neighbours(x, y, 3)([1.0]) == pytest.approx([14.5])


def test_far_from_every_point_a_kernel_has_no_value():
    assert np.isnan(identify.kernel([0, 1, 2], [0, 1, 4], 1)(9.0)).all()


def test_bad_input_gets_one_clear_error():
    for call, message in [
        (lambda: identify.kernel([0, 1], [0, 1]), "too few"),
        (lambda: identify.kernel([0, 1, 2], [0, 1, 2], 0), "bandwidth is 0"),
        (lambda: identify.kernel([0, 1, 2], [0, 1, 2], shape="box"), "Unknown shape"),
        (lambda: identify.neighbours([0, 1, 2], [0, 1, 2], 4), "count is 4"),
        (lambda: identify.neighbours([0, 1, 2], [0, 1, 2], weights=[1]), "weights needs"),
    ]:
        with pytest.raises(SiggenError, match=message):
            call()
