import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from siggen.models._pieces import piece_at, recorded_pieces


def at(u, fraction, period=None):
    return piece_at(recorded_pieces(u[:, None], "bandlimited", period).swapaxes(0, 1), fraction)[:, 0]


@given(st.integers(0, 999), st.integers(200, 700), st.floats(0, 1))
def test_a_stretch_of_sines_that_is_not_periodic_is_right_up_to_its_ends(seed, samples, fraction):
    rng = np.random.default_rng(seed)
    w, phase = rng.uniform(0, 2.2, 6), rng.uniform(0, 7, 6)
    sines = lambda t: 3 + np.sin(np.outer(t, w) + phase).sum(axis=1)  # noqa: E731
    t = np.arange(samples)
    np.testing.assert_allclose(at(sines(t), fraction), sines(t + fraction), atol=5e-3)


@given(st.integers(0, 999), st.sampled_from([None, 128]))
def test_a_period_is_exact_whether_or_not_it_is_declared(seed, period):
    phase = np.random.default_rng(seed).uniform(0, 7, 60)
    sines = lambda t: np.sin(np.outer(t, np.arange(1, 61)) * 2 * np.pi / 128 + phase).sum(axis=1)  # noqa: E731
    t = np.arange(300 if period else 1024)
    np.testing.assert_allclose(at(sines(t), 0.3, period), sines(t + 0.3), atol=1e-5)


@given(st.integers(1, 8), st.floats(-5, 5))
def test_a_short_or_constant_record_stays_constant(samples, level):
    np.testing.assert_allclose(at(np.full(samples, level), 0.5), level, atol=1e-9)
