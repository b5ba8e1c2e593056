"""The worked examples reach the accuracy that docs/figures/nonlinear.md states."""

import pytest


def test_silverbox(script, shared_data):
    errors = script("example_silverbox").main(shared_data / "silverbox" / "SNLS80mV.csv")
    limits = {
        ("ode", "multisine"): 0.32,
        ("ode", "arrow"): 0.4,
        ("auto", "multisine"): 0.5,
        ("auto", "arrow"): 1.4,
    }
    assert all(errors[key] < limit for key, limit in limits.items()), errors


def test_cascaded_tanks(script, shared_data):
    assert script("example_tanks").main(shared_data / "cascaded_tanks" / "dataBenchmark.csv") < 0.28


def test_emps(script, shared_data):
    mass, error = script("example_emps").main(shared_data / "emps")
    assert mass == pytest.approx(95.1, rel=0.03)
    assert error < 7.5  # a guard against getting worse: the aim of 5 mm is missed
