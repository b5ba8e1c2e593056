import jax
import jax.numpy as jnp
import numpy as np
import pytest

from siggen.core.errors import ModelError
from siggen.models import ODE, plant
from siggen.models._integrate import Scheme, advance, refine
from siggen.models._jax import float64, kernel

LAG = plant("lag").model.equations


def lag_step(scheme, theta):
    return advance(LAG, scheme, jnp.zeros(1), theta, lambda s, x: jnp.ones(1), 0.0, 1.0)[0]


@pytest.mark.parametrize("implicit", [False, True])
def test_both_methods_have_order_four_on_a_nonlinear_model_that_reads_the_time(implicit):
    equations = ODE(lambda x, u, p, t: -(x**2) * (t + u), [1], {}).equations
    run = kernel(
        lambda s: advance(equations, s, jnp.ones(1), jnp.zeros(0), lambda s, x: s * jnp.ones(1), 0, 1)
    )
    coarse, fine = (abs(run(Scheme(n, implicit))[0] - 0.5) for n in (16, 32))
    assert np.log2(coarse / fine) == pytest.approx(4, abs=0.4)


@pytest.mark.parametrize("implicit", [False, True])
@float64
def test_reverse_and_second_derivatives_match_the_closed_form(implicit):
    def exact(theta):
        return theta[0] * (1 - jnp.exp(-1 / theta[1]))

    theta = jnp.array([1.3, 0.9])
    ours = jax.jit(jax.hessian(lambda theta: lag_step(Scheme(32, implicit), theta)))(theta)
    np.testing.assert_allclose(ours, jax.hessian(exact)(theta), atol=1e-6)


@pytest.mark.parametrize(("tau", "implicit"), [(1.0, False), (1e-7, True)])
def test_the_implicit_method_is_chosen_only_for_a_stiff_model(tau, implicit):
    run = kernel(lag_step)
    scheme, x = refine(lambda scheme: run(scheme, np.array([2, tau])), lambda a, b: abs(a - b), 1e-8)
    assert (scheme.implicit, scheme.substeps <= 64) == (implicit, True)
    assert x == pytest.approx(2 * (1 - np.exp(-1 / tau)), abs=1e-8)


def test_a_divergence_is_given_up_after_little_work():
    tried = []
    with pytest.raises(ModelError, match="diverges"):
        refine(lambda scheme: tried.append(scheme.cost) or np.inf, lambda a, b: abs(a - b), 1e-8)
    assert sum(tried) < 2500
