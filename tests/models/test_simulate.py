import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.signal import lsim

from siggen.core.errors import ModelError
from siggen.models import ODE, PLANTS, Discrete, plant, simulate
from siggen.models._jax import float64

U = np.random.default_rng(0).uniform(-1, 1, 60)


@float64
def by_scipy(model, params, u, rate, method="DOP853", x0=None):
    f = jax.jit(model.equations.derivative)
    theta, x, states = model.vector(params), model.x0 if x0 is None else x0, []
    for value in u:
        states.append(x)
        slope = lambda t, x, value=value: np.asarray(f(x, np.array([value]), theta, t))  # noqa: E731
        x = solve_ivp(slope, (0, 1 / rate), x, method, rtol=1e-10, atol=1e-13).y[:, -1]
    return np.array(states)


def resonator_exactly(w, zeta, u, hold):
    system = ([[0.0, w], [-w, -2 * zeta * w]], [[0], [w]], [[1, 0]], [[0]])
    return lsim(system, u, np.arange(len(u)), interp=hold == "linear")[1]


@pytest.mark.parametrize("name", PLANTS)
def test_every_plant_follows_scipy(name):
    model, truth, (low, high), rate = plant(name)
    u = np.repeat(low + (high - low) * (U[:6] + 1) / 2, 3)
    expected = by_scipy(model, truth, u, rate)[:, 0]
    y = simulate(model, truth, u, rate).y[:, 0]
    np.testing.assert_allclose(y, expected, atol=1e-7 * np.abs(expected).max())


@given(st.floats(-2, 3.5), st.floats(-5, 3), st.sampled_from(["zoh", "linear"]))
def test_a_resonator_of_any_speed_and_damping_is_right(log_w, log_zeta, hold):
    w, zeta = 10**log_w, 10**log_zeta
    y = simulate(plant("resonator").model, [1, w, zeta], U[:8], 1, hold).y[:, 0]
    expected = resonator_exactly(w, zeta, U[:8], hold)
    np.testing.assert_allclose(y, expected, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("w", [700, 1400, 3000])
def test_ringing_far_above_the_sample_rate_is_not_damped_away(w):
    y = simulate(plant("resonator").model, [1, w, 0], U[:4], 1).y[:, 0]
    np.testing.assert_allclose(y, resonator_exactly(w, 0, U[:4], "zoh"), atol=1e-5)


@given(st.floats(-12, 2))
def test_a_lag_of_any_speed_is_right(log_tau):
    decay = np.exp(-1 / 10**log_tau)
    expected = np.r_[0, np.convolve(U, (1 - decay) * decay ** np.arange(len(U)))[: len(U) - 1]]
    y = simulate(plant("lag").model, [1, 10**log_tau], U, 1).y[:, 0]
    np.testing.assert_allclose(y, expected, atol=1e-7)


def test_robertsons_stiff_reactions():
    def reactions(x, u, p, t):
        first, second = 0.04 * x[0] - 1e4 * x[1] * x[2], 3e7 * x[1] ** 2
        return jnp.array([-first, first - second, second])

    model = ODE(reactions, [1, 0, 0], {}, output=lambda x, u, p, t: x)
    expected = by_scipy(model, [], np.zeros(5), 0.1, "LSODA")
    np.testing.assert_allclose(simulate(model, [], np.zeros(5), 0.1).y, expected, rtol=1e-6)


def test_a_mass_with_dry_friction_stops_and_sticks():
    model = ODE(lambda x, u, p, t: jnp.array([x[1], u[0] - 0.5 * jnp.sign(x[1])]), [0, 0], {})
    y = simulate(model, [], np.r_[np.ones(10), np.full(50, 0.2)], 10).y[:, 0]
    assert y[-1] == pytest.approx(0.25 + 0.5**2 / (2 * 0.3), abs=1e-3)


def test_a_saturating_integrator_has_its_kink_in_the_right_place():
    model = ODE(lambda x, u, p, t: jnp.clip(u - x, -0.37, 0.37), [0], {})
    t, leaves = np.arange(10) / 2, 0.63 / 0.37
    expected = np.where(t < leaves, 0.37 * t, 1 - 0.37 * np.exp(leaves - t))
    np.testing.assert_allclose(simulate(model, [], np.ones(10), 2).y[:, 0], expected, atol=2e-6)


def test_chaos_is_followed_at_first_and_stays_on_its_attractor():
    def lorenz(x, u, p, t):
        return jnp.array([10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]])

    model = ODE(lorenz, [1, 1, 20], {}, output=lambda x, u, p, t: x)
    y = simulate(model, [], np.zeros(1500), 10).y
    np.testing.assert_allclose(y[:30], by_scipy(model, [], np.zeros(30), 10), atol=1e-5)
    assert y[:, 2].mean() == pytest.approx(23.55, abs=0.4)


def test_a_divergence_is_reported_with_its_instant():
    model = ODE(lambda x, u, p, t: p.a * x**2, [1], {"a": (0, 1)})
    with pytest.raises(ModelError, match=r"diverges.*t = 3\.3 s.*a = 0\.3"):
        simulate(model, [0.3], np.zeros(100_000), 10)


@given(st.integers(1, 59))
def test_a_run_can_be_cut_anywhere(cut):
    model, truth, *_ = plant("duffing")
    head = simulate(model, truth, U[:cut], 5)
    tail = simulate(model, truth, U[cut:], 5, x0=head.x, t0=cut / 5)
    np.testing.assert_allclose(np.r_[head.y, tail.y], simulate(model, truth, U, 5).y, atol=1e-7)


def test_a_band_limited_sine_gives_the_steady_state():
    t, w = np.arange(2000) / 10, 2 * np.pi * 3.7
    y = simulate(plant("lag").model, [1, 0.1], np.sin(w * t), 10, "bandlimited").y[:, 0]
    np.testing.assert_allclose(y[50:], (np.exp(1j * w * t) / (1 + 0.1j * w)).imag[50:], atol=1e-7)


def test_a_discrete_model_is_iterated():
    model = Discrete(lambda x, u, p, t: 0.5 * x + u, [0], {}, rate=1)
    assert simulate(model, [], [1, 1, 1], 1).y.ravel().tolist() == [0, 1, 1.5]


@pytest.mark.parametrize("wrong", [{"u": np.ones((5, 2))}, {"x0": [1, 2]}])
def test_a_wrong_shape_is_refused(wrong):
    with pytest.raises(ModelError):
        simulate(plant("lag").model, [1, 1], **{"u": U, "rate": 1, **wrong})
