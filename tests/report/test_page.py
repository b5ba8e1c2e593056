import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

import siggen
from siggen import design, identify, models, report, storage, workflow
from siggen.cli import main
from siggen.core.errors import InputError
from siggen.report._subject import rounded
from siggen.report._summary import verdict

ORDERS = {"na": 1, "nb": 1, "nk": 1}
DRAWN = {
    "Measured and simulated output",
    "Residual tests",
    "Frequency response",
    "Poles and zeros",
    "Parameter correlations",
    "The signal's scorecard",
    "Precision against bench time",
}
OWN_MODEL = """import pathlib, siggen
pathlib.Path("ran").touch()
params = {"G": (1, 4), "T": (0.1, 1)}
model = siggen.ODE(lambda x, u, p, t: (p.G * u - x) / p.T, [0], params, units={"T": "s"})
"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def store(data, folder, **fields):
    storage.save_run(siggen.Run(siggen.Signal(data.u[:-1], data.rate), data, **fields), folder)


def figure(cell):
    return float(cell.split()[0])


def test_a_linear_fit_has_every_section_with_the_plants_figures(lag_data, parsed):
    data = lag_data(inputs=["drive"], outputs=["speed"], units={"drive": "V", "speed": "rad/s"})
    store(data, "run", provenance={"recorder": "Scope 7"})
    analysis = workflow.fit_files(["run"], "arx", settings=ORDERS)
    analysis.save("run")
    stored = Path("run/fit.json").read_bytes()
    assert main(["report", "run"]) == 0
    page = parsed(report.Report(Path("run/report.html").read_text("utf-8"), ""))
    assert list(page.text)[1:3] == ["The model fits, and its intervals hold.", "Parameters"]
    assert f"{analysis.validation.fit[0]:.1f}%" in page.text["The model fits, and its intervals hold."]
    assert set(page.pictures) == DRAWN
    _, a1, b1, offset = page.rows["Parameters"]
    assert (a1[2], b1[2], offset[2]) == ("none", "rad/s/V", "rad/s")
    low, high = map(float, b1[3].split(" to "))
    assert low < 0.5 < high
    assert high - low == pytest.approx(2 * 1.96 * 0.02 / np.sqrt(600), rel=0.15)
    assert figure(page.rows["Poles and zeros"][1][3]) == pytest.approx(-0.1 / np.log(0.8), rel=0.02)
    assert figure(page.text["Poles and zeros"].partition("gain is ")[2]) == pytest.approx(2.5, rel=0.02)
    assert ["recorder", "Scope 7"] in page.rows["Provenance"]
    assert str(Path.cwd()) not in page.text["Provenance"]
    assert Path("run/fit.json").read_bytes() == stored


@pytest.fixture(scope="module")
def duffing():
    with siggen.connect("sim:duffing?noise=0.002") as bench:
        return bench.play(design.aprbs(samples=400, rate=20, limits=(-1, 1), clock=8, seed=0))


def test_an_ode_fit_is_linearised_at_rest(duffing, parsed):
    page = parsed(workflow.report(duffing, model="duffing", units={"k": "N/(m kg)"}))
    assert set(page.pictures) == DRAWN
    k = page.rows["Parameters"][1]
    assert (k[0], k[2], k[-1]) == ("k", "N/(m kg)", "4")
    _, pair = page.rows["Poles and zeros"]
    assert [figure(pair[1]), figure(pair[2])] == pytest.approx([np.sqrt(4) / (2 * np.pi), 1.1 / 4], rel=0.01)
    assert "best classical signal" in page.text["The signal's scorecard"]


def test_a_wrong_model_claims_no_precision(duffing, parsed):
    def spring(x, u, p, t):
        return [x[1], p.b * u[0] - p.c * x[1] - p.k * x[0]]

    result = workflow.report(duffing, model=siggen.ODE(spring, [0, 0], dict.fromkeys("kcb", (0.5, 6))))
    page = parsed(result)
    assert result.verdict == "The model does not fit."
    assert "Precision against bench time" not in page.pictures
    assert "simulated truth" not in page.rows["Parameters"][0]


def test_a_nonlinear_black_box_leaves_out_its_poles(duffing, parsed):
    page = parsed(workflow.report(identify.narx(duffing.data)))
    assert set(page.pictures) == DRAWN - {"Poles and zeros"}
    assert "no transfer function" in page.text["Poles and zeros"]


def test_a_users_model_is_never_run_unless_it_is_given(lag_data, capsys, parsed):
    store(lag_data(2100), "run")
    Path("plant.py").write_text(OWN_MODEL)
    workflow.fit_files(["run"], "plant.py:model").save("run")
    Path("ran").unlink()
    Path("plant.py").write_text(OWN_MODEL + "# saved again\n")
    assert main(["report", "run"]) == 2
    assert "--model" in capsys.readouterr().err
    assert not Path("ran").exists()
    page = parsed(workflow.report("run", model="plant.py:model"))
    assert page.rows["Parameters"][2][2] == "s"
    assert set(page.pictures) == DRAWN


@pytest.mark.parametrize(
    ("orders", "headline"), [(ORDERS, "The model fits"), (ORDERS | {"nk": 2}, "The intervals do not")]
)
def test_a_fit_whose_data_are_gone_keeps_its_verdict(lag_data, parsed, orders, headline):
    store(lag_data(), "run")
    workflow.fit_files(["run"], "arx", settings=orders).save("fit")
    shutil.rmtree("run")
    result = workflow.report("fit/fit.json")
    assert result.verdict.startswith(headline)
    assert "not at hand" in parsed(result).text["Residual tests"]
    assert "Frequency response" in parsed(result).pictures


def test_a_run_that_cannot_be_fitted_still_shows_its_record(parsed):
    store(siggen.Data(np.ones(50), np.zeros(50), 10), "run", flags=["The cable was out."])
    page = parsed(workflow.report("run", model="arx"))
    assert "The cable was out." in page.text["No model could be fitted."]
    assert set(page.pictures) == {"Measured and simulated output"}


def test_a_campaign_shows_its_rounds_and_can_be_replayed(parsed):
    found = siggen.campaign("sim:lag?noise=0.1", models.plant("lag").model, 0.01, samples=200, out="c")
    result = workflow.report("c")
    page = parsed(result)
    assert found.verdict in page.text[result.verdict]
    seconds = [float(row[1]) for row in page.rows["Precision against bench time"][1:]]
    assert seconds == pytest.approx([one["seconds"] for one in found.rounds], rel=1e-3)
    assert page.rows["Provenance"][1][0] == "round-01"
    again = siggen.campaign("replay:c", models.plant("lag").model, 0.01, samples=200)
    assert (again.verdict, again.fit.params) == (found.verdict, pytest.approx(found.fit.params))
    assert workflow.report(again).verdict == result.verdict
    Path("c/fit.json").unlink()
    assert "The campaign was cut off" in workflow.report("c", model="lag").html


@pytest.mark.parametrize(
    ("status", "tone", "trusted"),
    [
        ("reached", "good", True),
        ("budget", "caution", True),
        ("misfit", "bad", False),
        ("unidentifiable", "bad", False),
    ],
)
def test_a_campaigns_status_sets_the_verdict(lag_data, status, tone, trusted):
    said = verdict(
        report.Subject(title="", fit=identify.arx(lag_data(), **ORDERS), campaign={"status": status})
    )
    assert (said.tone, said.trusted) == (tone, trusted)


def test_ten_million_samples_stay_small_and_keep_a_single_peak(lag_data, parsed):
    data = lag_data(10_000_000)
    fit, y = identify.arx(data[:5000], **ORDERS), data.y.copy()
    y[7_500_001] = 40
    result = report.write(report.Subject(title="long", fit=fit, records=[data.replace(y=y)]))
    assert len(result.html.encode()) < 5e6
    source = parsed(result).pictures["Measured and simulated output"][0]
    pixels = imread(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    height, width, _ = pixels.shape
    ink = (pixels[height // 6 : height // 3, width // 6 : -width // 20, :3].max(axis=2) < 0.7).all(axis=0)
    assert ink.any()  # high above all the other samples, an unbroken stroke
    assert (np.flatnonzero(ink) + width // 6) / width == pytest.approx(0.76, abs=0.03)


def test_bad_requests_are_refused_and_overwrite_nothing(lag_data, capsys):
    store(lag_data(), "run")
    with pytest.raises(InputError, match=r"ends in \.html"):
        workflow.report("run", "run/run.json")
    assert siggen.load("run").complete
    assert main(["report", "nowhere", "--json"]) == 2
    assert "nowhere" in json.loads(capsys.readouterr().out)["error"]
    assert main(["report", "run", "--model", "arx", "--units", "kk=N"]) == 2
    assert not list(Path().rglob("*.html"))


@given(st.floats(-1e12, 1e12), st.floats(1e-9, 1e9))
def test_rounding_moves_a_value_by_a_twentieth_of_its_error_at_most(value, std):
    assert abs(float(rounded(value, std)) - value) <= 0.0501 * std + 1e-11 * abs(value)
