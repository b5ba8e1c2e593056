"""Curves: the families, the criteria, the choice of size, and NIST's certified problems."""

import json
import math
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from siggen import SiggenError, identify
from siggen.identify._formula import differences

X = np.linspace(-2, 2, 200)
POWERS = np.vander(X, 3, increasing=True)


def noisy(values, size=0.1, seed=0):
    return values + size * np.random.default_rng(seed).standard_normal(len(values))


def decay(x, p):
    return p[0] * jnp.exp(-x / p[1])


def test_nist_problems_agree_with_their_certified_values(script, shared_data):
    study = script("study_nist")
    for name in study.NONLINEAR:
        for estimates, errors in study.check(shared_data, name):
            assert estimates >= 6, name
            assert errors >= 4 or name == "Lanczos1", name
    for name in study.LINEAR:
        assert min(study.check(shared_data, name)[0]) >= 7, name


def test_a_function_in_numpy_needs_no_jax_and_one_that_imports_it_gets_float64():
    code = """
import sys, numpy as np
from siggen import identify
x = np.linspace(0, 4, 50)
y = 3 * np.exp(-x / 2)
assert abs(identify.curve(x, y, lambda x, p: p[0] * np.exp(-x / p[1]), [1, 1]).theta[1] - 2) < 1e-12
assert "jax" not in sys.modules
def late(x, p):
    import jax.numpy as jnp
    return p[0] * jnp.exp(-x / p[1])
assert abs(identify.curve(x, y, late, [1, 1]).theta[1] - 2) < 1e-12
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@given(st.floats(-6, 6), st.floats(-6, 6), st.sampled_from([0, 1, 1e3, 1e9]), st.sampled_from([0, 1, 1e3]))
def test_differences_find_their_step_at_any_scale(height, width, away, level):
    height, width = 10**height, 10**width
    theta, x = np.array([height, away * width, width, level * height]), (away + X) * width
    found = differences(lambda x, p: p[3] + p[0] * np.exp(-(((x - p[1]) / p[2]) ** 2)), x, theta)
    z = (x - theta[1]) / width
    exact = np.column_stack([np.exp(-(z**2)) * factor for factor in (1, 2 * z, 2 * z**2)] + [np.ones(200)])
    assert found * [1, width / height, width / height, 1] == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize(
    ("f", "start", "truth"),
    [
        (lambda x, p: p[0] * np.abs(x - p[1]), [1, 0], [2, 0.505]),
        (lambda x, p: np.sqrt(p[0]) * x + p[1], [0, 0], [4, 1]),
        (lambda x, p: np.interp(x, [-2, 0, 2], p), [0, 0, 0], [1, -1, 3]),
        (lambda x, p: jnp.exp(p[0] * x) if p[0] > 0 else x, [0.2], [0.7]),
    ],
    ids=["a kink", "the edge of the domain", "a library routine", "a branch"],
)
def test_functions_that_jax_cannot_trace(f, start, truth):
    with jax.enable_x64(True):
        y = np.asarray(f(X, np.array(truth, float)))
    assert identify.curve(X, y, f, start).theta == pytest.approx(truth, rel=1e-9)


def test_differences_show_a_spare_parameter():
    fit = identify.curve(
        X, noisy(2 * np.exp(X) + 1), lambda x, p: p[0] * np.exp(x + p[1]) + p[2], [1, 0.3, 0]
    )
    assert fit.unidentified == ("theta1", "theta2")


@pytest.mark.parametrize("width", [0.3, 5e-4])
def test_many_points_give_scipys_minimum_even_if_few_of_them_show_the_peak(width):
    def peak(x, p):
        return p[0] * np.exp(-np.square((x - p[1]) / p[2]))

    x, start = np.linspace(0, 4, 30_000), [1.5, 1 + width / 3, 1.3 * width]
    y = noisy(peak(x, [2, 1, width]))
    theta, covariance = optimize.curve_fit(lambda x, *p: peak(x, p), x, y, start)
    fit, std = identify.curve(x, y, peak, start), np.sqrt(covariance.diagonal())
    assert np.abs((fit.theta - theta) / std).max() < 0.02
    assert list(fit.std.values()) == pytest.approx(std, rel=0.01)


def test_filips_digits_do_not_depend_on_the_order_of_its_rows(script, shared_data):
    file = "nist_linear/Filip.dat"
    certified = json.loads((shared_data / "expected.json").read_text(encoding="utf-8"))[file]["certified"]
    table, rng = np.loadtxt(shared_data / file, skiprows=60), np.random.default_rng(0)
    for _ in range(20):
        y, x = rng.permutation(table).T
        assert script("study_nist").digits(identify.polynomial(x, y, 10).params, certified) >= 7


@given(st.integers(0, 10**6), st.integers(0, 5), st.floats(-8, 8))
def test_weighted_polynomials_are_numpys(seed, degree, decades):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.uniform(-1, 2, 30), 10**decades * rng.standard_normal(30), rng.uniform(0.1, 5, 30)
    fit = identify.polynomial(x, y, degree, weights=weights)
    theta, covariance = np.polyfit(x, y, degree, w=np.sqrt(weights), cov=True)
    assert fit.theta[::-1] == pytest.approx(theta, rel=1e-7, abs=1e-9 * 10**decades)
    assert fit.covariance[::-1, ::-1] == pytest.approx(covariance, rel=1e-6, abs=0)


def test_bands_are_those_of_the_textbook():
    y = noisy(1 + 2 * X[::10])
    fit, line = identify.polynomial(X[::10], y, 1), stats.linregress(X[::10], y)
    assert list(fit.std.values()) == pytest.approx([line.intercept_stderr, line.stderr])
    assert fit.band(0.0).width == pytest.approx(stats.t(18).ppf(0.975) * line.intercept_stderr)
    assert fit.band(0.0, new=True).std ** 2 == pytest.approx(line.intercept_stderr**2 + fit.noise**2)
    assert fit.variance_error == pytest.approx(np.sum(fit.residuals**2) / 18 * 2 / 20)


def test_regularisation_is_ridge_regression():
    y, hessian = noisy(1 + X), POWERS.T @ POWERS / 200
    fit = identify.polynomial(X, y, 2, regularize=0.5)
    assert fit.theta == pytest.approx(np.linalg.solve(hessian + 0.5 * np.eye(3), POWERS.T @ y / 200))
    power = np.linalg.eigvalsh(hessian)
    assert fit.dimension == pytest.approx(np.sum(power / (power + 0.5)))


@pytest.mark.parametrize("delta", [0.0, 0.3])
def test_the_scores_are_those_of_five_separate_fits(delta):
    weights = np.linspace(1, 3, 200)
    y, folds = noisy(1 + X**2), np.arange(200) % 5
    errors = np.zeros(200)
    for k in range(5):
        J, z = POWERS[folds != k] * weights[folds != k, None], y[folds != k]
        theta = np.linalg.solve(J.T @ POWERS[folds != k] + 160 * delta * np.eye(3), J.T @ z)
        errors[folds == k] = (y - POWERS @ theta)[folds == k]
    fit = identify.polynomial(X, y, weights=weights, regularize=delta)
    assert fit.scores[2] == pytest.approx(np.mean(weights * errors**2))


def test_delta_is_chosen_on_validation_data():
    x, truth = X[::8], np.sin(2 * X)
    y, held = noisy(truth[::8], 0.3), (X, noisy(truth, 0.3, 1))

    def error(**options):
        return np.mean((identify.fourier(x, y, 9, period=6, **options)(X) - truth) ** 2)

    best = min(error(regularize=delta) for delta in np.logspace(-5, 0, 11))
    assert error(regularize="auto", validation=held) < 1.2 * best
    assert error(regularize="auto") < 2 * best < error()


@pytest.mark.parametrize("epsilon", [0.0, 0.05])
def test_the_insensitive_loss_reaches_the_linear_programs_minimum(epsilon):
    y, eye = noisy(1 + X**2), np.eye(200)
    limits = np.block([[POWERS, -eye], [-POWERS, -eye]]), np.append(y, -y) + epsilon
    best = optimize.linprog([0] * 3 + [1] * 200, *limits, bounds=[(None, None)] * 3 + [(0, None)] * 200)
    fit = identify.polynomial(X, y, 2, loss=identify.Insensitive(epsilon))
    assert np.maximum(np.abs(fit.residuals) - epsilon, 0).sum() == pytest.approx(best.fun, rel=1e-6)


def test_minimax_finds_chebyshevs_best_line_to_a_parabola():
    x = np.linspace(-1, 1, 201)
    fit = identify.polynomial(x, x**2 + x, 1, loss="minimax")
    assert fit.theta == pytest.approx([0.5, 1], abs=1e-6)


@pytest.mark.parametrize("density", [stats.t(3, scale=0.2), stats.gumbel_r(scale=0.3)])
def test_maximum_likelihood_reaches_the_peak(density):
    y = 1 + X + density.rvs(200, random_state=0)
    peak = optimize.minimize(lambda p: -density.logpdf(y - POWERS @ p).sum(), [1, 1, 0], tol=1e-9)
    fit = identify.polynomial(X, y, 2, loss=identify.Likelihood(density.logpdf))
    assert fit.theta == pytest.approx(peak.x, abs=1e-5)


@pytest.mark.parametrize("loss", ["huber", "cauchy", "l1"])
def test_outliers_choose_neither_the_size_nor_the_curve(loss):
    y = noisy(1 + X**2) + 30 * (np.arange(200) % 23 == 0)
    assert identify.polynomial(X, y, loss=loss)(X) == pytest.approx(1 + X**2, abs=0.06)


def test_relevance_focuses_the_fit():
    fit = identify.polynomial(X, np.abs(X), 1, relevance=X > 0)
    assert fit.theta == pytest.approx([0, 1], abs=1e-12)


@pytest.mark.parametrize(
    ("family", "truth", "orders"),
    [
        (identify.polynomial, 1 - X + X**3, {"degree": 3}),
        (identify.rational, (1 + X) / (1 + 4 * X**2), {"degree": 2}),
        (identify.fourier, np.sin(np.pi * X / 2), {"harmonics": 2}),
        (identify.pulses, np.floor(X.clip(max=1.99)), {"cells": 4}),
        (identify.bumps, 2 * np.exp(-8 * (X - 1) ** 2) - np.exp(-2 * (X + 1) ** 2), {"count": 2}),
    ],
)
def test_each_family_finds_its_size_and_is_stored(family, truth, orders, tmp_path):
    y = noisy(truth, 0.05)
    y[7] = np.nan
    fit = family(X, y)
    assert fit.orders == orders
    assert np.abs(fit(X) - truth).max() < 0.05
    assert "1 of the points" in str(fit)
    assert np.array_equal(identify.from_record(fit.to_record()).band(X), fit.band(X))
    assert len(fit.plot(tmp_path / "curve.png").axes[0].lines[0].get_xdata()) == 200


@pytest.mark.parametrize(
    ("family", "limit"),
    [("polynomial", 0.02), ("rational", 0.02), ("fourier", 0.03), ("pulses", 0.2), ("bumps", 0.03)],
)
def test_surfaces(family, limit):
    x = np.random.default_rng(0).uniform([0, 100], [1, 300], (500, 2))
    truth = 1 + x[:, 0] * (x[:, 1] - 200) / 100
    fit = getattr(identify, family)(x, noisy(truth, 0.05), *[2] * (family in ("bumps", "rational")))
    assert np.sqrt(np.mean((fit(x) - truth) ** 2)) < limit
    assert fit.plot().axes[0].get_xlabel() == "fitted value"


@pytest.mark.parametrize("family", [identify.polynomial, identify.rational])
def test_time_stamps_far_from_zero_cost_nothing(family):
    y = noisy(1 - X + X**3)
    fit = family(1.7e9 + 100 * X, y, 3)
    assert fit(1.7e9 + 100 * X) == pytest.approx(family(X, y, 3)(X), abs=0.03)
    assert "counted from 1699999800" in str(fit)


def test_a_users_function_gives_what_curve_fit_gives():
    y = noisy(3 * np.exp(-X / 2))
    fit = identify.curve(X, y, decay, {"size": 1, "tau": 1})
    theta, covariance = optimize.curve_fit(lambda x, a, b: a * np.exp(-x / b), X, y, [1, 1], xtol=1e-13)
    assert fit.theta == pytest.approx(theta)
    assert fit.covariance == pytest.approx(covariance, rel=1e-4)
    assert identify.from_record(fit.to_record(), decay)(X) == pytest.approx(fit(X))
    bounded = identify.curve(X, y, decay, [1, 1], bounds=(0, [10, 1.5]))
    assert bounded.params["theta2"] == 1.5
    assert "On a bound" in str(bounded)


def test_parameters_that_the_data_cannot_tell_apart_get_no_error_bar():
    fit = identify.curve(X, noisy(2 * X), lambda x, p: p[0] * p[1] * x + p[2], [1, 1, 1])
    assert np.isinf(list(fit.std.values())).tolist() == [True, True, False]
    assert "do not determine theta1, theta2" in str(fit)


@pytest.mark.parametrize("name", ["degree 2", "degree 10", "one tunable bell"])
def test_noise_adds_lambda_d_over_n(script, name):
    study = script("study_model_size")
    added, expected = study.check(study.FITTERS[name], 80)
    assert added == pytest.approx(expected, rel=0.25)


def test_the_picture_of_model_size_shows_the_overfit(script):
    fitted, fresh, true, _ = (
        line.get_ydata() for line in script("study_model_size").picture(5).axes[1].lines
    )
    assert (np.diff(fitted) < 0).all()
    assert 3 < true.argmin() < 10
    assert fresh[-1] > fresh.min() > fitted[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: identify.polynomial(X, X[1:]), "one y for each"),
        (lambda: identify.polynomial(X, np.full(200, np.nan)), "missing"),
        (lambda: identify.polynomial([1, 2], [1, 2], 5), "cannot determine 6"),
        (lambda: identify.polynomial([1], [1]), "too few"),
        (lambda: identify.polynomial(X, X, -1), "degree is -1"),
        (lambda: identify.polynomial(X, X, weights=-X), "weights goes down"),
        (lambda: identify.polynomial(X, X, regularise=1), "Did you mean 'regularize'"),
        (lambda: identify.polynomial(X, X, regularize=-1), "regularize is -1"),
        (lambda: identify.polynomial(X, X, regularize="best"), "regularize is 'best'"),
        (lambda: identify.polynomial(X, X, validation=(POWERS, X)), "regressors"),
        (lambda: identify.polynomial(X, X, 1)(POWERS), "3 columns"),
        (lambda: identify.fourier(X, X, period=0), "period is 0"),
        (lambda: identify.curve(X, X, lambda x, p: math.exp(p[0] * x), [1]), "all points at once"),
        (lambda: identify.curve(X, X, lambda x, p: p, [1, 2]), "one value a point"),
        (lambda: identify.curve(X, X, lambda x, p: jnp.log(p[0] * x), [1]), "not finite"),
        (lambda: identify.curve(X, X, decay, [1, 1], bounds=(1, 0)), "bounds is"),
    ],
)
def test_bad_input_gets_one_clear_error(call, message):
    with pytest.raises(SiggenError, match=message):
        call()
