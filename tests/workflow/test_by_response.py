import jax.numpy as jnp
import numpy as np
import pytest

import siggen
from siggen import ODE, simulators


def test_with_no_model_the_response_is_found_within_its_band(script):
    result, errors, peak = script("study_campaign").blind_campaign("dc_motor", seed=0, limit=1.0)
    assert errors.max() < 1.5
    assert peak < 1
    assert result.findings["noise"] == pytest.approx(0.005, rel=0.2)
    assert 10 * result.findings["bandwidth"] < result.findings["rate"] < 200 * result.findings["bandwidth"]
    assert (result.findings["integrator"], result.findings["dead_band"]) == (False, None)


def test_an_integrator_is_told_from_a_slow_lag():
    model = ODE(lambda x, u, p, t: jnp.array([x[1], (p.K * u[0] - x[1]) / 0.01]), [0, 0], {"K": (1, 99)})
    with simulators.bench(model, [50], noise=0.002) as bench:
        result = siggen.campaign(bench)
    assert result.reached
    assert result.findings["integrator"]
    s = 2j * np.pi * np.geomspace(*result.findings["band"], 9)
    np.testing.assert_allclose(
        result.fit.response(s.imag / 2 / np.pi).value, 50 / s / (0.01 * s + 1), rtol=0.03
    )


def test_a_dead_band_is_measured():
    model = ODE(lambda x, u, p, t: (u - jnp.clip(u, -p.d, p.d) - x) / 0.002, [0], {"d": (0, 1)})
    with simulators.bench(model, [0.2], noise=0.002) as bench:
        result = siggen.campaign(bench, precision=0.05)
    assert result.findings["dead_band"] == pytest.approx(0.2, abs=0.02)


def test_an_ac_coupled_card_is_probed_within_its_band():
    result = siggen.campaign("sim:loudspeaker?via=audio&coupling=ac&noise=0.001", rate=8000, precision=0.02)
    assert result.reached
    assert {run.signal.hold for run in result.runs[1:]} == {"bandlimited"}
    assert 1 / abs(result.fit.response([1000]).value[0]) == pytest.approx(6.46, rel=0.04)


def test_a_plant_that_never_answers_ends_the_probing():
    with simulators.bench(ODE(lambda x, u, p, t: -p.a * x, [0], {"a": (0, 1)}), [0.5]) as bench:
        result = siggen.campaign(bench, rate=4)
    assert (result.status, result.fit) == ("limited", None)
    assert "nothing above its noise" in result.verdict
