"""One waveform through one source and one recorder, with every frame stored before it is judged."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from siggen.bench import _exits
from siggen.bench._checks import saturation
from siggen.bench._guard import Guard
from siggen.bench._setup import Setup
from siggen.core import progress, sampling
from siggen.core.data import Data
from siggen.core.recording import Channel, Recording
from siggen.core.signal import Signal
from siggen.instruments import Clock, Fault, Recorder, Source
from siggen.storage import RunWriter


@dataclass
class Capture:
    """`signal` as it is about to play. `sources` are the converters, in the inputs' units."""

    setup: Setup
    signal: Signal
    sources: tuple[Channel, ...]
    played: Signal | None
    lead: float

    def record(self, source: Source, recorder: Recorder, clock: Clock, writer: RunWriter) -> None:
        """Fire the loaded source, and serve both devices until the armed recorder has all."""
        limits = self.setup.limits()
        guards = [Guard(wire, self.signal, limits, recorder.streams) for wire in self.setup.output]
        first = source.fire()
        recorder.begin(first, source.doubt)
        devices = list(dict.fromkeys([recorder, source]))
        while busy := [device for device in devices if device.busy]:
            if _exits.terminating.is_set():
                raise Fault("terminated", "the process was told to end.")
            progress.report("Playing", min(max((clock.now() - first) / self.signal.duration, 0), 1))
            for device in busy if recorder.streams else busy[-1:]:  # a scope can wait for the source
                if (block := device.poll()) is not None:
                    self._store(block, writer, guards)
        source.finish()
        for guard in guards:
            for sentence in guard.flags():
                writer.flag(sentence)

    def data(self, writer: RunWriter) -> Iterator[Data]:
        """The response on the signal's grid, in pieces. A measured input that saturates is flagged."""
        assert writer.recording
        row, suspects = 0, dict(enumerate(wire.name for wire in self.setup.output if wire.role == "input"))
        for piece in sampling.pieces(self.signal, writer.recording):
            commanded = self.signal.values[row : row + len(piece)]
            for i, name in list(suspects.items()) if len(commanded) else ():
                if sentence := saturation(commanded[:, i], piece.u[: len(commanded), i], name):
                    writer.flag(sentence)
                    del suspects[i]
            row += len(piece)
            yield piece
        if row <= len(self.signal):
            raise Fault("short_block", f"the recording covers {row} of {len(self.signal) + 1} samples.")

    def _store(self, block: Recording, writer: RunWriter, guards: list[Guard]) -> None:
        wires, before = self.setup.output, writer.frames
        if not before:
            self._channels = tuple(wire.calibrated(c) for wire, c in zip(wires, block.channels, strict=False))
            writer.begin(
                rate=block.rate,
                channels=(*self._channels, *block.channels[len(wires) :]),
                start=block.start,
                aligned=block.aligned,
                blur=block.blur,
                sources=self.sources,
            )
        writer.append(block.codes, block.times)
        times = block.start + (before + np.arange(len(block.codes))) / block.rate
        for guard, channel, codes in zip(guards, self._channels, block.codes.T, strict=False):
            guard.inspect(channel, codes, times, block.rate)
