import json

import jax.numpy as jnp
import numpy as np
import pytest

import siggen
from siggen import ODE, SiggenError, design, models, simulators, workflow
from siggen.cli import main

LAG = models.plant("lag").model
SHORT = {"rate": 5, "samples": 100, "precision": 0.02}


def assert_true_to_the_plant(result, precision):
    assert result.reached, result.verdict
    for name, truth in result.truth.items():
        assert result.fit.std[name] <= precision * abs(result.fit.params[name])
        assert abs(result.fit.params[name] - truth) < 4 * result.fit.std[name]


@pytest.mark.parametrize("via", ["visa", "audio", "serial"])
def test_the_precision_is_reached_on_every_back_end(via):
    result = siggen.campaign(f"sim:lag?via={via}&noise=0.1", LAG, **SHORT)
    assert_true_to_the_plant(result, 0.02)
    assert len(result.runs) > 1
    assert result.rounds[-1]["worst"] > 0.015  # and no time is spent on more


def test_an_ac_coupled_card_gets_band_limited_rounds():
    address = "sim:lag?tau=0.003&via=audio&coupling=ac&noise=0.05"
    result = siggen.campaign(address, LAG.fix(tau=(0.002, 0.008)), 0.01, 1000, samples=200)
    assert len(result.runs) > 1
    assert_true_to_the_plant(result, 0.01)
    assert {run.signal.hold for run in result.runs} == {"bandlimited"}


def test_each_parameter_may_have_its_own_precision():
    result = siggen.campaign("sim:lag?noise=0.1", LAG, {"K": 0.004}, rate=5, samples=100)
    relative = {name: result.fit.std[name] / result.fit.params[name] for name in LAG.names}
    assert relative["K"] <= 0.004 < relative["tau"] / 3


@pytest.mark.parametrize("carried", ["pause=0.2", "operating_point=0.3"])
def test_a_round_starts_from_the_state_that_the_plant_is_in(carried, mocker):
    spy = mocker.spy(design, "next_round")
    assert_true_to_the_plant(siggen.campaign(f"sim:lag?noise=0.1&{carried}", LAG, **SHORT), 0.02)
    if carried.startswith("pause"):
        assert abs(spy.call_args_list[0].kwargs["state"][0]) > 0.3
    else:
        assert spy.call_args_list[0].kwargs["operating_point"] == [0.3]


def test_the_amplitude_opens_up_within_the_limits_of_output_and_slew():
    with simulators.bench(
        LAG, [1.9, 0.6], siggen.Limits(-1, 1, slew=4), noise=0.02, output_limit=0.8
    ) as bench:
        result = siggen.campaign(bench, LAG, 0.007, rate=5, samples=100)
    assert_true_to_the_plant(result, 0.007)
    peaks = [np.abs(run.signal.values).max() for run in result.runs]
    assert peaks[:3] == pytest.approx([1 / 8, 1 / 4, 1 / 2], rel=0.03)
    assert 0.4 < max(np.abs(run.data.y).max() for run in result.runs) < 0.8


def test_a_budget_is_kept():
    result = siggen.campaign("sim:lag?noise=1", LAG, budget=50, **SHORT)
    assert (result.status, result.seconds) == ("budget", pytest.approx(50))


def test_a_linear_model_of_the_duffing_plant_claims_no_precision():
    linear = models.plant("duffing").model.fix(k3=0, k=(2, 8), c=(0.3, 3), b=(1, 4))
    result = siggen.campaign("sim:duffing", linear, precision=0.01, rate=20)
    assert result.status == "misfit"
    assert "the model does not fit" in str(result)


def test_parameters_that_no_input_tells_apart_stop_it_before_it_plays(tmp_path):
    product = ODE(lambda x, u, p, t: p.a * p.b * u - x, [0], dict.fromkeys("ab", (1, 2)))
    with pytest.raises(SiggenError, match="No input can tell a and b apart"):
        siggen.campaign("sim:lag", product, out=tmp_path / "c", **SHORT)
    assert not (tmp_path / "c").exists()


def test_a_parameter_that_is_zero_is_not_chased_for_ever():
    def f(x, u, p, t):
        return (u + p.e * jnp.square(u) - x) / p.tau

    model = ODE(f, [0], {"tau": (0.5, 2), "e": (-0.3, 0.4)})
    with simulators.bench(model, {"tau": 1, "e": 0}, noise=0.05) as bench:
        result = siggen.campaign(bench, model, **SHORT)
    assert result.status == "unidentifiable"
    assert "e cannot be identified" in result.verdict


def test_one_round_that_serves_a_single_parameter_does_not_end_the_campaign(mocker):
    designed = design.next_round
    mocker.patch.object(design, "next_round", lambda *a, **k: designed(*a, **k)._replace(repeats=np.inf))
    result = siggen.campaign("sim:lag?via=serial&noise=0.3", LAG, **SHORT)
    assert_true_to_the_plant(result, 0.02)
    assert len(result.runs) > 6


def test_two_time_constants_that_can_change_places_claim_no_precision():
    def f(x, u, p, t):
        return jnp.array([(x[1] - x[0]) / p.first, (u[0] - x[1]) / p.second])

    model = ODE(f, [0, 0], dict.fromkeys(["first", "second"], (0.3, 3)))
    with simulators.bench(model, [0.5, 2], noise=0.01, via="serial") as bench:
        result = siggen.campaign(bench, model, **SHORT)
    assert result.status == "unidentifiable"
    assert "fits these runs as well" in result.verdict


def test_an_interrupted_campaign_resumes_and_plays_no_finished_round_again(tmp_path, mocker):
    out, address = tmp_path / "campaign", "sim:lag?via=serial&noise=0.2"
    with siggen.connect(address) as bench:
        record = bench._record
        calls = iter([record, record, mocker.Mock(side_effect=KeyboardInterrupt)])
        mocker.patch.object(bench, "_record", lambda *arguments: next(calls)(*arguments))
        with pytest.raises(KeyboardInterrupt):
            siggen.campaign(bench, LAG, out=out, **SHORT)
    before = [siggen.load(out / name).data.y.copy() for name in ("round-01", "round-02")]
    with siggen.connect(address) as bench:
        play = mocker.spy(bench, "play")
        result = siggen.campaign(bench, LAG, out=out, **SHORT)
    assert_true_to_the_plant(result, 0.02)
    assert play.call_count == len(result.runs) - 2
    assert all(np.array_equal(y, run.data.y) for y, run in zip(before, result.runs, strict=False))
    assert not siggen.load(out / "interrupted-round-03-1").complete
    assert workflow.replay(out).same
    assert "precision is reached" in (out / "report.html").read_text(encoding="utf-8")
    with pytest.raises(SiggenError, match="holds a campaign with rate 5"):
        siggen.campaign(address, LAG, rate=10, out=out)


def test_the_command_runs_an_experiment_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plan = 'bench = "sim:lag"\nmodel = "lag"\n[design]\nsamples = 100\nrate = 5\n'
    (tmp_path / "e.toml").write_text(plan + "[campaign]\nprecision = {tau = 0.001}")
    assert main(["campaign", "e.toml", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["status"] == "reached"
    assert found["std"]["tau"] < 0.001 * found["params"]["tau"]


def test_bench_time_and_coverage_in_small(script):
    study = script("study_campaign")
    ((ours, classical, white, _),) = study.bench_time("resonator", 1)
    assert classical > 1.8 * ours
    assert white > 20 * ours
    assert sum(study.coverage(2)) >= 4
