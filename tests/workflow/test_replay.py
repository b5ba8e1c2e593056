import json

import numpy as np
import pytest

import siggen
from siggen import Signal, design, identify, models, storage, workflow
from siggen.cli import main
from siggen.core.errors import BenchError, InputError, ModelError, StorageError

SIGNAL = design.aprbs(samples=200, rate=20, limits=(-1, 1), clock=4, seed=0)
OWN_MODEL = """import pathlib, siggen
pathlib.Path(__file__).with_name("was-run").touch()
model = siggen.ODE(lambda x, u, p, t: (p.K * u - {} * x) / p.tau, [0], dict(K=(0.5, 2), tau=(0.5, 2)))
"""


@pytest.fixture
def folder(tmp_path):
    with siggen.connect("sim:lag") as bench:
        bench.play(SIGNAL, tmp_path / "run")
    return tmp_path / "run"


def command(capsys, *words):
    status = main([*map(str, words), "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("model", ["oe", "lag"])
def test_replay_gives_the_same_numbers_after_the_folder_moves(folder, capsys, model):
    _, first = command(capsys, "fit", folder, "--model", model, "--window", 1, "end", "--out", folder)
    status, again = command(capsys, "replay", folder.rename(folder.with_name("moved")))
    assert (status, again["same"], again["params"], again["std"]) == (0, True, first["params"], first["std"])


def test_replay_names_numbers_that_differ(folder, capsys):
    workflow.fit_files([folder], "arx").save(folder)
    record = storage.read_fit(folder)
    record["fit"]["theta"][0] += 0.01
    storage.write_fit(folder, record)
    status, again = command(capsys, "replay", folder)
    assert (status, again["same"], again["differences"][0][:6]) == (1, False, "a1 was")


def test_a_run_that_was_only_played_is_analysed_and_left_unchanged(folder):
    redone = workflow.replay(folder, "oe")
    assert (redone.same, storage.has_fit(folder)) == (None, False)
    assert redone.analysis.validation.fit[0] > 90


@pytest.mark.parametrize("family", ["arx", "bj", "subspace", "narx", "ode"])
def test_a_stored_fit_loads_without_refitting(folder, family):
    data = siggen.load(folder).data
    model = [models.plant("lag").model.fix(K=1.3, tau=(0.1, 3))] if family == "ode" else []
    fit = getattr(identify, family)(data, *model)
    workflow.save_fit(fit, folder)
    back = workflow.load_fit(folder)
    assert (back.params, back.std, str(back)) == (fit.params, fit.std, str(fit))
    np.testing.assert_array_equal(back.simulate(data), fit.simulate(data))


def test_the_users_model_is_run_only_when_it_is_given(folder, tmp_path):
    file, data = tmp_path / "mine.py", siggen.load(folder).data
    file.write_text(OWN_MODEL.format(1))
    analysis = workflow.fit_files([folder], f"{file}:model")
    analysis.save(folder)
    (tmp_path / "was-run").unlink()
    file.write_text(OWN_MODEL.format("1.0") + "# only the text differs\n")
    assert workflow.load_fit(folder).params == analysis.fit.params
    for call in (lambda: workflow.load_fit(folder).simulate(data), lambda: workflow.replay(folder)):
        with pytest.raises(ModelError, match="model="):
            call()
    storage.write_fit(tmp_path / "edited", storage.read_fit(folder) | {"model": None})
    with pytest.raises(StorageError, match="unknown model"):
        workflow.replay(tmp_path / "edited")
    assert not (tmp_path / "was-run").exists()
    assert workflow.replay(folder, f"{file}:model").same
    (tmp_path / "other.py").write_text(OWN_MODEL.format(1.001))
    with pytest.raises(ModelError, match="not the '<lambda>' that was fitted"):
        workflow.load_fit(folder, f"{tmp_path / 'other.py'}:model")


@pytest.mark.parametrize(
    ("bench", "changed"),
    [
        ("sim:lag", False),
        ("sim:lag?seed=1", False),
        ("sim:lag?seed=1&via=serial", False),
        ("sim:lag?seed=1&tau=0.95", True),
    ],
)
def test_playing_again_tells_whether_the_plant_has_changed(folder, capsys, bench, changed):
    status, found = command(capsys, "replay", folder, "--bench", bench)
    assert (status, found["changed"]) == (0, changed)
    np.testing.assert_array_equal(siggen.load(found["run"]).signal.values, SIGNAL.values)


def test_a_recording_stands_in_for_the_rig(tmp_path):
    def script(name, out):
        with siggen.connect(name) as bench:
            signal = design.prbs(samples=31, rate=20, limits=bench.limits)
            return [bench.play(signal, out / f"take{n}", periods=2).data.y for n in (2, 1)]

    live = script("sim:lag?via=serial", tmp_path / "live")
    assert not np.array_equal(*live)
    for out in ("copy", "live"):
        np.testing.assert_array_equal(script(f"replay:{tmp_path / 'live'}", tmp_path / out), live)
    assert siggen.load(tmp_path / "copy" / "take1").complete


def test_a_recording_refuses_any_other_signal(folder):
    with siggen.connect(f"replay:{folder}") as bench:
        for other, message in (
            (Signal(SIGNAL.values * 0.999, 20), "sample 0 is"),
            (Signal(SIGNAL.values, 21), "rate is 21"),
            (Signal(SIGNAL.values, 20, "linear"), "linear"),
        ):
            with pytest.raises(InputError, match=f"no recording of this signal.*{message}"):
                bench.play(other)


def test_a_recorded_fault_is_raised_again(tmp_path):
    with storage.RunWriter(tmp_path / "cut", SIGNAL):
        pass
    with pytest.raises(BenchError, match="incomplete"):
        siggen.connect(f"replay:{tmp_path / 'cut'}").play(SIGNAL, tmp_path / "copy")
    assert not siggen.load(tmp_path / "copy").complete
