"""The raw recording: frames appended to a flat file, and a running checksum appended after each block."""

import mmap
import os
import time
import zlib
from io import FileIO
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from siggen.core.checks import Array
from siggen.core.files import writing
from siggen.storage import _layout as layout
from siggen.storage._disk import crc32

BLOCK_BYTES = 1 << 18  # longer blocks are split, so that damage or a full disk costs little
SYNC_SECONDS = 0.5  # a kill loses nothing; a power cut loses what was not synced

Frames = tuple[NDArray[Any], Array | None]

_mappings: WeakSet[mmap.mmap] = WeakSet()


def append_to(file: FileIO, content: Any) -> None:
    """Write all of `content`, of which one unbuffered write may take only a part."""
    left = memoryview(content).cast("B")
    while left:
        left = left[file.write(left) :]


class MemoryStream:
    """The frames of a run that is not stored."""

    def __init__(self) -> None:
        self.frames = 0
        self._codes: list[NDArray[Any]] = []
        self._times: list[Array] = []

    def append(self, codes: NDArray[Any], times: Array | None) -> None:
        self._codes.append(codes.copy())
        if times is not None:
            self._times.append(times.copy())
        self.frames += len(codes)

    def arrays(self) -> Frames:
        return np.concatenate(self._codes), np.concatenate(self._times) if self._times else None

    def release(self) -> None: ...

    def sync(self) -> None: ...

    def close(self) -> None: ...


class DiskStream:
    """The frames of a run in `folder`. Nothing is buffered: what `append` took survives a kill."""

    def __init__(self, folder: Path) -> None:
        self.frames = 0
        self._folder = folder
        self._files: dict[str, FileIO] = {}
        self._sums = {layout.CODES: 0, layout.TIMES: 0}
        self._synced = time.monotonic()

    def append(self, codes: NDArray[Any], times: Array | None) -> None:
        self._shape = (codes.dtype, codes.shape[1], times is not None)
        step = max(1, BLOCK_BYTES // (codes.itemsize * codes.shape[1]))
        with writing(self._folder / layout.CODES):
            for at in range(0, len(codes), step):
                for name, values in ((layout.CODES, codes), (layout.TIMES, times)):
                    if values is not None:
                        self._write(name, values[at : at + step])
                        self._sums[name] = zlib.crc32(values[at : at + step].data, self._sums[name])
                frames = self.frames + len(codes[at : at + step])
                self._write(layout.BLOCKS, np.array((frames, *self._sums.values()), layout.BLOCK).tobytes())
                self.frames = frames
        if time.monotonic() - self._synced > SYNC_SECONDS:
            self.sync()

    def arrays(self) -> Frames:
        return StoredStream(self._folder, *self._shape).arrays(self.frames)

    def release(self) -> None:
        """Let the pages of mapped recordings that were read leave this process's memory."""
        for mapping in list(_mappings) if hasattr(mmap, "MADV_DONTNEED") else ():
            mapping.madvise(mmap.MADV_DONTNEED)

    def sync(self) -> None:
        for name, file in self._files.items():
            with writing(self._folder / name):
                os.fsync(file.fileno())
        self._synced = time.monotonic()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _write(self, name: str, content: Any) -> None:
        if name not in self._files:
            self._files[name] = FileIO(self._folder / name, "ab")
        append_to(self._files[name], content)


class StoredStream:
    """The frames in a folder, whose files may end anywhere."""

    def __init__(self, folder: Path, dtype: np.dtype[Any], channels: int, timed: bool) -> None:
        self._folder, self._dtype, self._channels, self._timed = folder, dtype, channels, timed
        self.frame_bytes = {layout.CODES: dtype.itemsize * channels} | ({layout.TIMES: 8} if timed else {})

    def held(self, name: str, item_bytes: int) -> int:
        """The number of whole items in one of the files."""
        path = self._folder / name
        return path.stat().st_size // item_bytes if path.is_file() else 0

    def intact(self, last_bytes: int | None = None) -> tuple[int, str | None]:
        """The number of frames up to the first block that fails its checksum, and the file that fails.

        With `last_bytes`, only about so many bytes at the end are checked.
        """
        count = self.held(layout.BLOCKS, layout.BLOCK.itemsize)
        blocks = np.zeros(count + 1, layout.BLOCK)
        if count:
            blocks[1:] = np.fromfile(self._folder / layout.BLOCKS, layout.BLOCK, count)
        ends = blocks["frames"]
        held = {name: self.held(name, size) for name, size in self.frame_bytes.items()}
        unsound = np.flatnonzero((ends[1:] <= ends[:-1]) | (ends[1:] > min(held.values())))
        top, fault = count, None
        if len(unsound):
            top = int(unsound[0])
            fault = min(held, key=held.__getitem__) if ends[top + 1] > ends[top] else layout.BLOCKS
        first = 0
        if last_bytes is not None:
            since = max(0, int(ends[top]) - last_bytes // self.frame_bytes[layout.CODES])
            first = max(0, int(np.searchsorted(ends[: top + 1], since, side="right")) - 1)
        # The checksums run on from block to block, so the first bad block can be found by halving.
        probe = top
        while first < top:
            if failing := self._failing(blocks[first], blocks[probe]):
                top, fault = probe - 1, failing
            else:
                first = probe
            probe = (first + top + 1) // 2
        return int(ends[top]), fault

    def _failing(self, before: np.void, after: np.void) -> str | None:
        for (name, size), field in zip(self.frame_bytes.items(), ("codes", "times"), strict=False):
            start, stop = (int(block["frames"]) * size for block in (before, after))
            if crc32(self._folder / name, start, stop, int(before[field])) != after[field]:
                return name
        return None

    def arrays(self, frames: int) -> Frames:
        codes = _view(self._folder / layout.CODES, self._dtype, frames * self._channels)
        times = _view(self._folder / layout.TIMES, np.dtype("<f8"), frames) if self._timed else None
        return codes.reshape(frames, self._channels), times


def _view(path: Path, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    if count * dtype.itemsize > layout.SMALL:
        with path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), count * dtype.itemsize, access=mmap.ACCESS_READ)
        _mappings.add(mapping)
        return np.frombuffer(mapping, dtype)
    values = np.fromfile(path, dtype, count)
    values.flags.writeable = False
    return values
