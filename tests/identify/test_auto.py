import itertools
import json
import time

import numpy as np
import pytest
from scipy.signal import lfilter

from siggen import Data, identify
from siggen.core.errors import InputError

B, F = [0, 0.2, 0.1], [1, -1.2, 0.5]


def record(seed=0, samples=1000, before=None, after=None, noise=0.02):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, samples // 2), 2)
    v = lfilter(B, F, before(u) if before else u)
    return Data(u, (after(v) if after else v) + noise * rng.normal(size=samples), 10)


def statuses(fit):
    return {row["family"]: row["status"] for row in fit.ranking}


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_plant_gets_a_small_linear_model(seed):
    fit = identify.auto(record(seed))
    assert (fit.family, dict(fit.orders)) == ("oe", {"nb": 2, "nf": 2, "nk": 1})
    assert fit.samples > 990
    assert statuses(fit)["wiener_hammerstein"] == "not needed"


@pytest.mark.parametrize("curve", [{"before": lambda u: np.tanh(4 * u)}, {"after": lambda v: np.tanh(3 * v)}])
def test_a_curved_plant_gets_a_nonlinear_model(curve):
    fit = identify.auto(record(**curve))
    assert fit.family == ("hammerstein" if "before" in curve else "wiener")
    assert fit.validate(record(1, noise=0, **curve)).rmse[0] < 0.01


def test_the_ranking_is_shown_and_stored():
    fit = identify.auto(record())
    errors = [row["error"] for row in fit.ranking if row["error"]]
    assert errors == sorted(errors)
    assert errors[0] == pytest.approx(0.02 / record().y.std(), rel=0.15)
    assert all(row["model"] in str(fit) for row in fit.ranking)
    assert json.loads(json.dumps(fit.ranking)) == list(identify.from_record(fit.to_record()).ranking)


def test_an_unstable_plant_under_feedback_is_judged_by_prediction():
    rng, u, y = np.random.default_rng(0), np.zeros(1500), np.zeros(1500)
    r, e = np.repeat(rng.uniform(-1, 1, 150), 10), 0.02 * rng.normal(size=1500)
    for k in range(1, 1500):
        y[k] = 1.1 * y[k - 1] + 0.5 * u[k - 1] + e[k]
        u[k] = r[k] - y[k]
    fit = identify.auto(Data(u, y, 1, reference=r))
    assert "one-step prediction" in fit.remarks[0]
    assert statuses(fit)["oe"] == "biased by feedback"
    assert (fit.params["a1"], fit.params["b1"]) == pytest.approx((-1.1, 0.5), abs=0.01)


@pytest.mark.parametrize("kind", ["integrator", "walk", "noise", "short"])
def test_no_model_diverges_on_its_own_record(kind):
    rng = np.random.default_rng(0)
    u, e = rng.normal(size=(2, 24 if kind == "short" else 400))
    y = {"integrator": np.cumsum(np.cumsum(u)) + e, "walk": np.cumsum(e), "noise": e, "short": u + 0.1 * e}[
        kind
    ]
    data = Data(u, y, 1)
    fit = identify.auto(data)
    assert fit.validate(data).rmse[0] < 2 * y.std()
    assert kind != "noise" or "No model follows" in str(fit)


def test_two_inputs_two_outputs_and_two_experiments():
    def both(seed, noise):
        one, two = record(seed, 400, noise=noise), record(seed + 9, 400, noise=noise)
        return Data(np.c_[one.u, two.u], np.c_[one.y, 100 * (two.y + 0.5 * one.y)], 10)

    assert min(identify.auto([both(0, 0.01), both(1, 0.01)]).validate(both(2, 0)).fit) > 98


def test_the_budget_does_not_depend_on_the_clock(monkeypatch):
    data = record()
    fit = identify.auto(data)
    hours = itertools.count(step=3600)
    for clock in ("monotonic", "perf_counter", "time"):
        monkeypatch.setattr(time, clock, lambda: next(hours))
    assert identify.auto(data).ranking == fit.ranking
    hasty = identify.auto(data, budget=1e-3)
    assert (hasty.family, statuses(hasty)["oe"]) == ("arx", "over the budget")


def test_the_families_that_are_named_are_all_tried():
    fit = identify.auto(record(samples=400), families=["subspace", "armax"])
    assert {row["family"] for row in fit.ranking if row["error"]} == {"subspace", "armax"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"budget": 0}, "budget"),
        ({"families": []}, "empty"),
        ({"families": "neural"}, "family"),
        ({"data": Data(np.arange(99.0) % 7, np.ones(99), 1)}, "never changes"),
    ],
)
def test_bad_arguments_are_refused(change, words):
    with pytest.raises(InputError, match=words):
        identify.auto(**{"data": record(samples=100), **change})
