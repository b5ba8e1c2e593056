"""How often a second play is called changed: for the same plant, and with one parameter moved.

python scripts/study_replay.py [TRIALS [PLANT ...]]
"""

import sys

import numpy as np
from scipy.signal import lfilter

import siggen
from siggen import models
from siggen.workflow import compare_responses

WHITE, DRIFT = ([1], [1]), ([1], [1, -0.995])
NOISES = {  # each is a sum of filtered white noises, by their shares of the power
    "white": [(1, WHITE)],
    "coloured": [(1, ([1], [1, -0.9]))],
    "smoothed": [(1, ([1, 1, 1], [1]))],
    "resonant": [(1, ([1], [1, -1.6, 0.9]))],
    "drifting": [(1, DRIFT)],
    "half drift": [(0.5, WHITE), (0.5, DRIFT)],
    "a tenth drift": [(0.9, WHITE), (0.1, DRIFT)],
}
HUMS = {  # the RMS of each harmonic, as a multiple of the white noise's to which it is added
    "hum": [1],
    "loud hum": [10, 2, 4],
}


def alarms(
    plant: str,
    noise: str,
    trials: int,
    move: tuple[str, float] | None = None,
    level: float = 0.005,
    samples: int = 400,
) -> float:
    """The share of `trials` called changed. `move` is a parameter and its factor; `level` the noise's RMS."""
    model, truth, limits, rate = models.plant(plant)
    random = np.random.default_rng(0)
    u = np.repeat(random.uniform(*limits, samples // 5), 5)
    moved = truth if move is None else truth | {move[0]: truth[move[0]] * move[1]}
    clean = [models.simulate(model, params, u, rate, "zoh").y[:, 0] for params in (truth, moved)]
    pulse = np.eye(1, 3000)[0]
    parts = [
        (level * share**0.5 / np.linalg.norm(lfilter(*shape, pulse)), shape)
        for share, shape in NOISES["white" if noise in HUMS else noise]
    ]

    def record(y: np.ndarray, cycles: float) -> siggen.Data:
        noises = [
            scale * lfilter(*shape, random.normal(size=1000 + samples))[1000:] for scale, shape in parts
        ]
        if noise in HUMS:
            phase = 2 * np.pi * (cycles * np.arange(samples) + random.uniform())
            noises += [level * size * 2**0.5 * np.sin(k * phase) for k, size in enumerate(HUMS[noise], 1)]
        return siggen.Data(u, y + sum(noises), rate)

    pitches = np.random.default_rng(1).uniform(0.02, 0.48, trials)  # of the hum, in cycles a sample
    return float(np.mean([compare_responses(*(record(y, f) for y in clean)).changed for f in pitches]))


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for plant in sys.argv[2:] or ("lag", "resonator", "duffing"):
        print(plant, "unchanged:", {noise: alarms(plant, noise, trials) for noise in NOISES})
        for samples, count in ((400, trials), (4000, trials // 5)):
            print(
                plant, f"unchanged, {samples}:", {h: alarms(plant, h, count, samples=samples) for h in HUMS}
            )
        for noise, factor in (("white", 1.01), ("white", 1.05), ("hum", 1.01)):
            found = {
                name: alarms(plant, noise, trials // 20, (name, factor)) for name in models.plant(plant).truth
            }
            print(plant, f"x {factor}, {noise}:", found)
