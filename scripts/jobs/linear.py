"""Linear models of a second-order plant, standard errors included. Each side reads the same CSV file.

An answer is the response at 0.06 cycles a sample, and is right within 5%. The command also validates on the
last 30%, so it fits twice.
"""

import contextlib
import io
from functools import partial

import numpy as np

from jobs import Job

A, B = [1, -1.5, 0.7], [0, 1.0, 0.5]
CYCLES = 0.06
Z = np.exp(2j * np.pi * CYCLES)
WHITE, EQUATION, MOVING, SLOW = ([1], [1]), ([1], A), ([1, 0.5, 0.2], A), ([1, 0.5], [1, -0.9])
SIZES = (1000, 100_000)


def record(noise, samples):
    from scipy.signal import lfilter

    rng = np.random.default_rng(7)
    u = rng.standard_normal(samples)
    return u, lfilter(B, A, u) + lfilter(*noise, 0.2 * rng.standard_normal(samples))


def prepare(noise, samples):
    table = np.column_stack([np.arange(samples), *record(noise, samples)])
    np.savetxt("record.csv", table, "%.7g", ",", header="time,u,y", comments="")


def load():
    return np.loadtxt("record.csv", delimiter=",", skiprows=1, usecols=(1, 2)).T.copy()


def ratio(b, a):
    return np.polyval(np.flip(b), 1 / Z) / np.polyval(np.flip(a), 1 / Z)


def realized(*matrices):
    a, b, c, d = map(np.asarray, matrices)
    return (c @ np.linalg.solve(Z * np.eye(len(a)) - a, b) + d).item()


def held(b, a, delay):
    """The response of b(s)/a(s) to a held input: the sum over its aliases."""
    s = 2j * np.pi * (CYCLES + np.arange(-500, 501))
    return np.sum(np.polyval(b, s) / np.polyval(a, s) * np.exp(-s * delay) * (1 - 1 / Z) / s)


def parse(found):
    def each(letters):
        return [value for name, value in found["params"].items() if name[0] in letters and name[1].isdigit()]

    if found["family"] == "tf":
        return held(each("b"), [1, *each("a")], found["params"]["delay"])
    return ratio(each("b"), [1, *each("af")]) / Z ** found["orders"]["nk"]


def siggen(family, orders, size):
    from siggen import Data, identify

    u, y = load()

    def work():
        fit = getattr(identify, family)(Data(u, y, rate=1), **orders)
        found = {"family": family, "params": fit.params, "std": fit.std, "orders": fit.orders}
        return lambda: parse(found)

    return work


def siggen_response(size):
    from siggen import Data, identify

    u, y = load()

    def work():
        found = identify.frequency_response(Data(u, y, rate=1))
        return np.interp(CYCLES, found.frequencies, found.response)

    return work


def sippy(method, **options):
    def side(size):
        from sippy_unipi import system_identification

        u, y = load()

        def work():
            with contextlib.redirect_stdout(io.StringIO()):
                found = system_identification(y, u, method, **options)
            return lambda: realized(found.A, found.B, found.C, found.D) if method == "N4SID" else found.G(Z)

        return work

    return side


def lagged(u, y):
    return np.column_stack([y[1:-1], y[:-2], u[1:-1], u[:-2]])


def regressed(theta, errors, na=2):
    assert len(errors)
    return lambda: ratio([0, *theta[na:]], [1, *-theta[:na]])


def ardl(search, size):
    from statsmodels.tsa.ardl import ARDL, ardl_select_order

    u, y = load()

    def work():
        if search:
            model = ardl_select_order(y, 10, u[:, None], 10, "c", causal=True).model
        else:
            model = ARDL(y, 2, u[:, None], 2, "c", causal=True)
        found = model.fit()
        return regressed(found.params[1:], found.bse, len(model.ar_lags))

    return work


def sarimax(size):
    """Its ARMAX is a regression with ARMA errors, so the lagged outputs are regressors."""
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    u, y = load()

    def work():
        found = SARIMAX(y[2:], lagged(u, y), order=(0, 0, 2)).fit(disp=False)
        return regressed(found.params[:4], found.bse)

    return work


def iv4(size):
    """Ljung's four steps: ARX, instruments from its free run, a noise model, and filtered instruments."""
    from scipy.signal import lfilter
    from statsmodels.sandbox.regression.gmm import IV2SLS
    from statsmodels.tsa.ar_model import AutoReg

    u, y = load()

    def instrumented(theta, whitener):
        clean = lfilter([0, *theta[2:]], [1, *-theta[:2]], u)
        v, w, z = (np.convolve(one, whitener, "valid") for one in (u, y, clean))
        return IV2SLS(w[2:], lagged(v, w), lagged(v, z)).fit()

    def work():
        first = instrumented(np.linalg.lstsq(lagged(u, y), y[2:], rcond=None)[0], [1])
        found = instrumented(first.params, [1, *-AutoReg(first.resid, 10, "n").fit().params])
        return regressed(found.params, found.bse)

    return work


def nfoursid(size):
    import pandas
    from nfoursid.nfoursid import NFourSID

    u, y = load()

    def work():
        problem = NFourSID(pandas.DataFrame({"u": u, "y": y}), ["y"], ["u"], num_block_rows=10)
        problem.subspace_identification()
        found, _ = problem.system_identification(rank=2)
        return lambda: realized(found.a, found.b, found.c, found.d)

    return work


def jax_sysid(size):
    from jax_sysid.models import LinearModel

    u, y = load()

    def work():
        model = LinearModel(2, 1, 1)
        model.loss(rho_x0=1e-6, rho_th=1e-8)
        model.optimization(adam_epochs=0, lbfgs_epochs=200, iprint=-1)
        model.fit(y[:, None] / y.std(), u[:, None])
        return lambda: realized(*model.ssdata()) * y.std()

    return work


def scipy_fir(size):
    """The same prior, tuned by Nelder and Mead on the marginal likelihood of the reduced problem."""
    from scipy.optimize import minimize
    from scipy.special import expit

    u, y = load()
    lags = np.arange(60)

    def work():
        rows = np.lib.stride_tricks.sliding_window_view(u[:-1], 60)[:, ::-1]
        triangle = np.linalg.qr(np.column_stack([rows, y[60:]]), "r")
        R, q, rest = triangle[:60, :60], triangle[:60, 60], triangle[60, 60] ** 2

        def prior(p):
            decay = expit(p[1]) ** (lags / 2)
            return np.exp(p[0]) * np.outer(decay, decay) * np.tanh(p[2]) ** abs(lags[:, None] - lags)

        def cost(p):
            total = R @ prior(p) @ R.T + np.eye(60)
            return len(rows) * np.log(rest + q @ np.linalg.solve(total, q)) + np.linalg.slogdet(total)[1]

        P = prior(minimize(cost, [0, 2, 1], method="Nelder-Mead").x)
        gain = P @ R.T @ np.linalg.inv(R @ P @ R.T + np.eye(60))
        return regressed(gain @ q, np.diag(P - gain @ R @ P), na=0)

    return work


def scipy_tf(helped, size):
    """`curve_fit` of a simulation, with the dead time by interpolation.

    If `helped`, its start is 20% off. Otherwise that is the best ARX model of those with delays up to 20.
    """
    from scipy import signal
    from scipy.optimize import curve_fit

    u, y = load()
    t = np.arange(len(u))

    def run(t, a1, a2, b1, b2, delay):
        b, a, _ = signal.cont2discrete(([b1, b2], [1, a1, a2]), 1)
        return np.interp(t - delay, t, signal.lfilter(b[0], a, u))

    def start():
        fits = [np.linalg.lstsq(lagged(u[20 - k : len(u) - k], y[20:]), y[22:])[:2] for k in range(20)]
        delay = np.argmin([left for _, left in fits])
        theta = fits[delay][0]
        a = np.poly(np.log(np.roots([1, *-theta[:2]]) + 0j)).real
        return [a[1], a[2], theta[2], a[2] * theta[2:].sum() / (1 - theta[:2].sum()), delay + 0.5]

    def work():
        p, _ = curve_fit(run, t, y, [0.43, 0.2, 0.2, 2.2, 0.1] if helped else start())
        return lambda: held(p[2:4], [1, *p[:2]], p[4])

    return work


def welch(size):
    from scipy.signal import coherence, csd

    u, y = load()

    def work():
        options = {"nperseg": min(len(u) // 4, 2048)}
        (cycles, across), (_, power) = csd(u, y, **options), csd(u, u, **options)
        assert len(coherence(u, y, **options))
        return np.interp(CYCLES, cycles, across / power)

    return work


def right(answer, size):
    return abs(answer / ratio(B, A) - 1) < 0.05


def job(name, noise, orders, baselines=(), **peers):
    family = name.split("-")[0]
    settings = " ".join(f"{key}={value}" for key, value in orders.items())
    return Job(
        name,
        SIZES,
        right,
        python=partial(siggen, family, orders),
        command=f"fit record.csv --input u --output y --model {family} {'--set ' * bool(orders)}{settings}",
        parse=parse,
        prepare=partial(prepare, noise),
        peers=peers,
        baselines=dict(baselines),
        patience=8,
    )


ARX = {"na": 2, "nb": 2, "nk": 1}
OE = {"nb": 2, "nf": 2, "nk": 1}
TF = {"poles": 2, "zeros": 1, "hold": "zoh"}
SEARCH = sippy("ARX", IC="BIC", na_ord=[1, 10], nb_ord=[1, 10], delays=[0, 0])
ILLS = sippy("ARMAX", ARMAX_orders=[2, 2, 2, 0], ARMAX_mod="ILLS")
N4SID = sippy("N4SID", SS_fixed_order=2)
JOBS = [
    job("arx", EQUATION, ARX, SIPPY=sippy("ARX", ARX_orders=[2, 2, 0]), statsmodels=partial(ardl, False)),
    job("arx-search", EQUATION, {}, SIPPY=SEARCH, statsmodels=partial(ardl, True)),
    job("armax", MOVING, ARX | {"nc": 2}, SIPPY=ILLS, statsmodels=sarimax),
    job("oe", WHITE, OE, SIPPY=sippy("OE", OE_orders=[2, 2, 0]), jax_sysid=jax_sysid),
    job("bj", SLOW, OE | {"nc": 1, "nd": 1}, SIPPY=sippy("BJ", BJ_orders=[2, 1, 1, 2, 0])),
    job("subspace", MOVING, {"order": 2}, SIPPY=N4SID, nfoursid=nfoursid, jax_sysid=jax_sysid),
    job("iv", SLOW, ARX, statsmodels=iv4),
    job("fir", WHITE, {"nb": 60, "nk": 1}, {"SciPy": scipy_fir}),
    job("tf", WHITE, TF, {"SciPy": partial(scipy_tf, True)}),
    job("tf-unaided", WHITE, TF, {"SciPy": partial(scipy_tf, False)}),
    Job(
        "frequency-response",
        SIZES,
        right,
        python=siggen_response,
        prepare=partial(prepare, WHITE),
        baselines={"Welch": welch},
    ),
]
