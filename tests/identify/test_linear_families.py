"""What every linear family owes its users: the faults reported against other tools, and real records."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import lfilter

from siggen import Data, SiggenError, identify

# Each family with the orders of a second-order plant with one sample of delay.
SECOND_ORDER = {
    "arx": {"na": 2, "nb": 2, "nk": 1},
    "iv": {"na": 2, "nb": 2, "nk": 1},
    "armax": {"na": 2, "nb": 2, "nc": 2, "nk": 1},
    "oe": {"nb": 2, "nf": 2, "nk": 1},
    "bj": {"nb": 2, "nc": 1, "nd": 1, "nf": 2, "nk": 1},
    "fir": {"nb": 60, "nk": 1},
    "subspace": {"order": 2},
    "tf": {"poles": 2, "zeros": 1, "delay": 0, "hold": "zoh"},
}
B, A = [0, 1.0, 0.5], [1, -1.5, 0.7]
HERTZ = np.array([0.0, 0.02, 0.06, 0.15])
TRUTH = np.polyval(B[::-1], np.exp(-2j * np.pi * HERTZ)) / np.polyval(A[::-1], np.exp(-2j * np.pi * HERTZ))

every_family = pytest.mark.parametrize("family", SECOND_ORDER)


def fit(family, data, **options):
    return getattr(identify, family)(data, **SECOND_ORDER[family], **options)


def signals(samples=600, noise=0.02, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.choice([-1.0, 1.0], samples + 100)
    return u[100:], (lfilter(B, A, u) + noise * rng.standard_normal(len(u)))[100:]


def error(found, delay=0):
    sampled = found.model.system(found.theta).response(HERTZ).ravel()
    return np.abs(sampled * np.exp(2j * np.pi * HERTZ * delay) / TRUTH - 1).max()


@every_family
def test_finds_the_plant_with_orders_of_its_own_choice(family):
    found = getattr(identify, family)(Data(*signals(), rate=1))
    assert error(found) < 0.02
    assert found.validate(Data(*signals(seed=1), rate=1)).fit[0] > (93 if family == "fir" else 98)
    again = found.refit(Data(*signals(seed=1), rate=1))
    assert again.names == found.names
    assert error(again) < 0.02


@pytest.mark.parametrize(("family", "most"), [("armax", 4), ("subspace", 5)])
def test_short_white_noise_seldom_gets_dynamics(family, most):
    records = (Data(*np.random.default_rng(seed).standard_normal((2, 100)), rate=1) for seed in range(20))
    assert sum(len(getattr(identify, family)(data).names) > most for data in records) <= 2


@every_family
def test_unrelated_slow_noise_gets_no_fit(family):
    rng = np.random.default_rng(3)
    data = Data(rng.standard_normal(4000), lfilter([1], [1, -0.99], rng.standard_normal(4000)), rate=1)
    scored = getattr(identify, family)(data).validate(data)
    assert abs(scored.fit[0]) < 8
    assert "no clear response" in str(scored.model)
    assert f"{scored.fit[0]:.1f}%" in repr(scored)
    if family == "arx":
        assert 80 < scored.prediction_fit[0] < 92


@pytest.mark.parametrize("family", sorted(SECOND_ORDER.keys() - {"fir"}))
def test_an_initial_state_costs_nothing(family):
    u = np.random.default_rng(0).standard_normal(300)
    data = Data(u, lfilter([0, 0.05], [1, -0.95], u) + 10 * 0.95 ** np.arange(300), rate=1)
    found = getattr(identify, family)(data)
    assert found.validate(data).fit[0] > 99.99
    assert found.poles().value == pytest.approx([np.log(0.95) if family == "tf" else 0.95], rel=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda data: identify.arx(data, 4, 4, 1),
        lambda data: identify.arx(data, 4, 4),
        lambda data: identify.iv(data, 4, 4, 1),
        lambda data: identify.armax(data, 4, 4, 4, 1),
        lambda data: identify.oe(data, 4, 4, 1),
        lambda data: identify.bj(data, 4, 1, 1, 4),
        lambda data: identify.fir(data, 4, 1, regularize=0),
        lambda data: identify.subspace(data, 4),
        lambda data: identify.tf(data, 4),
    ],
)
def test_a_sine_is_refused_for_order_four(call):
    u = np.sin(0.3 * np.arange(500))
    with pytest.raises(SiggenError, match="excites order 2 only"):
        call(Data(u, lfilter(B, A, u) + 0.01 * np.random.default_rng(0).standard_normal(500), rate=1))


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("family", ["arx", "iv", "armax", "oe", "bj", "fir"])
def test_finds_a_delay_of_two(family, noise):
    rng = np.random.default_rng(0)
    u = rng.standard_normal(500)
    y = lfilter([0, 0, 0.8], [1, 0, 0.25], u) + noise * rng.standard_normal(500)
    found = getattr(identify, family)(Data(u, y, rate=1))
    assert found.orders["nk"] == 2
    assert found.params["b1"] == pytest.approx(0.8, abs=0.003)


@every_family
def test_finds_a_long_delay(family):
    u, y = signals(2000)
    found = getattr(identify, family)(Data(u[137:], y[:-137], rate=1))
    assert error(found, 137) < 0.02


@pytest.mark.parametrize("family", ["arx", "iv", "armax", "oe", "bj"])
def test_two_inputs_with_their_own_orders(family):
    rng = np.random.default_rng(0)
    u = rng.standard_normal((800, 2))
    y = lfilter([0, 0, 0, 1, 0.5], A, u[:, 0]) + lfilter([0, 0.3, -0.2, 0.4], A, u[:, 1])
    data = Data(u, y + 0.001 * rng.standard_normal(800), rate=1)
    found = getattr(identify, family)(data, **SECOND_ORDER[family] | {"nb": (2, 3), "nk": (3, 1)})
    expected = {"b1_u1": 1, "b2_u1": 0.5, "b1_u2": 0.3, "b2_u2": -0.2, "b3_u2": 0.4}
    assert {name: found.params[name] for name in expected} == pytest.approx(expected, abs=0.002)


@every_family
def test_two_inputs_and_two_outputs(family):
    rng = np.random.default_rng(0)
    u = rng.standard_normal((900, 2)) + np.array([5, 0])
    modes = np.column_stack(
        [lfilter([0, 1], [1, -0.8], u @ [1, 0.5]), lfilter([0, 1], [1, -0.4], u @ [-0.3, 1])]
    )
    clean = modes @ [[1, 200], [0.5, -700]] + [3, 40]
    data = Data(u, clean + [0.01, 5] * rng.standard_normal((900, 2)), rate=1)[100:]
    found = getattr(identify, family)(
        data[:500], **({} if family in ("arx", "subspace") else SECOND_ORDER[family])
    )
    assert min(found.validate(data, 500).fit) > 98
    gain = np.array([[1, 200], [0.5, -700]]).T @ (np.array([[1, 0.5], [-0.3, 1]]) / [[0.2], [0.6]])
    assert found.gain().value == pytest.approx(gain, rel=0.05)
    restored = identify.from_record(found.to_record())
    assert np.array_equal(restored.simulate(data, 20), found.simulate(data, 20))


@every_family
def test_any_type_and_shape_gives_the_float64_result(family):
    u, y = signals()
    y = np.round(100 * y)
    expected = fit(family, Data(u, y, rate=1)).theta
    frozen = y[:, None].copy()
    frozen.flags.writeable = False
    for given in (
        (u.astype(np.int8), y.astype(int)),
        (u.astype(np.float32)[:, None], frozen),
        (u.copy(), y.copy()),
    ):
        assert np.array_equal(fit(family, Data(*given, rate=1)).theta, expected)
        assert np.array_equal(given[0].ravel(), u)
        assert np.array_equal(given[1].ravel(), y)


@every_family
@pytest.mark.parametrize(("shift", "factor"), [(300, 1), (0, 1e-6), (0, 1e9)])
def test_offsets_and_units_leave_the_dynamics_alone(family, shift, factor):
    u, y = signals()
    moved = Data(factor * u + shift, factor * y + shift, rate=1)
    plain, found = fit(family, Data(u, y, rate=1)), fit(family, moved)
    assert found.response(HERTZ).value == pytest.approx(plain.response(HERTZ).value, rel=1e-4)
    assert found.gain().std == pytest.approx(plain.gain().std, rel=1e-2)
    assert found.simulate(moved)[200:] == pytest.approx(
        factor * plain.simulate(plain.data[0])[200:] + shift, abs=1e-2 * factor
    )
    assert getattr(identify, family)(moved).orders == getattr(identify, family)(Data(u, y, rate=1)).orders


@every_family
def test_a_missing_sample_is_left_out_and_reported(family):
    u, y = signals()
    plain = fit(family, Data(u, y, rate=1))
    y[301] = np.nan
    found = fit(family, Data(u, y, rate=1))
    assert abs(found.gain().value - plain.gain().value) < plain.gain().std
    assert "1 missing sample" in str(found)
    assert np.isfinite(found.predict(Data(u, y, rate=1), 3)).all()


@every_family
def test_scattered_and_long_gaps(family):
    u, y = signals(2000)
    y[np.random.default_rng(1).random(2000) < 0.1] = np.nan
    y[800:900] = np.nan
    assert error(fit(family, Data(u, y, rate=1))) < 0.02
    assert error(getattr(identify, family)(Data(u, y, rate=1))) < 0.03


@every_family
def test_a_drift_is_found(family):
    u, y = signals(1500)
    data = Data(u, y + 0.01 * np.arange(1500), rate=1)
    found = fit(family, data[:1000])
    assert error(found) < 0.02
    assert "drifts" in str(found)
    assert found.validate(data, 1000).fit[0] > 98
    assert found.validate(data[1000:], warmup=100).fit[0] > 97
    assert "drift" not in fit(family, Data(u, y, rate=1)).params


@every_family
def test_experiments_with_their_own_states_and_levels(family):
    parts = [signals(300, seed=seed) for seed in range(3)]
    assert error(fit(family, [Data(u, y, rate=1) for u, y in parts])) < 0.02
    found = fit(family, [Data(u, y + 4 * k, rate=1) for k, (u, y) in enumerate(parts)])
    assert error(found) < 0.02
    assert "different levels" in str(found)


@every_family
def test_weights_losses_and_penalties_are_those_of_curves(family):
    u, y = signals(1000)
    spoiled = y + np.where(np.arange(1000) >= 700, np.random.default_rng(1).normal(0, 5, 1000), 0)
    assert error(fit(family, Data(u, spoiled, rate=1), weights=np.arange(1000) < 700)) < 0.02
    spiky = y + 40 * (np.arange(1000) % 97 == 50)
    if family in ("oe", "tf", "fir"):
        assert error(fit(family, Data(u, spiky, rate=1), loss="cauchy")) < 0.02
    plain, shrunk = (fit(family, Data(u, y, rate=1), regularize=delta) for delta in (0, 1.0))
    assert shrunk.dimension < plain.dimension
    assert np.linalg.norm(shrunk.theta[:-1]) < np.linalg.norm(plain.theta[:-1])
    assert error(fit(family, Data(u, y, rate=1), regularize="auto", loss="huber")) < 0.02


@every_family
def test_a_free_run_reads_only_its_warmup_and_a_prediction_only_the_past(family):
    u, y = signals()
    found = fit(family, Data(u, y, rate=1))
    spoiled = Data(u, np.where(np.arange(600) < 100, y, -y), rate=1)
    assert np.array_equal(found.simulate(spoiled, 100), found.simulate(found.data[0], 100))
    assert found.predict(spoiled, 5)[:105] == pytest.approx(found.predict(found.data[0], 5)[:105], abs=1e-9)
    assert found.predict(spoiled, 600) == pytest.approx(found.simulate(spoiled), abs=1e-6)
    assert found.simulate(spoiled)[:, 0] == pytest.approx(lfilter(B, A, u), abs=0.2)


@pytest.mark.parametrize("family", ["arx", "armax", "oe", "bj", "subspace", "tf"])
def test_an_integrator(family):
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], 1000)
    data = Data(u, 5 + lfilter([0, 0.1, 0.08], [1, -1.7, 0.7], u) + 0.001 * rng.standard_normal(1000), rate=1)
    found = fit(family, data[:700])
    assert found.validate(data, 700).fit[0] > 95
    assert identify.fit_percent(data.y, found.simulate(data))[0] > 95


@pytest.mark.parametrize("family", ["arx", "oe", "tf"])
def test_a_step_test_that_starts_almost_at_once(family):
    u = 2.0 * (np.arange(300) >= 2)
    y = 20 + lfilter([0, 0.15], [1, -0.95], u) + 0.005 * np.random.default_rng(0).standard_normal(300)
    assert getattr(identify, family)(Data(u, y, rate=1)).gain().value == pytest.approx(3, rel=0.01)


@every_family
def test_uneven_samples_are_never_taken_as_even_in_silence(family):
    u, y = signals(1200)
    u = np.repeat(u[::4], 4)
    y = lfilter(B, A, u) + 0.01 * np.random.default_rng(2).standard_normal(1200)
    kept = np.flatnonzero(np.arange(1200) % 200 != 42)
    data = Data(u[kept], y[kept], rate=1, hold="zoh", times=kept)
    found = fit(family, data)
    assert error(found) < 0.02
    assert "uneven" in str(found)
    assert found.simulate(data).shape == data.y.shape
    assert found.validate(data).fit[0] > 98


@every_family
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Data(np.ones(200), np.arange(200.0), rate=1), "never changes"),
        (Data(signals()[0], np.ones(600), rate=1), "never changes"),
        (Data(signals()[0], np.full(600, np.nan), rate=1), "missing"),
        (Data([0, 1, 0], [0, 0, 1], rate=1), "few|excites|samples"),
        ([Data(*signals(), rate=1), Data(*signals(), rate=2)], "one rate"),
        (np.zeros((9, 2)), "give Data"),
    ],
)
def test_hopeless_data_get_one_clear_error(family, data, message):
    for orders in (SECOND_ORDER[family], {}):
        with pytest.raises(SiggenError, match=message):
            getattr(identify, family)(data, **orders)


def test_bad_arguments_are_named():
    data = Data(*signals(), rate=1)
    for arguments, message in [
        ({"na": -1}, "na is -1"),
        ({"nb": 1.5}, "nb is 1.5"),
        ({"nb": (1, 2, 3)}, "nb is"),
        ({"na": 10**9}, "na is"),
        ({"na": 2, "nb": 2, "nk": 5000}, "samples"),
        ({"nk": 5000}, "samples"),
        ({"na": 400, "nb": 2}, "samples"),
        ({"ofset": False}, "Did you mean 'offset'"),
        ({"loss": "hubr"}, "Did you mean 'huber'"),
        ({"weights": [1, 2]}, "weights has shape"),
        ({"regularize": -1}, "regularize is -1"),
    ]:
        for family in (identify.arx, identify.armax):
            with pytest.raises(SiggenError, match=message):
                family(data, **arguments)


def test_an_arx_fit_loads_nothing_heavy():
    program = (
        "import sys, numpy as np, siggen; u = np.random.default_rng(0).normal(size=300)\n"
        "data = siggen.Data(u, np.convolve(u, [0, 1, .5, .2])[:300] + u[::-1] / 9, 1)\n"
        "fit = siggen.identify.arx(data); print(fit, fit.validate(data, 200), file=sys.stderr)\n"
        "print(*{'jax', 'matplotlib', 'scipy.signal', 'scipy.stats', 'scipy.optimize'} & set(sys.modules))"
    )
    assert not subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip()


def test_an_input_that_repeats_does_not_fake_a_dead_time(shared_data):
    table = np.loadtxt(shared_data / "buck_converter" / "buck_id.csv", delimiter=",", skiprows=1)[:490]
    assert identify.arx(Data(table[:, -2], table[:, -1], rate=1e5)).orders["nk"] < 10


@pytest.mark.parametrize("record", ["dryer", "robotArm", "exchanger", "cdplayer"])
def test_measured_records_are_fitted_as_well_as_by_the_peers(script, shared_data, record):
    study = script("study_daisy")
    for family in ("subspace",) if record == "cdplayer" else ("arx", "subspace"):
        assert study.score(shared_data, record, family)[0] > study.RECORDS[record][-1] - 1
