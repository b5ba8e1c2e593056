import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from siggen import ODE, Limits, SiggenError, design, models
from siggen.design import _focused

U_MODEL = ODE(lambda x, u, p, t: p.a * x + u, [0], {"a": (-3, -1)})
V_MODEL = ODE(lambda x, u, p, t: p.a * x + u**3, [0], {"a": (-3, -1)})


def quadrature(focus):
    """Points and weights of the u-model's measure for three samples at 2 Hz, from the exact solution."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    u = np.array(list(itertools.product(nodes, repeat=3)))
    lags = np.subtract.outer(np.arange(3), np.arange(3))
    phi = 0
    for node, weight in zip(nodes, weights, strict=True):
        a = node - 2 + 1e-20j
        slope = np.where(lags >= 0, np.exp(a * lags / 2) * np.expm1(a / 2) / a, 0).imag * 1e20
        phi += weight / 2 * np.log(np.sum((u @ slope.T) ** 2, axis=1))
    mass = np.exp((0.5 + 3 * focus) * phi) * np.prod(list(itertools.product(weights, repeat=3)), axis=1)
    return u, mass / mass.sum()


def features(u):
    return np.c_[u, u**2, u * np.roll(u, 1, axis=1)]


def assert_follows(played, focus):
    u, mass = quadrature(focus)
    mean = mass @ features(u)
    error = np.sqrt(mass @ (features(u) - mean) ** 2 / len(played))
    assert (np.abs(features(played).mean(axis=0) - mean) < 4 * error).all()


@pytest.mark.parametrize("focus", [0, 1])
@pytest.mark.parametrize(("model", "power"), [(U_MODEL, 1), (V_MODEL, 3)])
def test_short_draws_match_quadrature_for_both_engineers(model, power, focus):
    signals = design.Focused(model, 3, 2, (-1, 1), focus).sample(3000, seed=0)
    assert_follows(np.array([signal.values[:, 0] for signal in signals]) ** power, focus)


def test_invariant_itself_is_a_sampler():
    signals = [design.invariant(U_MODEL, 3, 2, (-1, 1), seed=seed, focus=1) for seed in range(100)]
    assert_follows(np.array([signal.values[:, 0] for signal in signals]), 1)


def test_the_chain_for_long_inputs_leaves_the_measure_unchanged(monkeypatch):
    monkeypatch.setattr(_focused, "_POPULATION_UP_TO", 0)
    monkeypatch.setattr(_focused, "_STEPS_FROM_NOISE", 40)
    signals = design.Focused(V_MODEL, 3, 2, (-1, 1), 1).sample(150, seed=0)
    assert_follows(np.array([signal.values[:, 0] for signal in signals]) ** 3, 1)


def test_a_long_draw_at_focus_0_is_uniform_where_the_plant_is_linear():
    played = design.invariant(V_MODEL, 400, 20, (-1, 1), seed=0, focus=0).values[:, 0] ** 3
    assert stats.kstest(played, stats.uniform(-1, 2).cdf).pvalue > 1e-3


def test_the_default_beats_the_best_classical_signal(lag, lag_covariances):
    signal = design.invariant(lag, samples=400, rate=20, limits=(-1, 1), seed=0)
    assert (signal.values.shape, signal.rate, signal.hold) == ((400, 1), 20, "zoh")
    assert -np.linalg.slogdet(lag_covariances(signal.values))[1].mean() / 2 > 4.571


def test_a_seed_gives_one_signal_and_none_a_fresh_one(lag):
    fresh = design.invariant(lag, 40, 4, (-1, 1))
    np.testing.assert_array_equal(
        fresh.values, design.invariant(lag, 40, 4, (-1, 1), seed=fresh.recipe["seed"]).values
    )
    assert not np.array_equal(fresh.values, design.invariant(lag, 40, 4, (-1, 1)).values)


def test_the_five_plants_reach_their_optimum(script):
    (row,) = script("study_design").shares(["saturating"], seeds=1)
    assert row["optimal"] > 0.97
    assert row["invariant"] > max(0.9, row["classical"])


def test_a_band_limited_signal_comes_near_the_best_held_one(script):
    study, model = script("study_design"), models.plant("duffing").model
    signal = design.optimal(model, 400, 20, (-1, 1), band=study.BAND, effort=0.4)
    assert np.exp(study.score("duffing", signal) - study.PLANTS["duffing"][2]) > 0.8


@pytest.mark.parametrize("band", [None, (0.1, 1)])
def test_every_limit_holds_on_the_played_waveform(lag, band):
    limits = Limits(-1, 2, slew=3, mean=(-0.05, 0.3), rms=0.7, window=3)
    signal = design.invariant(lag, 100, 10, limits, seed=1, band=band, operating_point=0.2, periods=2)
    wave = np.r_[0.2, signal.waveform(32)[:, 0], 0.2]
    assert len(signal) == 200
    assert -1 <= wave.min() < wave.max() <= 2
    assert np.abs(np.diff(wave)).max() <= 3 / 10 / (32 if band else 1)
    assert -0.05 <= wave.mean() <= 0.3
    assert 0.65 < np.sqrt(np.convolve(wave**2, np.ones(960) / 960, "valid").max()) <= 0.7005
    if band:
        power = np.abs(np.fft.rfft(signal.values[:100, 0] - 0.2)) ** 2
        assert power[1:11].sum() == pytest.approx(power.sum())


def test_predicted_quantities_stay_in_range_over_the_whole_prior():
    model = models.plant("resonator").model
    keep = [design.Keep(-1, 1), design.Keep(-4, 4, lambda x, u, p, t: x[1])]
    signal = design.invariant(model, 120, 20, (-1, 1), seed=0, keep=keep)
    both = ODE(model.equations.f, [0, 0], model.params, lambda x, u, p, t: x)
    dense = np.r_[signal.waveform(10), np.zeros((400, 1))]
    cube = np.r_[
        np.random.default_rng(0).random((100, 3)), np.c_[np.ones(100), np.linspace(0, 1, 100), np.zeros(100)]
    ]
    peaks = np.max(
        [np.abs(models.simulate(both, theta, dense, 200).y).max(axis=0) for theta in model.prior.at(cube)], 0
    )
    assert 0.9 < (peaks / [1, 4]).max() <= 1


def explodes(x, u, p, t):
    return p.a * x**2 + u


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (ODE(explodes, [1], {"a": (-1, 2)}), {}, "diverges in its prior, at a = "),
        (
            ODE(lambda x, u, p, t: p.a * p.b * u - p.c * x, [0], dict.fromkeys("abc", (1, 2))),
            {},
            "tell a and b apart",
        ),
        (
            ODE(lambda x, u, p, t: u - p.a * x, [0], {"a": (1, 2), "idle": (1, 2)}),
            {},
            "No input can show idle",
        ),
        (U_MODEL.fix(a=-1), {}, "no free parameter"),
        (U_MODEL, {"band": (1, 11)}, "11 Hz, above the Nyquist frequency of 10 Hz"),
        (U_MODEL, {"limits": (1, -1)}, "low must be below high"),
        (U_MODEL, {"limits": Limits(0.5, 1, rms=0.2)}, "No input meets the limits"),
        (U_MODEL, {"limits": Limits(-1, 1, duration=1)}, "lasts 2 s"),
        (U_MODEL, {"focus": -1}, "focus is -1"),
        (U_MODEL, {"keep": [design.Keep(1, 2)]}, "Even a steady input"),
        (
            ODE(lambda x, u, p, t: p.a * u * jnp.ones(1), [0], {"a": (1, 2)}),
            {"operating_point": 0.5},
            "does not settle",
        ),
    ],
)
def test_a_hopeless_request_names_the_cause(model, options, message):
    with pytest.raises(SiggenError, match=message):
        design.invariant(model, **{"samples": 40, "rate": 20, "limits": (-1, 1), **options})
