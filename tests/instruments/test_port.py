import io

import pytest

from siggen.instruments import Fault, Host
from siggen.instruments._frames import Frame, Kind
from siggen.instruments._port import Port

READINGS = Frame(Kind.READINGS, 1, b"\xc0\x01\x00\x02").encode()
BOOT = Frame(Kind.BOOT, 0).encode()


@pytest.fixture
def named(mocker):
    """The fault that a port names, when bytes arrive `piece` at a time after the board has answered."""

    def named(data, piece):
        line, wire = mocker.patch("serial.serial_for_url").return_value, io.BytesIO(data)
        line.read.return_value = Frame(Kind.INFO, 0).encode()
        port = Port("COM3", 500_000, Host(), timeout=5, heartbeat=60)
        port.insist(Kind.HELLO, Kind.INFO)
        line.read.side_effect = lambda size: wire.read(piece)
        with pytest.raises(Fault) as caught:
            [list(port.receive()) for _ in data]
        port.close()
        return caught.value.name

    return named


@pytest.mark.parametrize("piece", [1, 5, 100])
def test_a_restart_is_named_wherever_it_cuts_a_frame(named, piece):
    assert {named(READINGS[:cut] + BOOT, piece) for cut in range(len(READINGS) + 1)} == {"board_reset"}
    assert named(READINGS[:4] + b"\xc0\xff\xc0\x00" + BOOT, piece) == "board_reset"


@pytest.mark.parametrize(
    "behind", [b"", READINGS, READINGS + BOOT], ids=["silence", "readings", "later boot"]
)
def test_a_damaged_frame_is_not_blamed_on_a_restart(named, behind):
    assert named(READINGS[:4] + b"\xc0" + behind, 1) == "corrupt_frame"
