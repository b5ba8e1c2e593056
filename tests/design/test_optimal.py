import jax.numpy as jnp
import numpy as np
import pytest

from siggen import ODE, SiggenError, design


def test_each_criterion_wins_on_its_own_score(lag, lag_covariances):
    theta = lag.prior.points(64)
    losses = {
        ("D", None): lambda c: np.linalg.det(c),
        ("A", None): lambda c: np.trace(c, axis1=1, axis2=2),
        ("E", None): lambda c: np.linalg.eigvalsh(c)[:, -1],
        ("trace", None): lambda c: 1 / np.trace(np.linalg.inv(c), axis1=1, axis2=2),
        ("relative", None): lambda c: (np.diagonal(c, axis1=1, axis2=2) / theta**2).max(axis=1),
        ("D", "tau"): lambda c: c[:, 1, 1],
    }
    signals = [
        design.optimal(lag, 400, 20, (-1, 1), criterion=name, parameters=few, effort=0.3)
        for name, few in losses
    ]
    table = np.array(
        [[np.log(loss(lag_covariances(s.values))).mean() for s in signals] for loss in losses.values()]
    )
    assert (np.diag(table) < table.min(axis=1) + 0.015).all()
    assert (np.diag(table) < table.max(axis=1) - 0.1).all()


def test_the_papers_heuristic_raises_the_joint_density(lag):
    model = lag.fix(K=1)
    signal = design.optimal(model, 8, 2, (-1, 1), criterion="joint")
    experiment = design.Experiment(model, design.Held(8, 2, (-1, 1)), np.arange(1, 33) / 8)

    def integral(u):
        return np.exp(
            experiment.log_density(np.linspace(0.55, 1.95, 15)[:, None], np.tile(u, (15, 1)))
        ).mean()

    corners = np.random.default_rng(0).choice([-1.0, 1.0], (40, 8))
    assert integral(signal.values[:, 0]) >= 0.98 * max(map(integral, corners))
    with pytest.raises(SiggenError, match="any change of K"):
        design.optimal(lag, 8, 2, (-1, 1), criterion="joint")


def test_two_inputs_keep_their_own_limits_and_are_both_used():
    def f(x, u, p, t):
        return jnp.array([p.a * u[0] + p.b * u[1] - x[0], (x[0] - x[1]) / p.tau])

    model = ODE(f, [0, 0], dict.fromkeys(("a", "b", "tau"), (0.5, 2)), lambda x, u, p, t: x, inputs=2)
    signal = design.optimal(model, 80, 4, ([-1, 0], [1, 5]), noise=[0.1, 1], effort=0.3)
    np.testing.assert_allclose([signal.values.min(axis=0), signal.values.max(axis=0)], [[-1, 0], [1, 5]])
    assert design.scorecard(signal, model, noise=[0.1, 1]).advantage > 1


def test_a_stiff_plant_is_designed_for(lag):
    def f(x, u, p, t):
        return jnp.array([(x[1] - x[0]) / p.tau, 1e5 * (p.K * u[0] - x[1])])

    signal = design.optimal(ODE(f, [0, 0], lag.params), 40, 4, (-1, 1), effort=0.3)
    assert design.scorecard(signal, lag).advantage > 0.99
