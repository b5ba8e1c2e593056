"""Equation 8: π(z) = π'(σ(z)) |det ∇σ(z)|.

The second engineer writes the same plant in variables z', where z = back(z').
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siggen import ODE, design, models
from siggen.models._jax import float64

TIMES = np.arange(1, 9) / 4
WIDE = (-9, 9)
SEEDS = st.integers(0, 2**32)


def plant(x, u, a, b):
    return -a * x - b * x**3 + u


def bend(z, strength):
    return z + strength * jnp.tanh(2 * z - 0.3) / 2


def bend_theta(theta, c):
    return bend(theta + c[:2] * theta[::-1] / 2, c[2:4])


def back(group, z, c):
    """(θ, u) from (θ', u'), for a member c of a group."""
    theta, u = z[:2], z[2:]
    if group in ("theta", "elementwise", "joint"):
        theta = bend_theta(theta, c)
    if group in ("input", "joint"):
        u = u + c[4:6] * jnp.sin(u[::-1]) / 2
    if group == "joint":
        theta, u = theta + c[6] * u / 4, u * (1 + c[7] * z[0] / 4)
    return jnp.concatenate([theta, u if group == "theta" else bend(u, c[8:10])])


def rewritten(group, c):
    def f(x, u, p, t):
        z = back(group, jnp.concatenate([jnp.array([p.a, p.b]), u]), c)
        return plant(x, z[2] * (1 - t / 2) + z[3] * t / 2, z[0], z[1])

    return ODE(f, [0.5], {"a": (0.5, 2), "b": (0.5, 2)}, inputs=2)


def experiment(model):
    return design.Experiment(model, design.Feedback(lambda x, u, t: u, [(-1, 1)] * 2, 2), TIMES)


FIRST = experiment(rewritten("theta", np.zeros(10)))


@float64
def mismatch(measure, group, seed):
    rng = np.random.default_rng(seed)
    c = rng.uniform(0.2, 0.7, 10) * rng.choice([-1, 1], 10)
    second, worst = experiment(rewritten(group, c)), 0
    for z in np.c_[rng.uniform(1, 2, (2, 2)), rng.uniform(-1, 1, (2, 2))]:
        same, volume = np.array(back(group, z, c)), np.linalg.slogdet(jax.jacfwd(back, 1)(group, z, c))[1]
        gap = (
            FIRST.log_density(same[:2], same[2:], measure)
            + volume
            - second.log_density(z[:2], z[2:], measure)
        )
        worst = max(worst, abs(gap))
    return worst


@pytest.mark.parametrize("measure", ["joint", "input", "elementwise"])
@settings(max_examples=4)
@given(SEEDS)
def test_each_measure_is_invariant_in_its_group(measure, seed):
    assert mismatch(measure, measure, seed) < 1e-8


@pytest.mark.parametrize(("measure", "group"), [("elementwise", "input"), ("input", "theta")])
def test_a_change_from_outside_the_group_is_seen(measure, group):
    assert mismatch(measure, group, 0) > 1e-3


def box_map(z, strength):
    """A smooth change that maps (-1, 1) onto itself, and its slope."""
    return z + strength * (1 - z**2) / 2, 1 - strength * z


@pytest.mark.parametrize("measure", ["independent", "iid"])
@settings(max_examples=2)
@given(SEEDS)
def test_the_marginal_measures_are_invariant(measure, seed):
    rng = np.random.default_rng(seed)
    strengths, z = rng.uniform(0.3, 0.8, 3) * [1, -1, 1], rng.uniform(-0.9, 0.9, 3)
    if measure == "iid":
        strengths[2] = strengths[1]

    def build(c):
        model = ODE(lambda x, u, p, t: (box_map(p.a, c[0])[0] - 2) * x + u, [0.5], {"a": (-1, 1)})

        class Bent(design.Held):
            def input(self, window, k, t, x):
                return box_map(window[0], jnp.asarray(c)[1 + k])[0]

        return design.Experiment(model, Bent(2, 1, (-1, 1)), TIMES)

    same, slopes = box_map(z, strengths)
    first = build(np.zeros(3)).log_density(same[:1], same[1:], measure)
    assert first + np.log(slopes).sum() == pytest.approx(
        build(strengths).log_density(z[:1], z[1:], measure), abs=2e-3
    )


@settings(max_examples=3)
@given(SEEDS, st.sampled_from([0, 1, 7.5]))
@float64
def test_the_focused_measure_is_invariant_up_to_a_constant(seed, focus):
    rng = np.random.default_rng(seed)
    c = rng.uniform(0.2, 0.7, 10) * rng.choice([-1, 1], 10)
    points = rng.uniform(1, 2, (32, 2))
    mapped = np.array([bend_theta(point, c) for point in points])

    def second(x, u, p, t):
        return plant(x, bend(u, c[8]), *bend_theta(jnp.array([p.a, p.b]), c))

    def measure(f, draws):
        model = ODE(f, [0.5], {"a": WIDE, "b": WIDE}).with_prior(models.Draws(draws))
        return design.Focused(model, 5, 2, (-1, 1), focus)

    one, other = measure(lambda x, u, p, t: plant(x, u, p.a, p.b), mapped), measure(second, points)
    gaps = [
        one.log_density(bend(u, c[8]))
        + np.log(jax.vmap(jax.grad(bend), (0, None))(u, c[8])).sum()
        - other.log_density(u)
        for u in rng.uniform(-1, 1, (3, 5))
    ]
    assert np.ptp(gaps) < 1e-8
