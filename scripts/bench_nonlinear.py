"""Time `identify.ode` and `identify.narx` beside their peers on the same records.

    python scripts/bench_nonlinear.py [--peers PYTHON] [JOB ...]
    python scripts/bench_nonlinear.py --scale

jax-sysid and SysIdentPy pin an older JAX, so --peers names the Python of an environment that holds them. Each
contender runs twice in a process of its own: "cold" counts imports and compilation, and "warm" is the second
run. The peers start from the middle of the ranges, and must reach the same answer. --scale shows the time
and memory of an ODE fit on long records.
"""

import argparse
import contextlib
import io
import json
import resource
import subprocess
import sys
import time

import numpy as np

RATE, LOW, HIGH = 20, np.array([3, 0.8, 0.5, 1.5]), np.array([5, 1.5, 2, 2.5])
TRUTH = np.array([4.4, 0.9, 1.6, 1.8])


def duffing(x, u, p):
    return x[1], p[3] * u - p[1] * x[1] - p[0] * x[0] - p[2] * x[0] ** 3


def runge_kutta(x, u, p, h, array=np.array):
    k1 = array(duffing(x, u, p))
    k2 = array(duffing(x + h / 2 * k1, u, p))
    k3 = array(duffing(x + h / 2 * k2, u, p))
    return x + h / 6 * (k1 + 2 * (k2 + k3) + array(duffing(x + h * k3, u, p)))


def steps(samples):
    return np.repeat(np.random.default_rng(0).choice([-1.0, 1.0], samples // 25), 25)


def duffing_record(samples, kind):
    """The input of kind "steps" holds for 25 samples or more, which suits SciPy; "ode" moves at every sample."""
    u, x, y = steps(samples), np.zeros(2), []
    if kind == "ode":
        u = 0.8 * u + np.random.default_rng(2).uniform(-0.2, 0.2, samples)
    for value in u:
        y.append(x[0])
        for _ in range(4):
            x = runge_kutta(x, value, TRUTH, 0.25 / RATE)
    return u, np.array(y) + 0.005 * np.random.default_rng(1).normal(size=samples)


def narx_record(samples):
    rng = np.random.default_rng(0)
    u, e, y = rng.uniform(-1, 1, samples), 0.05 * rng.normal(size=samples), np.zeros(samples)
    for k in range(2, samples):
        linear = 0.6 * y[k - 1] - 0.2 * y[k - 2] + 0.9 * u[k - 2]
        y[k] = linear + 0.1 * y[k - 1] * u[k - 1] + 0.3 * u[k - 1] ** 2 - 0.05 * y[k - 2] ** 3 + e[k]
    return u, y


def siggen_ode(u, y):
    from siggen import Data, identify, models

    return identify.ode(Data(u, y, RATE, "zoh"), models.plant("duffing").model).theta


def scipy_ode(u, y):
    from scipy.integrate import solve_ivp
    from scipy.optimize import least_squares

    edges = np.r_[0, np.flatnonzero(np.diff(u)) + 1, len(u)]  # one call for each stretch of constant input

    def errors(p):
        x, run = np.zeros(2), []
        for first, last in zip(edges, edges[1:], strict=False):
            t = np.arange(last - first + 1) / RATE
            states = solve_ivp(lambda _, x, v=u[first]: duffing(x, v, p), t[[0, -1]], x, t_eval=t, rtol=1e-6, atol=1e-8).y
            x = states[:, -1]
            run.extend(states[0, :-1])
        return run - y

    return least_squares(errors, (LOW + HIGH) / 2, bounds=(LOW, HIGH)).x


def jax_sysid_ode(u, y):
    import jax.numpy as jnp
    from jax_sysid.models import Model

    def step(x, u, params):
        return runge_kutta(x, u[0], params[0], 1 / RATE, jnp.array)

    model = Model(2, 1, 1, state_fcn=step, output_fcn=lambda x, u, params: x[:1])
    model.init(params=[(LOW + HIGH) / 2], x0=np.zeros(2))
    model.loss(rho_x0=0.0, rho_th=0.0, train_x0=False)
    model.optimization(adam_epochs=0, lbfgs_epochs=1000, params_min=[LOW], params_max=[HIGH], iprint=-1)
    model.fit(y[:, None], u[:, None])
    return model.params[0]


def siggen_narx():
    from siggen import Data, identify

    def select(u, y):
        fit = identify.narx(Data(u, y, 1))
        return np.sort(fit.theta), lambda: fit.simulate(Data(u, y, 1), 10)

    return select


def sysidentpy_narx():
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    def select(u, y):  # it is told the lags, which siggen has to find
        model = FROLS(ylag=2, xlag=2, info_criteria="bic", basis_function=Polynomial(3), estimator=LeastSquares())
        model.fit(X=u[:, None], y=y[:, None])
        return np.sort(model.theta.ravel()), lambda: model.predict(X=u[:, None], y=y[:2, None])

    return select


JOBS = {
    "ode-400": ("siggen_ode", "jax_sysid_ode", "scipy_ode"),
    "steps-400": ("siggen_ode", "jax_sysid_ode", "scipy_ode"),
    "steps-10000": ("siggen_ode", "jax_sysid_ode", "scipy_ode"),
    "narx-1000": ("siggen_narx", "sysidentpy_narx"),
    "narx-100000": ("siggen_narx", "sysidentpy_narx"),
}


def contend(job, name):
    """The seconds of the cold run, of the warm one and of a free run, and the estimates."""
    kind, samples = job.split("-")
    record = narx_record(int(samples)) if kind == "narx" else duffing_record(int(samples), kind)
    times, free_run = [], None
    for _ in range(1 if name == "scipy_ode" and int(samples) > 1000 else 2):  # it has nothing to warm
        began = time.perf_counter()
        if kind != "narx":
            estimates = globals()[name](*record)
        else:
            estimates, free_run = globals()[name]()(*record)
        times.append(time.perf_counter() - began)
    began = time.perf_counter()
    run = free_run and (free_run(), time.perf_counter() - began)[1]
    return times[0], times[-1], run, np.asarray(estimates).tolist()


def long_fit(samples):
    from siggen import models

    u = steps(samples)
    y = models.simulate(models.plant("duffing").model, TRUTH, u, RATE).y[:, 0]
    y = y + 0.005 * np.random.default_rng(1).normal(size=samples)
    siggen_ode(u[:400], y[:400])
    began = time.perf_counter()
    error = np.abs(siggen_ode(u, y) / TRUTH - 1).max()
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, error


def apart(python, *task):
    done = subprocess.run([python, __file__, "--child", *task], capture_output=True, text=True, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else done.stderr.strip().splitlines()[-1]


def compare(job, peers):
    ours = apart(sys.executable, job, JOBS[job][0])
    for name in JOBS[job]:
        result = ours if "siggen" in name else apart(sys.executable if "scipy" in name else peers, job, name)
        if isinstance(result, str):
            print(f"{job:12} {name:16} {result}")
            continue
        cold, warm, run, estimates = result
        same = len(estimates) == len(ours[3]) and np.allclose(estimates, ours[3], rtol=2e-3, atol=2e-3)
        line = f"cold {cold:7.3f} s ({cold / ours[0]:5.1f}x)  warm {warm:7.3f} s ({warm / ours[1]:5.1f}x)"
        line += f"  free run {run:.4f} s ({run / ours[2]:.1f}x)" if run else ""
        print(f"{job:12} {name:16} {line}{'' if same else '  another answer: ' + str(np.round(estimates, 3))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        with contextlib.redirect_stdout(io.StringIO()):
            result = contend(*arguments.jobs) if arguments.jobs[1:] else long_fit(int(arguments.jobs[0]))
        print(json.dumps(result))
    elif arguments.scale:
        for samples in (10**4, 10**5, 10**6):
            print("{:8} samples: {:6.2f} s, {:.2f} GB, largest relative error {:.1g}".format(samples, *apart(sys.executable, str(samples))))
    else:
        for job in arguments.jobs:
            compare(job, arguments.peers)
