import json
import re
import struct
import subprocess
import sys
import wave
import zipfile
from datetime import datetime, timedelta
from types import SimpleNamespace

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

import siggen
from siggen.core.errors import InputError

T = np.arange(50) / 10
U, Y = np.random.default_rng(0).normal(size=(2, 50))


def test_the_public_exports_read_as_expected(shared_data):
    expected = json.loads((shared_data / "expected.json").read_text(encoding="utf-8"))
    exports = {name: facts for name, facts in expected.items() if name.startswith("exports/")}
    assert len(exports) == 18
    for name, facts in exports.items():
        options = {"time": 2, "time_unit": "us"} if "motor_step" in name else {}
        table = siggen.read(shared_data / name, **options)
        assert len(table) == facts["samples"], name
        assert table.rate == (
            facts["sample_period"] and pytest.approx(1 / facts["sample_period"], rel=1e-9)
        ), name
        for (title, samples), channel in zip(table.channels.items(), facts["channels"], strict=True):
            assert title == (channel["name"] or "1"), name
            assert table.units.get(title) == (channel["name"] and channel["unit"]), name
            assert samples[[0, -1]] == pytest.approx([channel["first"], channel["last"]], rel=1e-12, abs=0), (
                name
            )
            assert (~np.isfinite(samples)).sum() == channel.get("non_finite", 0), name


def test_every_other_public_table_opens(shared_data):
    files = [p for p in shared_data.glob("*/*") if p.parent.name != "exports" and p.stem != "README"]
    assert len(files) == 52
    for path in files:
        table = siggen.read(path)
        assert len(table) >= 3
        if path.suffix == ".dat":
            expected = np.loadtxt(path, skiprows=60 * path.parent.name.startswith("nist"))
            np.testing.assert_array_equal(np.column_stack(list(table.channels.values())), expected)
    assert siggen.read(shared_data / "cascaded_tanks" / "dataBenchmark.csv").rate == 0.25
    assert siggen.read(shared_data / "tclab" / "data_step_test.csv").rate is None


def resaved(text, separator):
    """The same table as other programs and people would save it."""
    lines = text.split("\n")
    commas = separator != "," and text.count(",") > text.count(".")  # decimal ones
    for other in {"\t", ";", ","} - {separator} - ({","} if commas else set()):
        yield text.replace(separator, other), "utf-8"
    if not commas:
        yield re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(separator, ";")), "utf-8"
    yield from ((text, encoding) for encoding in ("utf-8-sig", "utf-16"))
    yield from ((text.replace("\n", end), "utf-8") for end in ("\r\n", "\r"))
    yield from ((case(text), "utf-8") for case in (str.upper, str.lower))
    yield f"Rig 2, trial of 1 March 2024\n\n{text}", "utf-8"
    yield "\n".join([*lines[:-4], "", *lines[-4:], "", ""]), "utf-8"
    yield text.replace("\n", "\n\n"), "utf-8"


def test_the_public_exports_saved_again_give_the_same_numbers(shared_data, read_text):
    paths = [p for p in (shared_data / "exports").iterdir() if p.suffix not in (".mat", ".wav")]
    assert len(paths) == 15
    for path in paths:
        text = path.read_text("latin-1" if "comments" in path.name else "utf-8-sig")
        expected = siggen.read(path)
        separator = next(mark for mark in "\t;," if mark in text.strip().rpartition("\n")[2])
        for k, (content, encoding) in enumerate(resaved(text, separator)):
            table = read_text(content, f"{k}-{path.name}", encoding)
            assert table.rate == expected.rate, table
            for found, samples in zip(table.channels.values(), expected.channels.values(), strict=True):
                np.testing.assert_array_equal(found, samples, table.source)


def check(table, names=("u", "y"), rate=10):
    assert tuple(table.channels) == names
    assert table.rate == rate
    np.testing.assert_allclose(list(table.channels.values()), [U, Y], rtol=1e-15)


def test_numpy_files(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", u=U, y=Y, fs=10, gains=[1, 2, 3])
    check(siggen.read(tmp_path / "a.npz"))
    assert "gains" in siggen.read(tmp_path / "a.npz").notes[0]
    for array in (np.c_[U, Y], np.array([U, Y])):
        np.save(tmp_path / "a.npy", array)
        check(siggen.read(tmp_path / "a.npy"), ("1", "2"), None)
    np.save(tmp_path / "a.npy", np.rec.fromarrays([T, U, Y], names="t,u,y"))
    check(siggen.read(tmp_path / "a.npy"))


def test_matlab_files(tmp_path):
    savemat(tmp_path / "a.mat", {"u": U, "y": Y, "Ts": 0.1}, format="4")
    check(siggen.read(tmp_path / "a.mat"))
    savemat(tmp_path / "a.mat", {"u": U, "y": Y, "Tinterval": 0.1, "Length": 50})
    check(siggen.read(tmp_path / "a.mat"))
    savemat(tmp_path / "a.mat", {"out": {"time": T, "signals": {"values": np.c_[U, Y]}}}, do_compression=True)
    check(siggen.read(tmp_path / "a.mat"), ("out.signals.values1", "out.signals.values2"))
    savemat(tmp_path / "a.mat", {"long": np.zeros(999), "log": {"u": U, "y": Y}})
    check(siggen.read(tmp_path / "a.mat", sheet="LOG"), ("log.u", "log.y"), None)
    savemat(tmp_path / "a.mat", {"y": Y, "t_y": T, "u": U[::5], "t_u": T[::5]})
    np.testing.assert_array_equal(
        siggen.read(tmp_path / "a.mat").data("u", "y").u[:, 0], np.repeat(U[::5], 5)
    )


def test_hdf5_files(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["rig/u"], file["rig/y"] = U * 1000, Y
        file["rig/u"].attrs["units"] = "mV"
        file["rig"].attrs["sample_rate"] = 10
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/")
    check(siggen.read(tmp_path / "a.h5"), ("rig.u", "rig.y"))


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_samples_have_full_scale_one(tmp_path, width):
    codes = [-(1 << 8 * width - 1), 0, 1 << 8 * width - 2, 0]
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, width, 8000, 0, "NONE", ""))
        file.writeframes(
            b"".join((c + 128 * (width == 1)).to_bytes(width, "little", signed=width > 1) for c in codes)
        )
    table = siggen.read(tmp_path / "a.wav")
    assert (table.rate, table.channels["1"].tolist()) == (8000, [-1, 0.5])


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Gain", 3])
    sheet = book.create_sheet("Log")
    for row in (["Boiler trial"], [], [None, "When", "u", "y"], [None, None, "V", "bar"]):
        sheet.append(row)
    for t, u, y in zip(T, U, Y, strict=True):
        sheet.append([None, datetime(2024, 3, 1, 23, 59, 58) + timedelta(seconds=t), u, y])
    book.save(tmp_path / "a.xlsx")
    table = siggen.read(tmp_path / "a.xlsx")
    check(table)
    assert table.units == {"u": "V", "y": "bar"}
    assert "not 'Sheet'" in table.notes[-1]
    with pytest.raises(InputError, match=r"no sheet 'x'.*'Log'"):
        siggen.read(tmp_path / "a.xlsx", sheet="x")
    sheet["XFD1000000"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="XFD1000000, above the limit"):
        siggen.read(tmp_path / "a.xlsx")


def test_objects_go_in_directly_and_are_left_unchanged():
    frame = pd.DataFrame(
        {"u (mV)": U * 1000, "y": Y}, pd.date_range("2024", periods=50, freq="100ms", tz="CET")
    )
    check(siggen.read(frame))
    np.testing.assert_array_equal(frame["u (mV)"], U * 1000)
    check(siggen.read(frame.set_axis(pd.to_timedelta(T, "s"))))
    check(siggen.read(pd.DataFrame(np.c_[U, Y])), ("1", "2"), None)
    check(siggen.read(np.c_[T, U, Y].tolist(), time=1), ("2", "3"))
    response = SimpleNamespace(
        t=T, u=U[None], y=Y[None], ninputs=1, ntraces=0, input_labels=["f"], output_labels=["x"]
    )
    assert repr(siggen.read(response).data()) == "Data(50 samples at 10 Hz, f -> x)"


def test_files_that_claim_more_than_they_hold_are_refused_by_name(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(1000))
    savemat(tmp_path / "a.mat", {"u": np.zeros(1000)})
    siggen.storage.write_signal(siggen.Signal(np.zeros(1000), 10), tmp_path / "a.wav")
    siggen.storage.write_signal(siggen.Signal(np.zeros(1000), 10), tmp_path / "cut.h5")
    for path in list(tmp_path.iterdir()):
        path.write_bytes(path.read_bytes()[:2000])
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "u.npy")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("u", (10**7,), float)
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("u", (10**12,), float, chunks=(100,))
    (tmp_path / "lying.wav").write_bytes(b"RIFF\0\0\0\0WAVEdata" + struct.pack("<I", 0xFFFFFFF0))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=rf"{path.name}: .*(claims|truncated)"):
            siggen.read(path)


def test_other_refusals_name_the_file(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.array([{"a": 1}]), allow_pickle=True)
    (tmp_path / "a.bin").write_bytes(bytes(range(256)) * 9)
    for name, message in (("a.npy", "could run code"), ("a.bin", "neither text"), ("no.csv", "no such file")):
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            siggen.read(tmp_path / name)
    monkeypatch.setattr("siggen.storage._read.LARGEST_FILE", 1000)
    with pytest.raises(InputError, match=r"a\.bin: it has 2,304 bytes, above the limit"):
        siggen.read(tmp_path / "a.bin")


def test_a_small_text_file_needs_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("t,u,y\n0,1,2\n1,2,3\n")
    code = "import sys, siggen; siggen.read(sys.argv[1]).data('u', 'y'); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "a.csv"], capture_output=True, check=True
    )
    assert not {b"jax", b"scipy", b"polars", b"h5py", b"pandas"} & set(modules.stdout.split())
