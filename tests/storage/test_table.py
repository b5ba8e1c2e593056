"""Untidy field data. Each log is made from known samples, which must come back."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from siggen import read
from siggen.core.errors import InputError

N = 400
RANDOM = np.random.default_rng(1)
T = np.arange(N) / 10
U = np.repeat(RANDOM.choice([-1.0, 1.0], N // 4), 4)
Y = (lfilter([0, 0.2], [1, -0.8], U) + 0.05 * RANDOM.normal(size=N)).round(4)
STAMPS = pd.date_range("2024-03-04 23:59:00", periods=N, freq="1s")


def log(t=T, u=U, y=Y, rows=slice(None), **others):
    return read({"time (s)": t[rows], "u": u[rows], "y": y[rows], **others})


def same(data, u=U, y=Y, rate=10, said=None):
    np.testing.assert_allclose(data.u[:, 0], u, atol=1e-9)
    np.testing.assert_allclose(data.y[:, 0], y, atol=1e-9)
    assert data.rate == pytest.approx(rate, rel=1e-3)
    assert said in " ".join(data.notes) if said else not data.notes


def without(values, rows, mark=np.nan):
    values = values.copy()
    values[rows] = mark
    return values


def test_a_tidy_log_passes_unchanged_and_without_remark():
    data = log().data("U", 3)
    same(data)
    assert (data.times, data.hold, data.inputs, data.outputs) == (None, None, ("u",), ("y",))


def test_columns_and_rates_are_never_guessed():
    for call, message in (
        (lambda: log().data(), r"--input and --output; it has 'u' \(2\), 'y' \(3\)"),
        (lambda: log(v=U).data(output="y"), "with --input;"),
        (lambda: log().data("w", "y"), "no column 'w'"),
        (lambda: log().data(1, 2), "'time' holds the time"),
        (lambda: log().data("y", "y"), "both input and output"),
        (lambda: log().data("u", "y", rate=20), "at 10 Hz and the rate given is 20 Hz"),
        (lambda: read(np.c_[T, U, Y]).data(2, 3), "no sample rate"),
        (lambda: log(Flow=U, FLOW=Y).data("flow", "y"), "could be"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_a_rising_temperature_named_t_is_no_clock():
    assert list(read({"T": 20 + 5 * (1 - np.exp(-T / 8)), "u": U}).channels) == ["T", "u"]
    assert read({"T": T, "u": U}).rate == 10


@given(st.floats(0.02, 0.3), st.integers(0, 100))
def test_jitter_keeps_the_rows_and_passes_on_the_true_times(share, seed):
    times = T + np.random.default_rng(seed).uniform(-share, share, N) / 10
    data = log(times).data("u", "y")
    same(data, said="time steps vary")
    np.testing.assert_allclose(data.times, times - times[0])


@given(st.sets(st.integers(1, N // 2 - 2), min_size=1, max_size=30), st.sampled_from([0, 0.05]))
def test_skipped_rows_become_missing_samples(skipped, jitter):
    gone = 2 * np.array(list(skipped)) + 1
    table = log(T + RANDOM.uniform(-jitter, jitter, N) / 10, rows=np.delete(np.arange(N), gone))
    assert table.rate is None
    same(table.data("u", "y"), y=without(Y, gone), said="missing")


def test_a_long_gap_or_a_clock_reset_ends_a_stretch():
    for times, said in ((T + 3600 * (T >= 15), "gap of up to 3600.1 s"), (T - 15 * (T >= 15), "jumps back")):
        first, second = log(times).experiments("u", "y")
        same(first, U[:150], Y[:150], said=said)
        same(second, U[150:], Y[150:], said=said)
        same(log(times).data("u", "y"), U[150:], Y[150:], said="longest of 2 stretches")
    assert len(log(rows=np.r_[:100, 120:N]).data("u", "y", max_gap=2)) == N


def test_rows_out_of_order_or_repeated():
    same(log(rows=slice(None, None, -1)).data("u", "y"), said="reversed")
    same(log(rows=RANDOM.permutation(N)).data("u", "y"), said="sorted by time")
    same(log(rows=np.r_[:50, 49:N]).data("u", "y"), said="1 repeated time stamp")
    same(log(without(T, 70, T[71])).data("u", "y"), said="free place")
    same(log(np.floor(T + 0.35)).data("u", "y"), said="spread evenly")


def test_uneven_samples_are_resampled_only_when_asked():
    times = np.cumsum(RANDOM.exponential(0.01, 2000))
    table = read({"t": times, "u": np.cos(times), "y": np.sin(times)})
    assert table.rate is None
    with pytest.raises(InputError, match=r"uneven.*--rate"):
        table.data("u", "y")
    data = table.data("u", "y", rate=20)
    np.testing.assert_allclose(
        np.c_[data.u, data.y].T, [np.cos(data.t + times[0]), np.sin(data.t + times[0])], atol=2e-3
    )
    np.testing.assert_array_equal(table.data("u", "y", keep_times=True).times, times - times[0])


def test_missing_and_over_range_samples():
    same(
        log(y=without(Y, [5, 90], np.inf)).data("u", "y"),
        y=without(Y, [5, 90]),
        said="2 samples of y over range",
    )
    same(log(u=without(U, [5, 6])).data("u", "y"), said="2 samples of u missing: filled by holding")
    assert [len(part) for part in log(u=without(U, slice(100, 130))).experiments("u", "y")] == [100, 270]


def test_windows_and_modes():
    same(log().data("u", "y", window=(10, 19.9)), U[100:200], Y[100:200], said="outside the window")
    table = read({"at": STAMPS, "u": U, "y": Y, "mode": np.where((T >= 5) & (T < 9), "Manual", "Auto")})
    for window in ((60, "end"), ("2024-03-05T00:00", None)):
        same(table.data("u", "y", window=window), U[60:], Y[60:], 1, "outside the window")
    for where in ({"mode": "auto"}, "MODE!=manual"):
        assert [len(part) for part in table.experiments("u", "y", where=where)] == [50, 310]
    assert len(log(load=T).data("u", "y", where="load<10")) == 100
    with pytest.raises(InputError, match="never 'on'; it holds Auto, Manual"):
        table.data("u", "y", where="mode=on")
    with pytest.raises(InputError, match="no samples are left"):
        table.data("u", "y", window=(900, 999))


def test_input_and_output_in_separate_files_at_different_rates():
    outputs = read({"t (s)": T, "y": Y})
    slower = read({"t (ms)": T[::4] * 1000, "u": U[::4]})
    same(outputs.data(input_table=slower), said="held from each reading")
    fine = RANDOM.normal(size=5 * N)
    faster = read({"t (s)": np.arange(5 * N) / 50, "u": fine})
    same(outputs.data(input_table=faster), fine.reshape(N, 5).mean(axis=1), said="averaged")
    late = read({"t (s)": T[100:300], "u": U[100:300]})
    same(outputs.data(input_table=late), U[100:300], Y[100:300], said="u is unknown")
    same(outputs.data(input_table=read({"u": U})))
    with pytest.raises(InputError, match="cannot be matched"):
        outputs.data(input_table=read({"u": U[1:]}))


def test_columns_that_are_written_at_different_rates():
    same(log(u=np.where(np.arange(N) % 4, np.nan, U)).data("u", "y"), said="held")
    same(log(y=np.where(np.arange(N) % 4, np.nan, Y)).data("u", "y"), U[::4], Y[::4], 2.5, "averaged")


def historian(read_text, y=Y, quality="Good", **options):
    changes = np.r_[True, np.diff(U) != 0]
    frame = pd.concat(
        [
            pd.DataFrame({"Time": STAMPS, "Tag": "TI-101.PV", "Value": y.astype(object), "Quality": quality}),
            pd.DataFrame({"Time": STAMPS, "Tag": "FV 7", "Value": U, "Quality": np.ravel(quality)[0]})[
                changes
            ],
            pd.DataFrame(
                {
                    "Time": STAMPS[[0, 300]],
                    "Tag": "Mode",
                    "Value": ["AUTO", "MAN"],
                    "Quality": np.ravel(quality)[0],
                }
            ),
        ]
    )
    return read_text(
        frame.sort_values("Time").to_csv(index=False, date_format="%m/%d/%Y %I:%M:%S %p"), **options
    )


def test_a_historian_log_with_an_input_written_on_change(read_text):
    table = historian(read_text)
    assert set(table.channels) == {"TI-101.PV", "FV 7"}
    assert "Words" not in str(table)
    same(table.data("fv 7", "ti-101.pv"), rate=1, said="held from each reading")
    same(table.data("FV 7", "TI-101.PV", where="mode=auto"), U[:300], Y[:300], 1, "mode=auto")


@pytest.mark.parametrize(
    ("good", "bad"), [("Good", "Bad"), ("GOOD", "Good, interpolated"), (192, 0), (0, 0x80000000)]
)
def test_readings_of_bad_quality_are_missing(read_text, good, bad):
    table = historian(read_text, without(Y, [7, 8], 0), np.where(np.isin(np.arange(N), [7, 8]), bad, good))
    same(table.data("FV 7", "TI-101.PV"), y=without(Y, [7, 8]), rate=1, said="not of good quality")


def test_unknown_qualities_are_asked_about(read_text):
    quality = np.where(np.arange(N) == 7, 3, 1)
    with pytest.raises(InputError, match=r"\(1, 3\); give --good"):
        historian(read_text, quality=quality)
    assert np.isnan(historian(read_text, quality=quality, good=1).channels["TI-101.PV"]).sum() == 1


def test_stretches_that_a_historian_filled_in_are_missing(read_text):
    y = without(Y, slice(101, 130), Y[100])
    y[200:241] = np.linspace(Y[200], Y[240], 41).round(4)
    table = historian(read_text, y)
    same(
        table.data("FV 7", "TI-101.PV"), y=without(Y, np.r_[101:130, 201:240]), rate=1, said="as if filled in"
    )
    holed = historian(read_text, without(y, [126, 236])).data("FV 7", "TI-101.PV")
    same(holed, y=without(Y, np.r_[101:130, 201:240]), rate=1, said="as if filled in")
    same(table.data("FV 7", "TI-101.PV", filled="keep"), y=y, rate=1, said="kept")
    same(log(y=y).data("u", "y"), y=y, said="--filled drop")


@pytest.mark.parametrize("y", [np.clip(Y, -0.3, 0.3), Y.round(1), lfilter([0, 0.2], [1, -0.8], U)])
def test_saturated_coarse_and_noiseless_outputs_are_not_taken_as_filled_in(y):
    same(read({"at": STAMPS, "u": U, "y": y}).data("u", "y"), y=y, rate=1)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.%f+01:00",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%Y %I:%M:%S\u202f%p",
        "%H:%M:%S",
        "%d-%b-%Y %H:%M:%S",
        "%b %d, %Y %H:%M:%S",
        "%a %b %d %H:%M:%S %Y",
        "%Y-%m-%d %H:%M:%S CET",
    ],
)
def test_dates_in_many_spellings_cross_midnight(read_text, spelling):
    table = read_text(pd.DataFrame({"at": STAMPS, "y": Y}).to_csv(index=False, date_format=spelling))
    np.testing.assert_array_equal(table.times - table.times[0], np.arange(N))
    if "%d" in spelling:
        assert table.times[0] == STAMPS[0].timestamp() - 3600 * ("+" in spelling)


def test_stamps_that_count_from_1970_or_1900():
    seconds = STAMPS[0].timestamp() + np.arange(N)
    packed = np.array(STAMPS.strftime("%Y%m%d%H%M%S"), float)
    for stamps in (seconds, seconds * 1000, (seconds / 86400 + 25569).round(10), packed):
        np.testing.assert_allclose(read({"timestamp": stamps, "y": Y}).times, seconds, rtol=0, atol=1e-4)
    assert read({"time": 40_000 + T, "y": Y}).rate == 10
