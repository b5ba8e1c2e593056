import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample

from siggen import Data, Limits, SiggenError, Signal
from siggen.core.excitation import excitation_order
from siggen.core.waveform import extremes

SEEDS = st.integers(0, 2**32)


def test_records_copy_and_freeze_what_they_are_given():
    given = np.array([1, 2, 3])
    signal = Signal(given, 10)
    given[0] = 9
    assert signal.values.tolist() == [[1.0], [2.0], [3.0]]
    with pytest.raises(ValueError, match="read-only"):
        signal.values[0] = 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Signal([], 1), "is empty"),
        (lambda: Signal([0, np.nan], 1), "nan at sample 1"),
        (lambda: Signal([1j], 1), "real numbers"),
        (lambda: Signal([0], 0), "above 0 Hz"),
        (lambda: Signal([0], 1, "zho"), "Did you mean 'zoh'"),
        (lambda: Data([0, 1], [0], 1), "u has 2 samples and y has 1"),
        (lambda: Data([0, 1], [0, np.inf], 1), "inf at sample 1"),
        (lambda: Data([0, 1], [0, 1], 1, times=[1, 1]), "must ascend"),
        (lambda: Data([0, 1], [0, 1], 1)[::2], "take a stretch"),
        (lambda: Limits(1, 1), "low must be below high"),
        (lambda: Limits(0, 1, window=2), "without rms"),
        (lambda: Limits([0, 0], [1, 1]).check(Signal([0], 1)), "2 values for 1 channels"),
    ],
)
def test_bad_records_are_refused_by_name(make, message):
    with pytest.raises(SiggenError, match=message):
        make()


def test_a_slice_keeps_all_that_belongs_to_its_rows():
    data = Data([0, 1, 2], [3, np.nan, 5], 2, "zoh", reference=[6, 7, 8], times=[0, 0.4, 1.1], outputs=["T"])[
        1:
    ]
    assert (data.u.tolist(), data.reference.tolist(), data.t.tolist()) == ([[1], [2]], [[7], [8]], [0.4, 1.1])
    assert (data.hold, data.outputs) == ("zoh", ("T",))


@given(SEEDS, st.integers(2, 40))
def test_band_limited_peaks_match_a_dense_reconstruction(seed, samples):
    values = np.random.default_rng(seed).normal(size=(samples, 2))
    dense = resample(values, 2000 * samples)
    np.testing.assert_allclose(
        extremes(values, "bandlimited"), [dense.min(axis=0), dense.max(axis=0)], atol=2e-5
    )
    np.testing.assert_allclose(Signal(values, 1, "bandlimited").waveform(4), dense[::500], atol=1e-9)


@given(SEEDS, st.integers(1, 30), st.floats(-1, 1))
def test_each_limit_is_sharp_on_a_held_signal(seed, window, rest):
    u = np.random.default_rng(seed).uniform(-1, 1, 20)
    padded = np.r_[np.full(window, rest), u, np.full(window, rest)]
    rms = np.sqrt(np.convolve(padded**2, np.ones(window) / window, "valid").max())
    for options in (
        lambda s: {"slew": s * 10 * np.abs(np.diff(padded)).max()},
        lambda s: {"rms": s * rms, "window": window / 10},
        lambda s: {"rms": s * np.sqrt(np.mean(u**2))},
        lambda s: {"mean": (-9, u.mean() + s - 1)},
        lambda s: {"duration": 2 * s},
    ):
        Limits(-1, 1, **options(1.0001)).check(Signal(u, 10), rest)
        with pytest.raises(SiggenError, match="above the limit"):
            Limits(-1, 1, **options(0.9999)).check(Signal(u, 10), rest)


def test_a_peak_between_samples_is_refused():
    with pytest.raises(SiggenError, match=r"reaches 1\.414\d* V, above the limit of 1\.1 V"):
        Limits(-2, 1.1, unit="V").check(Signal([1, 1, -1, -1], 4, "bandlimited"))


@given(SEEDS, st.integers(1, 6))
def test_each_sine_excites_two_orders(seed, count):
    rng = np.random.default_rng(seed)
    u = np.cos(np.outer(np.arange(500), np.arange(1, count + 1) * 0.45) + rng.uniform(0, 6, count)).sum(
        axis=1
    )
    assert excitation_order(300 + u[:, None]) == 2 * count


@given(st.integers(0, 8), st.integers(1, 3), st.integers(400, 3000), st.integers(0, 99))
def test_the_orders_of_sines_are_found_on_several_channels(sines, channels, samples, seed):
    random = np.random.default_rng(seed)
    turns = np.linspace(0.2, 3, 24).reshape(8, 3)[:sines, :channels]
    phases = np.arange(samples)[:, None, None] * turns + random.uniform(0, 6, turns.shape)
    assert excitation_order(5 + np.sin(phases).sum(axis=1)) == 2 * sines
    assert excitation_order(random.normal(size=(samples, channels))) == 50
