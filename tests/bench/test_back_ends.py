"""One signal and plant through every family and back end, against closed forms."""

import numpy as np
import pytest

import siggen
from siggen import simulators
from siggen.core.errors import InputError
from siggen.instruments import Host, Paced, Talker
from siggen.simulators._plant import VirtualClock

FAMILIES = ("keysight", "rigol", "siglent", "tektronix")
PAIRS = [f"source={source}&recorder={recorder}" for source in FAMILIES for recorder in FAMILIES]


@pytest.mark.parametrize("options", [*PAIRS, "recorder=tbs", "via=audio", "via=serial", "via=text"])
def test_a_held_signal_matches_the_closed_form_with_no_shift(script, options):
    study = script("study_back_ends")
    run, error, shift = study.compare(options)
    assert error < study.STEPS[options]
    assert abs(shift) < 0.02
    np.testing.assert_allclose(run.data.u[:-1], study.SIGNAL.values, atol=1e-4)
    assert (run.complete, run.flags, run.data.hold, run.data.aligned) == (True, (), "zoh", True)


@pytest.mark.parametrize("via", ["visa", "audio", "serial"])
def test_a_band_limited_signal_is_upsampled_and_repeated(lag, via):
    t, lines = np.arange(3 * 64 + 1) / 20, np.array([3, 7, 19]) * 2 * np.pi * 20 / 64
    signal = siggen.Signal(0.3 * np.sin(np.outer(t[:64], lines)).sum(axis=1), 20, "bandlimited")
    run = lag(f"noise=0&via={via}").play(signal, periods=3)
    steady = 0.3 * (np.exp(1j * np.outer(t, lines)) / (1 + 0.3j * lines)).imag.sum(axis=1)
    np.testing.assert_allclose(run.data.y[:, 0], steady - steady[0] * np.exp(-t / 0.3), atol=1e-3)
    assert (len(run.signal), run.data.period) == (192, 64)


@pytest.mark.parametrize("via", ["visa", "audio", "serial"])
def test_a_linear_signal_is_drawn_as_ramps(lag, via):
    t = np.arange(40) / 20
    run = lag(f"noise=0&via={via}").play(siggen.Signal(t / 2, 20, "linear"))
    np.testing.assert_allclose(run.data.y[:-1, 0], (t + 0.3 * np.expm1(-t / 0.3)) / 2, atol=1e-3)


@pytest.mark.parametrize("via", ["visa", "audio", "serial", "text"])
def test_noise_is_the_white_standard_deviation_of_each_sample(lag, exact, via):
    signal = siggen.Signal(np.repeat(np.random.default_rng(1).uniform(-1, 1, 100), 8), 20)
    error = (lag(f"noise=0.02&via={via}").play(signal).data.y - exact(signal.values, 20))[:, 0]
    assert error.std() == pytest.approx(0.02, rel=0.08)
    assert abs(error.mean()) < 3 * 0.02 / np.sqrt(800)
    assert abs(np.corrcoef(error[1:], error[:-1])[0, 1]) < 3 / np.sqrt(800)


def test_one_seed_gives_one_recording_and_each_play_fresh_noise(lag, steps):
    first, again = lag("seed=3"), lag("seed=3")
    one, two = first.play(steps).data.y, first.play(steps).data.y
    np.testing.assert_array_equal(one, again.play(steps).data.y)
    assert 0.005 < (one - two).std() < 0.009


@pytest.mark.parametrize(("pause", "share"), [("", 0), ("pause=0", 1), ("pause=0.3", np.exp(-1))])
def test_the_state_at_a_second_play(lag, exact, pause, share):
    bench, step = lag(f"noise=0&{pause}"), siggen.Signal(np.ones(20), 20)
    end = bench.play(step).data.y[-1, 0]
    np.testing.assert_allclose(bench.play(step).data.y, exact(step.values, 20, share * end), atol=2e-3)


@pytest.mark.parametrize("via", ["visa", "audio", "serial", "text"])
def test_an_output_far_above_one_is_ranged_for(via):
    with siggen.connect(f"sim:resonator?K=40&w=6.283&zeta=0.03&via={via}") as bench:
        run = bench.play(siggen.Signal(np.sin(2 * np.pi * np.arange(300) / 20), 20))
    assert np.abs(run.data.y).max() == pytest.approx(40 / 0.06 * -np.expm1(-0.03 * 6.283 * 15), rel=0.03)
    assert not run.flags


@pytest.mark.parametrize("via", ["visa", "audio", "serial", "text"])
def test_a_users_model_with_two_inputs_feedthrough_and_time(via):
    model = siggen.ODE(
        lambda x, u, p, t: (u - x) / p.tau,
        [0, 0],
        {"tau": (0.1, 1)},
        output=lambda x, u, p, t: x + np.array([0, 1]) * ((via != "text") * u[0] + t),
        inputs=2,
    )
    u = np.random.default_rng(2).uniform(-3, 3, (40, 2))
    with simulators.bench(model, {"tau": 0.5}, limits=(-3, 3), noise=0, via=via) as bench:
        run = bench.play(siggen.Signal(u, 10))
        assert (bench.truth, bench.model) == ({"tau": 0.5}, model)
    x = np.zeros((41, 2))
    for k in range(40):
        x[k + 1] = u[k] + (x[k] - u[k]) * np.exp(-0.2)
    x[:, 1] += (via != "text") * run.data.u[:, 0] + np.arange(41) / 10
    np.testing.assert_allclose(run.data.y, x, atol=0.01)


@pytest.mark.parametrize("source", FAMILIES)
@pytest.mark.parametrize("values", [[0.0] * 3, [0.4], [0.0, 0.9, 0.3, 0.9]])
def test_constant_short_and_one_sided_signals(lag, exact, source, values):
    run = lag(f"noise=0&source={source}").play(siggen.Signal(values, 20))
    np.testing.assert_allclose(run.data.y, exact(values, 20), atol=5e-4)


@pytest.mark.parametrize("source", ["keysight", "audio", "serial", "text"])
@pytest.mark.parametrize("recorder", ["keysight", "audio", "serial", "text"])
def test_any_source_pairs_with_any_recorder(script, exact, source, recorder):
    """Unlike kinds run in real time, so a busy computer may set a level late. The run must then say so."""
    signal, plant = siggen.Signal([0.9, -0.8, 0.1, 0.7], 5), script("study_faults").LAG
    devices = {"source": source, "recorder": recorder}
    with simulators.SimulatedBench(plant, noise=0, measure_input=True, **devices) as bench:
        run = bench.play(signal)
    assert (run.complete, len(run.data)) == (True, 5)
    if not any("late" in flag for flag in run.flags) and run.data.times is None:
        np.testing.assert_allclose(run.data.y, exact(signal.values, 5), atol=0.3)
        assert recorder == "text" or np.abs(run.data.u[:-1] - signal.values).max() < 0.3


@pytest.mark.parametrize(("doubt", "early", "aligned"), [(0.01, 0.01, True), (0.5, 0.2, False)])
def test_a_meter_beside_another_source_reads_before_each_step(mocker, doubt, early, aligned):
    meter = Paced(Host(VirtualClock()), None, Talker(mocker.Mock(address="", query=lambda _: "1"), [1], "?"))
    meter.accept(mocker.Mock(wave=mocker.Mock(rate=1.0, samples=2)))
    meter.begin(5.0, doubt)
    blocks = [block for _ in range(2000) if meter.busy and (block := meter.poll())]
    assert [block.times[0] for block in blocks] == pytest.approx(np.arange(3) - early)
    assert blocks[0].aligned == aligned


@pytest.mark.parametrize(("delays", "flagged"), [([0.04], False), ([0.02] * 999, True)])
def test_a_meter_that_is_slow_is_flagged_unless_only_at_first(lag, exact, steps, mocker, delays, flagged):
    bench, waits = lag("via=text&noise=0"), iter(delays)
    sense = bench.rig.plant.sense

    def slow(*arguments):
        bench.clock.sleep(next(waits, 0))
        return sense(*arguments)

    mocker.patch.object(bench.rig.plant, "sense", slow)
    run = bench.play(steps)
    assert ["later than the reading" in flag for flag in run.flags] == [True] * flagged
    assert flagged or np.abs(run.data.y - exact(steps.values, 20)).max() < 1e-4


def test_without_pseudo_terminals_the_board_is_served_on_a_socket(lag, exact, steps, mocker):
    mocker.patch("siggen.simulators._rig.os").name = "nt"
    bench = lag("via=serial&noise=0")
    assert bench.source.port.name.startswith("socket://127.0.0.1:")
    np.testing.assert_allclose(bench.play(steps).data.y, exact(steps.values, 20), atol=1e-4)


def test_a_sound_card_without_a_reference_says_that_its_delay_is_unknown(lag, steps):
    run = lag("via=audio&loopback=false").play(steps)
    assert not run.data.aligned
    assert "delay is unknown" in run.flags[0]


def test_an_inverting_card_is_undone_and_a_missing_loopback_is_named(lag, exact, steps):
    bench = lag("via=audio&noise=0")
    bench.rig.card.polarity = -1
    run = bench.play(steps)
    np.testing.assert_allclose(run.data.y, exact(steps.values, 20), atol=1e-4)
    assert "inverts" in run.flags[0]
    bench.rig.card.polarity = 0
    with pytest.raises(siggen.SiggenError, match="check the loopback cable"):
        bench.play(steps)


def test_an_ac_coupled_card_refuses_low_content_and_measures_the_rest(steps):
    with siggen.connect("sim:lag?K=1&tau=0.002&via=audio&coupling=ac&noise=0") as bench:
        assert bench.band[0] == 10
        with pytest.raises(InputError, match="below 10 Hz"):
            bench.play(steps)
        data = bench.play(
            siggen.Signal(np.sin(2 * np.pi * np.arange(50) / 50) / 2, 1000, "bandlimited"), periods=4
        ).data
    u, y = (np.fft.rfft(column[-51:-1, 0])[1] for column in (data.u, data.y))
    assert y / u == pytest.approx(1 / (1 + 0.002j * 2 * np.pi * 20), abs=2e-3)


@pytest.mark.parametrize(
    ("options", "signal", "message"),
    [
        ("via=audio&rate=48000", siggen.Signal(np.zeros(9), 8000), "hold 'bandlimited'"),
        ("via=audio&rate=8000", siggen.Signal(np.zeros(9), 9000, "bandlimited"), "above the card's 8000 Hz"),
        ("via=serial", siggen.Signal(np.zeros(9), 1e6), "make it slower"),
        ("via=text", siggen.Signal(np.zeros(9), 1, "linear"), "hold 'zoh'"),
        ("via=text", siggen.Signal(np.zeros(9), 1000), "up to 200 Hz"),
        ("source=tektronix", siggen.Signal(np.zeros(140_000), 1e4), "slower or shorter"),
        ("recorder=tbs", siggen.Signal(np.zeros(900), 20), "records 2500 points"),
    ],
)
def test_what_a_device_cannot_play_is_refused_before_a_folder_is_made(
    lag, tmp_path, options, signal, message
):
    with pytest.raises(InputError, match=message):
        lag(options).play(signal, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("via", ["visa", "audio", "serial", "text"])
def test_a_stored_run_has_its_raw_record_transcript_and_provenance(lag, steps, tmp_path, via):
    played = lag(f"via={via}").play(steps, out=tmp_path / "run")
    run = siggen.load(tmp_path / "run")
    np.testing.assert_array_equal(run.data.y, played.data.y)
    assert len(run.recording.codes) > len(steps)
    assert run.transcript
    assert run.provenance["truth"] == {"K": 1, "tau": 0.3}
    assert (run.recording.times is not None) == (via == "text")
