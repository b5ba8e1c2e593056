import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siggen import ODE, SiggenError, design, models
from siggen.design import _densities

ALTERNATING, RAMP = [1, -1] * 5, np.linspace(-0.45, 0.45, 10)
SCATTERED = [0.3, -0.8, 0.5, 0.9, -0.2, -0.7, 0.1, 0.6, -0.4, 1]


@pytest.mark.parametrize(
    ("theta", "u", "expected"),
    [
        (-2, ALTERNATING, (-30.9324200813, -24.6394248518, -24.1449578976)),
        (-1.5, RAMP, (-37.3614135692, -24.3992283414, -21.3160424130)),
        (-2.5, SCATTERED, (-35.1371881409, -24.8768397828, -23.5679997266)),
    ],
)
def test_log_densities_match_quadrature_of_the_exact_solution(section7, theta, u, expected):
    found = [section7.log_density([theta], u, measure) for measure in ("joint", "input", "elementwise")]
    np.testing.assert_allclose(found, expected, atol=1e-7, rtol=0)


def test_rows_of_points_give_an_array(section7):
    found = section7.log_density([[-2], [-1.5], [-2.5]], [ALTERNATING, RAMP, SCATTERED], "input")
    np.testing.assert_allclose(found, [-24.6394248518, -24.3992283414, -24.8768397828], atol=1e-7, rtol=0)


def two_by_two(x, u, p, t):
    return jnp.array([-p.a * x[0] + u[0] + x[1] * u[1] / 4, p.b * x[0] - x[1] - x[1] ** 3 + u[1]])


@pytest.mark.parametrize("basis", [design.Held, design.Linear])
@pytest.mark.parametrize("measure", ["joint", "input", "elementwise"])
def test_the_sweep_and_its_gradient_match_the_dense_jacobian(monkeypatch, basis, measure):
    model = ODE(two_by_two, [0.1, 0], {"a": (1, 2), "b": (0.5, 1)}, lambda x, u, p, t: x + u / 9, inputs=2)
    times = np.r_[0, 0.3, 0.3, np.arange(1, 19) / 6]
    u = np.random.default_rng(0).uniform(-1, 1, 12)
    found = []
    for limit in (0, 100):
        monkeypatch.setattr(_densities, "DENSE_UP_TO", limit)
        experiment = design.Experiment(model, basis(6, 2, (-1, 1)), times, noise=[0.5, 2])
        found.append(np.hstack(experiment.gradient([1.5, 0.7], u, measure)))
    np.testing.assert_allclose(*found, atol=1e-8)


def test_the_gradient_matches_differences(section7):
    _, by_theta, by_u = section7.gradient([-2.5], SCATTERED, "joint")
    way = np.linspace(-1, 1, 11) * 1e-4
    up, down = (section7.log_density(-2.5 + s * way[:1], SCATTERED + s * way[1:], "joint") for s in (1, -1))
    assert np.r_[by_theta, by_u] @ way == pytest.approx((up - down) / 2, rel=1e-4)


# y = u + 5 at once, so that every Fisher information has a closed form.
STATIC = ODE(lambda x, u, p, t: 0 * x, [0], {}, output=lambda x, u, p, t: u + 5)


@settings(max_examples=10)
@given(st.floats(-4.9, 3000))
def test_likelihoods_give_their_fisher_information(level):
    assert POISSON.log_density([], [level], "input") == pytest.approx(-np.log(level + 5) / 2, abs=1e-7)
    expected = np.log((1 + 2 * 0.1**2) / (0.1 * (level + 5)) ** 2) / 2
    assert GROWING.log_density([], [level], "input") == pytest.approx(expected, abs=1e-7)


POISSON = design.Experiment(STATIC, design.Held(1, 1, (-1, 1)), [1], design.Likelihood.poisson())
GROWING = design.Experiment(
    STATIC, design.Held(1, 1, (-1, 1)), [1], design.Likelihood.normal(lambda y: 0.1 * y)
)


def test_a_gauge_weighs_the_score_by_its_slope():
    # With ξ = exp and ℓ = -z²/2: E[exp(-z²) z²] = 3^(-3/2).
    experiment = design.Experiment(STATIC, design.Held(1, 1, (-1, 1)), [1], noise=0.5, gauge=jnp.exp)
    assert experiment.log_density([], [0.3], "joint") == pytest.approx(np.log(3**-1.5 / 0.25) / 2, abs=2e-3)


def test_a_users_basis_and_fourier_coefficients_agree_with_the_closed_form():
    integrator = ODE(lambda x, u, p, t: u, [0], {})
    times, turn = np.linspace(0.1, 2, 7), np.pi
    jacobian = np.c_[np.sin(turn * times), 1 - np.cos(turn * times)] / turn
    expected = np.linalg.slogdet(jacobian.T @ jacobian)[1] / 2
    own = design.Functions([lambda t: jnp.cos(turn * t), lambda t: jnp.sin(turn * t)], 2, (-1, 1))
    for basis in (own, design.Fourier(1, 2, (-1, 1))):
        found = design.Experiment(integrator, basis, times).log_density([], [0.2, 0.4], "input")
        assert found == pytest.approx(expected, abs=1e-7)


def test_feedback_gains_as_the_design_variable():
    model = ODE(lambda x, u, p, t: p.a * x + u, [1], {"a": (-2, -1)})
    times = np.array([0.5, 1])
    experiment = design.Experiment(model, design.Feedback(lambda x, u, t: -u[0] * x, [(0, 2)], 1), times)
    slope = times * np.exp((-1.5 - 0.7) * times)
    assert experiment.log_density([-1.5], [0.7], "input") == pytest.approx(
        np.log(slope @ slope) / 2, abs=1e-7
    )
    with pytest.raises(SiggenError, match="imitates any change of a"):
        experiment.sample("joint")


def test_a_discrete_model_steps_on_its_clock():
    model = models.Discrete(lambda x, u, p, t: p.a * x + u, [0], {"a": (0, 0.9)}, rate=2)
    experiment = design.Experiment(model, design.Held(1, 1, (-1, 1)), [0.5, 1])
    assert experiment.log_density([0.5], [0.8], "joint") == pytest.approx(
        np.log(0.8)
    )  # J = [[1, 0], [1.5, u]]
    with pytest.raises(SiggenError, match="steps at 2 Hz"):
        design.Experiment(model, design.Held(1, 1, (-1, 1)), [0.3])


def test_a_fast_plant_is_integrated_finely():
    model = ODE(lambda x, u, p, t: p.a * (u - x), [0], {"a": (100, 400)})
    experiment = design.Experiment(model, design.Held(1, 1, (-1, 1)), [0.01, 1])
    expected = np.log((1 - np.exp(-3)) ** 2 + 1) / 2
    assert experiment.log_density([300], [1], "input") == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("samples", "times", "measure", "message"),
    [
        (4, np.arange(1, 17) / 4, "joint", "zero everywhere.*any change of K.*elementwise"),
        (40, np.arange(1, 161) / 4, "joint", "zero everywhere.*any change of K.*elementwise"),
        (4, np.arange(1, 5), "joint", "needs at least 6 measurements and has 4"),
        (4, [0.5, 1, 1.5, 2], "elementwise", "a coordinate of u has no effect"),
        (4, [1, 2, 3, 4], "elementwyse", "Did you mean 'elementwise'"),
        (4, [1, 5], "input", "within the input's 0 to 4 s"),
    ],
)
def test_a_measure_that_cannot_be_sampled_names_the_cause(lag, samples, times, measure, message):
    with pytest.raises(SiggenError, match=message):
        design.Experiment(lag, design.Held(samples, 1, (-1, 1)), times).sample(measure)


def test_a_polynomial_that_leaves_the_limits_is_no_signal(section7):
    with pytest.raises(SiggenError, match="the limit of"):
        section7.basis.signal(ALTERNATING, rate=200)
    kept = design.Experiment(section7.model, section7.basis, section7.times, playable=True)
    for u in kept.sample("input", draws=20).u:
        nodes = 2 * section7.basis.nodes - 1
        assert np.abs(np.polyval(np.polyfit(nodes, u, 9), np.linspace(-1, 1, 5001))).max() <= 1
