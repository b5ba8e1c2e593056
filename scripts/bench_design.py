"""Time the designers and samplers. Each case runs in a fresh process, so cold times count everything.

Usage: python scripts/bench_design.py [sampler] [nuts] [nuts4] [length] [default] [long]
The two NUTS cases, with one chain and with four, need NumPyro.
"""

import json
import resource
import subprocess
import sys
import time


def section7():
    import numpy as np

    from siggen import ODE, design

    model = ODE(lambda x, u, p, t: p.a * x + u, x0=[0], params={"a": (-3, -1)})
    return design.Experiment(model, design.Chebyshev(10, 1, (-1, 1)), np.arange(1, 21) / 20)


def sampler(started):
    experiment = section7()
    first = experiment.sample("joint", draws=2100, seed=0)
    cold, now = time.time() - started, time.time()
    warm = experiment.sample("joint", draws=50_000, seed=1)
    rate = warm.ess / (time.time() - now)
    assert abs(warm.theta.mean() + 1.839) < 0.015
    return {"ess": first.ess, "seconds to 2,000 effective": cold, "effective a second, warm": rate}


def nuts(started, chains=1):
    """The same density as a NumPyro user would write it: a Runge-Kutta step a measurement, and a QR
    factor.
    """
    import jax
    import jax.numpy as jnp
    import numpy as np
    import numpyro
    from numpyro.diagnostics import effective_sample_size
    from numpyro.distributions import Uniform
    from numpyro.infer import MCMC, NUTS

    numpyro.enable_x64()
    chebyshev, h = np.polynomial.chebyshev, 1 / 20
    stages = (np.arange(20)[:, None] + [0, 0.5, 1]) * h
    lagrange = chebyshev.chebvander(2 * stages - 1, 9) @ np.linalg.inv(
        chebyshev.chebvander(chebyshev.chebpts1(10), 9)
    )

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

    mcmc = MCMC(
        NUTS(model),
        num_warmup=500,
        num_samples=2000,
        num_chains=chains,
        chain_method="vectorized" if chains > 1 else "sequential",
        progress_bar=False,
    )
    mcmc.warmup(jax.random.key(0))
    ready = time.time() - started
    for seed in (1, 2):  # the first run compiles
        now = time.time()
        mcmc.run(jax.random.key(seed))
        draws = np.asarray(mcmc.get_samples(group_by_chain=True)["z"])
    ess = effective_sample_size(draws).min()
    rate = ess / (time.time() - now)
    found = {"ess": ess, "ess of θ alone": effective_sample_size(draws)[0], "mean of θ": draws[..., 0].mean()}
    return found | {
        "seconds to 2,000 effective (projected)": ready + 2000 / rate,
        "effective a second, warm": rate,
    }


def nuts4(started):
    return nuts(started, 4)


def length(started):
    import numpy as np

    from siggen import design, models

    model, found = models.plant("duffing").model.fix(b=2), {}
    for samples in (10**3, 10**4, 10**5):
        experiment = design.Experiment(
            model, design.Held(samples, 20, (-1, 1)), np.arange(1, 4 * samples + 1) / 80
        )
        u = np.random.default_rng(0).uniform(-1, 1, samples)
        for _ in range(2):
            now = time.time()
            experiment.gradient([4, 1.1, 1.2], u, "joint")
        found[f"seconds at {samples}"] = time.time() - now
    return found


def default(started, samples=400):
    from siggen import design, models

    model = models.plant("duffing").model
    signal = design.invariant(model, samples, 20, (-1, 1), seed=0)
    cold, now = time.time() - started, time.time()
    if samples == 400:
        design.invariant(model, samples, 20, (-1, 1), seed=1)
    warm = {"warm seconds": time.time() - now} if samples == 400 else {}
    return {
        "cold seconds": cold,
        **warm,
        "times the best classical": design.scorecard(signal, model).advantage,
    }


def long(started):
    return default(started, 10_000)


CASES = {case.__name__: case for case in (sampler, nuts, nuts4, length, default, long)}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        figures = CASES[sys.argv[2]](float(sys.argv[3]))
        figures["peak MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            json.dumps({name: round(float(value), 3) for name, value in figures.items()}, ensure_ascii=False)
        )
    else:
        for name in sys.argv[1:] or CASES:
            print(name, end=": ", flush=True)
            subprocess.run([sys.executable, __file__, "--child", name, str(time.time())], check=True)
