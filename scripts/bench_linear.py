"""Time the linear families, standard errors included, beside their peers on the same records.

    python scripts/bench_linear.py [SAMPLES ...] [--jobs JOB ...] [--limit SECONDS]
    python scripts/bench_linear.py --scale

The peers are sippy_unipi, statsmodels, nfoursid and jax-sysid; those not installed are left out. Each contender runs
in a process of its own, on one thread, and is stopped at the limit. The best of its warm runs counts. Each must find
the plant's gain at 0.06 cycles a sample to within 5%. --scale shows siggen's time and memory on very long records.
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import resource
import time

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import numpy as np
from scipy.signal import lfilter

from siggen import Data, identify

A, B = [1, -1.5, 0.7], [0, 1.0, 0.5]
NOISES = {
    "arx": ([1], A),
    "search": ([1], A),
    "armax": ([1, 0.5, 0.2], A),
    "oe": ([1], [1]),
    "bj": ([1, 0.5], [1, -0.9]),
    "subspace": ([1, 0.5, 0.2], A),
}
Z = np.exp(2j * np.pi * 0.06)


def record(job, samples):
    rng = np.random.default_rng(7)
    u = rng.standard_normal(samples)
    return u, lfilter(B, A, u) + lfilter(*NOISES[job], 0.2 * rng.standard_normal(samples))


def ratio(b, a):
    return np.polyval(np.flip(b), 1 / Z) / np.polyval(np.flip(a), 1 / Z)


def realized(A, B, C, D):
    return (
        np.asarray(C) @ np.linalg.solve(Z * np.eye(len(A)) - np.asarray(A), np.asarray(B)) + np.asarray(D)
    ).item()


# Each contender fits, and returns a function that gives its response, which is not timed.
def siggen(job, u, y):
    orders = {
        "arx": (2, 2, 1),
        "search": (),
        "armax": (2, 2, 2, 1),
        "oe": (2, 2, 1),
        "bj": (2, 1, 1, 2, 1),
        "subspace": (2,),
    }
    fit = getattr(identify, "arx" if job == "search" else job)(Data(u, y, rate=1), *orders[job])
    assert fit.std
    return lambda: fit.response(0.06).value[0]


def sippy(job, u, y):
    from sippy_unipi import system_identification

    method, options = {
        "arx": ("ARX", {"ARX_orders": [2, 2, 0]}),
        "search": ("ARX", {"IC": "BIC", "na_ord": [1, 10], "nb_ord": [1, 10], "delays": [0, 0]}),
        "armax": ("ARMAX", {"ARMAX_orders": [2, 2, 2, 0], "ARMAX_mod": "ILLS"}),
        "oe": ("OE", {"OE_orders": [2, 2, 0]}),
        "bj": ("BJ", {"BJ_orders": [2, 1, 1, 2, 0]}),
        "subspace": ("N4SID", {"SS_fixed_order": 2}),
    }[job]
    found = system_identification(y, u, method, **options)
    return lambda: realized(found.A, found.B, found.C, found.D) if job == "subspace" else found.G(Z)


def statsmodels(job, u, y):
    from statsmodels.tsa.ardl import ARDL, ardl_select_order
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    if job == "armax":  # its ARMAX is a regression with ARMA errors, so the lagged outputs are regressors
        lagged = np.column_stack([y[1:-1], y[:-2], u[1:-1], u[:-2]])
        found = SARIMAX(y[2:], lagged, order=(0, 0, 2)).fit(disp=False)
        na, theta = 2, found.params[:4]
    else:
        model = (
            ARDL(y, 2, u[:, None], 2, "c", causal=True)
            if job == "arx"
            else ardl_select_order(y, 10, u[:, None], 10, "c", causal=True).model
        )
        found = model.fit()
        na, theta = len(model.ar_lags), found.params[1:]
    assert len(found.bse)
    return lambda: ratio([0, *theta[na:]], [1, *-theta[:na]])


def nfoursid(job, u, y):
    import pandas
    from nfoursid.nfoursid import NFourSID

    problem = NFourSID(pandas.DataFrame({"u": u, "y": y}), ["y"], ["u"], num_block_rows=10)
    problem.subspace_identification()
    found, _ = problem.system_identification(rank=2)
    return lambda: realized(found.a, found.b, found.c, found.d)


def jax_sysid(job, u, y):
    from jax_sysid.models import LinearModel

    model = LinearModel(2, 1, 1)
    model.loss(rho_x0=1e-6, rho_th=1e-8)
    model.optimization(adam_epochs=0, lbfgs_epochs=200, iprint=-1)
    model.fit(y[:, None] / y.std(), u[:, None])
    return lambda: realized(*model.ssdata()) * y.std()


PEERS = {
    "arx": (sippy, statsmodels),
    "search": (sippy, statsmodels),
    "armax": (sippy, statsmodels),
    "oe": (sippy, jax_sysid),
    "bj": (sippy,),
    "subspace": (sippy, nfoursid, jax_sysid),
}


def race(contender, job, samples, pipe):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            contender(job, *record(job, 300))
        except ImportError:
            return pipe.send("not installed")
        u, y = record(job, samples)
        pipe.send("ready")
        times = []
        while len(times) < 200 and sum(times) < 0.5:
            began = time.perf_counter()
            response = contender(job, u, y)
            times.append(time.perf_counter() - began)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return pipe.send((min(times), peak) if abs(response() / ratio(B, A) - 1) < 0.05 else "wrong")


def measure(contender, job, samples, limit):
    """(seconds, peak GB), or a word that says why there are none."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=race, args=(contender, job, samples, theirs))
    process.start()
    theirs.close()
    try:
        if (found := ours.recv()) == "ready":
            found = ours.recv() if ours.poll(limit) else f"over {limit:g} s"
    except EOFError:
        found = "failed"
    process.kill()
    process.join()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", type=int, default=[1000, 100_000])
    parser.add_argument("--jobs", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--limit", type=float, default=10.0)
    parser.add_argument("--scale", action="store_true")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        longest = 10**7 if job in ("arx", "search") else 10**6
        for samples in (longest // 10, longest) if arguments.scale else arguments.samples:
            seconds, peak = measure(siggen, job, samples, 100)
            results = (
                {}
                if arguments.scale
                else {peer.__name__: measure(peer, job, samples, arguments.limit) for peer in PEERS[job]}
            )
            shown = [
                f"{name} {one if isinstance(one, str) else f'{one[0]:.3g} s ({one[0] / seconds:.1f}x)'}"
                for name, one in results.items()
            ]
            print(
                f"{job:9}{samples:9}  siggen {seconds:.3g} s, {peak:.2f} GB  ", ";  ".join(shown), flush=True
            )


if __name__ == "__main__":
    main()
