import socket
import sys
from contextlib import closing

import pytest

import siggen
from siggen import instruments
from siggen.core.errors import InputError
from siggen.instruments import Fault, Host, Link


def test_a_late_reply_does_not_answer_the_next_query():
    with siggen.connect("sim:cable?fault=late_reply&fault_at=0&timeout=0.3") as bench:
        bench.rig.faults.armed = True
        with pytest.raises(Fault, match="late reply"):
            bench.source.link.query("*IDN?")
        assert bench.source.link.query("*OPC?") == "1"


def test_a_refused_port_and_a_bad_address_are_named():
    with closing(socket.socket()) as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Fault, match="Disconnect"):
            Link(f"TCPIP::127.0.0.1::{unused.getsockname()[1]}::SOCKET", Host()).query("*IDN?")
    with pytest.raises(InputError, match="should look like"):
        Link("my scope", Host()).query("*IDN?")


def test_a_setting_that_the_firmware_drops_is_found_by_reading_back():
    with siggen.connect("sim:cable?source=siglent") as bench:
        bench.rig.source.quirks.add("burst_ends_tarb")
        with pytest.raises(Fault, match="SRATE MODE TARB and reports DDS"):
            bench.play(siggen.Signal([0, 1], 10))


@pytest.mark.parametrize("quirk", ["full_scale", "delay_is_positive"])
def test_unconfirmed_behaviour_makes_no_difference(quirk):
    with siggen.connect("sim:cable?noise=0&recorder=siglent") as bench:
        bench.rig.source.quirks.add(quirk)
        bench.rig.recorder.quirks.add(quirk)
        y = bench.play(siggen.Signal([0.9] * 4, 10)).data.y
    assert y[1:, 0] == pytest.approx([0.9] * 4, abs=0.01)


def test_a_rigol_takes_a_long_waveform_in_packets():
    with siggen.connect("sim:cable?noise=0&source=rigol") as bench:
        run = bench.play(siggen.Signal([0.5, -0.5] * 8192, 1e4))
    assert sum("DAC16" in line for line in run.transcript) == 2
    assert run.data.y[-3:-1, 0] == pytest.approx([0.5, -0.5], abs=0.01)


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_searched_only_when_asked(mocker, network):
    listing = mocker.patch("pyvisa.ResourceManager").return_value.list_resources
    listing.return_value = ["TCPIP::192.0.2.1::INSTR"]
    mocker.patch(
        "serial.tools.list_ports.comports", return_value=[mocker.Mock(device="COM3", description="Uno")]
    )
    mocker.patch.dict(sys.modules, {"sounddevice": None, "pyvisa_py.usb": None})
    found, notes = instruments.devices(network)
    assert [one.address for one in found] == ["COM3", *["TCPIP::192.0.2.1::INSTR"] * network]
    assert listing.called == network
    assert "libportaudio2" in notes[0]
