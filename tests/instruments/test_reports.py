"""Faults that users have reported against other tools. Each docstring names its public report."""

import socket
import sys

import numpy as np
import pytest

import siggen
from siggen.core.errors import InputError
from siggen.instruments import Fault, Generator, Host, Link
from siggen.instruments._frames import Kind
from siggen.simulators._scpi import ScpiError

LEVELS = siggen.Signal(np.random.default_rng(0).uniform(-1, 1, 600), 100)


def cable(options=""):
    return siggen.connect(f"sim:cable?noise=0&timeout=1&{options}")


def assert_plays(bench, signal=LEVELS, within=0.02):
    run = bench.play(signal)
    np.testing.assert_allclose(run.data.y[:-1], signal.values, atol=within)
    return run


@pytest.mark.parametrize("quirk", ["upload_swallows_command", "line_feed_ends_upload"])
def test_an_upload_that_the_link_mangles_is_never_played(quirk):
    """pyvisa-py 311"""
    with cable("source=siglent") as bench:
        bench.rig.source.quirks.add(quirk)
        with pytest.raises(Fault):
            bench.play(LEVELS)
        assert not bench.rig.plant.edges
        assert not bench.rig.source["output"]


@pytest.mark.parametrize("raw_socket", [True, False])
def test_an_upload_to_a_peer_that_stops_reading_ends(mocker, raw_socket):
    """pyvisa-py 286"""
    mocker.patch("siggen.instruments._link._SLOWEST", 1e9)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        link = Link(f"TCPIP::127.0.0.1::{deaf.getsockname()[1]}::SOCKET", Host(), timeout=0.2)
        link.open()
        if not raw_socket:
            link._socket = None  # as over USB or VXI-11
        with pytest.raises(Fault, match="Timeout"):
            link.upload("DATA ", bytes(2**26))


def test_an_older_model_is_refused_and_a_rejected_upload_is_reported(mocker):
    """pyvisa 891"""
    with cable("source=rigol") as bench:
        mocker.patch.object(bench.rig.source, "codes", side_effect=ScpiError(-220))
        with pytest.raises(Fault, match=r"after the upload.*-220"):
            bench.play(LEVELS)
        bench.rig.source.identity = "RIGOL TECHNOLOGIES,DG1022,1,1"
        with pytest.raises(InputError, match="no generator driver"):
            Generator.identify(bench.source.link, [1])


@pytest.mark.parametrize("order", ["NORM", "SWAP"])
def test_type_and_byte_order_do_not_depend_on_the_last_user(order):
    """pyvisa 885"""
    with cable() as bench:
        bench.rig.source["order"] = order
        assert_plays(bench, siggen.Signal(LEVELS.values.astype(np.float16), 100), within=0.002)


def test_a_deep_record_is_read_whole_though_the_preamble_claims_1200_points():
    """ds1054z 5"""
    with cable("recorder=rigol") as bench:
        assert len(assert_plays(bench).recording.codes) == 600_000
        assert bench.recorder.get(":WAV:PRE").split(",")[2] == "1200"


@pytest.mark.parametrize("scope", ["keysight", "rigol", "siglent", "tektronix"])
def test_an_empty_record_is_an_error(scope):
    """scopehal 803"""
    with cable(f"recorder={scope}") as bench:
        bench.rig.recorder.quirks.add("empty_record")
        with pytest.raises(Fault, match="Empty record"):
            bench.play(LEVELS)


@pytest.mark.parametrize("scope", ["keysight", "rigol", "siglent", "tektronix"])
def test_the_generator_fires_only_once_the_scope_is_ready(scope, mocker):
    """sicak 3"""
    with cable(f"recorder={scope}") as bench:
        assert_plays(bench)
        assert_plays(bench)  # and the last capture's "stopped" does not pass for this one's
        mocker.patch.object(bench.recorder, "state", side_effect=["ready", *["filling"] * 999])
        with pytest.raises(Fault, match="Missed trigger"):
            bench.play(LEVELS)


def test_the_delay_is_measured_in_every_run():
    """python-sounddevice 521"""
    with cable("via=audio") as bench:
        runs = [assert_plays(bench, siggen.Signal(LEVELS.values[:50], rate), 1e-3) for rate in (100, 150, 50)]
    assert len({round(run.recording.start * run.recording.rate % 1, 2) for run in runs}) == 3


@pytest.mark.parametrize("loopback", [True, False])
def test_the_end_of_the_response_is_recorded(loopback):
    """python-sounddevice 411"""
    with cable(f"via=audio&loopback={loopback}") as bench:
        codes = bench.play(siggen.Signal([0] * 20 + [1], 1000)).recording.codes[:, 0]
    assert (codes > codes.max() / 2).sum() == 48
    assert np.abs(codes[-100:]).max() < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_a_crackle_without_a_flag_is_found_in_the_data(seed):
    """python-sounddevice 63"""
    with (
        cable(f"via=audio&fault=dropout&seed={seed}") as bench,
        pytest.raises(Fault, match="reported no xrun"),
    ):
        bench.play(LEVELS)


def test_a_board_that_restarts_when_its_port_opens_is_waited_for(mocker):
    """pyserial 124"""
    from siggen.simulators._board import SimulatedBoard

    receive, calls = SimulatedBoard.receive, iter(range(10**9))

    def booting(board, data):
        return receive(board, data) if next(calls) > 100 else iter([b"\x00\xffboot\xc0"] * bool(data))

    mocker.patch.object(SimulatedBoard, "receive", booting)
    with cable("via=serial") as bench:
        assert sum("HELLO" in line for line in assert_plays(bench).transcript) > 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no termios")
def test_clearing_the_input_of_an_unplugged_port_is_a_disconnect(mocker):
    """pyserial 417"""
    import termios

    with cable("via=serial") as bench:
        port = bench.source.port
        mocker.patch.object(port._serial, "reset_input_buffer", side_effect=termios.error(5, "I/O error"))
        with pytest.raises(Fault, match="Disconnect"):
            port.insist(Kind.STOP, Kind.ACK)
