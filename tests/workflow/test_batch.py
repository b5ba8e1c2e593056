import csv
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import siggen
from siggen import storage, workflow
from siggen.cli import main
from siggen.core import progress
from siggen.core.errors import InputError, SiggenError
from siggen.workflow._batch_pool import Failure, spread
from siggen.workflow._batch_rows import Row, write_table

ARX = {"model": "arx", "settings": {"na": 1, "nb": 1, "nk": 1, "offset": False}}
FLAGS = ["--model", "arx", "--set", "na=1", "nb=1", "nk=1", "offset=false"]


def store(folder, gain, seed=0):
    random = np.random.default_rng(seed)
    u = random.choice([-1.0, 1.0], 301)
    y = lfilter([0, gain], [1, -0.8], u) + lfilter([1], [1, -0.8], 0.01 * random.normal(size=301))
    storage.save_run(siggen.Run(siggen.Signal(u[:-1], 10), siggen.Data(u, y, 10, "zoh")), folder)
    return np.linalg.lstsq(np.c_[-y[:-1], u[:-1]], y[1:])[0]


@pytest.fixture
def line(tmp_path, monkeypatch):
    """Twelve units under runs/, and their least-squares estimates."""
    monkeypatch.chdir(tmp_path)
    return np.array([store(f"runs/unit-{k}", 1 + k / 10, k) for k in range(12)])


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor}


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_run_gets_its_row_and_a_bad_one_costs_no_other(line, capsys):
    Path("runs/unit-3/y.npy").write_bytes(b"torn")
    Path("runs/unit-5/run.json").unlink()
    assert main(["fit", "runs/unit-*", "missing.csv", "--workers", "2", *FLAGS, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["failed"] == 3
    rows = table("fits.csv")
    assert [row["run"] for row in rows] == [*(f"runs/unit-{k}" for k in range(12)), "missing.csv"]
    assert [k for k, row in enumerate(rows) if row["status"] == "failed"] == [3, 5, 12]
    assert "y.npy is damaged" in rows[3]["notes"]
    good = [k for k in range(12) if k not in (3, 5)]
    np.testing.assert_allclose([[float(rows[k][n]) for n in ("a1", "b1")] for k in good], line[good], 1e-8)


def test_several_files_are_fitted_together_unless_asked(line, capsys):
    assert main(["fit", "runs", *FLAGS, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["params"]["b1"] == pytest.approx(line[:, 1].mean(), rel=0.02)
    assert not Path("fits.csv").exists()


def test_an_interrupted_batch_goes_on_where_it_was(line, threads):
    def interrupt(task, share):
        if share >= 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop, progress.listening(interrupt):
        workflow.fit_each("runs", **ARX, table="t.csv", **threads)
    assert "rows are in t.csv" in stop.value.__notes__[0]
    finished = sum(row["status"] != "waiting" for row in table("t.csv"))
    with Path("t.csv.journal").open("ab") as journal:
        journal.write(b'\n["cut off by a power fail')
    batch = workflow.fit_each("runs", **ARX, table="t.csv", **threads)
    assert batch.resumed == finished >= 5
    np.testing.assert_allclose(batch.params["b1"], line[:, 1], 1e-8)
    assert workflow.fit_each("runs", **ARX, table="t.csv", **threads).resumed == 12


def test_a_killed_batch_keeps_what_it_had_finished(line, threads):
    script = (
        "import os; from concurrent.futures import ThreadPoolExecutor; import siggen\n"
        "from siggen.core import progress\n"
        "with progress.listening(lambda task, share: share >= 0.5 and os._exit(9)):\n"
        f"    siggen.workflow.fit_each('runs', **{ARX}, table='t.csv', executor=ThreadPoolExecutor(1))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert workflow.fit_each("runs", **ARX, table="t.csv", **threads).resumed == 6


def test_changed_runs_and_changed_options_are_fitted_again(line, threads):
    workflow.fit_each("runs", **ARX, table="t.csv", **threads)
    Path("runs/unit-0").rename("old")
    newer = store("runs/unit-0", 7.0)
    batch = workflow.fit_each("runs", **ARX, table="t.csv", **threads)
    assert batch.resumed == 11
    assert batch.params["b1"][0] == pytest.approx(newer[1])
    assert workflow.fit_each("runs", **ARX, validate=0.2, table="t.csv", **threads).resumed == 0


def test_stored_fits_load_and_the_batch_plots(line, threads):
    batch = workflow.fit_each(["runs/unit-1", "runs/unit-2"], **ARX, out="fits", **threads)
    assert workflow.load_fit("fits/unit-2").params == batch.rows[1].params
    assert batch.plot().axes[1].lines[0].get_ydata().tolist() == pytest.approx(line[1:3, 1])


def test_a_wrong_job_is_refused_once_and_writes_nothing(line, threads):
    with pytest.raises(InputError, match="Did you mean 'armax'"):
        workflow.fit_each("runs", "armx", table="t.csv", **threads)
    with pytest.raises(InputError, match="Unknown option of arx 'nz'"):
        workflow.fit_each("runs", "arx", settings={"nz": 1}, table="t.csv", **threads)
    assert [path.name for path in Path().iterdir()] == ["runs"]


def test_a_file_that_no_batch_wrote_is_never_overwritten(line, threads):
    Path("data.csv").write_text("u,y\n")
    with pytest.raises(InputError, match="name another table"):
        workflow.fit_each("runs", **ARX, table="data.csv", **threads)
    assert Path("data.csv").read_text() == "u,y\n"


def test_patterns_and_folders_leave_out_what_is_no_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs [new]").mkdir()
    for name in ("a10.csv", "a9.csv", "fits.csv", "fits.csv.journal", "a9.png", ".hidden", "~$a.xlsx"):
        Path("logs [new]", name).touch()
    for asked in ("logs [new]", "logs*/*", ["**/a9.csv", "logs [new]", "logs [new]/fits.csv"]):
        assert [path.name for path in workflow.find_runs(asked)] == ["a9.csv", "a10.csv"]
    assert workflow.find_runs("none*") == [Path("none*")]


@given(st.text('=+-@;,"\t\r\n aé1', max_size=8), st.floats(allow_nan=False))
def test_text_stays_text_and_numbers_stay_exact(tmp_path_factory, text, value):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    write_table([Row(text, "ok", text, 1, {f"{text}k": value}, notes=[text])], path)
    (row,) = table(path)
    name = list(row)[4]
    assert float(row[name]) == value
    for cell in (name, row["run"], row["model"], row["notes"]):
        assert not any(part.strip().startswith(tuple("=+-@")) for part in cell.split(";"))


def mortal(folder):
    """A job whose worker dies once on "once", and every time on "always". It logs each task that it ends."""

    def work(task):
        if task == "always" or (task == "once" and not (folder / "died").exists()):
            (folder / "died").touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        with (folder / "log").open("a") as log:
            log.write(f"{task}\n")
        return task.upper()

    return lambda: work


def test_a_killed_worker_loses_nothing_and_a_deadly_task_costs_one_row(tmp_path):
    names, found = ["a", "once", "b", "c", "always", "d", "e", "f"], {}
    spread(mortal(tmp_path), dict(zip(names, names, strict=True)), found.__setitem__, workers=2)
    assert isinstance(found.pop("always"), Failure)
    names.remove("always")
    assert found == {name: name.upper() for name in names}
    assert sorted((tmp_path / "log").read_text().split()) == sorted(names)


def test_bundled_tasks_all_end_even_if_a_worker_dies_among_them(tmp_path):
    names, found = [*map(str, range(150)), "once", *map(str, range(150, 200))], []
    tasks = dict(zip(names, names, strict=True))
    spread(mortal(tmp_path), tasks, lambda *ended: found.append(ended), harmless=True, workers=1)
    assert sorted(found) == sorted((name, name.upper()) for name in names)


@pytest.mark.parametrize(("harmless", "seconds", "here"), [(True, 0, 5), (True, 60, 2), (False, 0, 0)])
def test_only_quick_and_harmless_tasks_stay_in_this_process(mocker, harmless, seconds, here):
    clock = mocker.patch("siggen.workflow._batch_pool.time")
    clock.monotonic.side_effect = (seconds * k for k in range(100))
    found = {}
    spread(lambda: lambda task: os.getpid(), dict.fromkeys("abcde"), found.__setitem__, harmless)
    assert list(found.values()).count(os.getpid()) == here
    assert len(found) == 5


def test_workers_never_run_the_callers_script_again(line):
    Path("script.py").write_text(
        f"import siggen\nprint('played')\nsiggen.workflow.fit_each('runs/unit-1', **{ARX}, workers=1)"
    )
    assert subprocess.run([sys.executable, "script.py"], capture_output=True, check=True).stdout.split() == [
        b"played"
    ]


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **settings
    ) as cluster:
        yield cluster


def test_dask_gives_the_same_table_and_outlives_a_killed_worker(line, cluster, tmp_path):
    Path("runs/unit-3/y.npy").unlink()
    assert main(["fit", "runs", *FLAGS, "--workers", "1", "--table", "local.csv"]) == 1
    assert main(["fit", "runs", *FLAGS, "--scheduler", cluster.scheduler_address, "--table", "dask.csv"]) == 1
    assert Path("dask.csv").read_bytes() == Path("local.csv").read_bytes()
    found = {}
    spread(mortal(tmp_path), {"1": "once", "2": "b"}, found.__setitem__, scheduler=cluster.scheduler_address)
    assert found == {"1": "ONCE", "2": "B"}


def test_a_lost_executor_stops_the_batch_with_a_reason(line):
    def fail():
        raise RuntimeError

    with (
        ThreadPoolExecutor(1, initializer=fail) as broken,
        pytest.raises(SiggenError, match="were lost"),
    ):
        workflow.fit_each("runs", **ARX, executor=broken)


def test_the_study_of_workers_gets_one_table(script, tmp_path):
    study = script("study_workers")
    study.store_runs(tmp_path, "resonator", 3, 200)
    one, two = (study.timed(tmp_path, ["--model", "arx", "--workers", n], "")[1] for n in "12")
    assert one == two
    assert one.count(b"unit-") == 3
