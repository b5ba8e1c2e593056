"""A rig's own tests, on a simulated bench or on the real one.

pytest scripts/example_rig_test.py
pytest scripts/example_rig_test.py --siggen-bench bench.toml
"""

import numpy as np
import pytest

import siggen

pytestmark = pytest.mark.siggen("lag", K=1.3, tau=0.5, noise=0.002)


def measure_gain(bench, out=None):
    """The script under test: a step of 0.5, and the mean of the last second."""
    run = bench.play(siggen.Signal(np.full(100, 0.5), rate=20), out)
    return run.data.y[-20:].mean() / 0.5


@pytest.mark.parametrize("siggen_bench", [{"via": via} for via in ("visa", "audio", "serial")], indirect=True)
def test_the_gain_is_within_tolerance(siggen_bench):
    assert measure_gain(siggen_bench) == pytest.approx(1.3, rel=0.02)


def test_too_large_a_signal_is_refused(siggen_bench):
    with pytest.raises(siggen.SiggenError, match="limit"):
        siggen_bench.play(siggen.Signal(siggen_bench.limits.high + np.ones((10, 1)), rate=20))


@pytest.mark.siggen(via="text", fault="disconnect", fault_at=0.5)
def test_a_pulled_cable_loses_no_samples(siggen_bench, tmp_path):
    with pytest.raises(siggen.SiggenError):
        measure_gain(siggen_bench, tmp_path / "run")
    run = siggen.load(tmp_path / "run")
    assert not run.complete
    assert len(run.data) > 10
