"""ODE fits and nonlinear black boxes. A peer gets the help that it needs: a start, the lags, the orders."""

import itertools

import numpy as np

from jobs import Job
from jobs._by_hand import HIGH, LOW, RATE, duffing, runge_kutta

TRUTH, NOISE = np.array([4.4, 0.9, 1.6, 1.8]), 0.005
NARX_NOISE, NARX_TERMS = 0.05, np.sort([0.6, -0.2, 0.9, 0.1, 0.3, -0.05])
FIT = "fit data.csv --input u --output y"
POLES = [-1.2, 0.5]


def save(u, y, rate=RATE, **more):
    np.savez("data.npz", u=u, y=y, **more)
    np.savetxt("data.csv", np.c_[np.arange(len(u)) / rate, u, y], "%.10g", ",", header="t,u,y", comments="")


def load(*names):
    with np.load("data.npz") as file:
        return [file[name] for name in names or "uy"]


def scipy_run(u, p):
    """One call of the integrator for each stretch of constant input."""
    from scipy.integrate import solve_ivp

    x, run = np.zeros(2), []
    for first, last in itertools.pairwise([0, *np.flatnonzero(np.diff(u)) + 1, len(u)]):
        t = np.arange(last - first + 1) / RATE
        states = solve_ivp(
            lambda _, x, v=u[first]: duffing(x, v, p), t[[0, -1]], x, t_eval=t, rtol=1e-6, atol=1e-8
        ).y
        x = states[:, -1]
        run.extend(states[0, :-1])
    return np.array(run)


def duffing_record(size, ripple=0.2):
    """Steps of 25 samples or more. With a `ripple`, it moves at every sample, as a designed input does."""
    rng, x, clean = np.random.default_rng(0), np.zeros(2), []
    u = (1 - ripple) * np.repeat(rng.choice([-1.0, 1.0], size // 25), 25) + rng.uniform(-ripple, ripple, size)
    for value in u:
        clean.append(x[0])
        x = runge_kutta(runge_kutta(x, value, TRUTH, 0.5 / RATE), value, TRUTH, 0.5 / RATE)
    save(u, clean + NOISE * rng.normal(size=size), clean=clean)


def at_the_optimum(theta, size):
    """Whether a Gauss-Newton step would move no parameter by a third of its standard error."""
    (u, y), trials = load(), np.array(theta)[:, None] + 1e-6 * np.eye(4, 5, 1)
    x, runs = np.zeros((2, 5)), []
    for value in u:
        runs.append(x[0])
        x = runge_kutta(x, value, trials, 1 / RATE)
    runs = np.array(runs)
    inverse = np.linalg.pinv((runs[:, 1:] - runs[:, :1]) / 1e-6)
    return (np.abs(inverse @ (y - runs[:, 0])) < NOISE * np.linalg.norm(inverse, axis=1) / 3).all()


def siggen_ode(size):
    from siggen import Data, identify, models

    data, model = Data(*load(), RATE, "zoh"), models.plant("duffing").model
    return lambda: identify.ode(data, model).theta


def scipy_ode(size):
    from scipy.optimize import least_squares

    u, y = load()
    return lambda: least_squares(lambda p: scipy_run(u, p) - y, (LOW + HIGH) / 2, bounds=(LOW, HIGH)).x


def jax_sysid_ode(size):
    import jax.numpy as jnp
    from jax_sysid.models import Model

    def step(x, u, params):
        return runge_kutta(x, u[0], params[0], 1 / RATE, jnp.array)

    u, y = load()
    model = Model(2, 1, 1, state_fcn=step, output_fcn=lambda x, u, params: x[:1])

    def work():
        model.init(params=[(LOW + HIGH) / 2], x0=np.zeros(2))
        model.loss(rho_x0=0.0, rho_th=0.0, train_x0=False)
        model.optimization(adam_epochs=0, lbfgs_epochs=1000, params_min=[LOW], params_max=[HIGH], iprint=-1)
        model.fit(y[:, None], u[:, None])
        return np.asarray(model.params[0])

    return work


def siggen_run(size):
    from siggen import models

    (u, _), model = load(), models.plant("duffing").model
    return lambda: models.simulate(model, TRUTH, u, RATE).y[:, 0]


def scipy_simulation(size):
    u, _ = load()
    return lambda: scipy_run(u, TRUTH)


def narx_record(size):
    rng = np.random.default_rng(0)
    u, e, y = rng.uniform(-1, 1, size), rng.normal(size=size), np.zeros((size, 2))
    for k in range(2, size):
        linear = 0.6 * y[k - 1] - 0.2 * y[k - 2] + 0.9 * u[k - 2] + [NARX_NOISE * e[k], 0]
        y[k] = linear + 0.1 * y[k - 1] * u[k - 1] + 0.3 * u[k - 1] ** 2 - 0.05 * y[k - 2] ** 3
    save(u, y[:, 0], clean=y[:, 1])


def true_terms(theta, size):
    """The six true coefficients, and nothing else that counts."""
    found = np.sort([value for value in theta if abs(value) > 0.025])
    return len(found) == 6 and np.allclose(found, NARX_TERMS, atol=0.02)


def follows(share):
    def right(run, size):
        (clean,) = load("clean")
        return np.std(np.ravel(run)[10:] - clean[10:]) < share * np.std(clean)

    return right


def siggen_black_box(family, running=False, **orders):
    def side(size):
        from siggen import Data, identify

        data, function = Data(*load(), RATE), getattr(identify, family)
        if running:
            fit = function(data[:1000])
            return lambda: fit.simulate(data, 10)

        def work():
            fit = function(data, **orders)
            return fit.theta if family == "narx" else lambda: fit.simulate(data, 10)

        return work

    return side


def frols(u, y, lags=2):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    model = FROLS(
        ylag=lags, xlag=lags, info_criteria="bic", basis_function=Polynomial(3), estimator=LeastSquares()
    )
    model.fit(X=u[:, None], y=y[:, None])
    return model.theta.ravel(), lambda u, y: model.predict(X=u[:, None], y=y[: model.max_lag, None])[:, 0]


def sysidentpy_terms(size):
    u, y = load()
    return lambda: frols(u, y)[0]


def sysidentpy_run(size):
    u, y = load()
    run = frols(u[:1000], y[:1000])[1]
    return lambda: run(u, y)


def peers_choice(size):
    """SIPPY's search for output-error orders up to 3 against SysIdentPy's NARX, judged on the last 30%."""
    from scipy.signal import lfilter
    from sippy_unipi import system_identification

    (u, y), cut = load(), round(0.7 * size)

    def linear(u, y):
        found = system_identification(y, u, "OE", IC="BIC", nb_ord=[1, 3], nf_ord=[1, 3], delays=[0, 0])
        b, f = found.G.num[0][0], found.G.den[0][0]
        return None, lambda u, _: lfilter(np.r_[np.zeros(len(f) - len(b)), b], f, u)

    def work():
        best = min((linear, frols), key=lambda fit: np.std((y - fit(u[:cut], y[:cut])[1](u, y))[cut:]))
        run = best(u, y)[1]
        return lambda: run(u, y)

    return work


def block_record(size):
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, size // 2), 2)
    v = lfilter([0, 0.2, 0.1], [1, *POLES], u)
    clean = v + 0.4 * v**2 - 0.3 * v**3
    save(u, clean + NOISE * rng.normal(size=size), clean=clean)


def scipy_wiener(size):
    """A filter and a cubic by least_squares, from the ARX estimate, with standard errors."""
    from scipy.optimize import least_squares
    from scipy.signal import lfilter

    u, y = load()

    def run(p):
        return np.polyval([p[4], p[5], 1, p[6]], lfilter([0, p[0], p[1]], [1, p[2], p[3]], u))

    def work():
        start = np.linalg.lstsq(np.c_[u[1:-1], u[:-2], -y[1:-1], -y[:-2]], y[2:], rcond=None)[0]
        found = least_squares(lambda p: run(p) - y, np.r_[start, 0, 0, 0])
        np.linalg.inv(found.jac.T @ found.jac)
        return lambda: run(found.x)

    return work


def parameters(found):
    return list(found["params"].values())


def as_good_as_the_plant(answer, size):
    """A free run, or the command's score of one, against the plant's own fit on the last 30%."""
    y, clean = (signal[round(0.7 * size) :] for signal in load("y", "clean"))

    def score(run):
        return 100 * (1 - np.linalg.norm(y - np.ravel(run)[-len(y) :]) / np.linalg.norm(y - y.mean()))

    return (score(answer) if np.ndim(answer) else answer) > score(clean) - 0.5


ODE = {
    "right": at_the_optimum,
    "python": siggen_ode,
    "command": f"{FIT} --model duffing --hold zoh --validate 0",
    "parse": parameters,
}
JOBS = [
    Job("ode fit", (400, 20_000), **ODE, prepare=duffing_record, peers={"jax-sysid": jax_sysid_ode}),
    Job("ode fit, SciPy", (400,), **ODE, prepare=duffing_record, baselines={"SciPy": scipy_ode}),
    Job(
        "ode fit of steps, SciPy",
        (400, 5000),
        **ODE,
        prepare=lambda size: duffing_record(size, 0),
        baselines={"SciPy": scipy_ode},
    ),
    Job(
        "ode simulation",
        (400, 20_000),
        follows(1e-4),
        siggen_run,
        prepare=duffing_record,
        baselines={"SciPy": scipy_simulation},
    ),
    Job(
        "narx terms",
        (1000, 100_000),
        true_terms,
        siggen_black_box("narx"),
        f"{FIT} --model narx --validate 0",
        parameters,
        narx_record,
        {"SysIdentPy": sysidentpy_terms},
    ),
    Job(
        "narx free run",
        (1000, 100_000),
        follows(0.03),
        siggen_black_box("narx", running=True),
        prepare=narx_record,
        peers={"SysIdentPy": sysidentpy_run},
    ),
    Job(
        "wiener",
        (1000, 100_000),
        follows(0.01),
        siggen_black_box("wiener", nb=2, nf=2, nk=1, nodes=4),
        prepare=block_record,
        baselines={"SciPy": scipy_wiener},
    ),
    Job(
        "auto",
        (1000, 20_000),
        as_good_as_the_plant,
        siggen_black_box("auto"),
        FIT,
        lambda found: found["validation"]["fit"][0],
        narx_record,
        {"SIPPY and SysIdentPy": peers_choice},
        patience=15,
    ),
]
