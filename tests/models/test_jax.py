import jax
import jax.numpy as jnp
import numpy as np
import pytest

from siggen.models._jax import float64, kernel

TABLE = np.linspace(-3, 3, 40)
MIXER = np.random.default_rng(0).normal(size=(3, 3)) / 3

TERMS = {
    "matrix": lambda x: MIXER @ x + (x @ x) * jnp.outer(x, x).sum(axis=0) / 99,
    "special": lambda x: jnp.arctan2(x, 2.0) + jax.scipy.special.erf(x) + jnp.sinh(x / 9) + jnp.log1p(x * x),
    "switching": lambda x: (
        jnp.where(x > 0, jnp.clip(x, -1, 1), jnp.sign(x) * (jnp.abs(x) + 1) ** 0.5) + x % 1
    ),
    "branch": lambda x: jax.lax.cond(x[0] > 0, jnp.sin, jax.nn.softplus, x) + x.max() + x[::-1],
    "lookup": lambda x: jnp.interp(x, TABLE, TABLE**2) + x[jnp.array([2, 0, 1])],
    "assignment": lambda x: jnp.zeros(3).at[1].set(x[0]) + jnp.cumsum(x),
    "solve": lambda x: jnp.linalg.solve(jnp.eye(3) * 3 + jnp.outer(x, x), x),
    "constant": lambda x: jnp.ones(3),
}


@pytest.mark.parametrize("batch", [1, 300])
@pytest.mark.parametrize("name", TERMS)
def test_kernel_agrees_with_plain_jax_whatever_the_model_uses(name, batch):
    def final(x, u):
        return jax.lax.scan(lambda x, u: (0.5 * x + 0.1 * TERMS[name](x) + u, None), x, u)[0].sum()

    def function(x, u, unused):
        return jax.vmap(jax.value_and_grad(final, 1), (0, None))(x, u)

    rng = np.random.default_rng(1)
    args = rng.normal(size=(batch, 3)), rng.normal(size=50), 2
    for ours, plain in zip(kernel(function)(*args), float64(jax.jit(function))(*args), strict=True):
        assert ours.dtype == np.float64
        np.testing.assert_allclose(ours, plain, rtol=1e-9, atol=1e-12)


def test_the_callers_precision_is_left_alone():
    assert kernel(lambda x: x + 1e-12)(np.ones(1)) > 1
    assert jnp.ones(1).dtype == jnp.float32


@pytest.fixture
def compiles(tmp_path, monkeypatch, mocker):
    monkeypatch.setenv("SIGGEN_CACHE", str(tmp_path / "cache"))
    return mocker.spy(jax.stages.Lowered, "compile")


def looked_up(table):
    return kernel(lambda i: jnp.asarray(table)[i] * 2)(np.array([4000]))[0]


def test_compiled_code_is_reused_unless_a_constant_differs(compiles):
    table = np.arange(5000.0)
    assert (looked_up(table), looked_up(table), compiles.call_count) == (8000, 8000, 1)
    assert (looked_up(np.where(table == 4000, 1, table)), compiles.call_count) == (2, 2)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-99], lambda b: b[:999] + b"?!" + b[1001:]])
def test_a_damaged_cache_costs_one_compilation(compiles, tmp_path, damage, capfd):
    table = np.arange(5000.0)
    looked_up(table)
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (looked_up(table), looked_up(table), compiles.call_count) == (8000, 8000, 2)
    assert capfd.readouterr() == ("", "")


def test_a_cache_that_cannot_be_written_is_done_without(compiles, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert looked_up(np.arange(5000.0)) == 8000
