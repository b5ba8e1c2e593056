"""Continuous-time transfer functions, against simulations on a finer grid and against exact spectra."""

import numpy as np
import pytest
from scipy import signal

from siggen import Data, identify


def stepped(rng, plant, samples=400, delay=0, between="zoh", noise=0.01):
    """At 10 Hz, from a simulation at 100 Hz; `delay` is in its steps."""
    u = rng.uniform(-1, 1, samples)
    fine = (
        np.repeat(u, 10) if between == "zoh" else np.interp(np.arange(10 * samples) / 10, range(samples), u)
    )
    b, a, _ = signal.cont2discrete(plant, 0.01, "zoh" if between == "zoh" else "foh")
    y = signal.lfilter(b[0], a, np.pad(fine, (delay, 0)))[: 10 * samples : 10]
    return Data(u, y + noise * y.std() * rng.standard_normal(samples), rate=10, hold=between)


def test_orders_and_a_dead_time_between_samples_are_found():
    fit = identify.tf(stepped(np.random.default_rng(0), ([-2, 4], [1, 3, 2]), delay=43))
    expected = {"a1": 3, "a2": 2, "b1": -2, "b2": 4, "delay": 0.43, "offset": 0}
    assert fit.params == pytest.approx(expected, rel=0.02, abs=0.002)
    assert fit.zeros().value == pytest.approx([2], rel=0.02)


def test_a_dead_time_of_zero_has_a_step_response_and_no_warning():
    data = stepped(np.random.default_rng(0), ([2], [1, 1]))
    fit = identify.tf(data.replace(y=data.y + 0.01 * data.u), 1, 0)
    assert fit.params["delay"] == pytest.approx(0, abs=2e-3)
    assert fit.step(50).value == pytest.approx(2 - 2 * np.exp(-np.arange(50) / 10), abs=0.03)
    assert not fit.remarks


def test_a_zero_that_would_trade_with_the_dead_time_is_not_chosen():
    rng, lines, runs = np.random.default_rng(36), np.arange(201), []
    for _ in range(3):
        u = np.fft.irfft(
            np.exp(2j * np.pi * rng.random(201)) * (lines > 0) * (lines < 160) / np.sqrt(lines + 1)
        )
        y = signal.lfilter([0, 2 - 2 * np.exp(-0.1)], [1, -np.exp(-0.1)], u)
        runs.append(Data(u, y + 0.1 * y.std() * rng.standard_normal(400), 10, "zoh"))
    fit = identify.tf(runs, feedback=False)
    assert fit.orders == {"poles": 1, "zeros": 0}
    assert not fit.unidentified


def test_poles_do_not_chase_the_cd_players_disturbance(script, shared_data):
    percent, fit = script("study_daisy").score(shared_data, "cdplayer", "tf")
    assert percent > 70
    assert fit.poles().value.real.max() < 0


def test_a_lead_network_keeps_its_direct_path():
    fit = identify.tf(stepped(np.random.default_rng(0), ([3, 2], [1, 4])))
    assert fit.params == pytest.approx({"a1": 4, "b1": 3, "b2": 2, "delay": 0, "offset": 0}, abs=0.03)


@pytest.mark.parametrize("between", ["zoh", "linear"])
def test_an_unknown_hold_is_chosen_and_named(between):
    data = stepped(np.random.default_rng(0), ([6], [1, 6]), between=between, noise=0.002)
    fit = identify.tf(data.replace(hold=None), 1, 0, delay=0)
    assert f"taken as '{between}'" in str(fit)
    assert fit.params["a1"] == pytest.approx(6, rel=0.005)


@pytest.mark.parametrize("bias", [0, 0.05, 3])
def test_an_integrator_whose_input_rests_at_a_bias(bias):
    data = stepped(np.random.default_rng(0), ([5], [1, 2, 0]), 600, noise=0.002)
    data = data.replace(u=data.u + bias)
    fit = identify.tf(data[:450])
    assert fit.theta[:3] == pytest.approx([2, 0, 5], rel=0.01, abs=0.005)
    assert fit.validate(data, 450).fit[0] > 97


@pytest.mark.parametrize(("family", "orders"), [("tf", ()), ("oe", (2, 2, 1)), ("subspace", (2,))])
def test_many_experiments(family, orders):
    rng = np.random.default_rng(0)
    fit = getattr(identify, family)([stepped(rng, ([8], [1, 1, 4]), 700) for _ in range(24)], *orders)
    assert fit.gain().value == pytest.approx(2, rel=0.002)
    assert len(fit.poles().value) == 2


@pytest.mark.parametrize("period", [1024, None])
def test_a_band_limited_record_through_a_coupling_capacitor(period):
    rng, hertz = np.random.default_rng(0), np.fft.rfftfreq(1024, 1 / 8000)
    lines = ((hertz > 20) & (hertz < 3000)) * np.exp(2j * np.pi * rng.random(513))
    s = 2j * np.pi * hertz
    response = 4000 * s / (s + 150) / (s + 4000) * np.exp(-s * 7e-4)
    u, y = (np.tile(np.fft.irfft(one), 2) for one in (lines, lines * response))
    y += 0.002 * y.std() * rng.standard_normal(2048)
    fit = identify.tf(Data(u, y, 8000, "bandlimited", period=period))
    assert fit.orders == {"poles": 2, "zeros": 1}
    assert fit.response(hertz[3:380]).value == pytest.approx(response[3:380], rel=0.003)
    assert fit.validate(fit.data[0]).fit[0] > (99.7 if period else 99)
    assert fit.intervals_hold
