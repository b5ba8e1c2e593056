import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from siggen import ODE, SiggenError, models


def lag(x, u, p, t):
    return (p.K * u - x) / p["tau"]


@pytest.mark.parametrize(
    ("f", "params", "message"),
    [
        (lag, {"K": (2, 1), "tau": 1}, r"Parameter K is \(2, 1\)"),
        (lag, {"K": "big", "tau": 1}, "Parameter K is 'big'"),
        (lag, {"K": 1}, "reads p.tau, but its params are K"),
        (lambda x, u, p, t: jnp.array([x[0], u[0]]), {}, "returns 2 values for the 1 states"),
        (lambda x, u, p, t: jnp.outer(x, u), {}, r"returns shape \(1, 1\)"),
        (lambda x, u, p, t: x[1] + u, {}, "reads past the end"),
        (lambda x, u, p, t: u if x[0] > 0 else -u, {}, "jnp.where in place of if"),
        (lambda x, u, p, t: np.sin(x), {}, "Write it with jax.numpy"),
    ],
)
def test_a_malformed_model_names_the_cause(f, params, message):
    with pytest.raises(SiggenError, match=message):
        ODE(f, [0], params)


def test_fixing_a_parameter_leaves_the_model_itself_alone():
    model = ODE(lag, [0], {"K": (1, 2), "tau": (3, 4)}, units={"tau": "s"})
    fixed = model.fix(K=1.5)
    assert (model.names, fixed.names, fixed.units) == (("K", "tau"), ("tau",), {"tau": "s"})
    assert fixed.prior.low.tolist() == [3]


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (models.Uniform(2, 5), stats.uniform(2, 3)),
        (models.LogUniform(0.1, 30), stats.loguniform(0.1, 30)),
        (models.Normal(1, 2, low=0), stats.truncnorm(-0.5, 5, 1, 2)),
    ],
)
def test_priors_have_their_quantiles(prior, reference):
    shares = np.linspace(0.01, 0.99, 9)
    np.testing.assert_allclose(prior.at(shares[:, None])[:, 0], reference.ppf(shares), rtol=1e-9)


def test_joint_priors_keep_their_correlation():
    covariance = [[4, -1.8], [-1.8, 1]]
    points = models.Gaussian([1, 2], covariance).points(4096)
    np.testing.assert_allclose(np.cov(points.T), covariance, rtol=0.01)
    assert set(map(tuple, models.Draws(points[:8]).points(32))) == set(map(tuple, points[:8]))
