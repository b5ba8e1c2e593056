"""What a linear fit says of itself: scores, verdicts, bands and pictures; and feedback."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from scipy.signal import lfilter

from siggen import Data, SiggenError, identify
from siggen.identify._residuals import chi_square_tail

B, A = [0, 1.0, 0.5], [1, -1.5, 0.7]


@pytest.fixture
def study(script):
    return script("study_linear_coverage")


@pytest.fixture
def data(study):
    return study.record(np.random.default_rng(0), [1], A)


@given(st.floats(0, 3000), st.integers(1, 400))
def test_the_chi_square_tail_is_scipys(value, freedom):
    assert chi_square_tail(value, freedom) == pytest.approx(
        stats.chi2.sf(value, freedom), rel=1e-9, abs=1e-300
    )


@pytest.mark.parametrize(
    "case",
    [
        "arx",
        "iv",
        "armax",
        "oe-coloured",
        "bj",
        "bj-loop",
        "subspace",
        "tf",
        "relevance",
        "huber",
        "response",
    ],
)
def test_intervals_cover(study, case):
    assert 0.88 <= np.mean(list(study.coverage(case, 40).values())) <= 0.995


def test_a_biased_arx_says_that_its_intervals_do_not_hold(study):
    assert study.coverage("arx-biased", 10) == {"white": 0, "said to hold": 0, "a1": 0}
    assert study.coverage("arx-right", 20)["said to hold"] >= 0.9
    said = str(identify.arx(study.record(np.random.default_rng(0), [1], [1]), 2, 2, 1))
    assert "fail the whiteness test" in said
    assert "intervals do not hold" in said


def test_coloured_noise_is_no_fault_of_an_output_error_model_but_a_missing_pole_is(study, data):
    records = [study.record(np.random.default_rng(seed), [1], A) for seed in range(20)]
    assert sum(identify.oe(one, 2, 2, 1).intervals_hold for one in records) >= 19
    assert "misses some dynamics" in str(identify.oe(data, 1, 1, 1))


def test_ten_steps_ahead_with_three_inputs_are_the_recursion_from_the_measured_past():
    rng, a = np.random.default_rng(0), np.poly([0.9, 0.7, 0.5j, -0.5j]).real
    u, b = rng.standard_normal((500, 3)), rng.standard_normal((3, 4))
    y = lfilter([1], a, sum(lfilter([0, *b[j]], [1], u[:, j]) for j in range(3)) + rng.normal(0, 0.1, 500))
    fit = identify.arx(Data(u, y, rate=60), 4, 4, 1, offset=False)
    assert fit.theta == pytest.approx([*a[1:], *b.ravel()], abs=0.03)
    run = y[:301].copy()
    for t in range(291, 301):
        run[t] = fit.theta @ np.concatenate([-run[t - 4 : t][::-1], u[t - 4 : t][::-1].T.ravel()])
    assert fit.predict(fit.data[0], 10)[300, 0] == pytest.approx(run[300])


def test_scores_are_labelled_as_what_they_are(data):
    fit = identify.arx(data[:700], 2, 2, 1)
    scored, y = fit.validate(data, 700, steps=3), data.y[700:, 0]
    assert scored.fit == pytest.approx(
        [100 * (1 - np.linalg.norm(y - scored.simulated[700:, 0]) / y.std() / 300**0.5)]
    )
    assert scored.fit < scored.prediction_fit < fit.validate(data, 700).prediction_fit
    assert "free-run fit" in str(scored)
    assert "3-step prediction" in str(scored)
    assert scored.to_dict()["prediction"] == {"steps": 3, "fit": scored.prediction_fit}


def test_bands_are_those_of_the_closed_forms():
    rng = np.random.default_rng(0)
    u = rng.standard_normal(2000)
    fit = identify.oe(Data(u, lfilter([0, 0.2], [1, -0.9], u) + rng.normal(0, 0.1, 2000), rate=5), 1, 1, 1)
    (b, f, _), covariance = fit.theta, fit.covariance[:2, :2]
    slope = np.array([1 / (1 + f), -b / (1 + f) ** 2])
    assert fit.gain()[:2] == pytest.approx((b / (1 + f), np.sqrt(slope @ covariance @ slope)), rel=1e-5)
    assert fit.poles().std == pytest.approx([fit.std["f1"]])
    assert fit.step(300).value == pytest.approx(lfilter([0, b], [1, f], np.ones(300)))
    assert fit.step(300).width[[1, -1]] == pytest.approx([1.96 * fit.std["b1"], fit.gain().width], rel=1e-3)
    assert fit.response([0.3]).value == pytest.approx(signal.freqz([0, b], [1, f], [0.3], fs=5)[1])


def test_an_unstable_plant_under_feedback_is_found_and_called_unstable(data):
    r, e = np.random.default_rng(0).standard_normal((2, 1000))
    y = lfilter([0, 1], [1, -0.5], r + 0.1 * e)  # y⁺ = 1.2 y + u + 0.1 e, with u = r − 0.7 y
    fit = identify.armax(Data(r - 0.7 * y, y, rate=1))
    assert fit.poles().value == pytest.approx([1.2], abs=0.02)
    assert "unstable" in str(fit)
    assert "unstable" not in str(identify.arx(data))


def test_compare_ranks_by_free_run(data):
    fits = [identify.arx(data[:700], n, n, 1) for n in (1, 2)]
    ranked = identify.compare(fits, data, 700)
    assert (ranked.by, ranked.best) == ("free run", fits[1])
    with pytest.raises(SiggenError, match="nothing to compare"):
        identify.compare([], data)


def test_pictures(data, tmp_path):
    fit = identify.arx(data.replace(outputs=["$y_$"]), 2, 2, 1)
    measured, scored = identify.frequency_response(data), fit.validate(data)
    assert fit.plot_poles(tmp_path / "a.png").axes[0].lines[1].get_xdata() == pytest.approx(
        [0.75] * 2, abs=0.02
    )
    assert fit.plot_step(path=tmp_path / "b.svg").axes[0].lines[0].get_ydata()[-1] == pytest.approx(
        7.5, rel=0.05
    )
    assert len(fit.plot_bode(measured, tmp_path / "c.png").axes[0].lines) == 2
    assert len(scored.plot_residuals(tmp_path / "d.png").axes) == 2
    assert f"free-run fit {scored.fit[0]:.1f}%" in fit.plot().axes[0].get_legend().get_texts()[1].get_text()
    assert len(identify.compare([fit, fit], data).plot().axes[0].lines) == 3
    with pytest.raises(SiggenError, match="Cannot"):
        fit.plot(path=tmp_path / "absent" / "e.png")


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("family", ["arx", "iv", "armax", "oe", "bj", "fir", "subspace", "tf"])
def test_feedback_is_found_and_brings_no_bias(study, family, reference):
    fit = getattr(identify, family)(study.loop(np.random.default_rng(0), reference))
    assert fit.under_feedback
    assert "under feedback" in str(fit)
    assert abs(fit.response(0.02).value[0] * (np.exp(0.04j * np.pi) - 0.9) / 0.1 - 1) < 0.25


def test_under_feedback_the_free_run_would_prefer_the_biased_model(study):
    assert min(study.coverage("feedback", 5).values()) >= 0.8
    data = study.loop(np.random.default_rng(0), size=0.2)
    assert (
        identify.oe(data, 1, 1, 1, feedback=False).gain().value
        < 0.6
        < identify.oe(data, 1, 1, 1).gain().value
    )
    assert "under feedback" in repr(identify.compare([identify.arx(data)], data))


@pytest.mark.parametrize(("colour", "direct"), [(0, 0), (0.9, 0), (0, -0.5), (0.9, 0.5)])
def test_open_loop_is_not_taken_for_feedback(colour, direct):
    for rng in map(np.random.default_rng, range(5)):
        u = lfilter([1], [1, -colour], rng.standard_normal(1000))
        y = lfilter(B, A, u) + direct * u + lfilter([1], [1, -0.9], rng.standard_normal(1000))
        assert not identify.arx(Data(u, y, rate=1)).under_feedback
