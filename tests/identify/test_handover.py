import control
import numpy as np
import pytest
from scipy import signal

from siggen import Data, SiggenError, identify

HERTZ = np.array([0.05, 0.2, 0.5])
S = 2j * np.pi * HERTZ


def record(outputs=1, delay=3):
    """8 / (s² + s + 4), and 1 / (s + 1) beside it, behind `delay` samples at 20 Hz."""
    u = np.random.default_rng(0).standard_normal(400)
    plants = [([8], [1, 1, 4]), ([1], [1, 1])][:outputs]
    runs = [
        signal.lsim(plant, np.pad(u, (delay, 0))[:400], np.arange(400) / 20, interp=False)[1]
        for plant in plants
    ]
    return Data(u, np.transpose(runs), rate=20, hold="zoh", inputs=["drive"])


@pytest.mark.parametrize("family", ["arx", "oe", "bj", "subspace", "tf"])
def test_one_output_in_discrete_and_continuous_time(family):
    data = record()
    fit = getattr(identify, family)(data)
    sampled = fit.to_scipy(continuous=False)
    assert sampled.dt == 0.05
    assert signal.dlsim(sampled, data.u)[1] == pytest.approx(data.y, abs=1e-5)
    assert control.forced_response(fit.to_control(False), U=data.u.T).outputs == pytest.approx(
        data.y[:, 0], abs=1e-5
    )
    truth = 8 / (S**2 + S + 4) * np.exp(-0.15 * S)
    assert fit.to_control(continuous=True)(S) == pytest.approx(truth, rel=1e-4)
    assert signal.freqresp(fit.to_scipy(continuous=True), S.imag)[1] == pytest.approx(truth, rel=1e-4)
    assert fit.to_control().isctime() == (family == "tf")
    assert fit.to_control().input_labels == ["drive"]


@pytest.mark.parametrize(("family", "orders"), [("oe", ([[2], [1]], [[2], [1]], 1)), ("subspace", (3, 1))])
def test_two_outputs(family, orders):
    data = record(2, delay=0)
    fit = getattr(identify, family)(data, *orders)
    assert signal.dlsim(fit.to_scipy(), data.u)[1] == pytest.approx(data.y, abs=1e-5)
    truth = np.array([8 / (S**2 + S + 4), 1 / (S + 1)])
    assert fit.to_control(continuous=True)(S)[:, 0] == pytest.approx(truth, rel=1e-4)


def test_a_negative_pole_has_no_continuous_counterpart():
    u = np.random.default_rng(0).standard_normal(100)
    with pytest.raises(SiggenError, match="no continuous counterpart"):
        identify.arx(Data(u, signal.lfilter([0, 1], [1, 0.5], u), rate=1), 1, 1, 1).to_scipy(True)
