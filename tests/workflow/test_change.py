import numpy as np
import pytest
from scipy.signal import lfilter

from siggen import Data
from siggen.workflow import compare_responses

RANDOM = np.random.default_rng(0)
K = np.arange(600)
INPUTS = {"prbs": np.repeat(RANDOM.choice([-1.0, 1.0], 120), 5), "step": np.ones(600), "sine": np.sin(K / 7)}


def response(u, gain=1.0, offset=0.0, delay=0, aligned=True):
    y = np.interp(K - delay, K, gain * lfilter([0, 0.1], [1, -0.9], u)) + offset
    y += 0.01 * RANDOM.normal(size=len(u))
    y[RANDOM.integers(600)] = np.nan
    return Data(u, y, 10, aligned=aligned)


@pytest.mark.parametrize("kind", INPUTS)
def test_a_change_of_gain_or_offset_is_found_and_sized(kind):
    u = INPUTS[kind]
    assert not compare_responses(response(u), response(u)).changed
    assert compare_responses(response(u), response(u, gain=1.05)).changed
    shifted = compare_responses(response(u), response(u, offset=0.05)[:500])
    assert shifted.changed
    assert (*shifted.change, *shifted.noise) == pytest.approx((0.05, 0.01), rel=0.15)


def test_an_unknown_delay_of_the_instruments_is_no_change():
    u = lfilter([0.2], [1, -0.8], INPUTS["prbs"])
    assert compare_responses(response(u), response(u, delay=7.4)).changed
    assert not compare_responses(response(u), response(u, delay=7.4, aligned=False)).changed
    assert compare_responses(response(u), response(u, 1.1, delay=7.4, aligned=False)).changed


def test_false_alarms_are_rare_also_with_a_drifting_sensor(script):
    alarms = script("study_replay").alarms
    assert alarms("lag", "white", 40) == alarms("lag", "drifting", 40) == alarms("lag", "half drift", 40) == 0
    assert alarms("resonator", "white", 10, ("zeta", 1.05)) == 1


def test_hum_is_no_change_and_hides_none(script):
    alarms = script("study_replay").alarms
    assert alarms("lag", "loud hum", 20) == alarms("lag", "hum", 10, samples=4000) == 0
    assert alarms("lag", "loud hum", 5, ("K", 1.05)) == 1


PERIODIC = {
    "sine": INPUTS["sine"],
    "multisine": sum(np.sin(2 * np.pi * k * K / 100 + k**2) for k in range(1, 13)) / 3,
    "repeated": np.tile(INPUTS["prbs"][:60], 10),
}


@pytest.mark.parametrize("kind", PERIODIC)
def test_the_lines_of_a_periodic_input_are_not_taken_for_hum(kind):
    u, random = PERIODIC[kind], np.random.default_rng(1)

    def record(pole, phase):
        y = lfilter([0, 1 - pole], [1, -pole], u) + 0.05 * np.sin(1.1 * K + phase)
        y += 0.01 * random.normal(size=len(u))
        y[random.integers(600)] = np.nan
        return Data(u, y, 10)

    same = compare_responses(record(0.9, 0), record(0.9, np.pi / 2))
    assert not same.changed
    assert same.noise[0] == pytest.approx(np.hypot(0.01, 0.05 / 2**0.5), rel=0.05)
    assert compare_responses(record(0.9, 0), record(0.89, np.pi / 2)).changed


def test_a_plant_that_rings_through_the_record_is_not_taken_for_hum():
    random = np.random.default_rng(2)
    rings = (1 - np.exp(-K / 300) * np.cos(w * K) + 0.005 * random.normal(size=600) for w in (0.4, 0.4001))
    assert compare_responses(*(Data(INPUTS["step"], y, 10) for y in rings)).changed
