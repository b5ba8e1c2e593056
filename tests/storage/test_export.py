import csv

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.io import loadmat, wavfile

from siggen import Data, Signal, read
from siggen.core.errors import InputError
from siggen.storage import export, load_data, read_signal, write_data, write_signal

ENDINGS = [".csv", ".wav", ".mat", ".npz", ".h5"]
U, Y = np.random.default_rng(0).normal(size=(2, 30, 2))
Y[3, 0] = np.nan
DATA = Data(U, Y, 12.5, "linear", inputs=["=1+1", "-x;=2"], outputs=["<script>", "Höhe"], units={"Höhe": "m"})


@pytest.mark.parametrize("ending", ENDINGS)
@given(
    values=arrays(float, st.tuples(st.integers(1, 12), st.integers(1, 3)), elements=st.floats(-1e6, 1e6)),
    rate=st.floats(1e-3, 1e7),
    hold=st.sampled_from(["zoh", "linear", "bandlimited"]),
)
def test_a_signal_comes_back_bit_for_bit(tmp_path_factory, ending, values, rate, hold):
    path = tmp_path_factory.mktemp("signal") / f"signal{ending.upper()}"
    write_signal(Signal(values, rate, hold, {"seed": 7, "model": "a,=b;c"}), path)
    back = read_signal(path)
    np.testing.assert_array_equal(back.values, values)
    assert (back.rate, back.hold, back.recipe) == (rate, hold, {"seed": 7, "model": "a,=b;c"})


@pytest.mark.parametrize("ending", ENDINGS[1:])
def test_data_come_back_with_their_names_and_roles(tmp_path, ending):
    write_data(DATA, tmp_path / f"data{ending}")
    back = load_data(tmp_path / f"data{ending}")
    np.testing.assert_array_equal(np.c_[back.u, back.y], np.c_[U, Y])
    for field in ("rate", "hold", "inputs", "outputs", "units"):
        assert getattr(back, field) == getattr(DATA, field)


def test_other_programs_read_the_exports(tmp_path):
    for ending in ENDINGS:
        write_data(DATA, tmp_path / f"data{ending}")
    both = np.c_[U, Y]
    np.testing.assert_array_equal(
        np.loadtxt(tmp_path / "data.csv", delimiter=",", skiprows=1, encoding="utf-8"), np.c_[DATA.t, both]
    )
    np.testing.assert_array_equal(wavfile.read(tmp_path / "data.wav")[1], both)
    with np.load(tmp_path / "data.npz") as packed, h5py.File(tmp_path / "data.h5") as file:
        np.testing.assert_array_equal([packed["y"], file["y"]], [Y, Y])
    matlab = loadmat(tmp_path / "data.mat", simplify_cells=True)
    np.testing.assert_array_equal(np.c_[matlab["u"], matlab["y"]], both)
    assert (matlab["Ts"], matlab["InterSample"], matlab["InputName"][0]) == (0.08, "foh", "=1+1")


@pytest.mark.parametrize("separator", ",;")
def test_no_cell_of_text_is_a_formula(tmp_path, separator):
    write_data(DATA, tmp_path / "data.csv")
    write_signal(Signal(U, 1, recipe={"name": "a,=1+1;=2"}), tmp_path / "signal.csv")
    for path in tmp_path.iterdir():
        first = next(csv.reader(path.read_text(encoding="utf-8").splitlines(), delimiter=separator))
        assert not [cell for cell in first if cell.strip().startswith(("=", "+", "-", "@"))]
    assert next(iter(read(tmp_path / "data.csv").channels)) == "=1+1"


@pytest.mark.parametrize("ending", [".csv", ".mat", ".npz", ".h5"])
def test_uneven_times_are_kept(tmp_path, ending):
    times = np.cumsum(np.abs(U[:, 0]))
    write_data(Data(U[:, 1], Y[:, 1], 1, times=times), tmp_path / f"data{ending}")
    np.testing.assert_array_equal(read(tmp_path / f"data{ending}").times, times)


def test_a_signal_from_a_users_file_is_played_as_written_or_refused(tmp_path):
    path = tmp_path / "file.csv"
    for text, options, message in (
        ("1\n2\n3\n", {}, "no sample rate"),
        ("t,a,b\n0,1,2\n1,3,4\n", {}, "--column"),
        ("t,a\n0,1\n1,3\n5,4\n", {}, "uneven"),
        ("t,a\n0,1\n1,3\n", {"rate": 5}, "at 1 Hz"),
        ("t,a\n0,1\n1,\n2,1\n", {}, "nan at sample 1"),
        ("a\n1\nnan\n2\n", {"rate": 5}, "nan at sample 1"),
        ("a\n1\n2\nwait a bit\n3\n", {"rate": 5}, "line 4"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=rf"file\.csv: .*{message}"):
            read_signal(path, **options)
    path.write_text("t (ms);a;b (mV)\n0;1;250\n10;3;-500\n")
    signal = read_signal(path, column="B")
    assert (signal.values.ravel().tolist(), signal.rate, signal.hold) == ([0.25, -0.5], 100, "zoh")


def test_export_converts_files_and_spares_its_source(tmp_path):
    write_signal(Signal(U, 8, "linear"), tmp_path / "signal.csv")
    export(tmp_path / "signal.csv", tmp_path / "signal.wav")
    assert read_signal(tmp_path / "signal.wav").hold == "linear"
    for out, message in (("signal.csv", "the file being read"), ("signal.xyz", "Unknown ending")):
        with pytest.raises(InputError, match=message):
            export(tmp_path / "signal.csv", tmp_path / out)
