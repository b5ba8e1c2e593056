from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import cont2discrete, freqz

import siggen
from siggen import models
from siggen.core.errors import ModelError
from siggen.report._linearised import Linearised

HERTZ = np.geomspace(0.01, 9, 20)
WITH_ZERO = siggen.ODE(
    models.plant("duffing").model.equations.f,
    [0, 0],
    {"k": (1, 9), "c": (0.1, 3), "k3": (0, 2), "b": 2},
    output=lambda x, u, p, t: 3 * x[0] + x[1],
)


def linearised(model, theta, rest=0.0, hold="zoh", delay=0.0):
    fit = SimpleNamespace(model=model, theta=np.array(theta, float), names=model.names, delay=delay)
    return Linearised(fit, rest, 20.0, hold), fit.theta


@given(
    st.floats(1, 9), st.floats(0.1, 3), st.floats(0, 2), st.floats(-1, 1), st.sampled_from(["zoh", "linear"])
)
def test_the_sampled_response_about_any_level_is_scipys(k, c, k3, x, hold):
    linear, theta = linearised(WITH_ZERO, [k, c, k3], (k * x + k3 * x**3) / 2, hold)
    plant = [2, 6], [1, c, k + 3 * k3 * x**2]
    b, a, _ = cont2discrete(plant, 1 / 20, {"linear": "foh"}.get(hold, hold))
    np.testing.assert_allclose(
        linear.response(theta, HERTZ).ravel(), freqz(b.ravel(), a, HERTZ, fs=20)[1], 1e-6
    )
    np.testing.assert_allclose(np.poly(linear.poles(theta)), plant[1], 1e-6)
    np.testing.assert_allclose(linear.zeros(theta), [-3])


def test_a_band_limited_input_sees_the_continuous_response_and_its_delay():
    linear, theta = linearised(models.plant("lag").model, [2, 0.5], hold="bandlimited", delay=0.03)
    s = 2j * np.pi * HERTZ
    np.testing.assert_allclose(linear.response(theta, HERTZ).ravel(), 2 / (1 + 0.5 * s) * np.exp(-0.03 * s))


def test_a_discrete_model_keeps_its_poles_in_z():
    model = models.Discrete(lambda x, u, p, t: p.a * x + u, [0], {"a": (0, 1)}, rate=20)
    linear, theta = linearised(model, [0.6], rest=1.0)
    np.testing.assert_allclose(
        linear.response(theta, HERTZ).ravel(), freqz([0, 1], [1, -0.6], HERTZ, fs=20)[1]
    )


def test_an_empty_tank_has_no_linearisation():
    model = siggen.ODE(lambda x, u, p, t: u - p.a * jnp.sqrt(x), [0], {"a": (1, 2)})
    with pytest.raises(ModelError, match="no finite slope"):
        linearised(model, [1.5])
