import numpy as np
import pytest

import siggen
from siggen import simulators
from siggen.bench import Bench, check_cable, setup_from


@pytest.mark.parametrize(
    "options", ["via=visa", "via=audio", "via=audio&coupling=ac", "via=serial", "via=text"]
)
def test_a_sound_bench_passes(options):
    with siggen.connect(f"sim:cable?noise=0.0005&{options}") as bench:
        found = check_cable(bench)
    assert found.problems == []
    assert found.paths[0].gain == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize(
    ("declared", "real", "gain", "message"), [(50, np.inf, 2, "doubles"), (np.inf, 50, 0.5, "halves")]
)
def test_a_wrong_load_is_caught(declared, real, gain, message):
    with simulators.serve("cable?noise=0.002") as rig:
        rig.source.real_load, rig.document["source"]["load"] = real, declared
        with Bench(setup_from(rig.document), "test") as bench:
            found = check_cable(bench)
    assert found.paths[0].gain == pytest.approx(gain, rel=0.005)
    assert found.paths[0].noise == pytest.approx(0.002 * 3.2, rel=0.1)
    assert message in str(found)


def test_the_plants_limits_hold_again_after_a_check():
    with siggen.connect("sim:cable?via=text&output_limit=0.1") as bench:
        assert check_cable(bench).paths[0].gain == pytest.approx(1, abs=0.05)
        with pytest.raises(siggen.SiggenError, match="Output limit"):
            bench.play(siggen.Signal([0.5] * 4, 10))


def test_offset_delay_and_clock_error_are_measured(mocker):
    with siggen.connect("sim:cable?noise=0&range=2") as bench:
        plant = bench.rig.plant
        observe = plant.observe

        def skewed(start, rate, count):
            begin = plant.origin + (start - plant.origin - 300e-6) * 1.002
            return observe(begin, rate / 1.002, count) + 0.1 / plant.scale

        mocker.patch.object(plant, "observe", skewed)
        found = check_cable(bench)
    [path] = found.paths
    assert (path.offset, path.delay, path.clock) == pytest.approx((0.32, 300e-6, 2000), rel=0.01)
    assert len(found.problems) == 3
