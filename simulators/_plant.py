"""The plant between a simulated source and a simulated recorder, with its sensors and its clock."""

import math
import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from siggen.core.checks import Array
from siggen.instruments import Clock
from siggen.simulators._faults import Injector

_SLACK = 1e-4  # of a step: times this close are one instant
_IDLE_STEPS = 20_000  # at most, for a stretch that no recorder looks at


class Dynamics(NamedTuple):
    """``respond(u, rate, x, t)`` holds each row of u in turn; it returns (y as each starts, the last x)."""

    respond: Callable[[Array, float, Array, float], tuple[Array, Array]]
    x0: Array
    inputs: int = 1
    outputs: int = 1


CABLE = Dynamics(lambda u, rate, x, t: (u, x), np.empty(0))


class VirtualClock(Clock):
    """Time that passes only when someone waits, and then at once."""

    def __init__(self) -> None:
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        self._now += max(seconds, 0)


class _Drive(NamedTuple):
    """From `start` on, each row of `u` for 1/`rate` seconds, `cycles` times over; and then `after`."""

    start: float
    u: Array
    rate: float
    cycles: float
    after: Array

    def at(self, times: Array) -> Array:
        """`times` must ascend."""
        k = np.floor((times - self.start) * self.rate + _SLACK).astype(np.int64)
        u = self.u.take(k, axis=0, mode="clip") if self.cycles == 1 else self.u[k % len(self.u)]
        u[np.searchsorted(k, len(self.u) * self.cycles) :] = self.after
        return u


class Plant:
    """Sources `drive` it in volts, and recorders `observe` it later. It is integrated only when observed.

    The input is ``gain * volts + offset``, cut off at `clip`. The recorder's terminals carry the outputs over
    `scale`, and then the inputs in the source's volts.

    `seen` lists (time, least, greatest) for everything that was put on the input, at any time.
    `edges` has the times of the source's sync edges.
    """

    def __init__(self, dynamics: Dynamics, clock: Clock, faults: Injector, seed: int | None = 0) -> None:
        self.dynamics, self.clock, self.faults = dynamics, clock, faults
        self.gain, self.offset = np.ones(dynamics.inputs), np.zeros(dynamics.inputs)
        self.clip = math.inf
        self.scale = np.ones(dynamics.outputs)
        self.noise: Callable[[float], float] = lambda rate: 0.0
        """The standard deviation of one frame's noise at that frame rate, in the outputs' units."""
        self.seen: deque[tuple[float, Array, Array]] = deque(maxlen=100_000)
        self.edges: deque[float] = deque(maxlen=100)
        self.origin, self.duration = clock.now(), math.inf
        self._random = np.random.default_rng(seed)
        self._lock = threading.RLock()
        self._time, self._x = clock.now(), dynamics.x0
        self._drives: list[_Drive] = []
        self._stuck: float | None = None
        self.hold(np.zeros(dynamics.inputs), -math.inf)
        self.seen.clear()

    @property
    def terminals(self) -> int:
        return self.dynamics.outputs + self.dynamics.inputs

    @property
    def state(self) -> Array:
        """The state as it was last observed."""
        return self._x

    @property
    def level(self) -> Array:
        """The input now."""
        return self._input(np.array([self.clock.now()]))[0]

    def progress(self, time: float) -> float:
        """The share of the signal that has played by `time`."""
        return (time - self.origin) / self.duration

    def drive(
        self, start: float, volts: Array, rate: float, cycles: float = 1, after: Array | None = None
    ) -> None:
        """Replace whatever was to come from `start` on. The last row stays, unless `after` is given."""
        u = np.vstack([volts, volts[-1] if after is None else after])
        u = np.clip(self.gain * u + self.offset, -self.clip, self.clip)
        with self._lock:
            self._drives = [d for d in self._drives if d.start < start] + [
                _Drive(start, u[:-1], rate, cycles, u[-1])
            ]
            self.seen.append((start, u.min(axis=0), u.max(axis=0)))

    def hold(self, volts: Array, start: float | None = None) -> None:
        self.drive(max(self.clock.now() if start is None else start, -1e9), volts[None], 1e-12)

    def restart(self, time: float, x: Array) -> None:
        """Stand still in the state `x` until `time`."""
        with self._lock:
            self._time, self._x = time, x

    def observe(self, start: float, rate: float, count: int) -> Array:
        """The terminals' voltages, free of noise, at `count` instants from `start` on."""
        times = start + np.arange(count) / rate
        with self._lock:
            u, y = self._input(times), np.empty((count, self.dynamics.outputs))
            still = int(np.searchsorted(times, self._time + _SLACK / rate))
            if still:
                changes = np.flatnonzero(np.append(True, np.diff(u[:still], axis=0).any(axis=1)))
                y[:still] = np.repeat(self._output(u[changes]), np.diff(changes, append=still), axis=0)
            if still < count:
                if (gap := start - self._time) > 2 / rate:
                    self._advance(start, min(rate, _IDLE_STEPS / gap))
                nodes, values = self._advance(times[-1], rate)
                y[still:] = np.column_stack([np.interp(times[still:], nodes, column) for column in values.T])
            self._drives = self._drives[max(self._index(np.array([start]))[0], 0) :]
        return np.hstack([y / self.scale, (u - self.offset) / self.gain])

    def sense(self, clean: Array, start: float, rate: float) -> Array:
        """Add the sensors' noise, and from the moment of its failure the first one's fault."""
        volts, outputs = clean.copy(), self.dynamics.outputs
        volts[:, :outputs] += (
            self.noise(rate) / self.scale * self._random.standard_normal((len(volts), outputs))
        )
        progress = self.progress(start) + np.arange(len(volts)) / (rate * self.duration)
        failed = 0
        if self.faults.strikes(("frozen_sensor", "railed_sensor", "missing_sensor"), progress[-1]):
            failed = int(np.argmax(progress >= self.faults.at))
            stuck = {"railed_sensor": 1e3, "missing_sensor": math.nan}
            self._stuck = stuck.get(str(self.faults.name), volts[failed, 0])
        if self._stuck is not None:
            volts[failed:, 0] = self._stuck
        return volts

    def _index(self, times: Array) -> np.ndarray:
        return np.searchsorted([d.start - 1e-11 for d in self._drives], times, side="right") - 1

    def _input(self, times: Array) -> Array:
        with self._lock:
            owner, u = np.maximum(self._index(times), 0), np.empty((len(times), self.dynamics.inputs))
            for i in range(owner[0], owner[-1] + 1):
                rows = slice(*np.searchsorted(owner, [i, i + 1]))
                u[rows] = self._drives[i].at(times[rows])
        return u

    def _output(self, u: Array) -> Array:
        return self.dynamics.respond(u, 1e30, self._x, self._time - self.origin)[0]

    def _advance(self, end: float, rate: float) -> tuple[Array, Array]:
        """Integrate up to `end`, at `rate` or finer, on a grid that has a node at every step of the input."""
        nodes, values = [], []
        for drive, stop in zip(self._drives, [*(d.start for d in self._drives[1:]), math.inf], strict=True):
            stop = min(stop, end)
            if stop <= self._time:
                continue
            constant = (
                len(drive.u) == 1 or (self._time - drive.start) * drive.rate >= len(drive.u) * drive.cycles
            )
            anchor = self._time if constant else drive.start
            fine = rate if constant else drive.rate * math.ceil(rate / drive.rate - 1e-9)
            here, there = (self._time - anchor) * fine, (stop - anchor) * fine
            first, last = math.ceil(here - _SLACK), math.floor(there + _SLACK)
            stretches = [(here, first - here, 1), (first, 1, last - first), (last, there - last, 1)]
            for begin, length, count in stretches if first <= last else [(here, there - here, 1)]:
                if length > _SLACK and count:
                    times = anchor + (begin + np.arange(count)) / fine
                    u = drive.at(times + length / fine / 2)
                    y, self._x = self.dynamics.respond(u, fine / length, self._x, times[0] - self.origin)
                    nodes.append(times)
                    values.append(y)
            self._time = stop
        last_input = self._input(np.array([end]))
        return np.concatenate([*nodes, [end]]), np.concatenate([*values, self._output(last_input)])
