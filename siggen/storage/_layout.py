"""The names in a run folder. They are a promise: see docs/run-format.md."""

import numpy as np

FORMAT = "siggen-run"
VERSION = 1

HEADER = "run.json"
TRANSCRIPT = "transcript.txt"
CODES = "recording.bin"
TIMES = "recording-times.bin"
BLOCKS = "recording-blocks.bin"
FIT = "fit.json"

# One record a block: the frames so far, and the CRC-32 of all bytes so far of the codes and of the times.
BLOCK = np.dtype([("frames", "<u8"), ("codes", "<u4"), ("times", "<u4")])

# The fields of `Data` that are arrays. Each is stored as NAME.npy; the others stand in the header.
DATA_ARRAYS = ("u", "y", "reference", "times")

# Files up to this many bytes are checked and read as a run opens; larger ones are checked on first use,
# and mapped.
SMALL = 1 << 25
