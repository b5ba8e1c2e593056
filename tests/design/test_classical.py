import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import chirp, resample

from siggen import Limits, SiggenError, design, models

KINDS = ["prbs", "aprbs", "chirp", "noise", "steps", "doublet", "multistep", "stepped_sine", "multisine"]


@given(st.integers(3, 10), st.integers(1, 3), st.integers(0, 99))
def test_a_whole_prbs_cycle_is_as_white_as_can_be(order, clock, seed):
    bits = 2**order - 1
    u = design.prbs(bits * clock, 1, (-1, 1), clock=clock, seed=seed).values[:, 0]
    np.testing.assert_array_equal(u, np.repeat(u[::clock], clock))
    correlation = np.fft.irfft(np.abs(np.fft.rfft(u[::clock])) ** 2, bits)
    np.testing.assert_allclose(correlation, [bits] + [-1] * (bits - 1), atol=1e-9)


def test_an_aprbs_covers_the_range():
    u = design.aprbs(400, 20, (2, 6), clock=10).values[:, 0]
    levels = np.unique(u)
    np.testing.assert_allclose(levels, np.linspace(2, 6, len(levels)))
    assert len(levels) > 10


@pytest.mark.parametrize(("spacing", "method"), [("linear", "linear"), ("log", "logarithmic")])
def test_chirps_match_scipy(spacing, method):
    u = design.chirp(500, 50, (-1, 1), sweep=(0.5, 8), spacing=spacing).values[:, 0]
    np.testing.assert_allclose(u, chirp(np.arange(500) / 50, 0.5, 10, 8, method, phi=-90), atol=1e-9)


def test_pulses_and_steps():
    assert design.multistep(9, 1, (-1, 1), width=1).values[:, 0].tolist() == [1, 1, 1, -1, -1, 1, -1, 0, 0]
    assert design.doublet(4, 1, (0, 100), operating_point=40).values[:, 0].tolist() == [80, 0, 40, 40]
    assert design.steps(4, 1, (0, 100), levels=[20, 70]).values[:, 0].tolist() == [20, 20, 70, 70]


def test_a_stepped_sine_plays_the_frequencies_it_lists():
    signal = design.stepped_sine(800, 100, (-1, 1), sweep=(1, 8), count=4)
    assert signal.recipe["frequencies"] == [1, 2, 4, 8]
    assert (np.abs(np.fft.rfft(signal.values.reshape(4, 200))).argmax(axis=1) / 2).tolist() == [1, 2, 4, 8]


@pytest.mark.parametrize(("phases", "low", "high"), [("crest", 1, 1.40), ("schroeder", 1.78, 1.785)])
def test_crest_factor_of_31_lines_between_the_samples(phases, low, high):
    u = design.multisine(256, 256, (-1, 1), band=(1, 31), phases=phases).values[:, 0]
    wave, spectrum = resample(u, 2**16), np.abs(np.fft.rfft(u))
    assert low < np.abs(wave).max() / wave.std() <= high
    assert 0.9999 < np.abs(wave).max() <= 1
    np.testing.assert_allclose(spectrum, np.r_[0, np.full(31, spectrum[1]), np.zeros(97)], atol=1e-9)


def test_detection_lines_and_orthogonal_channels():
    signal = design.multisine(256, 256, (-1, 1), band=(1, 63), lines="detection", channels=2)
    excited = np.abs(np.fft.rfft(signal.values, axis=0)) > 1e-6
    assert [np.flatnonzero(column).tolist() for column in excited.T] == signal.recipe["harmonics"]
    assert not excited[::2].any()
    assert excited[1:64:2].sum(axis=1).reshape(8, 4).sum(axis=1).tolist() == [3] * 8
    assert abs(signal.values[:, 0] @ signal.values[:, 1]) < 1e-9


@settings(max_examples=120)
@given(
    kind=st.sampled_from(KINDS),
    band=st.sampled_from([None, (0.3, 2)]),
    slew=st.none() | st.floats(0.5, 50),
    rms=st.none() | st.floats(0.4, 2),
    balanced=st.booleans(),
    point=st.floats(-0.1, 0.25),
    periods=st.integers(1, 3),
    ramp=st.sampled_from([0, 1.5]),
    channels=st.integers(1, 2),
)
def test_every_kind_keeps_every_limit(kind, band, slew, rms, balanced, point, periods, ramp, channels):
    mean = (point - 0.02, point + 0.02) if balanced else None
    limits = Limits(-1, 2, slew=slew, mean=mean, rms=rms, window=rms and 2)
    options = {"band": band, "operating_point": point, "periods": periods, "ramp": ramp, "channels": channels}
    signal = getattr(design, kind)(
        240, 10, limits, **options, **({"phases": "random"} if kind == "multisine" else {})
    )
    assert signal.values.shape == (240 * periods + 20 * ramp, channels)
    smooth = signal.hold == "bandlimited"
    wave = resample(signal.values, 20 * len(signal)) if smooth else np.repeat(signal.values, 20, axis=0)
    assert -1 <= wave.min() < wave.max() <= 2
    assert np.ptp(wave, axis=0).min() > 0.02
    if slew:
        steps = np.diff(wave, axis=0, prepend=point, append=point)
        assert np.abs(steps).max() <= slew / 10 / (20 if smooth else 1) * (1 + 1e-6)
    if rms:
        assert np.convolve(wave[:, 0] ** 2, np.ones(400) / 400, "valid").max() <= rms**2 * 1.002
    if balanced:
        assert np.abs(wave.mean(axis=0) - point).max() <= 0.02 + 1e-9
    if smooth or ramp:
        np.testing.assert_allclose(signal.values[0], point, atol=1e-9)
    if band and not ramp:
        power = np.abs(np.fft.rfft(signal.values[:240] - point, axis=0)) ** 2
        assert power[8:49].sum() == pytest.approx(power.sum())


def test_a_classical_signal_keeps_a_predicted_limit(lag):
    signal = design.prbs(200, 20, (-1, 1), clock=40, model=lag, keep=[design.Keep(-0.5, 0.5)])
    assert 0.48 < np.abs(models.simulate(lag, {"K": 2, "tau": 0.5}, signal.values, 20).y).max() <= 0.5


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("prbs", {"samples": 0}, "samples is 0"),
        ("prbs", {"samples": 10**9}, "from 1 to 100000000"),
        ("prbs", {"rate": float("nan")}, "The rate is nan"),
        ("prbs", {"operating_point": 3}, "outside the limits"),
        ("multisine", {"band": (0.01, 0.02)}, "holds 0 of the period's harmonics"),
        ("multisine", {"band": (2, 1)}, "low <= high"),
        ("chirp", {"sweep": (0, 1), "spacing": "log"}, "logarithmic sweep"),
        ("steps", {"levels": [0, 2]}, "within the limits"),
        ("doublet", {"width": 60}, "does not fit"),
    ],
)
def test_bad_arguments_are_named(kind, options, message):
    with pytest.raises(SiggenError, match=message):
        getattr(design, kind)(**{"samples": 100, "rate": 10, "limits": (-1, 1), **options})


@pytest.mark.parametrize("order", range(2, 21))
def test_the_shift_register_matches_scipys(order):
    from scipy.signal import max_len_seq

    from siggen.design._shapes import _cycle

    np.testing.assert_array_equal(_cycle(order), max_len_seq(order)[0])
