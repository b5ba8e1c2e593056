import json

import pytest

import siggen
from siggen.cli import main


@pytest.fixture(autouse=True)
def in_a_folder_with_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(
        "Zeit (ms);U (mV);n;Mode\n0;500;1,5;man\n100;250;∞;auto\n200;0;2,5;auto\n", "utf-8"
    )


def shown(capsys, *words):
    assert main(["show", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_file(capsys):
    found = shown(capsys, "log.csv")
    assert (found["samples"], found["rate"]) == (3, 10)
    figures = [[c[key] for key in ("name", "first", "last", "mean")] for c in found["channels"]]
    assert figures == [["U", 0.5, 0, 0.25], ["n", 1.5, 2.5, 2]]
    assert shown(capsys, "log.csv", "--input", "u", "--where", "mode=auto")["stretches"] == [2]


def test_a_run_and_its_exports(capsys):
    with siggen.connect("sim:cable?via=serial") as bench:
        run = bench.play(siggen.Signal([0.5, -0.25] * 10, 20), "run")
    found = shown(capsys, "run")
    assert (found["samples"], found["rate"], found["complete"]) == (21, 20, True)
    for part, samples in (
        ("data", 21),
        ("signal", 20),
        ("played", 20),
        ("recording", len(run.recording.codes)),
    ):
        assert main(["export", "run", "--part", part, "--out", f"{part}.mat"]) == 0
        capsys.readouterr()
        assert shown(capsys, f"{part}.mat")["samples"] == samples


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["show", "gone.csv"], "gone.csv"),
        (["show", "log.csv", "--input", "x"], "'x'"),
        (["show", "."], "run.json"),
        (["export", "log.csv"], ".wav"),
        (["replay", "gone"], "gone"),
    ],
)
def test_bad_input_gets_one_line(capsys, words, named):
    assert main(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line
