import json
import pickle
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import siggen
from siggen import Data, Signal
from siggen.core import sampling
from siggen.core.errors import InputError, StorageError
from siggen.core.recording import Channel
from siggen.storage import RunWriter, _layout, export, save_run

SIGNAL = Signal(np.linspace(-1, 1, 99), 10, recipe={"kind": "ramp", "seed": 3})
CODES = np.random.default_rng(0).integers(-999, 999, (100, 2), np.int16)
CHANNELS = (Channel("y", gain=0.5), Channel("temperature", "degC", "monitor"))
FIXTURE = Path(__file__).parent / "run-v1"


def started(folder, frames=100):
    writer = RunWriter(folder, SIGNAL, {"bench": "test"})
    writer.log("> *IDN?\n")
    writer.begin(rate=10.0, channels=CHANNELS)
    for first in range(0, frames, 10):
        writer.append(CODES[first : first + 10])
    return writer


def recorded(folder):
    with started(folder) as writer:
        writer.set_played(Signal(SIGNAL.values.round(1), 10))
        writer.flag("A flag.")
        writer.describe(scope={"range": np.array([1.5])})
        return writer.finish(sampling.pieces(SIGNAL, writer.recording))


@pytest.mark.parametrize("stored", [True, False])
def test_a_run_holds_all_that_it_was_given(tmp_path, stored):
    run = recorded(tmp_path / "a" / "b") if stored else save_run(recorded(None), tmp_path)
    run = pickle.loads(pickle.dumps(run))
    assert (run.complete, run.flags, run.transcript) == (True, ("A flag.",), (r"> *IDN?\n",))
    assert (run.provenance["scope"], run.signal.recipe) == ({"range": [1.5]}, SIGNAL.recipe)
    assert run.recording.channels == CHANNELS
    np.testing.assert_array_equal(run.recording.codes, CODES, strict=True)
    np.testing.assert_array_equal(run.played.values, SIGNAL.values.round(1))
    np.testing.assert_allclose(run.data.y[:, 0], CODES[:, 0] / 2, atol=1e-9)


def test_pieces_and_true_times_are_joined(tmp_path):
    times = np.cumsum(np.full(100, 0.11))
    data = Data(CODES[:, 0], CODES[:, 1], 10, times=times, reference=times)
    with RunWriter(tmp_path, SIGNAL) as writer:
        writer.begin(rate=10.0, channels=CHANNELS)
        writer.append(CODES, times)
        run = writer.finish([data[:7].replace(notes=["a"]), data[7:].replace(notes=["b"])])
    np.testing.assert_array_equal(np.c_[run.data.u, run.data.y, run.data.times], np.c_[CODES, times])
    np.testing.assert_array_equal(run.recording.times, times)
    assert run.data.notes == ("a", "b")


def test_nothing_is_ever_overwritten(tmp_path):
    recorded(tmp_path / "run")
    (tmp_path / "file").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("run", "file", "."):
        with pytest.raises(InputError, match="never overwritten"):
            RunWriter(tmp_path / name, SIGNAL)
    with pytest.raises(InputError, match="Cannot store a run"):
        RunWriter(tmp_path / "file" / "run", SIGNAL)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_an_error_leaves_an_incomplete_run_that_says_why(tmp_path):
    with pytest.raises(RuntimeError) as caught, started(tmp_path, 50):
        raise RuntimeError("cable pulled")
    run = siggen.load(tmp_path)
    assert (run.complete, len(run.data), run.flags) == (False, 50, ("The run was cut off: cable pulled",))
    assert str(tmp_path) in caught.value.__notes__[0]
    assert (tmp_path / "y.npy").exists()


def test_a_run_without_samples_opens_and_says_so(tmp_path):
    with RunWriter(tmp_path, SIGNAL):
        pass
    run = siggen.load(tmp_path)
    assert (run.complete, run.recording) == (False, None)
    with pytest.raises(StorageError, match="holds no samples"):
        _ = run.data


@given(st.integers(0, 400), st.integers(0, 160), st.booleans())
def test_files_that_end_anywhere_give_an_exact_prefix(tmp_path_factory, codes, blocks, zeroed):
    """A power cut may leave either file short, or its end as zeros."""
    source, folder = tmp_path_factory.mktemp("open"), tmp_path_factory.mktemp("cut")
    with started(source):
        shutil.copytree(source, folder, dirs_exist_ok=True)
    for name, size in (("recording.bin", codes), ("recording-blocks.bin", blocks)):
        content = (folder / name).read_bytes()
        (folder / name).write_bytes(content[:size].ljust(len(content) * zeroed, b"\0"))
    run = siggen.load(folder)
    frames = 0 if run.recording is None else len(run.recording.codes)
    assert not run.complete
    assert frames >= 10 * min(codes // 40, blocks // 16)
    assert not frames or np.array_equal(run.recording.codes, CODES[:frames])


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("small", [1 << 25, 50], ids=["small", "large"])
@pytest.mark.parametrize("name", ["run.json", "signal.npy", "played.npy", "y.npy", "recording.bin"])
def test_damage_is_named_before_it_can_be_used(tmp_path, monkeypatch, name, small):
    monkeypatch.setattr(_layout, "SMALL", small)
    recorded(tmp_path)
    flip(tmp_path / name, 210)

    def use():
        run = siggen.load(tmp_path)
        return run.signal, run.played, run.recording, run.data

    with pytest.raises(StorageError, match=f"{name} is damaged"):
        use()
    (tmp_path / name).unlink()
    with pytest.raises(siggen.SiggenError, match=name):
        use()


def test_what_is_intact_can_be_salvaged(tmp_path):
    recorded(tmp_path / "run")
    flip(tmp_path / "run" / "recording.bin", 250)
    flip(tmp_path / "run" / "y.npy", 300)
    export(tmp_path / "run", tmp_path / "saved", "run", salvage=True)
    run = siggen.load(tmp_path / "saved")
    assert not run.complete
    assert "after frame 60" in run.flags[-1]
    np.testing.assert_allclose(run.data.y[:, 0], CODES[:60, 0] / 2, atol=1e-9)


def test_a_later_version_is_refused_with_the_remedy(tmp_path):
    recorded(tmp_path)
    header = tmp_path / "run.json"
    header.write_text(header.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match="upgrade siggen"):
        siggen.load(tmp_path)


def test_the_run_of_version_1_opens_as_numpy_alone_reads_it():
    """Every later release must pass this test with the folder unchanged."""
    header = json.loads((FIXTURE / "run.json").read_bytes())
    run = siggen.load(FIXTURE)
    assert (run.complete, header["version"], run.signal.recipe["kind"]) == (True, 1, "prbs")
    for name, stated in header["files"].items():
        assert zlib.crc32((FIXTURE / name).read_bytes()) == stated["crc32"]
    np.testing.assert_array_equal(run.data.y, np.load(FIXTURE / "y.npy"))
    codes = np.fromfile(FIXTURE / "recording.bin", header["recording"]["dtype"])
    np.testing.assert_array_equal(run.recording.codes.ravel(), codes)
    pole = np.exp(-0.05 / 0.9)  # of the lag that was played: K = 1.3, tau = 0.9
    fit = siggen.workflow.load_fit(FIXTURE)
    assert [fit.params["f1"], fit.params["b1"]] == pytest.approx([-pole, 1.3 * (1 - pole)], abs=2e-3)
    assert siggen.identify.fit_percent(run.data.y, fit.simulate(run.data))[0] > 95


@pytest.mark.skipif(sys.platform == "win32", reason="the study limits file sizes, which needs POSIX")
def test_kills_and_a_full_disk_lose_under_a_second(script):
    lost, full = script("study_kills").study(3, longest=1.0)
    assert max(*lost, full) < 1


@pytest.mark.skipif(sys.platform != "linux", reason="the study reads its peak memory from /proc")
def test_a_long_run_is_recorded_in_less_memory_than_its_files_take(script, tmp_path):
    steps = script("study_long_run").recorded(tmp_path / "run", 10**7)
    assert steps["record"][1] < 150 < sum(path.stat().st_size for path in tmp_path.glob("run/*")) / 1e6
    assert [result for _, _, result in steps.values()] == [True, True, 10**7 + 1]
