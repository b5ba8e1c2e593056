"""The real firmware under simavr, through pyserial on a pty; and real PortAudio on JACK's dummy driver."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import siggen
from siggen.core import progress
from siggen.instruments import Fault
from siggen.instruments._frames import Frame, Kind


@pytest.fixture
def stacks(script):
    return script("stacks")


def require(stacks, name):
    if missing := stacks.missing(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the {name} stack lacks {', '.join(missing)}")


@pytest.fixture
def uno(stacks, tmp_path_factory):
    require(stacks, "simavr")
    folder, boards = tmp_path_factory.getbasetemp() / "uno", []
    if not (folder / "uno").exists():
        stacks.build_uno(folder)

    def start(*options):
        boards.append(stacks.Uno(folder, *options))
        return boards[-1]

    yield start
    for board in boards:
        board.close()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize(
    ("variant", "rate", "samples"), [("spi", 2000, 3000), ("pwm", 2000, 1000), ("spi", 7, 5)]
)
def test_the_firmware_plays_and_records_every_sample(uno, script, tmp_path, variant, rate, samples):
    study = script("study_serial")
    board = uno(variant, study.TAU)
    found = study.stream(board, tmp_path, rate, samples)
    assert found["samples_back"] == samples
    assert found["worst_input_error_volts"] <= 5 / (256 if variant == "pwm" else 4096)
    assert found["worst_output_error_codes"] < 2.5
    assert (board.pin().volts, board.pin().greatest <= 4.5) == (2.5, True)


def test_the_firmware_reads_a_second_input(uno, tmp_path):
    board, wires = uno("spi", 0.005), 'name = "y"\n[[output]]\nname = "v"\nrole = "input"'
    signal = siggen.Signal(np.random.default_rng(0).uniform(0.5, 4.5, 200), 1000)
    with siggen.connect(board.bench(tmp_path / "bench.toml", output=wires)) as bench:
        time.sleep(0.2)
        np.testing.assert_allclose(bench.play(signal).data.u[:-1], signal.values, atol=0.004)


def test_the_firmware_trips_by_itself_on_a_reading(uno, tmp_path, mocker):
    board = uno()
    mocker.patch("siggen.bench._guard.Guard.inspect")
    with siggen.connect(board.bench(tmp_path / "bench.toml", output="high = 3.0")) as bench:
        with pytest.raises(Fault, match="Output limit: the board"):
            bench.play(siggen.Signal(np.linspace(2.5, 4.5, 500), 2000))
        assert bench.tripped
    assert 3.0 <= board.pin().greatest < 3.02


def test_the_firmware_holds_an_operating_point_until_the_host_goes_silent(uno, tmp_path):
    board = uno()
    with siggen.connect(
        board.bench(tmp_path / "bench.toml", "operating_point = 3.75", watchdog=0.5)
    ) as bench:
        bench.play(siggen.Signal([3.75] * 100, 200))
        time.sleep(0.8)
        assert board.pin().volts == 3.75
        bench.source.port.close()
        assert eventually(lambda: board.pin().volts == 2.5)


@pytest.mark.parametrize("fault", ["board_reset", "corrupt_frame", "lost_frame", "underrun"])
def test_the_firmware_falls_to_the_safe_level_by_itself(uno, tmp_path, fault):
    board, struck = uno(), []

    def strike(task, share):
        if board.pin().volts == 3.75 and not struck:
            port = bench.source.port
            if fault == "board_reset":
                board.reset()
            elif fault != "underrun":
                port._serial.write(
                    b"\xc0junk\xc0" if fault == "corrupt_frame" else Frame(Kind.PING, port._sent + 9).encode()
                )
            struck.append(eventually(lambda: board.pin().volts == 2.5))

    with siggen.connect(board.bench(tmp_path / "bench.toml")) as bench:
        with pytest.raises(Fault) as caught, progress.listening(strike):
            bench.play(siggen.Signal([3.75] * 20_000, 2000))
        assert (caught.value.name, struck) == (fault, [True])
        assert bench.play(siggen.Signal([3.0] * 20, 2000)).data.y[-1] == pytest.approx(3, abs=0.005)


def soak(stacks, *arguments):
    """PortAudio looks for JACK once, on import, so each test needs a process of its own."""
    require(stacks, "jack")
    command = [sys.executable, stacks.ROOT / "scripts/study_audio_soak.py", *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout)


def test_portaudio_returns_every_frame_in_its_place(stacks):
    found = soak(stacks, "2")
    assert found.get("flags") == [], found
    assert found["worst_frame_error_volts"] < 1e-5
    assert found["worst_sample_error_volts"] < 1e-4


def test_a_killed_audio_server_is_named_and_the_run_is_kept(stacks):
    found = soak(stacks, "20", "--kill-after", "1.5")
    assert found["error"].startswith(("Disconnect", "Xrun"))
    assert found["samples_kept"] > 0
    assert stacks.JACK_NAME.encode() not in Path("/dev/shm/jack-shm-registry").read_bytes()
