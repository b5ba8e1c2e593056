import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares
from scipy.signal import cont2discrete, lfilter, lsim

from siggen import ODE, Data, identify, models
from siggen.core.errors import FitError, InputError, ModelError

LAG, RESONATOR, DUFFING = (models.plant(name) for name in ("lag", "resonator", "duffing"))


def steps(samples=400, clock=10, seed=0, channels=1):
    levels = np.random.default_rng(seed).uniform(-1, 1, (samples // clock + 1, channels))
    return np.repeat(levels, clock, axis=0)[:samples]


def noisy(y, noise=0.005, seed=1):
    return y + noise * np.random.default_rng(seed).normal(size=np.shape(y))


def record(model, truth, u=None, rate=20, noise=0.005, hold="zoh", x0=None, seed=1):
    u = steps() if u is None else u
    return Data(u, noisy(models.simulate(model, truth, u, rate, hold, x0).y, noise, seed), rate, hold)


def lag_exactly(u, K, tau, rate):
    decay = np.exp(-1 / (rate * tau))
    return lfilter([0, K * (1 - decay)], [1, -decay], u, axis=0)


def assert_near(fit, truth, precision=0.1):
    for name, value in truth.items():
        assert abs(fit.params[name] - value) < 4 * fit.std[name], f"{name}\n{fit}"
        assert fit.std[name] < precision * abs(value), f"{name}\n{fit}"


def test_duffing_from_rest():
    fit = identify.ode(record(DUFFING.model, DUFFING.truth, np.sign(steps(401, 30))), DUFFING.model)
    assert list(fit.params) == ["k", "c", "k3", "b"]
    assert_near(fit, DUFFING.truth, 0.02)
    assert (fit.at_rest, fit.rejected, fit.intervals_hold) == (True, False, True)


def test_estimates_and_errors_match_scipy_on_the_closed_form():
    u = steps(4000)[:, 0]
    y = noisy(lag_exactly(u, 1.3, 0.9, 20))
    peer = least_squares(lambda p: lag_exactly(u, *p, 20) - y, [1, 1], xtol=1e-14, ftol=1e-14)
    std = np.sqrt(np.diag(np.linalg.inv(peer.jac.T @ peer.jac)) * 2 * peer.cost / 3998)
    fit = identify.ode(Data(u, y, 20, "zoh"), LAG.model)
    np.testing.assert_allclose(fit.theta, peer.x, atol=0.05 * std.min())
    np.testing.assert_allclose(list(fit.std.values()), std, rtol=0.15)


@settings(max_examples=10)
@given(st.floats(-3, 3), st.floats(-2.5, 0.5))
def test_ranges_that_span_decades_are_searched_and_exact_data_are_fitted_exactly(log_gain, log_tau):
    u, truth = steps(), [10**log_gain, 10**log_tau]
    fit = identify.ode(
        Data(u, lag_exactly(u, *truth, 20), 20, "zoh"), LAG.model.fix(K=(1e-4, 1e4), tau=(1e-3, 1e2))
    )
    np.testing.assert_allclose(fit.theta, truth, rtol=1e-3 if log_tau < -2 else 1e-5)


def test_a_long_lightly_damped_record():
    u, truth = steps(20_000, 3), {"K": 1.1, "w": 23.0, "zeta": 3e-4}
    y = lsim(([1.1 * 23**2], [1, 2 * 3e-4 * 23, 23**2]), u, np.arange(len(u)) / 20, interp=False)[1]
    model = RESONATOR.model.fix(K=(0.1, 10), w=(1, 50), zeta=(1e-5, 0.5))
    assert_near(identify.ode(Data(u, noisy(y, 0.5), 20, "zoh"), model), truth)


def loop(numerator, denominator, gains, disturbance, samples=3000, rate=50):
    """A linear plant under PID control, with sensor noise and a coloured disturbance at its input."""
    (b,), a, _ = cont2discrete((numerator, denominator), 1 / rate)
    rng, r = np.random.default_rng(3), 0.5 * steps(samples, 50)[:, 0]
    push, noise = (
        lfilter([disturbance], [1, -0.9], rng.normal(size=samples)),
        0.002 * rng.normal(size=samples),
    )
    u, x, y, total = np.zeros(samples), np.zeros(samples), np.zeros(samples), 0.0
    for k in range(3, samples):
        lags = k - np.arange(1, len(a))
        x[k] = b[1:] @ (u[lags] + push[lags]) - a[1:] @ x[lags]
        y[k] = x[k] + noise[k]
        total += (r[k] - y[k]) / rate
        u[k] = gains[0] * (r[k] - y[k]) + gains[1] * total - gains[2] * (y[k] - y[k - 1]) * rate
    return Data(u, y, rate, "zoh"), r


def inverted(x, u, p, t):
    return jnp.array([x[1], p.a * x[0] - p.c * x[1] + p.b * u[0]])


INVERTED = ODE(inverted, [0, 0], {"a": (-30, 30), "c": (0.01, 10), "b": (0.1, 20)})


@pytest.mark.parametrize("criterion", ["auto", "simulation"])
def test_an_unstable_plant_under_feedback(criterion):
    data, _ = loop([3.0], [1, 0.8, -9.0], (12, 5, 2.5), 0.03)
    fit = identify.ode(data, INVERTED, criterion=criterion)
    assert_near(fit, {"a": 9, "c": 0.8, "b": 3})
    assert not fit.rejected
    errors = [np.std((data.y - fit.predict(data, k, 20))[50:]) for k in (1, 5, 25)]
    assert errors[0] < 0.003
    assert errors[0] < errors[1] < errors[2] < 0.2


def test_a_stable_plant_under_feedback_is_not_biased_by_a_coloured_disturbance():
    data, reference = loop([1.3], [0.9, 1], (3, 4, 0), 0.3, 6000)
    assert_near(identify.ode(data.replace(reference=reference), LAG.model), {"K": 1.3, "tau": 0.9}, 0.3)


def test_an_integrating_plant_under_feedback():
    data, _ = loop([3.0], [1, 2.0, 0], (4, 0, 0.8), 0.03)
    assert_near(identify.ode(data, INVERTED.fix(a=0)), {"c": 2, "b": 3})


def test_a_chaotic_plant():
    def lorenz(x, u, p, t):
        return jnp.array([p.s * (x[1] - x[0]), x[0] * (p.r - x[2]) - x[1], x[0] * x[1] - p.b * x[2]])

    model, truth = (
        ODE(lorenz, [1, 1, 20], {"s": (2, 30), "r": (10, 60), "b": (0.5, 6)}),
        {"s": 10, "r": 28, "b": 8 / 3},
    )
    fit = identify.ode(record(model, truth, np.zeros(2000), 50, noise=0.02), model)
    assert fit.params == pytest.approx(truth, rel=5e-3)
    assert any("chaotic" in note for note in fit.notes)


def test_a_stiff_plant():
    def motor(x, u, p, t):
        return jnp.array([(p.K * x[1] - 0.01 * x[0]) / p.J, (u[0] - 2 * x[1] - p.K * x[0]) / 1e-7])

    u, system = steps(), ([[-0.25, 12.5], [-5e6, -2e7]], [[0], [1e7]], [[1, 0]], [[0]])
    y = lsim(system, u, np.arange(400) / 20, interp=False)[1]
    model = ODE(motor, [0, 0], {"K": (0.2, 5), "J": (1e-3, 1)})
    assert_near(identify.ode(Data(u, noisy(y), 20, "zoh"), model), {"K": 0.5, "J": 0.04})


def test_dry_friction_that_sticks():
    def sliding(x, u, p, t):
        return jnp.array([x[1], (u[0] - p.Fv * x[1] - p.Fc * jnp.sign(x[1])) / p.M])

    model, truth = (
        ODE(sliding, [0, 0], {"M": (0.2, 5), "Fv": (0.1, 5), "Fc": (0, 1)}),
        {"M": 1.1, "Fv": 1.4, "Fc": 0.3},
    )
    assert_near(identify.ode(record(model, truth, steps(400, 20), noise=0.002), model), truth)


def test_hard_saturation_and_a_root_that_starts_at_zero():
    def tank(x, u, p, t):
        return p.b * jnp.clip(u, 0, p.top) - p.a * jnp.sqrt(jnp.maximum(x, 0))

    model, truth = (
        ODE(tank, [0], {"a": (0.01, 5), "b": (0.01, 5), "top": (0.1, 1)}),
        {"a": 0.5, "b": 0.9, "top": 0.6},
    )
    assert_near(identify.ode(record(model, truth, steps(400, 20, seed=4)), model), truth)


def test_several_inputs_outputs_and_experiments_that_do_not_start_at_rest():
    def pair(x, u, p, t):
        return jnp.array(
            [p.a * u[0] - x[0] - p.g * (x[0] - x[1]), p.b * u[1] - 0.5 * x[1] + p.g * (x[0] - x[1])]
        )

    ranges, truth = {"a": (0.1, 10), "b": (0.1, 10), "g": (0.01, 10)}, {"a": 2.0, "b": 0.7, "g": 1.5}
    model = ODE(pair, [0, 0], ranges, output=lambda x, u, p, t: jnp.array([x[0], 1000 * x[1]]), inputs=2)
    starts = [[1, -1], [0, 0], [-2, 0.5]]
    runs = [
        record(
            model,
            truth,
            steps(200 + 50 * k, seed=k, channels=2),
            10 * (k + 1),
            np.array([0.002, 30]),
            x0=x0,
            seed=k,
        )
        for k, x0 in enumerate(starts)
    ]
    fit = identify.ode(runs, model)
    assert_near(fit, truth)
    np.testing.assert_allclose(fit.noise, [0.002, 30], rtol=0.1)
    np.testing.assert_allclose(fit.initial_states, starts, atol=0.01)


@pytest.mark.parametrize("offset", [0.02, 300])
def test_a_sensor_offset_is_found(offset):
    data = record(DUFFING.model, DUFFING.truth, np.sign(steps(400, 30)))
    fit = identify.ode(data.replace(y=data.y + offset), DUFFING.model)
    assert_near(fit, DUFFING.truth | {"offset": offset})
    assert np.std(fit.simulate(data) - offset - data.y) < 0.006


@pytest.mark.parametrize(("told", "first"), [({"delay": (0, 3)}, 0), ({}, 0), ({"delay": (0, 3)}, 1300)])
def test_a_delay_of_a_fraction_of_a_sample(told, first):
    u = steps(600, 4)
    fine = np.r_[np.zeros((137, 1)), np.repeat(u, 10, axis=0)][:6000]
    y = lsim(([1.1 * 6.2**2], [1, 2 * 0.06 * 6.2, 6.2**2]), fine, np.arange(6000) / 200, interp=False)[1]
    data = Data(u, noisy(y[::10]), 20, "zoh", aligned=bool(told))[first // 10 :]
    fit = identify.ode(data, RESONATOR.model, **told)
    assert_near(fit, RESONATOR.truth | {"delay": 0.685})
    assert fit.validate(data, 200).rmse[0] < 0.006
    assert not fit.rejected


def test_uneven_and_missing_samples():
    rng, u = np.random.default_rng(2), steps(300, 6)[:, 0]
    t, y = np.cumsum(rng.uniform(0.01, 0.2, 300)), np.zeros(300)
    for k in range(299):
        y[k + 1] = 1.3 * u[k] + (y[k] - 1.3 * u[k]) * np.exp(-(t[k + 1] - t[k]) / 0.9)
    y = np.where(rng.random(300) < 0.4, np.nan, noisy(y))
    fit = identify.ode(Data(u, y, 10, "zoh", times=t), LAG.model)
    assert_near(fit, LAG.truth, 0.01)
    assert any("missing" in note for note in fit.notes)


@pytest.mark.parametrize("hold", ["zoh", "linear", "bandlimited"])
def test_the_hold_is_chosen_from_the_data(hold):
    rng = np.random.default_rng(5)
    w, phase, t = rng.uniform(0, 12, 12), rng.uniform(0, 7, 12), np.arange(300) / 5

    def sines(t):
        return np.sin(np.multiply.outer(t, w) + phase).sum(axis=-1) / 3

    if hold == "bandlimited":
        y = solve_ivp(
            lambda t, x: (1.3 * sines(t) - x) / 0.9, (0, 60), [0], t_eval=t, rtol=1e-8, atol=1e-8
        ).y[0]
    else:
        y = lsim(([1.3], [0.9, 1]), sines(t), t, interp=hold == "linear")[1]
    fit = identify.ode(Data(sines(t), noisy(y, 0.001), 5), LAG.model)
    assert fit.hold == hold
    assert any(f"hold={hold!r}" in note for note in fit.notes)
    assert_near(fit, LAG.truth, 0.01)


def test_a_discrete_model():
    model = models.Discrete(lambda x, u, p, t: p.a * x + p.b * u, [0], {"a": (-1, 1), "b": (0, 5)}, rate=20)
    data = Data(steps(), noisy(lfilter([0, 2], [1, -0.7], steps(), axis=0)), 20)
    assert_near(identify.ode(data, model), {"a": 0.7, "b": 2})
    with pytest.raises(ModelError, match="20 Hz"):
        identify.ode(data.replace(rate=10), model)


@pytest.mark.parametrize(
    ("gain", "words", "value"),
    [
        (lambda p: p.a * p.b, "product a·b", 1.3),
        (lambda p: p.a / p.b**2, "ratio a/b^2", 1.3),
        (lambda p: p.a + p.b, "sum a + b", 1.3),
    ],
)
def test_a_combination_that_alone_is_identified_is_named(gain, words, value):
    model = ODE(
        lambda x, u, p, t: (gain(p) * u - x) / p.tau, [0], {"a": (0.1, 5), "b": (0.2, 3), "tau": (0.5, 2)}
    )
    data = record(LAG.model, LAG.truth)
    fit, plain = identify.ode(data, model), identify.ode(data, LAG.model)
    assert fit.unidentified == ("a", "b")
    assert f"Only the {words} can be identified" in str(fit)
    ((found, std),) = fit.combinations.values()
    assert (found, std) == (pytest.approx(value, abs=4 * std), pytest.approx(plain.std["K"], rel=0.05))
    assert fit.std["tau"] == pytest.approx(plain.std["tau"], rel=0.05)
    with pytest.raises(FitError, match="a, b"):
        _ = fit.prior


def test_a_parameter_on_its_bound_is_flagged():
    fit = identify.ode(record(LAG.model, {"K": 2.05, "tau": 0.9}), LAG.model)
    assert fit.at_bound == ("K",)
    assert "On a bound" in str(fit)
    assert not fit.intervals_hold
    assert fit.noise[0] == pytest.approx(np.sqrt(np.mean(fit.residuals(fit.data[0]) ** 2)), rel=0.02)


def test_time_constants_that_may_change_places_are_a_twin():
    def series(x, u, p, t):
        return jnp.array([(x[1] - x[0]) / p.t1, (p.K * u[0] - x[1]) / p.t2])

    model = ODE(series, [0, 0], dict.fromkeys(["K", "t1", "t2"], (0.1, 10)))
    data = record(model, {"K": 1.5, "t1": 0.25, "t2": 4}, steps(400, 20), 10)
    fit = identify.ode(data, model)
    assert fit.twin == pytest.approx({"t1": fit.params["t2"], "t2": fit.params["t1"]}, rel=0.01)
    assert "A second optimum" in str(fit)
    assert not fit.intervals_hold
    assert identify.ode(data, model.fix(t1=(0.1, 1))).intervals_hold


def test_a_worse_optimum_with_white_residuals_is_left(script):
    # Here the two tanks nearly change places, for a χ² that is larger by 13.
    assert script("study_ode_coverage").trial("tanks", 8)[0]


@pytest.mark.parametrize(
    ("plants", "truths", "colour"), [(models.PLANTS, 3, 0), (["lag", "saturating"], 15, 0.9)]
)
def test_optima_are_found_and_intervals_cover(script, plants, truths, colour):
    found, covered, rejected = zip(
        *script("study_ode_coverage").study(plants, truths, colour=colour).values(), strict=True
    )
    assert set(found) == {truths}
    assert np.concatenate(covered).mean() > 0.87
    assert sum(rejected) <= 1


def test_wrong_equations_are_rejected_and_coloured_noise_is_not():
    data = record(DUFFING.model, DUFFING.truth, np.sign(steps(400, 30)))
    wrong = identify.ode(data, DUFFING.model.fix(k3=0, k=(1, 9), b=(1, 4)))
    assert wrong.rejected
    assert "The model does not fit" in str(wrong)
    drift = lfilter([0.005], [1, -0.95], np.random.default_rng(0).normal(size=(400, 1)), axis=0)
    assert not identify.ode(data.replace(y=data.y + drift), DUFFING.model).rejected


def test_right_equations_in_very_slow_noise_are_not_rejected():
    rejected = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        u, noise = rng.uniform(-1, 1, 1000), lfilter([0.001], [1, -1.8, 0.81], rng.normal(size=1000))
        rejected += identify.ode(Data(u, lag_exactly(u, 1.3, 0.9, 20) + noise, 20, "zoh"), LAG.model).rejected
    assert not rejected


def test_spikes_are_pointed_out():
    data = record(LAG.model, LAG.truth)
    assert "spikes" not in str(identify.ode(data, LAG.model))
    y = data.y + 9 * np.isin(np.arange(400), [100, 250])[:, None]
    assert "2 spikes, the first at sample 100" in str(identify.ode(data.replace(y=y), LAG.model))


def test_a_fit_that_fails_raises():
    data = record(LAG.model, LAG.truth)
    with pytest.raises(FitError, match="further from the output"):
        identify.ode(data.replace(y=-data.y), LAG.model)
    with pytest.raises(FitError, match="never changes"):
        identify.ode(data.replace(y=0 * data.y), LAG.model)
    with pytest.raises(FitError, match="input drives"):
        identify.ode(record(LAG.model, LAG.truth, np.zeros(400)), LAG.model, initial="rest")
    with pytest.raises(FitError, match="diverges"):
        identify.ode(data[:60], ODE(lambda x, u, p, t: p.a * jnp.log(-1 - x**2), [0], {"a": (1, 2)}))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"delay": (2, 1)}, "delay"),
        ({"delay": 99}, "delay"),
        ({"initial": "zero"}, "initial"),
        ({"criterion": "oe"}, "criterion"),
        ({"starts": 0}, "starts"),
        ({"seed": -1}, "seed"),
        ({"offset": "no"}, "offset"),
        ({"model": "lag"}, "siggen.ODE"),
        ({"model": LAG.model.fix(K=1, tau=1)}, "no free parameter"),
        ({"data": Data(np.ones((9, 2)), np.ones(9), 1)}, "2 inputs"),
        ({"data": Data([1, 2, 3], [0, 1, 2], 1)}, "too few"),
        ({"data": Data([1, 2, 3], [np.nan] * 3, 1)}, "too few"),
    ],
)
def test_bad_arguments_are_refused(change, words):
    with pytest.raises(InputError, match=words):
        identify.ode(**{"data": record(LAG.model, LAG.truth), "model": LAG.model, **change})


@contextlib.contextmanager
def compilations():
    """The functions that JAX traces for compiling, whether or not their machine code is then on disk."""
    events = []

    def listen(event, _, fun_name="", **__):
        events.extend([fun_name] * ("jaxpr_to_mlir" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_a_first_fit_compiles_two_functions_and_later_ones_none():
    runs = [record(DUFFING.model, DUFFING.truth, steps(100 + 37 * k, seed=k), seed=k) for k in range(30)]
    with compilations() as first:
        model = ODE(lambda *at: DUFFING.model.equations.f(*at), [0, 0], DUFFING.model.params)
        fit = identify.ode(runs[5], model)
    assert len(first) == 2
    with compilations() as later:
        str(identify.ode(runs[6], model.fix(k=(2, 6))))
        for count in (2, 7, 30):
            fit = fit.refit(runs[:count])
            assert not fit.rejected
        fit.validate(runs[0]).to_dict()
    assert not later
    assert_near(fit, DUFFING.truth, 0.02)


def test_a_free_run_reads_only_the_warm_up():
    fit = identify.ode(record(DUFFING.model, DUFFING.truth), DUFFING.model)
    fresh = record(DUFFING.model, DUFFING.truth, steps(seed=7), noise=0, x0=[0.8, -1])
    hidden = fresh.replace(y=np.where(np.arange(400)[:, None] < 30, fresh.y, 99))
    np.testing.assert_array_equal(fit.simulate(hidden, 30), fit.simulate(fresh, 30))
    assert np.abs(fit.simulate(fresh, 30) - fresh.y).max() < 0.01
    assert fit.simulate(fresh)[0, 0] == 0


def test_a_stored_fit_runs_alike_and_a_refit_gains_from_more_data():
    runs = [record(LAG.model, LAG.truth, steps(seed=k), seed=k) for k in range(4)]
    fit = identify.ode(runs[0], LAG.model, delay=(0, 0.1))
    again = identify.from_record(fit.to_record(), LAG.model)
    assert (again.params, again.std, str(again)) == (fit.params, fit.std, str(fit))
    np.testing.assert_array_equal(again.simulate(runs[1], 10), fit.simulate(runs[1], 10))
    assert again.refit(runs).std["K"] < 0.7 * fit.std["K"]
    assert len(fit.prior) == 2


def test_profile_and_posterior_follow_a_likelihood_summed_on_a_grid():
    u = steps(60, 20)[:, 0]
    y = noisy(lag_exactly(u, 1.3, 0.9, 20), 0.08)
    model = LAG.model.fix(K=(0.5, 3), tau=models.LogUniform(0.2, 5))
    fit = identify.ode(Data(u, y, 20, "zoh"), model, initial="rest")
    gains, taus = np.linspace(0.5, 3, 400), np.geomspace(0.2, 5, 400)
    shapes = np.array([lag_exactly(u, 1, tau, 20) for tau in taus])
    deviance = 60 * np.log(((y - gains[:, None, None] * shapes) ** 2).sum(axis=2))
    deviance -= deviance.min()
    inside = taus[deviance.min(axis=0) < fit.reach() ** 2]
    assert fit.profile("tau").interval == pytest.approx((inside[0], inside[-1]), rel=0.04)
    weights = np.exp(-deviance / 2).sum(axis=0)
    quartiles = np.interp([0.1, 0.5, 0.9], np.cumsum(weights) / weights.sum(), taus)
    np.testing.assert_allclose(np.quantile(fit.posterior(1500)["tau"], [0.1, 0.5, 0.9]), quartiles, rtol=0.05)


def test_a_long_record_is_fitted_to_its_standard_errors(script):
    pytest.importorskip("resource")
    assert script("study_ode_scale").measure(30_000)[2] < 4
