import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import siggen
from siggen.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def play(text, bench="sim:cable", *more):
    Path("signal.csv").write_text(text)
    return main(["play", "signal.csv", "--rate", "50", "--bench", bench, "--out", "run", *more])


def test_play_stores_a_run(folder, capsys):
    assert play("0.5\n-0.5\n", "sim:cable", "--periods", "10", "--json") == 0
    assert json.loads(capsys.readouterr().out)["samples"] == 20
    np.testing.assert_allclose(siggen.load("run").data.y[:-1, 0], [0.5, -0.5] * 10, atol=0.03)


@pytest.mark.parametrize("text", ["0\n1.5\n", "0\nnan\n0\n", ""])
def test_a_bad_signal_is_refused_with_status_2(folder, capsys, text):
    assert play(text) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not (folder / "run").exists()


def test_a_fault_is_named_with_status_1(folder, capsys):
    assert play("0.5\n-0.5\n", "sim:cable?fault=missed-trigger") == 1
    assert "Missed trigger" in capsys.readouterr().err


def test_check_fails_without_a_cable(capsys):
    assert main(["check", "sim:cable?via=audio", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["channels"][0]["gain"] == pytest.approx(1, abs=0.01)
    assert main(["check", "--bench", "sim:lag"]) == 1
    assert "check the cable" in capsys.readouterr().out


@pytest.mark.parametrize("via", ["visa", "serial", "text"])
def test_simulate_serves_another_process(folder, via):
    command = ["simulate", f"cable?via={via}&noise=0", "--out", "bench.toml", "--json", "--seconds", "60"]
    with subprocess.Popen([sys.executable, "-m", "siggen", *command], stdout=subprocess.PIPE) as server:
        try:
            assert json.loads(server.stdout.readline())["source"]
            assert play("0.5\n" * 10, "bench.toml") == 0
        finally:
            server.terminate()
    np.testing.assert_allclose(siggen.load("run").data.y[1:], 0.5, atol=0.002)


def test_simulate_does_not_overwrite_a_users_file(folder):
    (folder / "bench.toml").write_text("mine")
    assert main(["simulate", "cable", "--out", "bench.toml"]) == 2
    assert (folder / "bench.toml").read_text() == "mine"
