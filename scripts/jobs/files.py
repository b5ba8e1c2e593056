"""Reading and writing files, stored runs, replays, reports and batches."""

from pathlib import Path

import numpy as np

from jobs import Job

ORDERS = {"na": 2, "nb": 2, "nk": 1}
A1 = -1.5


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
]
