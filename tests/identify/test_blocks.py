from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.signal import butter, lfilter

from siggen import Data, identify
from siggen.core.errors import InputError
from siggen.models._blocks import Blocks, Filter

FIRST, SECOND = ([0, 0.2, 0.1], [1, -1.2, 0.5]), ([0.25], [1, -0.75])
CURVES = {
    "cubic": lambda v: v + 0.4 * v**2 - 0.3 * v**3,
    "soft": lambda v: np.tanh(2.5 * v),
    "dead band": lambda v: v - np.clip(v, -0.3, 0.3),
}


def plant(family, curve, seed, samples=2000, noise=0.005):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, samples // 2 + 50), 2)
    w = curve(u if family == "hammerstein" else lfilter(*FIRST, u))
    y = {"hammerstein": lfilter(*FIRST, w), "wiener": w, "wiener_hammerstein": lfilter(*SECOND, w)}[family]
    return Data(u[100:], y[100:] + noise * rng.normal(size=samples), 10)


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("family", ["hammerstein", "wiener", "wiener_hammerstein"])
def test_a_fresh_record_is_simulated_to_within_the_noise(family, curve):
    fit = getattr(identify, family)(plant(family, CURVES[curve], 0))
    assert fit.converged
    assert fit.validate(plant(family, CURVES[curve], 1, noise=0)).rmse[0] < 0.004
    assert np.isfinite(list(fit.std.values())).all()


def test_the_filter_and_the_curve_are_recovered():
    fit = identify.hammerstein(plant("hammerstein", CURVES["cubic"], 0))
    assert fit.orders == {"nb": 2, "nf": 2, "nk": 1, "nodes": 4}
    for name, truth in {"f1": -1.2, "f2": 0.5}.items():
        assert abs(fit.params[name] - truth) < 4 * fit.std[name] < 0.01
    v = np.linspace(-1, 1, 9)
    np.testing.assert_allclose(fit.curve(v), CURVES["cubic"](v), atol=0.005)


def test_an_even_curve_that_a_linear_model_cannot_see():
    fit = identify.hammerstein(plant("hammerstein", np.square, 0))
    assert fit.validate(plant("hammerstein", np.square, 1)).fit[0] > 97


def test_poles_and_zeros_go_to_the_right_side_of_the_curve():
    rng = np.random.default_rng(0)
    u, first, second = rng.normal(size=6000), butter(2, 0.3), ([0, 0.1], [1, -1.6, 0.8])
    y = lfilter(*second, np.tanh(2 * lfilter(*first, u))) + 0.005 * rng.normal(size=6000)
    model = identify.wiener_hammerstein(Data(u, y, 1)).model
    np.testing.assert_allclose(model.before.denominator, first[1], atol=0.02)
    np.testing.assert_allclose(model.after.denominator, second[1], atol=0.005)


def test_operating_points_gaps_and_several_experiments():
    runs = [plant("wiener", CURVES["cubic"], seed, 600) for seed in range(3)]
    runs = [
        one.replace(u=one.u + 300, y=np.where(np.arange(600)[:, None] % 50 == 7, np.nan, one.y + 40))
        for one in runs
    ]
    assert identify.wiener(runs[:2]).validate(runs[2]).rmse[0] < 0.006


def test_from_rest_stored_and_refitted():
    data = plant("wiener_hammerstein", CURVES["cubic"], 0)
    fit = identify.wiener_hammerstein(data[:1000])
    again = identify.from_record(fit.to_record())
    expected = lfilter(*SECOND, CURVES["cubic"](lfilter(*FIRST, data.u[:, 0])))
    np.testing.assert_allclose(again.simulate(data)[:, 0], expected, atol=0.01)
    np.testing.assert_array_equal(again.simulate(data, 30), fit.simulate(data, 30))
    assert again.refit(data).std["out_f1"] < fit.std["out_f1"]


@given(st.integers(0, 999), st.sampled_from([(True, False), (False, True), (True, True)]))
def test_the_derivatives_match_differences(seed, sides):
    rng = np.random.default_rng(seed)
    before, after = (
        Filter(rng.normal(size=2), rng.uniform(-0.4, 0.4, 2)) if side else None for side in sides
    )
    model, u = (
        Blocks(before, rng.normal(size=6), after, (-1, 1.5), nk=seed % 3, centre=0.1),
        rng.normal(size=40),
    )
    size = len(model.labels)
    at, move = np.r_[model.values, rng.normal(size=model.states)], rng.normal(size=size + model.states)
    more, less = (model.with_values(x[:size]).run(u, x[size:]) for x in (at + 1e-7 * move, at - 1e-7 * move))
    np.testing.assert_allclose(move @ model.slopes(u, at[size:]), (more - less) / 2e-7, atol=1e-4, rtol=1e-5)


@given(st.integers(3, 30), st.integers(0, 999))
def test_the_curve_is_scipys_spline_and_straight_beyond(nodes, seed):
    rng = np.random.default_rng(seed)
    model, v = Blocks(None, rng.normal(size=nodes), None, (-1, 2)), rng.uniform(-2, 3, 50)
    spline, inside = CubicSpline(np.linspace(-1, 2, nodes), model.g), v.clip(-1, 2)
    np.testing.assert_allclose(model.curve(v), spline(inside) + (v - inside) * spline(inside, 1), atol=1e-9)
    by_gain = replace(model, before=Filter(np.ones(1), np.zeros(0))).slopes(v, np.zeros(0))[0]
    np.testing.assert_allclose(by_gain, v * spline(inside, 1), atol=1e-9)


def test_what_cannot_show_a_curve_is_refused():
    data = plant("hammerstein", np.tanh, 0)
    with pytest.raises(InputError, match="levels"):
        identify.hammerstein(data.replace(u=np.sign(data.u)))
    with pytest.raises(InputError, match="one input and one output"):
        identify.wiener(Data(np.hstack([data.u, data.u**2]), data.y, 10))
