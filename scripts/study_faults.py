"""Inject every fault at seeded points on every back end, and sort the outcomes.

A trial passes with a correct run; with a run whose doubtful samples are flagged; or with an error that names
the fault in time, and either leaves the output safe or says loudly that it could not.
"""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from scipy.signal import lfilter

import siggen
from siggen.simulators import FAULTS, GENERATORS, Dynamics, SimulatedBench

CASES = [(via, fault) for via, faults in FAULTS.items() for fault in faults]
TAU, RATE, NOISE = 0.3, 20, 0.005
NAMED_AS = {
    "unplugged": {"disconnect"},
    "late_reply": {"timeout"},
    "hang": {"timeout"},
    "failed_sensor": {"frozen_sensor", "railed_sensor", "missing_sensor"},
    "railed_sensor": {"missing_sensor"},  # a meter's overload
    "corrupt_frame": {"lost_frame"},
}
PASSES = ("correct", "flagged", "named and safe", "named and loud")


def lag(u: Any, rate: float, x: Any, t: float) -> tuple[Any, Any]:
    pole = np.exp(-1 / (rate * TAU))
    y, state = lfilter([0, 1 - pole], [1, -pole], u, axis=0, zi=x[None])
    return y, state[0]


LAG = Dynamics(lag, np.zeros(1))


def trial(seed: int, timeout: float = 0.4) -> str:
    """The outcome of one run of 7.5 simulated seconds."""
    random = np.random.default_rng(seed)
    via, fault = CASES[seed % len(CASES)]
    options = {"via": via, "fault": fault, "fault_at": random.random(), "off_input": random.choice([0, -1])}
    if via == "visa":
        options |= {"source": random.choice(list(GENERATORS)), "recorder": random.choice(list(GENERATORS))}
    if via == "audio":
        options["off_input"] = 0
    signal = siggen.Signal(np.repeat(random.uniform(-1, 1, 50), 3), RATE)
    expected = lag(np.vstack([signal.values, [[0]]]), RATE, np.zeros(1), 0)[0]
    bench = SimulatedBench(LAG, noise=NOISE, seed=seed, timeout=timeout, **options)
    began, plant = time.monotonic(), bench.rig.plant
    try:
        with bench:
            run = bench.play(signal)
    except siggen.SiggenError as error:
        loud = any("MAY STILL BE DRIVING" in line for line in [str(error), *getattr(error, "__notes__", ())])
        name = getattr(error, "name", None) or getattr(error.__cause__, "name", None)
        if name not in {fault, *NAMED_AS.get(fault, ())}:
            return f"misnamed: {error}"
        if time.monotonic() - began > 8 * timeout + 2:
            return "late"
        if loud and fault not in ("unplugged", "hang") and via != "serial":
            return "loud though the link allowed"
        outcome = "named and loud" if loud else "named and safe"
    else:
        wrong = ~(np.abs(run.data.y - expected) < 7 * NOISE + 0.01)
        flagged = any(word in flag for flag in run.flags for word in ("clipped", "frozen", "never changed"))
        outcome = "correct" if not wrong.any() else "flagged" if flagged else "silently wrong"
    if max(max(-least.min(), greatest.max()) for _, least, greatest in plant.seen) > 1.001:
        return "beyond the limits"
    return "unsafe" if outcome != "named and loud" and np.abs(plant.level).max() > 1e-3 else outcome


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    args = parser.parse_args()
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    longest = 0.0
    for seed in range(args.first, args.first + args.count):
        case, began = " ".join(CASES[seed % len(CASES)]), time.monotonic()
        outcomes[(outcome := trial(seed)).partition(":")[0]][case] += 1
        longest = max(longest, time.monotonic() - began)
        if outcome not in PASSES:
            print(seed, case, outcome, file=sys.stderr, flush=True)
    print(json.dumps({"outcomes": outcomes, "longest_seconds": round(longest, 2)}))
    raise SystemExit(bool(set(outcomes) - set(PASSES)))
