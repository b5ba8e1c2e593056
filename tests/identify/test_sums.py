"""The sums, filters and series under the linear families, against dense algebra and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, signal, stats

from siggen import Data, identify
from siggen.identify._rows import Lagged
from siggen.models._continuous import _exponentials
from siggen.models._recursion import convolve

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(5000, 20_000), st.integers(0, 20), st.integers(0, 200))
def test_correlations_give_the_sums_of_the_rows_that_are_kept(seed, samples, delay, gaps):
    rng = np.random.default_rng(seed)
    u, y = rng.standard_normal((2, samples))
    columns = [(np.broadcast_to(1.0, samples), 0), *((y, k) for k in range(1, 8))]
    columns += [(u, delay + k) for k in range(6)]
    left_out = np.sort(rng.choice(samples, gaps, replace=False))
    dense = np.delete(np.column_stack([np.pad(one, (k, 0))[:samples] for one, k in columns]), left_out, 0)
    assert Lagged(columns, samples).square(left_out) == pytest.approx(dense.T @ dense, abs=1e-8)


def test_correlations_are_not_used_where_the_rows_left_out_would_swamp_the_rest():
    u = np.random.default_rng(0).standard_normal(10_000)
    u[50] = 1e9
    assert Lagged([(u, k) for k in range(8)], len(u)).square(np.arange(50, 58)) is None


@given(seeds, st.integers(1, 50), st.integers(1, 60), st.integers(0, 70))
def test_a_convolution_is_scipys_filter(seed, taps, samples, delay):
    rng = np.random.default_rng(seed)
    b, x = rng.standard_normal(taps), rng.standard_normal(samples)
    assert convolve(b, x, delay) == pytest.approx(signal.lfilter(np.pad(b, (delay, 0)), [1], x), abs=1e-12)


@given(seeds, st.integers(1, 12), st.floats(-8, 3))
def test_the_exponential_is_scipys(seed, size, decades):
    matrices = np.random.default_rng(seed).standard_normal((2, size, size))
    matrices = (matrices - 0.9 * matrices.mT - np.eye(size)) * 10**decades
    assert _exponentials(matrices, np) == pytest.approx(linalg.expm(matrices), abs=1e-11)


@pytest.mark.parametrize("points", [20, 102, 5000])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.99])
def test_the_reach_of_an_interval_is_students(points, level):
    fit = identify.polynomial(np.arange(points), np.arange(points) % 2, 0)
    assert fit.reach(level) == pytest.approx(stats.t(points - 1).ppf((1 + level) / 2), rel=1e-5)


def test_instruments_from_a_part_of_a_long_record_lose_nothing_against_the_best_estimate():
    u, e = np.random.default_rng(0).standard_normal((2, 40_000))
    data = Data(u, signal.lfilter([0, 0.4], [1, -0.6], u) + signal.lfilter([1], [1, -0.9], e), rate=1)
    fit, best = identify.iv(data, 1, 1, 1), identify.bj(data, 1, 0, 1, 1, 1)
    assert fit.params["a1"] == pytest.approx(-0.6, abs=3 * best.std["f1"])
    assert fit.std["a1"] == pytest.approx(best.std["f1"], rel=0.1)
