import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import siggen
from siggen.bench._guard import Guard
from siggen.bench._settle import is_steady
from siggen.bench._setup import Output
from siggen.core.recording import Channel
from siggen.instruments import Fault

SQUARE = siggen.Signal(np.tile(np.repeat([1.0, -1.0], 20), 10), 1)


def watch(codes, signal=SQUARE, block=50, lead=64, **keys):
    """Ten frames a sample, from a 10-bit converter."""
    wire = Output(name="y", **keys)
    guard, channel = (
        Guard(wire, signal, siggen.Limits(-1, 1), True),
        wire.calibrated(Channel("", low=0, high=1023)),
    )
    times = (np.arange(len(codes)) - lead) / 10
    for at in range(0, len(codes), block):
        guard.inspect(channel, codes[at : at + block], times[at : at + block], 10)
    return guard.flags()


@given(st.floats(0.2, 30), st.floats(0, 1), st.integers(1, 500))
def test_a_live_sensor_never_trips_whatever_its_noise(noise, offset, block):
    still = siggen.Signal(np.zeros(400), 1)
    codes = np.rint(500 + offset + np.random.default_rng(block).normal(0, noise, 4000))
    assert not [flag for flag in watch(codes, still, block) if "never changed" in flag]


@given(st.integers(100, 3900), st.integers(1, 500))
def test_a_noisy_sensor_that_freezes_trips_within_a_few_samples(at, block):
    codes = np.rint(np.random.default_rng(at).normal(500, 8, 4000))
    codes[at:] = codes[at]
    with pytest.raises(Fault, match="lost its noise"):
        watch(codes[: at + 40], block=block)


def test_a_quiet_sensor_trips_only_if_the_input_moves_while_it_stands_still():
    codes = np.full(4000, 500.0)
    with pytest.raises(Fault, match="while the input moved"):
        watch(codes)
    assert watch(codes, siggen.Signal(np.ones(400), 1)) == []
    assert watch(codes, frozen=False) == []
    assert "never changed" in watch(codes, frozen=1000.0)[0]


def test_a_sensor_may_rest_at_the_bottom_of_its_range_if_the_file_says_so():
    codes = np.r_[np.zeros(70), np.arange(100.0)]
    with pytest.raises(Fault, match="Railed"):
        watch(codes)
    assert watch(codes, rests_at_zero=True) == []


def test_settling_sees_drift_and_ringing_through_noise():
    t, noise = np.arange(300.0)[:, None], np.random.default_rng(0).normal(0, 0.01, (300, 1))
    assert is_steady(noise)
    assert is_steady(1 - np.exp(-t / 30) + noise)
    assert not is_steady(t / 1000 + noise)
    assert not is_steady(1 - np.exp(-t / 150) * np.cos(t / 2) + noise)
