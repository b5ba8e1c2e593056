"""How often do the 95% intervals of each linear family, and of each kind of curve, hold the truth?

python scripts/study_linear_coverage.py [RECORDS [CASE ...]]
"""

import sys

import numpy as np
from scipy import signal, stats
from scipy.signal import lfilter

from siggen import Data, identify

SAMPLES = 1000
A, B, C, D = [1, -1.5, 0.7], [0, 1.0, 0.5], [1, 0.5], [1, -0.9]
PLANT = {"b1": 1.0, "b2": 0.5, "offset": 0.0}
BY_A, BY_F = {"a1": -1.5, "a2": 0.7, **PLANT}, {"f1": -1.5, "f2": 0.7, **PLANT}


def record(rng, numerator, denominator):
    """The plant B/A under a random binary input, with noise filtered by numerator/denominator."""
    u = rng.choice([-1.0, 1.0], SAMPLES + 200)
    y = lfilter(B, A, u) + lfilter(numerator, denominator, 0.5 * rng.standard_normal(len(u)))
    return Data(u[200:], y[200:], rate=1)


def loop(rng, reference=False, size=0.4):
    """A first-order lag of gain 1 under PI control, with a coloured disturbance."""
    r = size * rng.standard_normal(SAMPLES + 200)
    v = lfilter([1], D, 0.1 * rng.standard_normal(len(r)))
    control, plant = ([0.9, -0.8], [1, -1]), ([0, 0.1], [1, -0.9])
    closed = np.convolve(control[1], plant[1]) + np.convolve(control[0], plant[0])
    u = lfilter(np.convolve(control[0], plant[1]), closed, r - v)
    return Data(u[200:], (lfilter(*plant, u) + v)[200:], rate=1, reference=r[200:] if reference else None)


def lag(rng):
    """3 / (s + 1.5) behind 0.23 s, sampled at 10 Hz from a simulation on a grid ten times as fine."""
    u = np.repeat(rng.choice([-1.0, 1.0], SAMPLES // 5), 5)
    b, a, _ = signal.cont2discrete(([3.0], [1, 1.5]), 0.01)
    y = lfilter(b[0], a, np.pad(np.repeat(u, 10), (23, 0)))[: 10 * SAMPLES : 10]
    return Data(u, y + lfilter([1], [1, -0.7], 0.1 * rng.standard_normal(SAMPLES)), rate=10, hold="zoh")


def two_outputs(rng):
    """Poles at 0.9 and 0.5, seen by two sensors whose noises are correlated."""
    u = rng.standard_normal(SAMPLES)
    modes = np.column_stack([lfilter([0, 1], [1, -pole], u) for pole in (0.9, 0.5)])
    noise = 0.3 * rng.standard_normal((SAMPLES, 2)) @ [[1, 0.7], [0, 0.7]]
    return Data(u, modes @ [[0.2, 0.1], [1.0, -0.5]] + noise, rate=1)


def held(fit, truth):
    intervals = fit.intervals()
    return {name: intervals[name][0] <= value <= intervals[name][1] for name, value in truth.items()}


def two_output_bands(rng):
    fit = identify.subspace(two_outputs(rng), 2, 1)
    poles, gain = fit.poles(), fit.gain()
    inside = [
        *(np.abs(poles.value - [0.9, 0.5]) <= poles.width),
        *(np.abs(gain.value - [[4], [0]]) <= gain.width)[:, 0],
    ]
    return dict(zip(("pole 1", "pole 2", "gain 1", "gain 2"), inside, strict=True))


def line(rng, noise, **options):
    x = np.linspace(-1, 1, 200)
    return held(identify.polynomial(x, 1 + 2 * x + noise, 1, **options), {"1": 1, "x": 2})


def bell(rng):
    x = np.linspace(-1, 1, 200)
    fit = identify.bumps(x, 2 * np.exp(-0.5 * ((x - 0.2) / 0.3) ** 2) + 0.2 * rng.standard_normal(200), 1)
    return held(fit, {"1": 0, "height1": 2, "centre1": 0.2, "width1": 0.3})


def fraction(rng):
    x = np.linspace(0, 4, 200)
    fit = identify.rational(x, (1 + 3 * x) / (1 + 0.5 * x) + 0.1 * rng.standard_normal(200), 1)
    return held(fit, {"1": 1, "x": 3, "/x": 0.5})


def waves(rng):
    x = np.linspace(0, 1, 200)
    fit = identify.fourier(x, 1 + 2 * np.sin(2 * np.pi * x) + rng.standard_normal(200), 1, period=1)
    return held(fit, {"1": 1, "cos1": 0, "sin1": 2})


def stairs(rng):
    x = np.linspace(-1, 1, 200)
    return held(identify.pulses(x, np.sign(x) + rng.standard_normal(200), 2), {"cell1": -1, "cell2": 1})


def decay(x, p):
    import jax.numpy as jnp

    return p[0] * jnp.exp(-x / p[1])


def formula(rng):
    x = np.linspace(0, 4, 200)
    fit = identify.curve(x, 3 * np.exp(-x / 2) + 0.2 * rng.standard_normal(200), decay, {"size": 1, "tau": 1})
    return held(fit, {"size": 3, "tau": 2})


def response(rng, periodic):
    """The share of frequencies at which the real and the imaginary part lie within 1.96 standard errors."""
    u = np.tile(rng.standard_normal(200), 6) if periodic else rng.standard_normal(SAMPLES)
    y = lfilter([0, 0.3], [1, -0.7], u) + lfilter(C, [1], 0.1 * rng.standard_normal(len(u)))
    found = identify.frequency_response(Data(u, y, rate=1))
    error = found.response - 0.3 / (np.exp(2j * np.pi * found.frequencies) - 0.7)
    reach = 1.96 * found.std / np.sqrt(2)
    return {"real": np.mean(np.abs(error.real) <= reach), "imaginary": np.mean(np.abs(error.imag) <= reach)}


def verdict(rng, numerator, denominator):
    """Whether an ARX fit passes the whiteness test and says that its intervals hold, and whether one does."""
    fit = identify.arx(record(rng, numerator, denominator), 2, 2, 1)
    return {"white": fit.tests.white, "said to hold": fit.intervals_hold} | held(fit, {"a1": -1.5})


def trap(rng):
    """Under feedback with no reference: is it noticed, and which of a plain OE and BJ is preferred?"""
    data = loop(rng, size=0.2)
    biased, sound = identify.oe(data[:700], 1, 1, 1, feedback=False), identify.bj(data[:700], 1, 0, 1, 1, 1)
    return {
        "noticed": sound.under_feedback,
        "free run prefers OE": biased.validate(data, 700).fit > sound.validate(data, 700).fit,
        "compare prefers BJ": identify.compare([biased, sound], data, 700).best is sound,
    }


LAG = {"b1": 0.1, "f1": -0.9}
SIZES = np.linspace(0.1, 2, 200)
CASES = {
    "arx": lambda rng: held(identify.arx(record(rng, [1], A), 2, 2, 1), BY_A),
    "iv": lambda rng: held(identify.iv(record(rng, C, D), 2, 2, 1), BY_A),
    "armax": lambda rng: held(identify.armax(record(rng, C, A), 2, 2, 1, 1), BY_A | {"c1": 0.5}),
    "oe": lambda rng: held(identify.oe(record(rng, [1], [1]), 2, 2, 1), BY_F),
    "oe-coloured": lambda rng: held(identify.oe(record(rng, C, D), 2, 2, 1), BY_F),
    "oe-slow": lambda rng: held(identify.oe(record(rng, [0.4], [1, -0.97])[:400], 2, 2, 1), BY_F),
    "bj": lambda rng: held(identify.bj(record(rng, C, D), 2, 1, 1, 2, 1), BY_F | {"c1": 0.5, "d1": -0.9}),
    "bj-loop": lambda rng: held(identify.bj(loop(rng), 1, 0, 1, 1, 1), LAG | {"d1": -0.9}),
    "oe-loop": lambda rng: held(identify.oe(loop(rng), 1, 1, 1), LAG),
    "iv-loop": lambda rng: held(identify.iv(loop(rng, reference=True), 1, 1, 1), {"b1": 0.1, "a1": -0.9}),
    "fir": lambda rng: held(
        identify.fir(record(rng, C, D), 50, 1, regularize=0), {"b1": 1.0, "b2": 2.0, "b3": 2.3}
    ),
    "subspace": lambda rng: held(
        identify.subspace(record(rng, [1, -1, 0.4], A), 2, 1), BY_A | {"c1": -1, "c2": 0.4}
    ),
    "subspace-2": two_output_bands,
    "tf": lambda rng: held(identify.tf(lag(rng), 1, 0), {"a1": 1.5, "b1": 3.0, "delay": 0.23}),
    "polynomial": lambda rng: line(rng, rng.standard_normal(200)),
    "weighted": lambda rng: line(rng, SIZES * rng.standard_normal(200), weights=SIZES**-2),
    "relevance": lambda rng: line(rng, rng.standard_normal(200), relevance=SIZES**2),
    "huber": lambda rng: line(rng, rng.standard_t(2, 200), loss="huber"),
    "l1": lambda rng: line(rng, rng.laplace(size=200), loss="l1"),
    "likelihood": lambda rng: line(rng, rng.standard_t(3, 200), loss=identify.Likelihood(stats.t(3).logpdf)),
    "rational": fraction,
    "bumps": bell,
    "fourier": waves,
    "pulses": stairs,
    "curve": formula,
    "response": lambda rng: response(rng, periodic=False),
    "periodic": lambda rng: response(rng, periodic=True),
    "feedback": trap,
    "arx-right": lambda rng: verdict(rng, [1], A),
    "arx-biased": lambda rng: verdict(rng, [1], [1]),
}


def coverage(case, records):
    """The share of `records` seeded records in which each parameter's interval holds the truth."""
    found = [CASES[case](np.random.default_rng(seed)) for seed in range(records)]
    return {name: np.mean([one[name] for one in found]) for name in found[0]}


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        shares = coverage(name, int(sys.argv[1]) if sys.argv[1:] else 500)
        each = "  ".join(f"{parameter} {share:.1%}" for parameter, share in shares.items())
        print(f"{name:12} all {np.mean(list(shares.values())):.1%}   {each}", flush=True)
