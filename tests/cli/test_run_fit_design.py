import json

import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import siggen
from siggen import design, storage, workflow
from siggen.cli import main


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        assert main([*line.split(), "--json"]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if not status else err.splitlines()[-1]

    return call


def test_run_with_no_arguments_identifies_the_duffing_plant(call, tmp_path):
    found = call("run")
    assert found["truth"] == {"k": 4, "c": 1.1, "k3": 1.2, "b": 2}
    for name, truth in found["truth"].items():
        assert abs(found["params"][name] - truth) < 4 * found["std"][name] < 0.08 * truth
    assert found["validation"]["fit"][0] > 97
    run, fresh = siggen.load(found["folder"]), siggen.load(f"{found['folder']}/validation")
    assert "33522B" in run.provenance["source"]
    assert np.abs(run.signal.values - fresh.signal.values).mean() > 0.2
    assert {"fit.png", "report.html"} < {path.name for path in run.folder.iterdir()}
    assert call(f"replay {found['folder']}")["same"]
    assert "never overwritten" in call(f"run --out {found['folder']}", 2)


def test_an_experiment_file_with_the_users_own_model_beside_it(call, tmp_path):
    (tmp_path / "rig").mkdir()
    model = (
        "import siggen\nmine = siggen.ODE(lambda x, u, p, t: p.b * u - p.a * x, [0], {'a': (0.1, 9), 'b': 1})"
    )
    (tmp_path / "rig" / "my.py").write_text(model)
    plan = 'Bench = "sim:lag"\nmodel = "my.py"\n[params]\nb = [0.1, 9]\n'
    plan += '[design]\nkind = "chirp"\nSlew = 9\nsweep = [0.1, 1]'
    (tmp_path / "rig" / "e.toml").write_text(plan, encoding="utf-16", newline="\r\n")
    assert call("run rig/e.toml")["params"] == pytest.approx({"a": 1 / 0.9, "b": 1.3 / 0.9}, rel=0.01)


def test_run_with_a_black_box(call):
    found = call("run --bench sim:lag?via=serial --model oe")
    assert found["params"]["f1"] == pytest.approx(-np.exp(-0.05 / 0.9), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('bensh = "sim:lag"', "Did you mean 'bench'"),
        ('model = "lag"', "names no bench"),
        ("bench = 3", "give text in quotes"),
        ("bench = sim:lag", "line 1"),
        ('bench = "sim:lag"\n[design]\nfokus = 3', "Did you mean 'focus'"),
        ('bench = "sim:lag"\n[design]\nsample = 3', "Did you mean 'samples'"),
        ('bench = "sim:lag"\n[design]\nrate = "fast"', "The rate is 'fast'"),
        ('bench = "sim:lag"\n[design]\nlimits = [-2, 2]', "not within the bench's"),
        ('bench = "sim:lag"\n[fit]\nofset = true', "Did you mean 'offset'"),
        ('bench = "sim:lag"\n[campaign]\npresision = 1', "Did you mean 'precision'"),
        ('bench = "sim:lag"\n[params]\ntua = 1', "Did you mean 'tau'"),
        ('bench = "sim:lag"\nmodel = "absent.py:m"', "no model file absent.py"),
    ],
)
def test_a_faulty_experiment_file_is_refused_before_anything_is_played(call, tmp_path, text, message):
    (tmp_path / "e.toml").write_text(text)
    assert message in call("run e.toml", 2)
    assert not (tmp_path / "runs").exists()


def test_init_never_overwrites(call):
    call("init")
    assert "exists already" in call("init", 2)


def test_the_dryer_is_fitted_by_a_model_of_siggens_choice(call, shared_data):
    found = call(f"fit {shared_data}/daisy/dryer.dat --input 1 --output 2 --rate 12.5 --validate 0.5")
    assert found["validation"]["fit"][0] >= 84


def test_what_is_held_back_is_unseen_and_then_refitted(call):
    rng = np.random.default_rng(0)
    u = rng.normal(size=1000)
    y = lfilter([0, 1], [1, -0.5], u) + 0.01 * rng.normal(size=1000)
    y[700:] *= 2  # the plant changes, which only the refit may notice
    np.savetxt("log.csv", np.c_[u, y], delimiter=",", header="in,out", comments="")
    found = call("fit log.csv --input in --output out --rate 1 --model arx --set na=1 nb=1 nk=1 --out fit")
    # The unseen part is twice what the model says, but for the noise and the state that is carried over.
    assert found["validation"]["fit"][0] == pytest.approx(50, abs=2)
    assert found["params"]["b1"] == pytest.approx(1.3, abs=0.1)
    assert call("replay fit")["same"]
    assert "nowhere.csv" in call("fit nowhere.csv", 2)
    assert "'outt'" in call("fit log.csv --input in --output outt --rate 1", 2)
    assert "validate is 1.5" in call("fit log.csv --validate 1.5", 2)


@pytest.mark.parametrize("ending", ["csv", "wav", "npz"])
def test_design_writes_what_python_designs(call, ending):
    found = call(f"design prbs --samples 63 --rate 100 --limits -5e-1 2 --clock 3 --out s.{ending}")
    signal = storage.read_signal(found["file"])
    np.testing.assert_allclose(signal.values, siggen.design.prbs(63, 100, (-0.5, 2), clock=3).values)
    assert (signal.rate, found["crest"]) == (100, [1])


def test_design_without_the_model_it_needs_says_so(call):
    assert "needs equations" in call("design invariant --samples 9 --rate 1 --limits 0 1 --out s.csv", 2)


def test_a_design_is_remembered_until_anything_that_it_depends_on_changes(call, tmp_path, mocker):
    designs = mocker.spy(design.Focused, "sample")

    def played(gain=1.0, ranges="(0.5, 2)", more=""):
        f = f"lambda x, u, p, t: ({gain} * u - x) / p.tau"
        (tmp_path / "m.py").write_text(f"import siggen\nm = siggen.ODE({f}, [0], {{'tau': {ranges}}})")
        (tmp_path / "e.toml").write_text(f'bench = "sim:lag"\nmodel = "m.py"\n[design]\nsamples = 60\n{more}')
        with pytest.raises(KeyboardInterrupt):
            workflow.run(workflow.read_plan("e.toml"))
        return play.call_args.args[0].values

    play = mocker.patch("siggen.bench.Bench.play", side_effect=KeyboardInterrupt)
    np.testing.assert_array_equal(played(), played())
    assert designs.call_count == 1
    for count, change in enumerate([{"gain": 1.3}, {"ranges": (0.5, 3)}, {"more": "slew = 20"}], 2):
        played(**change)
        assert designs.call_count == count


def test_a_second_design_and_fit_compile_nothing():
    model = siggen.models.plant("lag").model

    def loop(seed):
        signal = design.invariant(model, 100, 5, (-1, 1), seed=seed)
        with siggen.connect(f"sim:lag?via=serial&seed={seed}") as bench:
            siggen.identify.ode(bench.play(signal).data, model)

    loop(0)
    compiled = []

    def listen(event, seconds, **details):
        compiled.extend([event] * event.startswith("/jax/core/compile"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        loop(1)
        assert not compiled
        jax.jit(lambda x: x + 1)(1)
        assert compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
