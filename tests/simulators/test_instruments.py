"""The simulators against the makers' documented behaviour, with no driver in between."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import siggen
from siggen.core.errors import InputError
from siggen.simulators import CABLE, GENERATORS, SCOPES
from siggen.simulators._faults import Injector
from siggen.simulators._plant import Plant, VirtualClock
from siggen.simulators._scpi import Session


def talk(family):
    plant = Plant(CABLE, VirtualClock(), Injector())
    session = Session(family(plant))

    def ask(message):
        return b"".join(session.receive((message.encode() if isinstance(message, str) else message) + b"\n"))

    return ask, plant, session


def test_short_and_long_keywords_paths_and_unknown_queries():
    ask, _, _ = talk(GENERATORS["keysight"])
    ask("source1:VOLTage:OFFSet 0.5;UNIT VPP;:VOLT 1")
    assert [float(reply) for reply in ask("SOUR:VOLT?;VOLT:OFFS?").split(b";")] == [1, 0.5]
    assert ask("SOURC:VOLT?") == b""
    assert ask("SYST:ERR?;ERR?") == b'-113,"Undefined header";+0,"No error"\n'


def test_the_load_setting_doubles_the_voltage_and_changing_it_rescales_only_the_numbers():
    ask, plant, _ = talk(GENERATORS["keysight"])
    ask("FUNC DC;:VOLT:OFFS 1;:OUTP ON")
    assert plant.level == 2
    assert float(ask("OUTP:LOAD INF;:VOLT:OFFS?")) == plant.level == 2


@given(st.integers(1, 40))
def test_a_block_with_line_feeds_is_read_by_count_and_the_amplitude_follows_its_span(size):
    ask, plant, session = talk(GENERATORS["keysight"])
    message = b"DATA:ARB:DAC w,#216" + np.array([0, 10, 59, 2570, 0, 0, 0, 16000], ">i2").tobytes() + b"\n"
    for at in range(0, len(message), size):
        assert not list(session.receive(message[at : at + size]))
    assert ask("OUTP:LOAD INF;:FUNC:ARB w;:FUNC ARB;:VOLT 0.9;:OUTP ON;:SYST:ERR?").startswith(b"+0")
    assert np.ravel(plant.seen[-1][1:]) == pytest.approx([0, 0.9])
    assert ask(message + b"SYST:ERR?").startswith(b"+786")


def test_a_text_list_stops_at_65536_points():
    ask, _, _ = talk(GENERATORS["keysight"])
    assert ask("DATA:ARB:DAC w" + ",1" * 65537 + ";:SYST:ERR?").startswith(b"-223")


def test_siglent_clamps_and_discards_with_a_clean_queue():
    ask, _, _ = talk(GENERATORS["siglent"])
    for command in ("C1:BSWV AMP,30", "C1:SRATE MODE,TARB,VALUE,1e8", "C1:BTWV TIME,5", "C1:BTWV STATE,ON"):
        ask(command)
    assert b"AMP,20V" in ask("C1:BSWV?")
    assert ask("C1:SRATE?") == b"C1:SRATE MODE,TARB,VALUE,75000000Sa/s\n"
    assert b"TIME,1," in ask("C1:BTWV?")
    assert ask("SYST:ERR?") == b'0,"No error"\n'


def test_a_scope_ignores_a_trigger_while_it_fills_and_decimates_to_1000_points():
    ask, plant, _ = talk(SCOPES["keysight"])
    ask(":TIM:SCAL 1;:TRIG:SWE NORM;EDGE:SOUR EXT;LEV 1;:SING")
    plant.edges.append(1.0)
    assert ask(":AER?") == b"+0\n"
    plant.clock.sleep(20)
    assert ask(":AER?;:AER?;:OPER:COND?") == b"+1;+0;+8\n"
    plant.edges.append(20.0)
    plant.clock.sleep(20)
    assert ask(":WAV:DATA?") == b"#800001000" + bytes([128]) * 1000 + b"\n"


def test_rigol_changes_its_depth_only_while_running():
    ask, _, _ = talk(SCOPES["rigol"])
    assert ask(":STOP;:ACQ:MDEP 120000;MDEP?") == b"AUTO\n"
    assert ask(":RUN;:ACQ:MDEP 120000;MDEP?") == b"120000\n"


def test_replies_carry_headers_until_they_are_switched_off():
    siglent, tektronix = talk(SCOPES["siglent"])[0], talk(SCOPES["tektronix"])[0]
    assert siglent("C1:VDIV?") == b"C1:VDIV 1.00E+00V\n"
    assert siglent("SYST:ERR?") == b""
    assert tektronix("DAT:STOP?;:HEAD OFF;:DAT:STOP?") == b":DAT:STOP 2000;2000\n"


@given(st.sampled_from([*GENERATORS.values(), *SCOPES.values()]), st.data())
def test_no_argument_breaks_a_simulator(family, data):
    ask, _, _ = talk(family)
    headers = [
        "VOLT",
        "FUNC:ARB",
        "DATA:ARB:DAC",
        "DATA:DAC16",
        "DATA",
        "C1:WVDT",
        "C1:BSWV",
        "TRSE",
        "WAV:DATA?",
    ]
    for _ in range(5):
        ask(data.draw(st.sampled_from(headers)) + " " + data.draw(st.text(',;"x-.0e9 ', max_size=12)))
    assert family.identity.encode() in ask("*IDN?")


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("sim:dufing", "Did you mean 'duffing'"),
        ("sim:lag?nosie=1", "Did you mean 'noise'"),
        ("sim:lag?noise=-1", "noise is '-1'"),
        ("sim:lag?noise=nan", "noise is 'nan'"),
        ("sim:lag?tau=fast", "tau is 'fast'"),
        ("sim:lag?via=usb", "choose from visa"),
        ("sim:lag?seed=1&seed=2", "twice"),
        ("sim:lag?fault=xrun", "fault of visa"),
    ],
)
def test_a_bad_address_is_named(address, message):
    with pytest.raises(InputError, match=message):
        siggen.connect(address)


def test_the_default_bench():
    with siggen.connect("sim:duffing?k3=1e+0") as bench:
        assert bench.truth == {"k": 4, "c": 1.1, "k3": 1, "b": 2}
        assert (bench.options.noise, type(bench.source).__name__) == (0.005, "Keysight33500")
