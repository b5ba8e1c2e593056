import re
import sys
import tomllib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import siggen
from siggen import simulators
from siggen.bench import read_setup, setup_from
from siggen.core.errors import InputError
from siggen.instruments import Talker

FILE = """\
# Prüfstand für den Motor
[source]
kind = "generator"
address = "TCPIP::127.0.0.1::1::SOCKET"

[recorder]
kind = "scope"
address = "TCPIP::127.0.0.1::2::SOCKET"

[[input]]
name = "current"
unit = "A"
gain = -2
offset = 1
low = -3
high = 4
safe = 0
off_is_safe = false

[[output]]
name = "température"
unit = "°C"
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "bench.toml").write_bytes(text.encode(encoding))
    return read_setup(tmp_path / "bench.toml")


def test_calibration_and_limits(tmp_path):
    setup = read(tmp_path, FILE)
    assert setup.volts(setup.safe).tolist() == [0.5]
    assert setup.limits().to_dict() == {"low": [-3], "high": [4], "unit": "A"}
    assert (setup.output[0].channel, setup.output[0].unit) == (1, "°C")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FILE, "utf-8-sig"),
        (FILE, "utf-16"),
        (FILE, "cp1252"),
        (FILE.replace("\n", "\r\n"), "utf-8"),
        (FILE.replace("[[input]]", "[Input]").replace('kind = "scope"', 'Kind = "Scope"'), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == read(tmp_path, FILE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("low = -3\nhigh = 4\n", "", "lacks low, high"),
        ("off_is_safe = false", "", "lacks off_is_safe"),
        ("high = 4", "hihg = 4", "Did you mean 'high'"),
        ("high = 4", "high = nan", "input[0].high"),
        ("high = 4", 'high = "4 A"', "input[0].high"),
        ("high = 4", "high = 4,5", "line 16"),
        ("high = 4", "high = -4", "low must be below high"),
        ("safe = 0", "safe = 5", "safe level reaches 5 A"),
        ("high = 4", "high = 4\nmean = [0, 1]\noperating_point = 2", "operating point has a mean of 2 A"),
        ("gain = -2", "gain = 0", "gain of current is 0"),
        ('"scope"', '"oscilloscope"', "choose from scope"),
        ('"température"', '"current"', "used twice"),
        ('unit = "°C"', 'role = "input"', "at least one output"),
        ('unit = "°C"', "range = [2, 1]", "2 is not below 1"),
        ('kind = "scope"', 'kind = "scope"\ntrigger = 1', "channel 1 is used twice"),
        ("# Prüfstand", "#" + "x" * 2**20, "larger than 1 MB"),
        ("# Prüfstand", "a = " + "[" * 5000 + "\n#", "bench.toml"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(tmp_path, FILE.replace(old, new))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"set": "VOLT"}, "write it as"),
        ({"set": "VOLT {value:d}"}, "write it as"),
        ({"set": "VOLT {value:.2g}"}, "write it as"),
        ({"set": "VOLT{Channel} {value}"}, "cannot be sent"),
        ({"set": "VOLT {value} µV"}, "cannot be sent"),
        ({"on": "APPLY {value}"}, "cannot be sent"),
        ({"off": "OUTP OFF"}, "give `on` too"),
        ({"port": "COM3"}, "keep one"),
    ],
)
def test_a_text_command_that_would_not_set_the_level_is_refused(keys, message):
    document = tomllib.loads(FILE)
    document["source"] |= {"kind": "text", "set": "VOLT {value}", **keys}
    with pytest.raises(InputError, match=message):
        setup_from(document)


def test_each_channel_of_a_supply_is_switched(mocker):
    link = mocker.Mock()
    Talker(link, [1, 3], "").tell_all("*CLS", None, "OUTP{channel} OFF")
    assert [call.args[0] for call in link.write.call_args_list] == ["*CLS", "OUTP1 OFF", "OUTP3 OFF"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read the bench file .*nowhere\.toml"):
        siggen.connect(tmp_path / "nowhere.toml")


VALUES = st.recursive(
    st.floats() | st.integers() | st.booleans() | st.text(max_size=5), st.lists, max_leaves=3
)


@given(st.sampled_from(["source", "recorder", "input", "output"]), st.data())
def test_any_value_is_taken_or_refused_cleanly(section, data):
    document = tomllib.loads(FILE)
    table = document[section][0] if section in ("input", "output") else document[section]
    table[data.draw(st.sampled_from([*table, "slew", "mean", "range", "frozen", "timeout"]))] = data.draw(
        VALUES
    )
    with suppress(InputError):
        assert np.isfinite(setup_from(document).safe).all()


DRIVER = """
from siggen.instruments import Keysight33500

class Acme(Keysight33500):
    models = "ACME,WAVE100"
    most_points = 5000
"""


def test_an_unknown_instrument_is_refused_until_the_user_adds_its_driver(tmp_path):
    path = tmp_path / "bench.toml"
    (tmp_path / "acme.py").write_text(DRIVER)
    with simulators.serve("cable", out=path) as rig:
        rig.source.identity = "Acme, Wave 100,1,1"
        with pytest.raises(InputError, match="no generator driver"):
            siggen.connect(path)
        path.write_text(path.read_text().replace("[source]", '[source]\ndriver = "acme.py"'))
        with siggen.connect(path) as bench:
            assert bench.source.most_points == 5000
            np.testing.assert_allclose(bench.play(siggen.Signal([0.5] * 9, 100)).data.y[1:], 0.5, atol=0.01)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_board_with_its_own_text_commands_on_a_serial_port(tmp_path):
    from siggen.simulators._servers import PtyServer

    class Sketch:
        level, pending = 0.0, b""

        def receive(self, data):
            *lines, self.pending = (self.pending + data).split(b"\r\n")
            for line in lines:
                if line.startswith(b"Q1 "):
                    self.level = float(line[3:])
                yield (
                    b"ok\r\n"
                    if line.startswith(b"Q1 ")
                    else f"T1=20.0 C, T2={20 + self.level / 2} C\r\n".encode()
                )

    sketch = Sketch()
    server = PtyServer(sketch)
    (tmp_path / "bench.toml").write_text(
        f"""
        recorder = {{kind = "text", read = "T?"}}
        input = {{low = 0, high = 99.6, safe = 0, off_is_safe = true}}
        output = {{channel = 2}}
        [source]
        kind = "text"
        port = "{server.url}"
        boot = 0.01
        ending = "\\r\\n"
        set = "Q1 {{value:.0f}}"
        answers = true
        """
    )
    with siggen.connect(tmp_path / "bench.toml") as bench:
        run = bench.play(siggen.Signal([10.2, 99.6, 30], 20))
    server.close()
    assert run.data.u[:, 0].tolist() == [10, 99, 30, 30]
    assert run.data.y[:, 0].tolist() == [20, 25, 69.5, 35]
    assert (np.diff(run.recording.times) > 0).all()
    assert sketch.level == 0
