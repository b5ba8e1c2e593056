"""Fit the first half of four of DaISy's measured records at the defaults, and run free on the second half.

    python scripts/study_daisy.py DATA_FOLDER [FAMILY ...]

The folder holds daisy/ with DaISy's files. The first 20 samples of the second half find the initial state.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from siggen import Data, identify

# The file, the columns of the inputs and of the outputs, and the better of an ARX search and SIPPY's N4SID.
RECORDS = {
    "dryer": ("dryer.dat", [0], [1], 85.0),
    "robotArm": ("robotArm.mat", [0], [1], 97.4),
    "exchanger": ("exchanger.mat", [1], [2], 47.7),
    "cdplayer": ("cdplayer.mat", [0, 1], [2, 3], 75.7),
}
FAMILIES = ("arx", "iv", "armax", "oe", "bj", "fir", "subspace", "tf")


def halves(folder, name):
    file, inputs, outputs, _ = RECORDS[name]
    path = folder / "daisy" / file
    table = np.loadtxt(path) if path.suffix == ".dat" else list(loadmat(path).values())[-1]
    data = Data(table[:, inputs], table[:, outputs], rate=1)
    return data[: len(data) // 2], data[len(data) // 2 :]


def score(folder, name, family):
    """The free-run fit in percent, averaged over the outputs, and the fit that has it."""
    first, second = halves(folder, name)
    fit = getattr(identify, family)(first)
    return float(np.mean(fit.validate(second, warmup=20).fit)), fit


if __name__ == "__main__":
    for record, (*_, rival) in RECORDS.items():
        for one in sys.argv[2:] or FAMILIES:
            percent, found = score(Path(sys.argv[1]), record, one)
            print(f"{record:10} {percent:5.1f}% against {rival}%  {found.label}", flush=True)
