import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import siggen
from siggen import storage, workflow
from siggen.cli import main
from siggen.core.errors import InputError

STEPS = siggen.Signal(np.repeat([1.0, -1.0, 1.0, 0.0], 40), rate=10)
MODEL = """import siggen
model = siggen.ODE(lambda x, u, p, t: (p.K * u - x) / {tau}, [0], {{"K": (0.5, 2)}})
"""


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor}


def test_spread_and_coverage_are_those_of_the_closed_form(threads):
    model = siggen.ODE(lambda x, u, p, t: p.K * u - x, [0], {"K": (0.5, 2)})
    found = workflow.study(STEPS, model, 0.05, {"K": 1.2}, trials=150, **threads)
    unit = [0.0]
    for u in STEPS.values[:, 0]:
        unit.append(u + (unit[-1] - u) * np.exp(-0.1))
    std = 0.05 / np.linalg.norm(unit)  # the output is linear in K
    scatter = found.scatter["K"]
    assert scatter.spread == pytest.approx(std, rel=0.2)
    assert scatter.std == pytest.approx(std, rel=0.15)
    assert abs(scatter.bias) < 3 * std / np.sqrt(150)
    assert 0.9 <= scatter.coverage <= 0.99
    assert "coverage" in found._repr_html_()
    assert found.plot().axes[0].patches


def test_a_worker_compiles_a_model_once(tmp_path):
    def traces(trials):
        log = tmp_path / f"{trials}.log"

        def lag(x, u, p, t):
            with log.open("a") as file:  # runs when JAX traces the model, and never in compiled code
                file.write(".")
            return (p.K * u - x) / p.tau

        model = siggen.ODE(lag, [0], {"K": (0.5, 2), "tau": (0.5, 2)})
        assert not workflow.study(STEPS, model, 0.01, trials=trials, workers=1).failed
        return len(log.read_text())

    assert traces(12) == traces(2)


def test_the_command_resumes_unless_the_equations_change(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    storage.write_signal(STEPS, "steps.csv")

    def study(tau, trials):
        Path("plant.py").write_text(MODEL.format(tau=tau))
        words = f"study steps.csv --model plant.py --noise 0.01 --trials {trials} --workers 1 --json"
        assert main(words.split()) == 0
        return json.loads(capsys.readouterr().out)

    first = study(1, 4)
    assert len({row["truth"]["K"] for row in first["rows"]}) == 4
    assert study(1, 3)["rows"] == first["rows"][:3]
    assert study(1, 3)["resumed"] == 3
    assert study(2, 3)["resumed"] == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "arx"}, "needs equations"),
        ({"noise": 0}, "above 0"),
        ({"noise": [1, 2]}, "2 values for 1 outputs"),
        ({"truth": {"K": 9}}, "0.5 to 2"),
        ({"truth": {"tua": 1}}, "Did you mean 'tau'"),
        ({"trials": 10**9}, "from 2 to"),
    ],
)
def test_bad_arguments_are_refused(given, message, threads):
    with pytest.raises(InputError, match=message):
        workflow.study(STEPS, **{"model": "lag", "noise": 0.1} | given, **threads)
