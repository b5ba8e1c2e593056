"""Play one held signal on 0.3 dy/dt = u - y through every family and back end, against the closed form."""

import numpy as np
from scipy.signal import lfilter

import siggen
from siggen.simulators import GENERATORS

# Each recorder's step, as a share of the peak: 12 bits or better, or 8 bits over 2.6 times the peak.
STEPS = {
    **{
        f"source={g}&recorder={s}": 1e-3 if s == "keysight" else 0.013 for g in GENERATORS for s in GENERATORS
    },
    "recorder=tbs": 0.03,
    **{f"via={via}": 1e-4 for via in ("audio", "serial", "text")},
}
SIGNAL = siggen.Signal(np.repeat(np.random.default_rng(0).uniform(-1, 1, 30), 4), rate=20)


def compare(options: str) -> tuple[siggen.Run, float, float]:
    """The run, its largest error, and the shift in samples that explains its errors best."""
    with siggen.connect(f"sim:lag?K=1&tau=0.3&noise=0&{options}") as bench:
        run = bench.play(SIGNAL)
    pole = np.exp(-1 / (0.3 * SIGNAL.rate))
    expected = lfilter([0, 1 - pole], [1, -pole], np.append(SIGNAL.values, 0))
    error, slope = run.data.y[:, 0] - expected, np.diff(expected, prepend=0)
    return run, float(np.abs(error).max()), float(error @ slope / (slope @ slope))


if __name__ == "__main__":
    print(f"{'options':40} {'error':>8} {'allowed':>8} {'shift':>8}")
    for options, step in STEPS.items():
        _, error, shift = compare(options)
        print(f"{options:40} {error:8.1e} {step:8.1e} {shift:8.4f}")
