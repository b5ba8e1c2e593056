import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from siggen import Data, identify
from siggen.core.errors import InputError
from siggen.identify._narx_terms import Selection
from siggen.models import Narx

TRUTH = {
    "y[k-1]": 0.6,
    "y[k-2]": -0.2,
    "u[k-2]": 0.9,
    "y[k-1]*u[k-1]": 0.1,
    "u[k-1]^2": 0.3,
    "y[k-2]^3": -0.05,
}


def step(y1, y2, u1, u2):
    return 0.6 * y1 - 0.2 * y2 + 0.9 * u2 + 0.1 * y1 * u1 + 0.3 * u1**2 - 0.05 * y2**3


def plant(seed, samples=1500, inside=0.0, outside=0.0, gain=0.0):
    """Noise `inside` the equation and `outside` on the sensor, with the output fed back by `gain`."""
    rng, y = np.random.default_rng(seed), np.zeros(samples)
    u, e = rng.uniform(-1, 1, samples), rng.normal(size=(2, samples))
    for k in range(2, samples):
        y[k] = step(y[k - 1], y[k - 2], u[k - 1], u[k - 2]) + inside * e[0, k]
        u[k] -= gain * y[k]
    return Data(u, y + outside * e[1], 10)


@pytest.mark.parametrize("gain", [0, 0.2])
@pytest.mark.parametrize("seed", range(3))
def test_the_true_terms_are_chosen_in_open_and_closed_loop(seed, gain):
    fit = identify.narx(plant(seed, inside=0.05, gain=gain))
    assert fit.params.keys() == TRUTH.keys()
    assert all(abs(fit.params[name] - value) < 4 * fit.std[name] for name, value in TRUTH.items())


def test_estimates_and_errors_are_those_of_ordinary_least_squares():
    data = plant(0, inside=0.05)
    fit, u, y = identify.narx(data), data.u[:, 0], data.y[:, 0]
    columns = np.c_[y[1:-1], y[:-2], u[:-2], y[1:-1] * u[1:-1], u[1:-1] ** 2, y[:-2] ** 3]
    theta, (squares,), *_ = np.linalg.lstsq(columns, y[2:])
    std = np.sqrt(np.linalg.inv(columns.T @ columns).diagonal() * squares / (len(columns) - 6))
    np.testing.assert_allclose([fit.params[name] for name in TRUTH], theta, rtol=1e-8)
    np.testing.assert_allclose([fit.std[name] for name in TRUTH], std, rtol=1e-6)


def test_sensor_noise_does_not_bias_the_free_run():
    fit = identify.narx(plant(0, 3000, outside=0.15))
    assert fit.validate(plant(1)).rmse[0] < 0.015
    assert "free run" in str(fit)


def test_two_inputs_and_two_outputs():
    def record(seed, noise):
        rng, y = np.random.default_rng(seed), np.zeros((1500, 2))
        u = rng.uniform(-1, 1, (1500, 2))
        for k in range(1, 1500):
            (a, b), (v, w) = y[k - 1], u[k - 1]
            y[k] = np.array([0.5 * a + v * w, 0.7 * b - 0.3 * a**2 + w]) + noise * rng.normal(size=2)
        return Data(u, y, 1)

    fit = identify.narx(record(0, 0.02))
    expected = {"y1: y1[k-1]": 0.5, "y1: u1[k-1]*u2[k-1]": 1}
    expected |= {"y2: y2[k-1]": 0.7, "y2: u2[k-1]": 1, "y2: y1[k-1]^2": -0.3}
    assert fit.params == pytest.approx(expected, abs=0.01)
    assert min(fit.validate(record(1, 0)).fit) > 99


@pytest.mark.parametrize("delay", [3, 7, 30])
def test_an_operating_point_a_dead_time_gaps_and_several_experiments(delay):
    def record(seed):
        data = plant(seed, 800, outside=0.01)
        y = np.where(np.arange(800 - delay)[:, None] % 90 == 40, np.nan, data.y[:-delay] + 300)
        return Data(data.u[delay:] + 50, y, 10)

    assert identify.narx([record(0), record(1)]).validate(record(2)).rmse[0] < 0.015


@pytest.mark.parametrize("seed", range(4))
def test_a_plant_that_is_no_polynomial_still_runs_stably(seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, 60), 10)
    y = np.clip(lfilter([0, 0.02], [1, -1.8, 0.82], u), -0.4, 0.4) + 0.01 * rng.normal(size=600)
    data = Data(u, y, 1)
    assert np.abs(identify.narx(data).simulate(data)).max() < 1.5


def test_predictions_follow_the_equation():
    data = plant(0, inside=0.05)
    fit, u, y = identify.narx(plant(1)), data.u[:, 0], data.y[:, 0]
    one = step(y[1:-1], y[:-2], u[1:-1], u[:-2])
    two = step(one[:-1], y[1:-2], u[2:-1], u[1:-2])
    np.testing.assert_allclose(fit.predict(data, 1)[2:, 0], one, atol=1e-6)
    np.testing.assert_allclose(fit.predict(data, 2)[3:, 0], two, atol=1e-6)


@pytest.mark.parametrize("noise", [{"inside": 0.05}, {"outside": 0.1}])
def test_a_free_run_reads_only_the_warm_up_and_survives_storing(noise):
    data = plant(0, **noise)
    fit = identify.narx(data[:800])
    again = identify.from_record(fit.to_record())
    hidden = data.replace(y=np.where(np.arange(1500)[:, None] < 30, data.y, 99))
    np.testing.assert_array_equal(again.simulate(hidden, 30), fit.simulate(data, 30))
    np.testing.assert_allclose(again.simulate(hidden), plant(0).y, atol=0.1)
    refitted = again.refit(data)
    assert refitted.names == fit.names
    assert refitted.std["u[k-2]"] < fit.std["u[k-2]"]


FACTORS = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3)), max_size=3).map(sorted).map(tuple)


@given(st.lists(st.tuples(st.integers(0, 1), FACTORS), min_size=1, max_size=6), st.integers(0, 999))
def test_any_structure_runs_as_a_plain_loop_does(terms, seed):
    rng, model = np.random.default_rng(seed), Narx(2, 1, tuple(terms))
    theta, signals = rng.uniform(-0.15, 0.15, len(terms)), rng.uniform(-1, 1, (3, 20))
    expected = signals.copy()
    for k in range(model.reach, 20):
        expected[:2, k] = 0
        for (output, term), value in zip(terms, theta, strict=True):
            expected[output, k] += value * np.prod([expected[channel, k - lag] for channel, lag in term])
    np.testing.assert_allclose(model.run(theta, signals), expected, atol=1e-12)


@given(st.integers(0, 999))
def test_no_single_change_improves_a_selection(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(60, 10)) @ (np.eye(10) + 0.4 * rng.normal(size=(10, 10)))
    target = columns[:, :3] @ rng.normal(size=3) + 0.3 * rng.normal(size=60)
    selection = Selection(np.c_[columns, target].T @ np.c_[columns, target])
    selection.search(np.full(10, 0.1), 10)

    def criterion(chosen):
        left = target - columns[:, chosen] @ np.linalg.lstsq(columns[:, chosen], target)[0]
        return np.log(left @ left / (target @ target)) + 0.1 * chosen.sum()

    chosen = selection.chosen
    assert np.log(selection.left) + 0.1 * chosen.sum() == pytest.approx(criterion(chosen), abs=1e-6)
    assert all(criterion(chosen ^ flip) > criterion(chosen) - 1e-6 for flip in np.eye(10, dtype=bool))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"degree": 0}, "degree"),
        ({"na": 20, "nb": 20, "degree": 5}, "candidate terms"),
        ({"terms": 0}, "terms"),
        ({"data": plant(0, 8)}, "more data"),
        ({"data": Data(np.ones(99), np.arange(99), 1)}, "never changes"),
    ],
)
def test_bad_arguments_are_refused(change, words):
    with pytest.raises(InputError, match=words):
        identify.narx(**{"data": plant(0, 200), **change})
