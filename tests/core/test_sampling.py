import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from siggen import Signal
from siggen.core import sampling, stencils
from siggen.core.errors import StorageError
from siggen.core.recording import Channel, Recording

Y = (Channel("y"),)


def lag_response(u, tau, t):
    """The closed form: a sum of step responses. The rate is 1 Hz."""
    since = np.maximum(t[:, None] - np.arange(len(u) + 1), 0)
    return -np.expm1(-since / tau) @ np.diff(u, prepend=0, append=0)


def frames(samples, ratio, lead=1.37):
    return (np.arange(int((samples + 3) * ratio)) / ratio) - lead


@given(st.floats(24, 300), st.floats(0.5, 20), st.integers(0, 99))
def test_a_held_response_is_estimated_without_delay_or_bias(ratio, tau, seed):
    u, t = np.random.default_rng(seed).uniform(-1, 1, 30), frames(30, ratio)
    recording = Recording(lag_response(u, tau, t)[:, None], ratio, Y, t[0], blur=1.5)
    data = sampling.on_grid(Signal(u, 1), recording)
    np.testing.assert_allclose(data.y[:, 0], lag_response(u, tau, np.arange(31.0)), atol=3e-3 / tau**2 + 1e-5)
    assert data.u[:, 0].tolist() == [*u, u[-1]]


@pytest.mark.parametrize("hold", ["zoh", "bandlimited"])
def test_white_noise_stays_white_and_shrinks_as_the_stencil_says(hold):
    t = frames(4000, 100.3)
    noise = np.random.default_rng(0).normal(size=(len(t), 1))
    y = sampling.on_grid(Signal(np.zeros(4000), 1, hold), Recording(noise, 100.3, Y, t[0], blur=1.5)).y[:, 0]
    assert y.std() == pytest.approx(
        stencils.for_output(hold, 100.3, 1.5).noise_gain(np.arange(10) / 10), rel=0.04
    )
    assert y.std() < 0.75
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.05


@pytest.mark.parametrize("ratio", [1, 2.4, 6, 16, 147.3])
def test_a_band_limited_response_is_filtered_without_delay(ratio):
    def wave(t):
        return np.sin(2 * np.pi * 0.3 * t + 1) + np.cos(2 * np.pi * 0.05 * t)

    t = frames(200, ratio, lead=40.37)
    recording = Recording(wave(t)[:, None], ratio, Y, t[0], blur=4)
    data = sampling.on_grid(Signal(np.zeros(100), 1, "bandlimited"), recording)
    np.testing.assert_allclose(data.y[1:-1, 0], wave(np.arange(1, 100)), atol=1e-3)
    np.testing.assert_allclose(data.y[[0, -1], 0], wave(np.array([0, 100])), atol=0.03)
    assert data.period == 100


@pytest.mark.parametrize(("direct", "tau"), [(0.5, 2.0), (0.0, 0.05), (0.0, 2.0)])
def test_feedthrough_is_taken_after_the_step_and_a_fast_lag_before_it(direct, tau):
    u, t = np.random.default_rng(1).uniform(-1, 1, 60), frames(60, 200)
    held = np.where((t >= 0) & (t < 60), u[np.clip(t.astype(int), 0, 59)], 0)
    recording = Recording((lag_response(u, tau, t) + direct * held)[:, None], 200, Y, t[0], blur=1.5)
    data = sampling.on_grid(Signal(u, 1), recording)
    np.testing.assert_allclose(
        data.y[:, 0], lag_response(u, tau, np.arange(61.0)) + direct * data.u[:, 0], atol=1e-4
    )
    assert bool(data.notes) == bool(direct)


@given(st.integers(150, 2300))
def test_a_recording_that_was_cut_off_gives_a_prefix(kept):
    u, t = np.linspace(-1, 1, 20), frames(20, 100)
    codes = lag_response(u, 2, t)[:, None]
    whole, cut = (
        sampling.on_grid(Signal(u, 1), Recording(c, 100, Y, t[0], blur=1)) for c in (codes, codes[:kept])
    )
    assert min(int(t[kept - 1]), 20) < len(cut) <= t[kept - 1] + 1.011
    np.testing.assert_allclose(cut.y, whole.y[: len(cut)], atol=1e-12)


def test_a_recording_that_ends_before_the_signal_holds_no_data():
    with pytest.raises(StorageError, match="ends before"):
        sampling.on_grid(Signal([1, 1], 1), Recording(np.zeros((5, 1)), 10, Y, -1.0))


def test_clipped_samples_are_missing_and_coarse_codes_replace_the_design():
    channels, dac = (Channel("y", low=0, high=255),), Channel("u", gain=0.25, low=0, high=4)
    recording = Recording(np.array([[10], [255], [30]]), 1, channels, sources=(dac,))
    data = sampling.on_grid(Signal([0.3, 0.9], 1), recording)
    np.testing.assert_array_equal(data.y[:, 0], [10, np.nan, 30])
    assert data.u[:, 0].tolist() == [0.25, 1, 1]


def test_a_measured_input_aligns_a_recording_of_unknown_delay():
    u, t = np.random.default_rng(2).uniform(-1, 1, 40), frames(40, 100)
    held = np.where((t >= 0) & (t < 40), u[np.clip(t.astype(int), 0, 39)], 0)
    codes = np.column_stack([lag_response(u, 2, t), 0.9 * held])
    recording = Recording(codes, 100, (*Y, Channel("i", role="input")), t[0] + 0.43, aligned=False, blur=2)
    data = sampling.on_grid(Signal(u, 1), recording)
    assert data.aligned
    np.testing.assert_allclose(data.u[:-1, 0], 0.9 * u)
    np.testing.assert_allclose(data.y[:, 0], lag_response(u, 2, np.arange(41.0)), atol=0.01)


@pytest.mark.parametrize(("late", "expected"), [(0.001, None), (0.2, [0, 1.2, 2])])
def test_true_times_reach_the_data_where_they_are_uneven(late, expected):
    codes = np.array([[5, 0], [6, 1 + late], [7, 2]])
    recording = Recording(codes, 1, (*Y, Channel("t", role="clock")), times=codes[:, 1] - 0.01)
    times = sampling.on_grid(Signal([1, 1], 1), recording).times
    assert (None if times is None else times.tolist()) == expected
