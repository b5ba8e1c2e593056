"""Reading and writing files, stored runs, replays, reports and batches."""

import base64
import io
import json
from pathlib import Path

import numpy as np

from jobs import Job, _by_hand

ORDERS = {"na": 2, "nb": 2, "nk": 1}
A1 = -1.5
TRUTH, NOISE = {"k": 4.2, "c": 1.0, "k3": 1.5, "b": 1.8}, 0.01


def columns(rows):
    """Two channels with the digits that a logger writes."""
    return np.random.default_rng(0).normal(size=(2, rows)).round(6)


def plant(samples, seed=0):
    from scipy.signal import lfilter

    random = np.random.default_rng(seed)
    u = random.choice([-1.0, 1.0], samples)
    return u, lfilter([1], [1, A1, 0.7], lfilter([0, 0.5, 0.2], [1], u) + random.normal(0, 0.02, samples))


def write_csv(rows):
    import polars as pl

    u, y = columns(rows)
    pl.DataFrame({"time": np.arange(rows) / 1000, "u": u, "y": y}).write_csv("log.csv")
    np.save("mean.npy", y.mean())


def write_historian(rows):
    import polars as pl

    u, y = columns(rows // 2)
    times = np.datetime64("2024-03-14", "ms") + 1000 * np.arange(rows // 2).repeat(2)
    log = {"time": times, "tag": np.tile(["u", "y"], rows // 2), "value": np.c_[u, y].ravel()}
    frame = pl.DataFrame(log).with_columns(quality=pl.lit("Good"))
    frame.write_csv("log.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    np.save("mean.npy", y.mean())


def write_workbook(rows):
    import pandas as pd

    u, y = columns(rows)
    pd.DataFrame({"time": np.arange(rows) / 1000, "u": u, "y": y}).to_excel("log.xlsx", index=False)
    np.save("mean.npy", y.mean())


def write_mat(rows):
    from scipy.io import savemat

    u, y = columns(rows)
    savemat("log.mat", {"u": u, "y": y, "Ts": 1e-3}, do_compression=True)
    np.save("mean.npy", y.mean())


def reading(name, what, sizes, prepare, **rivals):
    def ours(size):
        import siggen

        return lambda: siggen.read(name).channels["y"].mean

    return Job(
        f"read {what}",
        sizes,
        lambda mean, size: abs(mean - np.load("mean.npy")) < 1e-12,
        ours,
        f"show {name}",
        lambda found: found["channels"][-1]["mean"],
        prepare,
        **rivals,
    )


def pandas_csv(size):
    import pandas as pd

    return lambda: pd.read_csv("log.csv")["y"].mean


def pandas_historian(size):
    import pandas as pd

    def work():
        log = pd.read_csv("log.csv", parse_dates=["time"])
        return log[log.quality == "Good"].pivot(index="time", columns="tag", values="value")["y"].mean

    return work


def pandas_workbook(size):
    import pandas as pd

    return lambda: pd.read_excel("log.xlsx")["y"].mean


def scipy_mat(size):
    from scipy.io import loadmat

    return lambda: loadmat("log.mat")["y"].mean


def store(folder, samples, seed=0):
    import siggen

    u, y = plant(samples + 1, seed)
    siggen.storage.save_run(siggen.Run(siggen.Signal(u[:-1], 1000), siggen.Data(u, y, 1000, "zoh")), folder)


def store_one(samples):
    store("run", samples)


def store_fitted(samples):
    from siggen import workflow

    store("run", samples)
    workflow.fit_files(["run"], "arx", settings=ORDERS).save("run")


def store_many(runs):
    for k in range(runs):
        store(f"line/unit-{k}", 400, k)


def export(size):
    from siggen import storage

    return lambda: storage.export("run", "out.csv") and "out.csv"


def pandas_export(size):
    import pandas as pd

    def work():
        u, y = (np.load(f"run/{name}.npy")[:, 0] for name in "uy")
        pd.DataFrame({"time (s)": np.arange(len(u)) / 1000, "u": u, "y": y}).to_csv("out.csv", index=False)
        return "out.csv"

    return work


def exported(name, size):
    content = Path(name).read_bytes()
    last = [float(cell) for cell in content[-200:].splitlines()[-1].split(b",")]
    return content.count(b"\n") == size + 2 and last[2] == np.load("run/y.npy", "r")[-1, 0]


def replay(size):
    from siggen import workflow

    return lambda: workflow.replay("run").analysis.fit.params["a1"]


def sippy_arx(folders):
    def side(size):
        from sippy_unipi import system_identification

        def a1(folder):
            u, y = (np.load(folder / f"{name}.npy")[:, 0] for name in "uy")
            return system_identification(y, u, "ARX", ARX_orders=[2, 2, 0], tsample=1e-3).DENOMINATOR[0][0][1]

        return lambda: [a1(folder) for folder in Path().glob(folders)]

    return side


def report(size):
    from siggen import workflow

    return lambda: workflow.report("run", "run/report.html").verdict


def report_by_hand(size):
    """The report's seven pictures and its test of the residuals, with no bands, intervals or provenance."""
    from matplotlib.figure import Figure
    from scipy import signal

    def picture(*panels, scale="linear"):
        figure, png = Figure(figsize=(9, 1 + 1.7 * len(panels)), layout="constrained"), io.BytesIO()
        for axes, lines in zip(figure.subplots(len(panels), squeeze=False).flat, panels, strict=True):
            axes.imshow(lines) if isinstance(lines, np.ndarray) else axes.plot(*lines)
            axes.set(xscale=scale, xlabel="x", ylabel="y")
        figure.savefig(png, dpi=160)
        return f'<img src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'

    def work():
        u, y = (np.load(f"run/{name}.npy")[:, 0] for name in "uy")
        fit, t = json.loads(Path("run/fit.json").read_text())["fit"], np.arange(len(u)) / 1000
        theta, covariance = np.array(fit["theta"]["values"]), np.reshape(fit["covariance"]["values"], (5, 5))
        a, b, std = np.r_[1, theta[:2]], np.r_[0, theta[2:4]], covariance.diagonal() ** 0.5
        free, errors = signal.lfilter(b, a, u), (signal.lfilter(a, 1, y) - signal.lfilter(b, 1, u))[2:]
        own, cross = (
            [np.corrcoef(errors[k:], x[: len(x) - k])[0, 1] for k in range(25)] for x in (errors, u[2:])
        )
        hertz, power = signal.welch(u, 1000)
        measured, model = signal.csd(u, y, 1000)[1] / power, signal.freqz(b, a, hertz, fs=1000)[1]
        pictures = [
            picture((t, y, t, free), (t, y - free), (t, u)),
            picture((own,), (cross,)),
            picture(
                *((hertz, part(measured), hertz, part(model)) for part in (np.abs, np.angle)), scale="log"
            ),
            picture((np.roots(a).real, np.roots(a).imag, "x", np.roots(b), 0 * np.roots(b), "o")),
            picture(covariance / np.outer(std, std)),
            picture((t, u), (hertz, power)),
            picture(([t[-1], 100 * t[-1]], np.outer([1, 0.1], std / abs(theta))), scale="log"),
        ]
        Path("run/plain.html").write_text(f"<pre>{np.c_[theta, std]}</pre>{''.join(pictures)}")
        return "The model fits" if len(u) * np.dot(cross, cross) < 52.6 else "It does not"

    return work


def write_signal(trials):
    np.save("u.npy", _by_hand.binary(400, 30))


def study(trials):
    from siggen import Signal, workflow

    signal = Signal(np.load("u.npy"), _by_hand.RATE)
    return lambda: workflow.study(signal, "duffing", NOISE, TRUTH, trials=trials).scatter["k"][2:4]


def study_by_hand(trials):
    """jax.jit around a Runge-Kutta loop and its Jacobian, in SciPy's least squares."""
    import jax
    from scipy.optimize import least_squares

    jax.config.update("jax_enable_x64", True)
    u, bounds = np.load("u.npy"), (_by_hand.LOW, _by_hand.HIGH)
    outputs, slopes = (jax.jit(f) for f in (_by_hand.outputs, jax.jacfwd(_by_hand.outputs)))

    def trial(y):
        found = least_squares(
            lambda p: np.asarray(outputs(p, u)) - y,
            np.mean(bounds, 0),
            lambda p: np.asarray(slopes(p, u)),
            bounds,
        )
        return found.x[0], np.linalg.inv(found.jac.T @ found.jac)[0, 0] * np.mean(found.fun**2)

    def work():
        noise = np.random.default_rng(0).normal(0, NOISE, (trials, len(u)))
        k, variances = np.transpose([trial(y) for y in noise + outputs(np.array([*TRUTH.values()]), u)])
        return k.std(ddof=1), variances.mean() ** 0.5

    return work


def batch(size):
    from siggen import workflow

    return lambda: workflow.fit_each("line", "arx", 0, ORDERS).params["a1"]


def near(a1, count):
    return np.size(a1) == count and np.abs(np.subtract(a1, A1)).max() < 0.02


JOBS = [
    reading("log.csv", "CSV", (1000, 10**7), write_csv, peers={"pandas": pandas_csv}),
    reading("log.csv", "historian log", (1000, 10**6), write_historian, peers={"pandas": pandas_historian}),
    reading("log.xlsx", "Excel", (1000, 50_000), write_workbook, baselines={"pandas": pandas_workbook}),
    reading("log.mat", "MAT", (1000, 10**6), write_mat, baselines={"scipy.io": scipy_mat}),
    Job(
        "export CSV",
        (1000, 10**6),
        exported,
        export,
        "export run {out}.csv",
        lambda found: found["out"],
        store_one,
        {"pandas": pandas_export},
    ),
    Job(
        "replay ARX",
        (1000, 100_000),
        lambda a1, size: near(a1, 1),
        replay,
        "replay run",
        lambda found: found["params"]["a1"],
        store_fitted,
        {"SIPPY": sippy_arx("run")},
    ),
    Job(
        "report",
        (1000, 10**6),
        lambda verdict, size: verdict.startswith("The model fits"),
        report,
        "report run",
        lambda found: found["verdict"],
        store_fitted,
        baselines={"a matplotlib script": report_by_hand},
    ),
    Job(
        "batch of ARX fits",
        (10, 1000),
        near,
        batch,
        "fit line --table {out}.csv --model arx --validate 0 --set na=2 nb=2 nk=1",
        lambda found: [row["params"]["a1"] for row in found["rows"]],
        store_many,
        {"SIPPY": sippy_arx("line/*")},
    ),
    Job(
        "study of so many trials",
        (20, 500),
        lambda errors, trials: abs(errors[0] / errors[1] - 1) < 2.5 / trials**0.5,
        study,
        f"study u.npy --rate 20 --model duffing --noise {NOISE} --trials {{size}} --table {{out}}.csv "
        + " ".join(f"--truth {name}={value}" for name, value in TRUTH.items()),
        lambda found: [found["scatter"]["k"][name] for name in ("spread", "std")],
        write_signal,
        baselines={"JAX and SciPy": study_by_hand},
    ),
]
