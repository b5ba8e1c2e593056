import numpy as np
import pytest
from scipy import stats

from siggen import ODE, SiggenError, design
from siggen.design import _sampler

# Mean of θ, its standard deviation, E u², and E u[i] u[i + 1], by quadrature of the exact solution.
MOMENTS = {
    "joint": (
        -1.839,
        0.564,
        [0.335, 0.339, 0.349, 0.357, 0.361, 0.359, 0.352, 0.345, 0.338, 0.334],
        [-0.006, -0.025, -0.049, -0.066, -0.068, -0.057, -0.038, -0.019, -0.003],
    ),
    "input": (-1.843, 0.565, [1 / 3] * 10, [0] * 9),
    "elementwise": (
        -1.441,
        0.417,
        [0.335, 0.348, 0.361, 0.369, 0.362, 0.352, 0.339, 0.335, 0.334, 0.334],
        [0.011, 0.051, 0.080, 0.076, 0.055, 0.026, 0.006, 0.001, 0.000],
    ),
}
MOMENTS["independent"] = (*MOMENTS["elementwise"][:3], [0] * 9)
MOMENTS["iid"] = (-1.441, 0.417, [np.mean(MOMENTS["elementwise"][2])] * 10, [0] * 9)


@pytest.mark.parametrize(
    ("measure", "method", "draws"),
    [*((measure, "auto", 40_000) for measure in MOMENTS), ("joint", "smc", 20_000), ("joint", "hmc", 4000)],
)
def test_moments_of_section_7(section7, measure, method, draws):
    found = section7.sample(measure, draws=draws, seed=1, method=method)
    assert found.theta.shape == (draws, 1)
    assert found.u.shape == (draws, 10)
    assert draws / (10 if method == "hmc" else 2) < found.ess <= draws * (1 + 1e-9)
    theta, u = found.theta[:, 0], found.u
    values = [theta.mean(), theta.std(), (u**2).mean(axis=0), (u[:, 1:] * u[:, :-1]).mean(axis=0)]
    for value, expected, spread in zip(values, MOMENTS[measure], (0.57, 0.3, 0.3, 0.35), strict=True):
        np.testing.assert_allclose(value, expected, atol=4 * spread / np.sqrt(found.ess) + 5e-4, rtol=0)


def test_one_seed_gives_one_result(section7):
    first, again, other = (section7.sample("joint", draws=50, seed=seed).u for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_all_modes_of_a_cubic_actuator_are_weighed_rightly():
    # The input measure is Π 3v² on (-0.8, 1), so each v³ is uniform, and negative with chance 0.512 / 1.512.
    model = ODE(lambda x, u, p, t: p.a * x + u**3, [0], {"a": (-3, -1)})
    experiment = design.Experiment(model, design.Held(12, 4, (-0.8, 1)), np.arange(1, 13) / 4)
    found = experiment.sample("input", draws=4000, seed=0)
    assert found.method == "smc"
    assert found.ess > 2000
    np.testing.assert_allclose((found.u < 0).mean(axis=0), 0.512 / 1.512, atol=0.035)
    assert stats.kstest(found.u[:, 5] ** 3, stats.uniform(-0.512, 1.512).cdf).pvalue > 1e-3
    assert np.abs(np.corrcoef(np.sign(found.u).T) - np.eye(12)).max() < 0.07


def test_the_engineers_of_the_papers_examples_agree(script):
    paper = script("example_paper")
    for played in (paper.example_3(1500), paper.example_4(1500)):
        assert stats.ks_2samp(*played["invariant"]).statistic < 0.07
        assert stats.ks_2samp(*played["uniform"]).statistic > 0.12


def test_narrow_distant_modes_keep_their_weights():
    def log_density(z):
        near, far = (-np.sum((z - centre) ** 2, axis=1) / (2 * 0.02**2) for centre in (0.2, 0.8))
        return np.logaddexp(near + np.log(3), far)

    found = _sampler.sample(log_density, 4, 4000, np.random.default_rng(0))
    assert (found.points[:, 0] < 0.5).mean() == pytest.approx(0.75, abs=4 * 0.43 / np.sqrt(found.ess))


@pytest.mark.parametrize(
    ("log_density", "method", "message"),
    [
        (lambda z: np.full(len(z), -np.inf), "auto", "zero on more than"),
        (lambda z: -1e4 * np.sum(z**2, axis=1), "importance", "keeps only"),
        (
            lambda z: 60 * np.sin(1e5 * z.sum(axis=1) ** 2 + 1e5 * z[:, 0]) * np.sin(1e6 * z).prod(axis=1),
            "auto",
            "do not mix|disagree",
        ),
    ],
)
def test_the_sampler_fails_with_a_reason(log_density, method, message):
    with pytest.raises(SiggenError, match=message):
        _sampler.sample(log_density, 6, 200, np.random.default_rng(0), method)
