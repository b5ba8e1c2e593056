"""WAV files. siggen's own hold floating-point samples at their true level, and a comment with the rest."""

import json
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy.io import wavfile

from siggen.core.checks import Array
from siggen.core.errors import InputError
from siggen.storage._options import Reading, check_claim, check_size, check_width
from siggen.storage._sheet import OWN_COMMENT, Column, Sheet

OWN = OWN_COMMENT.encode()


def read_wav(path: Path, reading: Reading) -> Sheet:
    sheet = Sheet([])
    with path.open("rb") as file:
        for name, size in _chunks(file, path.stat().st_size):
            if name == b"LIST" and OWN in (listing := file.read(min(size, 1 << 24))):
                sheet.own = json.loads(listing.partition(OWN)[2].partition(b"\0")[0])
    with warnings.catch_warnings(action="ignore"):  # about chunks that hold no samples
        rate, codes = wavfile.read(path)
    if not codes.size:
        raise InputError("it holds no samples.")
    codes = codes.reshape(len(codes), -1)
    check_size(codes.size)
    check_width(codes.shape[1])
    sheet.settings["samplerate"] = str(rate)
    for i, channel in enumerate(codes.T):
        values = channel.astype(float)
        if codes.dtype.kind != "f":  # full scale is 1; only 8-bit samples are unsigned
            values = values / 2 ** (8 * codes.itemsize - 1) - (codes.dtype.kind == "u")
        sheet.columns.append(Column("", i + 1, values))
    return sheet


def _chunks(file: IO[bytes], size: int) -> Iterator[tuple[bytes, int]]:
    """The name and size of each chunk, with `file` at its content."""
    form = file.read(12)[:4]
    long_size = 0
    while len(header := file.read(8)) == 8 and header[:4].strip().isalnum():
        name, length = struct.unpack(">4sI" if form == b"RIFX" else "<4sI", header)
        at = file.tell()
        if name == b"ds64":
            (long_size,) = struct.unpack("<8xQ", file.read(16))
        length = long_size if form == b"RF64" and name == b"data" else length
        check_claim(at + length, size, "bytes")
        yield name, length
        file.seek(at + length + length % 2)


def write_wav(path: Path, values: Array, rate: float, own: dict[str, Any]) -> None:
    """The header's rate is a whole number, so the exact one is in the comment."""
    single = values.astype(np.float32)
    samples = single if np.array_equal(single, values, equal_nan=True) else values
    if max(samples.nbytes, rate * samples[:1].nbytes) >= 0xFFF00000:
        raise InputError(f"{len(values)} samples at {rate:g} Hz do not fit a WAV file; write NPZ or HDF5.")
    wavfile.write(path, max(1, round(rate)), samples)
    comment = OWN + json.dumps(own).encode() + b"\0"
    comment += b"\0" * (len(comment) % 2)
    with path.open("rb+") as file:
        file.seek(0, 2)
        file.write(
            struct.pack("<4sI4s4sI", b"LIST", len(comment) + 12, b"INFO", b"ICMT", len(comment)) + comment
        )
        size = file.tell()
        file.seek(4)
        file.write(struct.pack("<I", size - 8))
