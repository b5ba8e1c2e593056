import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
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


def test_the_manuals_first_bench_runs_as_printed(folder):
    """Each `siggen simulate` of the page runs in a terminal of its own until the next."""
    page = (Path(__file__).parents[2] / "docs/driving-a-bench.md").read_text(encoding="utf-8")
    with ExitStack() as terminal:
        for line in re.findall(r"^siggen (.*)", page, re.MULTILINE):
            words = shlex.split(line, comments=True)
            if words[0] == "simulate":
                terminal.close()
                command = [sys.executable, "-m", "siggen", *words]
                server = terminal.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
                terminal.callback(server.terminate)
                assert server.stdout.readline().startswith(b"source")
            else:
                assert main(words) == 0, line
    fit = siggen.identify.ode(siggen.load("runs/first").data, siggen.models.plant("lag").model)
    assert fit.params == pytest.approx({"K": 1.3, "tau": 0.9}, rel=0.01)


def test_simulate_does_not_overwrite_a_users_file(folder):
    (folder / "bench.toml").write_text("mine")
    assert main(["simulate", "cable", "--out", "bench.toml"]) == 2
    assert (folder / "bench.toml").read_text() == "mine"
