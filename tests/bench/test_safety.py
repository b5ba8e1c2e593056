import signal as signals
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy.signal import resample

import siggen
from siggen import simulators
from siggen.bench import Bench, setup_from
from siggen.core import progress
from siggen.core.errors import InputError, LimitError
from siggen.instruments import Fault
from siggen.instruments._frames import Kind

SOURCES = ["source=keysight", "source=rigol", "source=siglent", "source=tektronix", "via=serial", "via=text"]


def extremes(bench, since=-np.inf, until=np.inf):
    seen = np.array([(low[0], high[0]) for time, low, high in bench.rig.plant.seen if since <= time < until])
    return seen.min(), seen.max()


@pytest.mark.parametrize(
    ("signal", "periods", "message"),
    [
        (siggen.Signal([0, 1.01], 10), 1, "reaches 1.01"),
        (siggen.Signal([0.8, 0.8, -0.8, -0.8], 1, "bandlimited"), 1, "reaches 1.13"),
        (siggen.Signal([0.9, 0.5, 0.1], 10), 1, "slews at 9"),
        (siggen.Signal([-0.4, 0, 0.4], 10), 2, "slews at 8"),
        (siggen.Signal([0.3] * 4, 10), 1, "mean of 0.3"),
        (siggen.Signal([0.4, 0.9, 0.9, 0.4, -0.1, -0.6, -0.6, -0.6, -0.3], 10), 1, "RMS of 0.9"),
        (siggen.Signal([0] * 10, 10), 6, "lasts 6 s"),
        (siggen.Signal(np.zeros((4, 2)), 10), 1, "2 channels"),
        (np.zeros(4), 1, "takes a Signal"),
        (siggen.Signal([0], 10), 0, "periods is 0"),
    ],
)
def test_a_refused_signal_never_reaches_the_instrument(tmp_path, signal, periods, message):
    limits = siggen.Limits(-1, 1, slew=6, mean=(-0.2, 0.2), rms=0.8, window=0.2, duration=5)
    with simulators.SimulatedBench(simulators.CABLE, limits) as bench:
        before = list(bench.rig.source.heard)
        with pytest.raises(InputError, match=message):
            bench.play(signal, out=tmp_path / "run", periods=periods)
        assert bench.rig.source.heard == before
    assert not (tmp_path / "run").exists()


def test_an_existing_run_is_never_overwritten_and_nothing_is_played(lag, steps, tmp_path):
    bench = lag()
    bench.play(steps, out=tmp_path / "run")
    seen = len(bench.rig.plant.seen)
    with pytest.raises(InputError, match="exists already"):
        bench.play(steps, out=tmp_path / "run")
    assert len(bench.rig.plant.seen) == seen


@pytest.mark.parametrize("options", [*SOURCES[:4], "via=serial&bits=8", "via=audio", "via=text"])
def test_rounding_never_passes_a_limit(options):
    pairs = dict(pair.split("=") for pair in options.split("&"))
    with simulators.SimulatedBench(simulators.CABLE, (-0.31337, 0.777), **pairs) as bench:
        bench.play(siggen.Signal([-0.31337, 0.777] * 5, 10))
    low, high = extremes(bench)
    assert -0.31337 - 1e-5 <= low < -0.3
    assert 0.76 < high <= 0.777 + 1e-5


@pytest.mark.parametrize("phase", [0, np.pi / 2])
def test_a_cards_filter_does_not_ring_past_a_limit_where_a_fast_signal_starts(mocker, phase):
    signal = siggen.Signal(np.sin(2 * np.pi * np.arange(400) / 200 + phase), 48000, "bandlimited")
    with siggen.connect("sim:cable?via=audio&rate=48000&noise=0") as bench:
        drive = mocker.spy(bench.rig.plant, "drive")
        run = bench.play(signal)
        frames = np.concatenate([call.args[1] for call in drive.call_args_list]) * bench.rig.plant.gain
    assert np.abs(resample(frames, 8 * len(frames))).max() < 1.002
    np.testing.assert_allclose(run.data.y[5:-6], signal.values[5:-5], atol=0.002)
    assert ["faded" in flag for flag in run.flags] == [True] * (phase > 0)


@pytest.mark.parametrize("options", SOURCES)
def test_where_off_is_full_reverse_the_input_stays_at_its_safe_level_between_runs(lag, options):
    bench = lag(f"off_input=-1&{options}")
    plant = bench.rig.plant
    assert plant.level == pytest.approx(0, abs=1e-3)
    plant.seen.clear()
    for _ in range(2):
        bench.play(siggen.Signal([0.1, 0.9, 0.5, 0.2], 20))
    bench.close()
    assert extremes(bench)[0] > -0.007, "a generator's least amplitude is up to 20 mV"
    parked = [high[0] for time, _, high in plant.seen if not -0.3 < time - plant.origin < 0.2 and high < 0.09]
    assert max(parked) < 0.025
    assert plant.level == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("options", SOURCES[:4])
def test_an_output_that_the_last_user_inverted_does_not_idle_at_the_far_limit(lag, exact, options):
    bench, signal = lag(f"noise=0&{options}"), siggen.Signal([0.2, 0.9, 0.1, 0.1], 20)
    bench.rig.source["polarity"] = "INV"
    np.testing.assert_allclose(bench.play(signal).data.y, exact(signal.values, 20), atol=1e-3)


def test_a_source_that_a_fault_switched_off_returns_to_its_safe_level_without_a_jump():
    with simulators.serve("cable") as rig:
        rig.document["input"][0]["safe"] = 0.2
        with Bench(setup_from(rig.document), "test") as bench:
            with pytest.raises(ZeroDivisionError), progress.listening(lambda task, share: 1 / 0):
                bench.play(siggen.Signal([0.9] * 4, 100))
            assert rig.plant.level == 0
            bench.play(siggen.Signal([0.9] * 4, 100))
            after = [high[0] for time, _, high in rig.plant.seen if time > rig.plant.edges[-1]]
            assert 0.19 < min(after) <= max(after) < 0.225


@pytest.mark.parametrize(("level", "least", "most"), [(1.0, 6, 6.5), (0.5, 0, 0.1)])
def test_the_rms_limit_holds_over_windows_that_span_two_runs(level, least, most):
    """Two seconds at 1 use up a window of 8 s at an RMS of 0.5, so the next two must wait for 6 s."""
    limits, pulse = siggen.Limits(-1, 1, rms=0.5, window=8), siggen.Signal([level] * 4, 2)
    with simulators.SimulatedBench(simulators.CABLE, limits, via="text") as bench:
        bench.play(pulse)
        bench.play(pulse)
    _, end, start, _ = (time for time, _, _ in bench.rig.plant.seen)
    assert least - 1e-6 <= start - end <= most


@pytest.mark.parametrize("options", SOURCES[:4])
def test_a_generator_is_off_between_runs_where_that_is_safe(lag, steps, options):
    bench = lag(options)
    bench.play(steps)
    assert not bench.rig.source["output"]
    assert extremes(bench) == pytest.approx((steps.values.min(), steps.values.max()), abs=1e-3)


@pytest.mark.parametrize("options", [*SOURCES, "via=audio"])
def test_an_operating_point_is_settled_at_and_kept(lag, exact, options):
    bench, signal = (
        lag(f"operating_point=0.4&noise=0.001&{options}"),
        siggen.Signal([0.8] * 10 + [0.4] * 50, 20),
    )
    run = bench.play(signal)
    np.testing.assert_allclose(run.data.y, exact(signal.values, 20, 0.4), atol=0.01)
    settling = np.ravel(run.provenance["settling"]["y"])
    assert settling[-1] == pytest.approx(0.4, abs=0.005)
    assert settling[0] < 0.39 or "audio" in options  # a card settles while it finds its reference
    between = bench.clock.now()
    assert "settling" not in bench.play(signal).provenance
    assert bench.rig.plant.level == pytest.approx(0.4, abs=1e-3)
    assert extremes(bench, since=between)[0] > 0.395
    bench.close()
    assert bench.rig.plant.level == pytest.approx(0, abs=1e-3)


def test_the_way_to_and_from_an_operating_point_keeps_the_slew_limit():
    limits = siggen.Limits(-1, 1, slew=0.1)
    with simulators.SimulatedBench(simulators.CABLE, limits, via="text", operating_point=0.5) as bench:
        bench.play(siggen.Signal([0.5] * 8, 1))
    times, levels = np.array([(time, low[0]) for time, low, _ in bench.rig.plant.seen]).T
    assert levels.max() == pytest.approx(0.5)
    assert np.abs(np.diff(levels)).max() < 0.0051
    assert times[-1] - times[levels.argmax()] > 5


def test_a_plant_that_never_settles_is_left_safe():
    integrator = simulators.Dynamics(
        lambda u, rate, x, t: (x + (np.cumsum(u, 0) - u) / rate, x + u.sum(0) / rate), np.zeros(1)
    )
    with simulators.SimulatedBench(integrator, via="text", operating_point=0.5) as bench:
        with pytest.raises(Fault, match="still moves"):
            bench.play(siggen.Signal([0.5] * 8, 1))
        assert bench.rig.plant.level == 0


@pytest.mark.parametrize("via", ["audio", "serial", "text"])
def test_a_stream_trips_on_an_output_limit_and_stays_tripped(lag, tmp_path, via):
    bench, ramp = lag(f"via={via}&output_limit=0.3"), siggen.Signal(np.linspace(0, 1, 400), 20)
    assert [end.tolist() for end in bench.output_limits] == [[-0.3], [0.3]]
    with pytest.raises(Fault, match="Output limit"):
        bench.play(ramp, out=tmp_path / "run")
    assert bench.rig.plant.level == 0
    assert extremes(bench)[1] < 0.4
    kept = siggen.load(tmp_path / "run")
    assert not kept.complete
    assert 100 < len(kept.data) < 150
    small = siggen.Signal([0.1] * 20, 20)
    with pytest.raises(Fault, match="until reset"):
        bench.play(small)
    bench.reset()
    assert bench.play(small).complete


def test_a_card_trips_by_itself_while_the_disk_holds_the_bench_up(lag, tmp_path):
    bench, stalled = lag("via=audio&output_limit=0.3"), []

    def stall(task, share):
        if share > 0.1 and not stalled:
            until = bench.clock.now() + 8
            while bench.clock.now() < until:
                bench.rig.card.stream.run()
            stalled.append(bench.rig.plant.level)

    with pytest.raises(Fault, match="Output limit"), progress.listening(stall):
        bench.play(siggen.Signal(np.linspace(0, 1, 400), 20), out=tmp_path / "run")
    assert (stalled, extremes(bench)[1] < 0.4) == ([0], True)
    assert siggen.load(tmp_path / "run").data.y.max() > 0.25


def test_ctrl_c_waits_until_the_output_is_safe_and_is_not_lost(lag, mocker):
    bench = lag("via=text&operating_point=0.4")
    bench.play(siggen.Signal([0.4] * 24, 20))
    rest = bench.source.rest

    def interrupted(volts, off):
        signals.raise_signal(signals.SIGINT)
        rest(volts, off)

    mocker.patch.object(bench.source, "rest", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bench.close(RuntimeError())
    assert bench.rig.plant.level == 0


@pytest.mark.parametrize("options", [*SOURCES, "via=audio"])
def test_ctrl_c_leaves_the_output_safe(lag, options):
    def interrupt(task, share):
        if share > 0.1:
            raise KeyboardInterrupt

    bench = lag(options + "&off_input=-1" * ("audio" not in options))
    with pytest.raises(KeyboardInterrupt), progress.listening(interrupt):
        bench.play(siggen.Signal(np.full(400, 0.7), 20))
    assert bench.rig.plant.level == pytest.approx(0, abs=1e-3)
    bench.clock.sleep(1)
    assert bench.rig.plant.level == pytest.approx(0, abs=1e-3)


PLAYER = """
import sys, siggen
bench = siggen.connect(sys.argv[1])
assert "jax" not in sys.modules
bench.play(siggen.Signal([0.7] * 300, 10))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
@pytest.mark.parametrize("number", [signals.SIGTERM, signals.SIGINT])
def test_a_signal_leaves_the_output_safe_and_no_other_process_gets_the_bench(tmp_path, monkeypatch, number):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with simulators.serve("cable?off_input=-1", out=tmp_path / "bench.toml") as rig:
        player = subprocess.Popen(
            [sys.executable, "-c", PLAYER, tmp_path / "bench.toml"], stderr=subprocess.PIPE
        )
        try:
            while rig.plant.level < 0.6 and player.poll() is None:
                time.sleep(0.01)
            with pytest.raises(InputError, match="held by another"):
                siggen.connect(tmp_path / "bench.toml")
            assert len(list(tmp_path.glob("siggen-*.lock"))) == 2
            player.send_signal(number)
            player.communicate(timeout=30)
        finally:
            player.kill()
        assert player.returncode != 0
        assert not list(tmp_path.glob("siggen-*.lock"))
        assert rig.plant.level == pytest.approx(0, abs=1e-3)
        siggen.connect(tmp_path / "bench.toml").close()


def test_a_dead_link_gets_a_loud_message(lag, steps):
    bench = lag("fault=unplugged&fault_at=0.2&timeout=0.3")
    with pytest.raises(Fault, match="MAY STILL BE DRIVING THE PLANT") as caught, bench:
        bench.play(steps)
    assert caught.value.name == "disconnect"


def test_a_link_that_comes_back_does_not_return_to_the_operating_point_on_closing(lag, mocker):
    bench, signal = lag("via=text&operating_point=0.4"), siggen.Signal([0.4] * 24, 20)
    bench.play(signal)
    rest = mocker.patch.object(bench.source, "rest", side_effect=Fault("disconnect", "gone."))
    with pytest.raises(Fault, match="MAY STILL BE DRIVING"):
        bench.play(signal)
    rest.reset_mock(side_effect=True)
    bench.close()
    assert [call.args[0].tolist() for call in rest.call_args_list] == [[0]]


def test_a_driver_that_breaks_gets_a_loud_message(mocker):
    bench = siggen.connect("sim:cable")
    mocker.patch.object(bench.source, "rest", side_effect=KeyError("bug"))
    with pytest.raises(siggen.SiggenError, match="MAY STILL BE DRIVING THE PLANT"):
        bench.close()


def test_a_supply_that_confirms_nothing_is_not_trusted():
    with simulators.serve("cable?via=text") as rig:
        del rig.document["source"]["confirm"]
        bench = Bench(setup_from(rig.document), "test")
        assert any("`confirm`" in flag for flag in bench.play(siggen.Signal([0.5], 5)).flags)
        with pytest.raises(KeyboardInterrupt, match="check it by hand"), bench:
            raise KeyboardInterrupt


@pytest.mark.parametrize(("via", "keys"), [("visa", {}), ("text", {"setup": ["*IDN?"], "answers": True})])
def test_a_missing_recorder_leaves_the_source_safe(via, keys):
    with simulators.serve(f"cable?off_input=-1&via={via}") as rig:
        rig.recorder.dead = True
        rig.document["recorder"] |= {"timeout": 0.1, **keys}
        with pytest.raises(Fault, match="Timeout"):
            Bench(setup_from(rig.document), "test")
        assert rig.plant.level == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    "fault", ["timeout", "missed_trigger", "corrupt_block", "xrun", "lost_frame", "board_reset"]
)
def test_a_bench_plays_again_after_a_fault_that_has_passed(lag, exact, steps, fault):
    via = next(via for via, faults in simulators.FAULTS.items() if fault in faults)
    bench = lag(f"via={via}&fault={fault}&timeout=1")
    with pytest.raises(Fault) as caught:
        bench.play(steps)
    assert caught.value.name == fault
    np.testing.assert_allclose(bench.play(steps).data.y, exact(steps.values, 20), atol=0.025)


def test_clipping_is_flagged_and_its_samples_are_missing(lag, exact, steps):
    run, expected = lag("range=0.3&noise=0").play(steps), exact(steps.values, 20)
    assert "clipped" in run.flags[0]
    assert np.isnan(run.data.y[np.abs(expected) > 0.42]).all()
    assert np.nanmax(np.abs(run.data.y - expected)) < 1e-3


def test_a_scope_is_ranged_by_a_probe_and_the_plant_rests_before_the_run(lag, exact, steps):
    run = lag("range=probe&noise=0.001").play(steps)
    np.testing.assert_allclose(run.data.y, exact(steps.values, 20), atol=0.006)
    [(low, high)] = run.provenance["probed_ranges"]
    assert 1 < high - low < 6


@pytest.mark.parametrize("via", ["visa", "audio", "serial", "text"])
@pytest.mark.parametrize("clip", [0.7, 2])
def test_a_measured_input_is_fitted_and_its_saturation_flagged(lag, steps, via, clip):
    run = lag(f"via={via}&measure_input=true&clip={clip}").play(steps)
    np.testing.assert_allclose(run.data.u[:-1], steps.values.clip(-clip, clip), atol=2e-3)
    np.testing.assert_array_equal(run.signal.values, steps.values)
    assert ["saturates" in flag for flag in run.flags] == [True] * (clip < 1)


def test_a_level_beyond_the_limits_is_no_safe_level():
    with pytest.raises(InputError, match="operating point reaches 2") as caught:
        siggen.connect("sim:cable?operating_point=2")
    assert not isinstance(caught.value, LimitError)


def test_every_fault_ends_well(script):
    study = script("study_faults")
    outcomes = {case: study.trial(seed, timeout=0.3) for seed, case in enumerate(study.CASES)}
    late = {"late"}  # on a busy machine
    assert {
        case: outcome for case, outcome in outcomes.items() if outcome not in {*study.PASSES, *late}
    } == {}


@pytest.mark.parametrize("via", ["audio", "serial", "text"])
def test_a_pulled_cable_loses_nothing_that_had_arrived(lag, exact, steps, tmp_path, via):
    with pytest.raises(Fault, match="Disconnect"):
        lag(f"via={via}&fault=disconnect&fault_at=0.8&timeout=0.5").play(steps, out=tmp_path / "run")
    y = siggen.load(tmp_path / "run").data.y
    assert len(y) > 0.7 * len(steps)
    np.testing.assert_allclose(y, exact(steps.values, 20)[: len(y)], atol=0.025)


def test_the_frames_that_waited_to_be_stored_outlive_an_xrun(lag, steps, tmp_path):
    bench = lag("via=audio&fault=xrun&fault_at=0.8")

    def stall(task, share):
        while share > 0.1 and not bench.rig.faults.struck:
            bench.rig.card.stream.run()

    with pytest.raises(Fault, match="Xrun"), progress.listening(stall):
        bench.play(steps, out=tmp_path / "run")
    assert len(siggen.load(tmp_path / "run").data) > 0.7 * len(steps)


def test_a_boards_last_readings_outlive_a_write_that_fails(lag, steps, tmp_path, mocker):
    bench = lag("via=serial")
    send = bench.source.port.send

    def unplugged(kind, payload=b""):
        if kind == Kind.LEVEL:
            raise Fault("disconnect", "at the last command.")
        send(kind, payload)

    mocker.patch.object(bench.source.port, "send", unplugged)
    with pytest.raises(Fault, match="Disconnect"):
        bench.play(steps, out=tmp_path / "run")
    assert len(siggen.load(tmp_path / "run").recording.codes) == 64 * len(steps) + 64
