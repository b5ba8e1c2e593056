import numpy as np
import pytest
from scipy.signal import freqz, lfilter

from siggen import Data, SiggenError, identify

B, A = [0, 0.1, 0.05], [1, -1.5, 0.7]
PERIOD = 512


def truth(found, b=B, a=A):
    return freqz(b, a, found.frequencies, fs=100)[1]


def multisine(rng, lines, periods=5):
    spectrum = np.zeros(PERIOD // 2 + 1, complex)
    spectrum[lines] = np.exp(2j * np.pi * rng.random(len(lines)))
    wave = np.fft.irfft(spectrum)
    return np.tile(wave / wave.std(), periods)


def measure(rng, u, cubic=0.0, square=0.0, noise=0.01):
    y = lfilter(B, A, u + cubic * u**3 + square * u**2) + noise * rng.standard_normal(len(u))
    return Data(u, y, rate=100)


def test_noise_input_gives_the_response_its_error_bars_and_the_coherence():
    rng = np.random.default_rng(0)
    found = identify.frequency_response(measure(rng, rng.standard_normal(8000), noise=0.1))
    power = np.abs(truth(found)) ** 2
    assert np.mean(np.abs((found.response - truth(found)) / found.std) ** 2) == pytest.approx(1, abs=0.3)
    assert np.median(np.abs(found.coherence - power / (power + 0.01))) < 0.02
    assert found.nonlinearity is None
    assert "cannot be told apart" in repr(found)


def test_a_transient_does_not_leak():
    u = np.random.default_rng(0).standard_normal(2000)
    found = identify.frequency_response(Data(u, lfilter(B, A, u) + 30 * 0.8 ** np.arange(2000), rate=100))
    assert found.response == pytest.approx(truth(found), abs=2e-3)


def test_a_sharp_resonance_keeps_its_peak():
    rng, a = np.random.default_rng(0), np.poly(0.995 * np.exp([1j, -1j])).real
    u = rng.standard_normal(4000)
    found = identify.frequency_response(
        Data(u, lfilter(B, a, u) + 0.01 * rng.standard_normal(4000), rate=100)
    )
    near = np.abs(found.frequencies - 15.9) < 1
    assert found.response[near] == pytest.approx(truth(found, B, a)[near], rel=0.01)


def test_a_linear_plant_under_a_multisine_shows_noise_only():
    rng = np.random.default_rng(0)
    found = identify.frequency_response(measure(rng, multisine(rng, np.arange(1, 100, 2))))
    assert found.frequencies == pytest.approx(np.arange(1, 100, 2) * 100 / PERIOD)
    assert found.response == pytest.approx(truth(found), abs=0.01)
    assert np.median(found.noise) == pytest.approx(0.01 * 2 / np.sqrt(4 * PERIOD), rel=0.15)
    assert "a linear model will do" in repr(found)


@pytest.mark.parametrize("way", ["leaves out", "between the experiments", "roughness"])
def test_distortion_is_told_from_noise(way):
    rng, lines = np.random.default_rng(0), np.arange(1, 200)
    lines = lines[rng.random(199) < 0.75] if way == "leaves out" else lines
    records = [measure(rng, multisine(rng, lines), cubic=0.05) for _ in range(6 if "between" in way else 1)]
    found = identify.frequency_response(records)
    # For a normal input, u³ is 3u and an uncorrelated rest of variance 6.
    assert found.nonlinearity == pytest.approx(0.05 * np.sqrt(6) / 1.15, rel=0.35)
    assert np.median(np.abs(found.response / truth(found))) == pytest.approx(1.15, rel=0.03)
    assert np.median(found.noise) == pytest.approx(0.01 * 2 / np.sqrt(4 * PERIOD), rel=0.15)
    assert way in repr(found)
    assert "no linear model can be more exact" in repr(found)


def test_even_distortion_shows_on_the_even_lines_of_an_odd_input():
    rng = np.random.default_rng(0)
    found = identify.frequency_response(measure(rng, multisine(rng, np.arange(1, 200, 2)), square=0.1))
    assert found.nonlinearity == pytest.approx(0.1 * np.sqrt(2), rel=0.35)


@pytest.mark.parametrize("periodic", [False, True])
def test_two_inputs_and_two_outputs(periodic, tmp_path):
    rng = np.random.default_rng(0)
    u = np.tile(rng.standard_normal((1000, 2)), (4, 1)) if periodic else rng.standard_normal((4000, 2))
    y = np.column_stack([lfilter(B, A, u @ [1, 2]), lfilter([0, 1], [1, -0.5], u @ [1, -1])])
    found = identify.frequency_response(Data(u, y + 0.001 * rng.standard_normal(y.shape), rate=100))
    expected = np.array([np.outer(truth(found), [1, 2]), np.outer(truth(found, [0, 1], [1, -0.5]), [1, -1])])
    assert np.quantile(np.abs(found.response - expected.swapaxes(0, 1)), 0.95) < 0.02
    assert len(found.plot(tmp_path / "bode.png").axes) == 12


def test_a_reference_removes_the_bias_of_feedback(script):
    loops = [script("study_linear_coverage").loop(np.random.default_rng(k), True, 0.2) for k in range(8)]

    def bias(found):
        low = (found.frequencies > 0.005) & (found.frequencies < 0.05)
        return abs(
            np.mean((found.response / freqz([0, 0.1], [1, -0.9], found.frequencies, fs=1)[1])[low]) - 1
        )

    blind = identify.frequency_response([one.replace(reference=None) for one in loops])
    assert "biases this response" in repr(blind)
    assert bias(identify.frequency_response(loops, resolution=0.5)) < bias(blind) / 3


def test_bad_input_gets_one_clear_error():
    rng = np.random.default_rng(0)
    data = measure(rng, rng.standard_normal(400))
    for arguments, message in [
        ((data[:12],), "too few frequencies"),
        ((data, 300), "period is 300"),
        ((data, 50), "does not repeat"),
        ((data, None, 0), "resolution is 0"),
        ((data.replace(u=np.ones(400)),), "never changes"),
    ]:
        with pytest.raises(SiggenError, match=message):
            identify.frequency_response(*arguments)
