"""Signals, samplers and scorecards. Only the sampler and the PRBS have peers; the rest race plain code."""

import numpy as np

from jobs import Job, _by_hand


def section7(size):
    from siggen import ODE, design

    model = ODE(lambda x, u, p, t: p.a * x + u, x0=[0], params={"a": (-3, -1)})
    experiment = design.Experiment(model, design.Chebyshev(10, 1, (-1, 1)), np.arange(1, 21) / 20)

    def work():
        draws = experiment.sample("joint", draws=round(1.05 * size), seed=0)
        return draws.ess, draws.theta.mean()

    return work


def nuts(size):
    """The same density with a Runge-Kutta step a measurement, in four chains. A warm run skips warm-up."""
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro.diagnostics import effective_sample_size
    from numpyro.distributions import Uniform
    from numpyro.infer import MCMC, NUTS

    numpyro.enable_x64()
    chebyshev, h = np.polynomial.chebyshev, 1 / 20
    stages = (np.arange(20)[:, None] + [0, 0.5, 1]) * h
    nodes = chebyshev.chebvander(chebyshev.chebpts1(10), 9)
    lagrange = chebyshev.chebvander(2 * stages - 1, 9) @ np.linalg.inv(nodes)

    def outputs(z):
        def step(x, u):
            k1 = z[0] * x + u[0]
            k2 = z[0] * (x + h / 2 * k1) + u[1]
            k3 = z[0] * (x + h / 2 * k2) + u[1]
            x += h / 6 * (k1 + 2 * k2 + 2 * k3 + z[0] * (x + h * k3) + u[2])
            return x, x

        return jax.lax.scan(step, 0.0, lagrange @ z[1:])[1]

    def model():
        z = numpyro.sample("z", Uniform(np.r_[-3.0, -np.ones(10)], np.r_[-1.0, np.ones(10)]))
        numpyro.factor("joint", jnp.log(jnp.abs(jnp.diag(jnp.linalg.qr(jax.jacfwd(outputs)(z), "r")))).sum())

    settings = {"num_chains": 4, "chain_method": "vectorized", "progress_bar": False}
    chain = MCMC(NUTS(model), num_warmup=500, num_samples=1500, **settings)
    chain.warmup(jax.random.key(0))

    def work():
        parts, effective = [], 0
        while effective < size:
            chain.run(jax.random.key(len(parts)))
            chain.post_warmup_state = chain.last_state
            parts.append(np.asarray(chain.get_samples(group_by_chain=True)["z"]))
            draws = np.concatenate(parts, axis=1)
            effective = effective_sample_size(draws).min()
        return effective, draws[..., 0].mean()

    return work


def held(size):
    return np.random.default_rng(0).uniform(-1, 1, size)


def density(size):
    from siggen import design, models

    model, times = models.plant("duffing").model.fix(b=2), np.arange(1, 4 * size + 1) / 80
    experiment = design.Experiment(model, design.Held(size, 20, (-1, 1)), times)
    return lambda: experiment.gradient([4, 1.1, 1.2], held(size), "joint")[0]


def dense_density(size, transform=None):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def log_density(z):
        jacobian = jax.jacfwd(lambda z: _by_hand.outputs(jnp.append(z[:3], 2), z[3:], 4))(z)
        return jnp.log(jnp.abs(jnp.diag(jnp.linalg.qr(jacobian, "r")))).sum()

    compiled = jax.jit((transform or jax.value_and_grad)(log_density))
    return lambda: jax.block_until_ready(compiled(np.r_[4, 1.1, 1.2, held(size)]))[0]


def dense_value(size):
    np.save("density.npy", dense_density(size, lambda f: lambda z: [f(z)])())


def designed(kind):
    def side(size):
        from siggen import design, models

        model = models.plant("duffing").model
        return lambda: getattr(design, kind)(model, size, 20, (-1, 1), seed=3).values

    return side


def informative(u, size):
    """At least 0.9 of the information a sample of the best input known before."""
    return np.abs(u).max() <= 1 and _by_hand.score(u) > 2.078 + np.log(0.9 * size / 400)


def scorecard(size):
    from siggen import Signal, design, models

    model, signal = models.plant("duffing").model, Signal(_by_hand.binary(size, 30), 20)
    return lambda: design.scorecard(signal, model).score


def plain_scorecard(size):
    """The score of the signal and of 190 rivals."""
    score = _by_hand.compiled_score(lambda f: f)
    signals = [_by_hand.binary(size, 30), *(_by_hand.binary(size, 1 + k // 3, k) for k in range(190))]
    return lambda: [float(score(u)) for u in signals][0]  # noqa: RUF015


def prbs(size):
    from siggen import design

    return lambda: design.prbs(size, 1000, (-1, 1)).values


def scipy_prbs(size):
    from scipy.signal import max_len_seq

    return lambda: 2.0 * max_len_seq(size.bit_length(), length=size)[0] - 1


def sippy_noise(size):
    from sippy_unipi.functionset import GBN_seq

    return lambda: GBN_seq(size, 0.5)[0]


def white(u, size):
    u = np.ravel(u)
    return len(u) == size and set(np.unique(u)) == {-1, 1} and abs(np.mean(u[1:] * u[:-1])) < 4 / size**0.5


def multisine(size):
    from siggen import design

    return lambda: design.multisine(4096, 4096, (-1, 1), band=(1, size)).values


def plain_multisine(size):
    """L-BFGS-B on the Lp norm for rising p, from Schroeder's phases."""
    from scipy.optimize import minimize

    def wave(phases, grid):
        return np.fft.irfft(np.r_[0, np.exp(1j * phases)], grid)

    def log_norm(phases, p):
        x = wave(phases, 32 * size)
        peak = np.abs(x).max()
        pull = (x / peak) ** (p - 1)
        slope = -(np.exp(1j * phases) * np.fft.rfft(pull)[1 : size + 1].conj()).imag / (16 * size)
        return np.log(peak) + np.log(pull @ x / peak) / p, slope / (pull @ x)

    def work():
        phases = -np.pi * np.arange(size) * np.arange(1, size + 1) / size
        for p in (4, 16, 64, 256, 1024):
            phases = minimize(log_norm, phases, (p,), jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
        return wave(phases, 4096)

    return work


def low_crest(u, size):
    fine = np.fft.irfft(np.fft.rfft(np.ravel(u)), 32 * 4096)
    return np.abs(fine).max() / fine.std() <= 1.4


def written(found):
    with np.load(found["file"]) as file:
        return file["u"]


SIGNAL = "--limits -1 1 --out {out}.npz"
JOBS = [
    Job(
        "effective draws",
        (2000, 200_000),
        lambda answer, size: answer[0] >= size and abs(answer[1] + 1.839) < 0.05,
        section7,
        peers={"NumPyro": nuts},
        patience=75,
    ),
    Job(
        "density and gradient",
        (100, 1000),
        lambda answer, size: np.isclose(answer, np.load("density.npy"), rtol=1e-5),
        density,
        prepare=dense_value,
        baselines={"dense JAX": dense_density},
    ),
    *(
        Job(
            f"design {kind}",
            (400, 2000),
            informative,
            designed(kind),
            f"design {kind} --model duffing --samples {{size}} --rate 20 --seed 3 {SIGNAL}",
            written,
            baselines={"plain JAX": _by_hand.designer},
            patience=45,
        )
        for kind in ("invariant", "optimal")
    ),
    Job(
        "scorecard",
        (400, 4000),
        lambda answer, size: abs(answer - _by_hand.score(_by_hand.binary(size, 30))) < 0.1,
        scorecard,
        baselines={"plain JAX": plain_scorecard},
    ),
    Job(
        "design prbs",
        (1000, 10**6),
        white,
        prbs,
        f"design prbs --samples {{size}} --rate 1000 {SIGNAL}",
        written,
        peers={"SciPy": scipy_prbs, "SIPPY": sippy_noise},
    ),
    Job(
        "design multisine",
        (31, 1000),
        low_crest,
        multisine,
        f"design multisine --samples 4096 --rate 4096 --band 1 {{size}} {SIGNAL}",
        written,
        baselines={"L-BFGS-B": plain_multisine},
    ),
]
